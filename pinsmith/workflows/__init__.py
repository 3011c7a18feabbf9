"""The parts below, put in order."""
