"""Find out what a model needs."""
