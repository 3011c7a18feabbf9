"""Real wheels, a real index and real venvs, small enough to make in every test."""
