"""Moved to model.py."""

from pinsmith.repair.model import Budget

__all__ = ["Budget"]
