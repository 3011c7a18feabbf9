"""A trial, the limits on trials, and what a place for trials must offer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair.runner import Run


@dataclass(frozen=True)
class Budget:
    """The limits of a search."""

    timeout: int = 300  # seconds for one run of the command
    trials: int = 40
    seconds: int = 1800  # for the whole search


class BudgetSpent(Exception):
    """The budget is used up."""


@dataclass(frozen=True)
class Trial:
    """One run of the command, with one change."""

    fix: Fix
    plan: Plan
    run: Run
    code: str = ""  # what was run, if not the user's command

    def has_effect_of(self, fix: Fix, plan: Plan) -> bool:
        """Return whether that change gives the same image as this one."""
        ours = {change.name: change.after for change in self.plan.changes}
        theirs = {change.name: change.after for change in plan.changes}
        return ours == theirs and dict(self.fix.env) == dict(fix.env)

    @property
    def description(self) -> str:
        """The change in a few words."""
        return describe(self.fix, self.plan)


def describe(fix: Fix, plan: Plan) -> str:
    """Return a change in a few words. The packages that the fix names come first."""
    named, others = [], []
    for change in plan.changes:
        words = f"{change.name} {change.after}" if change.after else f"no {change.name}"
        if change.name in str(fix):
            named.append(words)
        else:
            others.append(words)
    for name, value in fix.env:
        others.append(f"no {name}" if value is None else f"{name}={value}")
    return listed(named + others, 4) or "the packages that are installed"


class Bench(Protocol):
    """Where trials run: a copy of the image, or the image itself."""

    @property
    def is_real(self) -> bool:
        """Whether a trial starts the user's real job. The first one that passes then ends the search."""

    def arrange(self, plan: Plan) -> None:
        """Make the packages those of the original image with this plan. It replaces the plan before."""

    def run(self, fix: Fix) -> Run:
        """Run the command, with the variables of `fix`. An exception ends the search, and passes through."""

    def case_after(self, trial: Trial) -> Case:
        """Return the image as that trial had it. Its files must be there until the next trial."""
