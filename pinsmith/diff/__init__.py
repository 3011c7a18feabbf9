"""Compare images."""
