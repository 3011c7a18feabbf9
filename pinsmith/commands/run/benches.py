"""Where `run --fix` tries a repair for a failure that no import shows: in the image itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.commands.run.changes import Changes
from pinsmith.index.uv import Uv
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair.runner import Run
from pinsmith.repair.sandbox import Trial
from pinsmith.session.context import Context, probe_again


class FirstChoice(Exception):
    """Ends a search at the repair that it would try first."""

    def __init__(self, plan: Plan, fix: Fix) -> None:
        self.plan, self.fix = plan, fix


class NoBench:
    """For a job that must not be started again. It runs nothing, and raises FirstChoice."""

    is_real = True
    _plan: Plan

    def arrange(self, plan: Plan) -> None:
        """Remember the plan."""
        self._plan = plan

    def run(self, fix: Fix) -> Run:
        """End the search."""
        raise FirstChoice(self._plan, fix)

    def case_after(self, trial: Trial) -> Case:
        """No trial ever ends here."""
        raise FirstChoice(trial.plan, trial.fix)


class RealBench:
    """Each trial changes the image and starts the job. `restart` does that, and may end the search."""

    is_real = True
    _plan: Plan

    def __init__(self, context: Context, changes: Changes, uv: Uv, restart: Callable[[], Run]) -> None:
        self._context, self._changes, self._uv, self._restart = context, changes, uv, restart
        self._in_image: Plan | None = None

    def arrange(self, plan: Plan) -> None:
        """Remember the plan. It is applied with its fix, whose variables are part of the change."""
        self._plan = plan

    def run(self, fix: Fix) -> Run:
        """Start the job with this repair, in place of the last trial's."""
        self._put_in_image(self._plan, fix)
        return self._restart()

    def case_after(self, trial: Trial) -> Case:
        """Probe the image as that trial had it."""
        self._put_in_image(trial.plan, trial.fix)
        snapshot = probe_again(self._context)
        return replace(self._context.case, snapshot=replace(snapshot, env=snapshot.env | dict(trial.fix.env)))

    def _put_in_image(self, plan: Plan, fix: Fix) -> None:
        if plan is self._in_image:
            return
        if self._in_image:
            self._changes.pop()
            self._in_image = None
        self._changes.push(self._context, plan, fix, self._uv)
        self._in_image = plan
