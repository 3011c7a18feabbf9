"""Where the search tries a change: plan it, arrange it on a bench, and run the command there."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from packaging.version import Version

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import NoPlan
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.planner.requests import ChosenFix
from pinsmith.repair import edits, objections
from pinsmith.repair.copy_bench import CopyBench
from pinsmith.repair.runner import Run
from pinsmith.repair.sizes import Size, size_of
from pinsmith.repair.trial import Bench, Budget, BudgetSpent, Trial, describe
from pinsmith.session.context import Context

__all__ = ["Bench", "Budget", "BudgetSpent", "Sandbox", "Trial"]

_REASON = "the command fails without this"  # the plan shows it beside each change


class Sandbox:
    """Tries changes within a budget. It remembers plans and trials, so that none is made twice.

    With no `bench`, trials run in a copy of the image. That protects the image's files, and confines nothing.
    With a `base_plan`, the starting point is the image with that plan, and every trial's plan replaces it.
    """

    def __init__(
        self,
        context: Context,
        index_session: IndexSession,
        words: Sequence[str],
        budget: Budget,
        progress: Progress,
        bench: Bench | None = None,
        base_plan: Plan | None = None,
    ) -> None:
        self.context = context
        self.index_session = index_session
        self.words = words
        self.budget = budget
        self.bench = bench or CopyBench(context, index_session.resolver, words, budget)
        self.base_plan = base_plan or Plan(context.snapshot, context.snapshot, context.case.goal)
        self.case = context.case if base_plan else _with_findings_waived(context)
        self.trials: list[Trial] = []
        self.refusals: dict[Fix, str] = {}  # changes that were not tried, and why
        self._edits: dict[str, str] = {}
        self._progress = progress
        self._planning_session = _with_wheels_only(index_session, self.base_plan)
        self._plans: dict[Fix, Plan | None] = {}
        self._deadline = time.monotonic() + budget.seconds

    def first_run(self) -> Run:
        """Run the command at the starting point."""
        self.bench.arrange(self.base_plan)
        return self.bench.run(Fix())

    def first_case(self, first_run: Run) -> Case:
        """Return the image at the starting point."""
        if not self.base_plan.changes:
            return self.context.case
        return self.bench.case_after(Trial(Fix(), self.base_plan, first_run))

    def plan(self, fix: Fix) -> Plan | None:
        """Return the plan for a fix. If there is no acceptable one, note why and return None."""
        if fix in self._plans:
            return self._plans[fix]
        self.check_time()
        try:
            plan = planner.plan(self.case, self._planning_session, (ChosenFix(_REASON, fix),))
        except (NoPlan, BuildFailed) as error:
            self._refuse(fix, error.message.partition("\n")[0])
            return None
        objection = objections.to_plan(plan, fix, self.base_plan)
        if objection:
            self._refuse(fix, objection)
            return None
        self._plans[fix] = plan
        return plan

    def attempt(self, fix: Fix) -> Trial | None:
        """Run the command with a fix. Return None if there is no acceptable way to make the change."""
        plan = self.plan(fix)
        if plan is None:
            return None
        for earlier in self.trials:
            if _effect(earlier.plan, earlier.fix) == _effect(plan, fix):
                return Trial(fix, plan, earlier.run)
        if len(self.trials) >= self.budget.trials:
            raise BudgetSpent(counted(self.budget.trials, "trial"))
        self.check_time()
        title = f"Trying {describe(fix, plan)}"
        # On a real bench, the job owns the terminal.
        with nullcontext() if self.bench.is_real else self._progress.working(title):
            try:
                self.bench.arrange(plan)
            except BuildFailed as error:
                self._refuse(fix, error.message)
                return None
            run = self.bench.run(fix)
        trial = Trial(fix, plan, run)
        self.trials.append(trial)
        self._progress.tell(
            f"Trial {len(self.trials)}: with {trial.description}, it {shortened(str(run), 160)}"
        )
        return trial

    def size(self, fix: Fix) -> Size | None:
        """Plan a fix, and return its size. Return None if there is no acceptable plan."""
        plan = self.plan(fix)
        return size_of(plan, self.base_plan) if plan else None

    def note_edit(self, name: str, version: Version, is_seen: bool) -> None:
        """For a release that was refused, note what the user could change. One edit a package is enough."""
        if name not in self._edits:
            edit = edits.for_refused(name, str(version), is_seen, self.case, self._planning_session)
            if edit:
                self._edits[name] = edit

    @property
    def edits(self) -> list[str]:
        """What the user could change in their own pin, lock or torch, the most promising first."""
        return list(self._edits.values())

    def check_time(self) -> None:
        """Raise BudgetSpent if the time for the search is over."""
        if time.monotonic() > self._deadline:
            raise BudgetSpent(f"{self.budget.seconds} s")

    def _refuse(self, fix: Fix, reason: str) -> None:
        self._plans[fix] = None
        self.refusals[fix] = reason


def _with_findings_waived(context: Context) -> Case:
    """Waive what the gate already objects to. `fix` repairs that only if the failure points at it."""
    goal = context.case.goal
    ignores = list(goal.ignores)
    for finding in context.check().findings:
        if finding.severity != NOTE:
            ignores.append(":".join(finding.key))
    return replace(context.case, goal=replace(goal, ignores=tuple(ignores)))


def _with_wheels_only(session: IndexSession, base_plan: Plan) -> IndexSession:
    """uv may build a source release only to read its requirements, so hide such releases from it."""
    if any(pin.needs_build for pin in base_plan.pins):
        return session  # the user's own request needs a build
    old = session.resolver
    uv = replace(old.uv, flags=(*old.uv.flags, "--only-binary=:all:"))
    return replace(session, resolver=Resolver(uv, old.snapshot, old.scratch))


def _effect(plan: Plan, fix: Fix) -> object:
    """Return a value that is equal for two fixes that give the same image."""
    return {change.name: change.after for change in plan.changes}, dict(fix.env)
