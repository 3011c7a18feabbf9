"""`fix`: run a command, search for the smallest change that makes it pass, and apply that."""
