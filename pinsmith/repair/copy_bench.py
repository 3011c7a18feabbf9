"""Run trials in a copy of the image, so that the image itself stays as it is."""

from __future__ import annotations

from collections.abc import Sequence

from pinsmith.checks.case import Case
from pinsmith.index.resolver import Resolver
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair.environment import TrialEnvironment
from pinsmith.repair.runner import Run
from pinsmith.repair.trial import Budget, Trial
from pinsmith.session.context import Context


class CopyBench:
    """A Bench that lays each plan over a copy of the image."""

    is_real = False
    _plan: Plan

    def __init__(self, context: Context, resolver: Resolver, words: Sequence[str], budget: Budget) -> None:
        self._environment = TrialEnvironment(context, resolver)
        self._words, self._timeout = words, budget.timeout

    def arrange(self, plan: Plan) -> None:
        """Remember the plan."""
        self._plan = plan

    def run(self, fix: Fix) -> Run:
        """Run the command in the copy."""
        return self._environment.run_command(self._plan, dict(fix.env), self._words, self._timeout, ())

    def case_after(self, trial: Trial) -> Case:
        """Probe the copy as that trial had it."""
        return self._environment.case_with(trial.plan, dict(trial.fix.env))
