"""Find and repair the version fights in a GPU image, keeping its torch."""

__version__ = "0.1.0"
