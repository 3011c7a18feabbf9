"""The search behind `fix`."""
