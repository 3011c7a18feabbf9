"""Run real imports and a training step in the image."""
