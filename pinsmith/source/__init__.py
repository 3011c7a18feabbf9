"""Read installed code without running it."""
