"""`run --fix`: stay beside the user's command, repair a version fight, and start the command again."""
