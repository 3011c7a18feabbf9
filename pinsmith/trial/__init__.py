"""Real imports and commands, in a child process, and reading what they leave behind."""
