"""For resolving.py, until it imports from `builds`."""

from pinsmith.builds.model import Install

__all__ = ["Install"]
