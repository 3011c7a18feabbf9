"""Moved to trials.py."""

from pinsmith.repair.trials import objection_to as to_plan

__all__ = ["to_plan"]
