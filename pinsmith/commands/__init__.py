"""One folder for each command that has logic of its own. `cli/` parses the words, and calls these."""
