"""Read the user's scripts and requirements without running them, and check them against an image."""
