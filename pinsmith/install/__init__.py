"""`install` and `run --install`: plan a repair and apply it."""
