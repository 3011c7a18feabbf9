"""Trials: plan a change, refuse it if it would do harm, and run something in a copy of the image with it."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import NoPlan
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE
from pinsmith.checks.graph import Dependency, Graph
from pinsmith.image.snapshot import Snapshot
from pinsmith.image.target import environment
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.planner.requests import ChosenFix
from pinsmith.repair import runner
from pinsmith.repair.environment import TrialEnvironment
from pinsmith.repair.model import Budget, Evidence, Repair, Trial, describe
from pinsmith.repair.runner import Run
from pinsmith.session.context import Context

__all__ = ["BudgetSpent", "Size", "Trial", "Trials", "differences", "objection_to", "with_wheels_only"]

_REASON = "the command fails without this"  # the plan shows it beside each change


class BudgetSpent(Exception):
    """The budget is used up."""


@dataclass(frozen=True)
class Size:
    """The number of packages that a change touches."""

    moved: int  # replaced or removed
    added: int

    @property
    def weight(self) -> int:
        """One number to compare sizes by. To move a package risks more than to add one."""
        return 3 * self.moved + self.added

    @property
    def is_small(self) -> bool:
        """Whether it is not worth looking for a smaller repair."""
        return self.moved <= 3 and self.added <= 10


class Trials:
    """Tries changes within a budget. It remembers plans and trials, so that none is made twice.

    A trial runs the evidence's command or, if it has none, some code.
    """

    def __init__(
        self,
        context: Context,
        index_session: IndexSession,
        evidence: Evidence,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self.evidence = evidence
        self.budget = budget
        self.start = evidence.base_plan or Plan(context.snapshot, context.snapshot, context.case.goal)
        self.case = context.case if evidence.base_plan else _with_findings_waived(context)
        self.session = with_wheels_only(index_session, self.start)
        self.environment = TrialEnvironment(context, index_session.resolver, progress)
        self.made: list[Trial] = []
        self.refusals: dict[Fix, str] = {}  # the changes that were not tried, and why
        self._progress = progress
        self._plans: dict[Fix, Plan | None] = {}
        self._quoted = {evidence.failure.signature} if evidence.failure else set()  # the job has shown it
        self._deadline = time.monotonic() + budget.seconds

    def plan(self, fix: Fix) -> Plan | None:
        """Return the plan for a fix. If there is no acceptable one, note why and return None."""
        if fix in self._plans:
            return self._plans[fix]
        self.check_time()
        try:
            plan = planner.plan(self.case, self.session, (ChosenFix(_REASON, fix),))
        except (NoPlan, BuildFailed) as error:
            self._refuse(fix, error.message.partition("\n")[0])
            return None
        objection = objection_to(plan, fix, self.start)
        if objection:
            self._refuse(fix, objection)
            return None
        self._plans[fix] = plan
        return plan

    def size(self, plan: Plan) -> Size:
        """Count what a plan does beyond the starting point."""
        names = differences(plan, self.start)
        moved = [name for name in names if name in self.start.predicted.packages]
        return Size(len(moved), len(names) - len(moved))

    def attempt(self, fix: Fix, code: str = "") -> Trial | None:
        """Make a trial of a fix. Return None if there is no acceptable way to make the change."""
        plan = self.plan(fix)
        if plan is None:
            return None
        for earlier in self.made:
            if earlier.code == code and earlier.has_effect_of(fix, plan):
                return replace(earlier, fix=fix, plan=plan)
        if len(self.made) >= self.budget.trials:
            raise BudgetSpent(counted(self.budget.trials, "trial"))
        self.check_time()
        timeout = min(self.budget.timeout, max(self._deadline - time.monotonic(), 1))
        try:
            with self._progress.working(f"Trying {describe(fix, plan)}"):
                trial = Trial(fix, plan, self.run(fix, plan, code, timeout), code)
        except BuildFailed as error:
            self._refuse(fix, error.message)
            return None
        self.made.append(trial)
        self.tell_of(f"Trial {len(self.made)}: with {trial.description}, it", trial.run)
        return trial

    def run_unchanged(self, code: str = "") -> Run:
        """Run at the starting point. This is no trial, and is never remembered."""
        return self.run(Fix(), self.start, code)

    def run(self, fix: Fix, plan: Plan, code: str = "", timeout: float | None = None) -> Run:
        """Run the command, or else the code, with a plan and the variables of its fix."""
        evidence, variables, timeout = self.evidence, dict(fix.env), timeout or self.budget.timeout
        if evidence.command:
            return self.environment.run_command(plan, variables, evidence.command, timeout, evidence.fail_on)
        return self.environment.run_code(plan, variables, code, timeout)

    def run_in_image(self, code: str) -> Run:
        """Run imports that the job has made in the image itself already. That needs no copy."""
        python = self.case.snapshot.python.executable or ""
        with self._progress.working("Running the imports without a change"):
            return runner.run_code(
                python, code, environment(), self.session.resolver.scratch, self.budget.timeout
            )

    def tell_of(self, opening: str, run: Run) -> None:
        """Say how a run ended. An error is quoted only the first time. With no opening, the caller has."""
        result = shortened(str(run), 240)
        if run.failure and run.signature in self._quoted:
            result = "fails with the same error"
        elif run.code == runner.NOT_SEEN and not self.evidence.command:
            result = "imports, but the name is not seen"
        self._quoted.add(run.signature)
        if opening:
            self._progress.tell(f"{opening} {result}")

    def as_repair(self, trial: Trial, cause: str) -> Repair:
        """Return the change of a trial as a repair. It is proven if the trial passed."""
        return Repair(
            trial.plan,
            trial.fix,
            self.case,
            cause,
            trial.description,
            is_proven=trial.run.passed,
            trials=tuple(self.made),
            refusals=tuple(self.refusals.items()),
            tried_in=self.environment,
        )

    def check_time(self) -> None:
        """Raise BudgetSpent if the time for the search is over."""
        if time.monotonic() > self._deadline:
            raise BudgetSpent(f"{self.budget.seconds} s")

    def _refuse(self, fix: Fix, reason: str) -> None:
        self._plans[fix] = None
        self.refusals[fix] = reason


def differences(plan: Plan, other: Plan) -> list[str]:
    """Return the names of the packages that the two plans leave in different states."""
    ours = {change.name: change.after for change in plan.changes}
    theirs = {change.name: change.after for change in other.changes}
    different = set(ours.items()) ^ set(theirs.items())
    return sorted({name for name, _ in different})


def objection_to(plan: Plan, fix: Fix, start: Plan) -> str | None:
    """Say why the plan for a fix must not be tried. `start` is what the user asked for."""
    changed = differences(plan, start)
    if not changed and not fix.env:
        return "it changes nothing"
    if TORCH in changed and TORCH in start.predicted.packages:
        return "it would replace torch"

    accepted = {finding.key for finding in start.side_effects}
    for finding in plan.side_effects:
        if finding.key not in accepted:
            return finding.what

    to_build = [pin.name for pin in plan.pins if pin.needs_build and pin.name in changed]
    if to_build:
        return f"{listed(to_build)} would have to be built from source"
    return _new_conflict(plan.predicted, start.predicted)


def _new_conflict(after: Snapshot, before: Snapshot) -> str | None:
    """Describe what `pip check` would newly report. The planner lets some of it pass, as waived."""
    old = {(dependency.requirer, dependency.name) for dependency in _unmet(before)}
    for dependency in _unmet(after):
        if (dependency.requirer, dependency.name) not in old:
            return f"{after.packages[dependency.requirer]} requires {dependency}"
    return None


def _unmet(snapshot: Snapshot) -> list[Dependency]:
    graph = Graph(snapshot)
    unmet = []
    for name in sorted(snapshot.packages):
        unmet += [dependency for dependency in graph.dependencies(name) if not graph.is_met(dependency)]
    return unmet


def _with_findings_waived(context: Context) -> Case:
    """Waive what the gate already objects to. `fix` repairs that only if the failure points at it."""
    goal = context.case.goal
    ignores = list(goal.ignores)
    for finding in context.check().findings:
        if finding.severity != NOTE:
            ignores.append(":".join(finding.key))
    return replace(context.case, goal=replace(goal, ignores=tuple(ignores)))


def with_wheels_only(session: IndexSession, base_plan: Plan) -> IndexSession:
    """uv may build a source release only to read its requirements, so hide such releases from it."""
    if any(pin.needs_build for pin in base_plan.pins):
        return session  # the user's own request needs a build
    old = session.resolver
    uv = replace(old.uv, flags=(*old.uv.flags, "--only-binary=:all:"))
    return replace(session, resolver=Resolver(uv, old.snapshot, old.scratch))
