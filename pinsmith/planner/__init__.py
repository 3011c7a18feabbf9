"""Decide which packages to change, so that an image meets its goal. Start reading at `planner.py`."""
