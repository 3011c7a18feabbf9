"""Explain the log of an install that failed: of pip, of uv, or of a Docker or Space build around them."""
