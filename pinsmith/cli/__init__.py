"""Argument parsing: one small module per command, and no decisions."""
