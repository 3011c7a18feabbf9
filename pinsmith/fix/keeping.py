"""Make a repair last: print the lines that keep it."""

from __future__ import annotations

from pinsmith.base import versions
from pinsmith.base.progress import Progress
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context


def lines_to_keep(plan: Plan, fix: Fix) -> list[str]:
    """Return the requirements with which a fresh install makes the same repair."""
    lines = []
    for requirement in fix.install:
        package = plan.predicted.packages.get(versions.name_in(requirement))
        if package:
            lines.append(f"{package.name}=={package.public_version}")
    return lines


def keep(plan: Plan, fix: Fix, context: Context, save: bool, progress: Progress) -> None:
    """Print the lines that keep a repair."""
    for line in lines_to_keep(plan, fix):
        progress.tell(f"To keep the repair, add this line to your requirements: {line}")
