"""Prove rules: really install the failing and the fixed sets, and see the symptom come and go."""
