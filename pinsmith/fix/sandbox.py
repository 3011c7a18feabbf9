"""Where `fix` tries a change: plan it, lay it over a copy of the image, and run the command there."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput, NoPlan
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE
from pinsmith.fix import runner
from pinsmith.fix.image_copy import ImageCopy
from pinsmith.fix.runner import Run
from pinsmith.image.target import environment, users_path
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.installer import files, staging
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.planner.requests import ChosenFix
from pinsmith.session.context import Context, probe_again

_REASON = "the command fails without this"  # the plan shows it beside each change


@dataclass(frozen=True)
class Budget:
    """The limits of a search."""

    timeout: int  # seconds for one run of the command
    trials: int
    seconds: int  # for the whole search


class BudgetSpent(Exception):
    """The budget is used up."""


@dataclass(frozen=True)
class Trial:
    """One run of the command, with one change."""

    fix: Fix
    plan: Plan
    run: Run

    @property
    def description(self) -> str:
        """The change in a few words. The packages that the fix names come first."""
        named, others = [], []
        for change in self.plan.changes:
            words = f"{change.name} {change.after}" if change.after else f"no {change.name}"
            if change.name in str(self.fix):
                named.append(words)
            else:
                others.append(words)
        for name, value in self.fix.env:
            others.append(f"no {name}" if value is None else f"{name}={value}")
        return listed(named + others, 4)


class Sandbox:
    """Tries changes within a budget. It remembers plans and trials, so that none is made twice."""

    def __init__(
        self,
        context: Context,
        index_session: IndexSession,
        words: Sequence[str],
        budget: Budget,
        progress: Progress,
    ) -> None:
        self.context = context
        self.index_session = index_session
        self.words = words
        self.budget = budget
        self.trials: list[Trial] = []
        self.refusals: dict[Fix, str] = {}  # changes that were not tried, and why
        self._progress = progress
        self._scratch = index_session.resolver.scratch
        self._copy = ImageCopy(context.snapshot, self._scratch)
        self._arranged: Plan | None = None
        self._plans: dict[Fix, Plan | None] = {}
        self._deadline = time.monotonic() + budget.seconds
        self.case = _with_findings_waived(context)

    def first_run(self) -> Run:
        """Run the command in a copy of the image as it is."""
        self._copy.arrange(os.path.join(self._scratch, "staged", "lib", "python", "nothing"), ())
        return self._run(Fix())

    def plan(self, fix: Fix) -> Plan | None:
        """Return the plan for a fix. If there is no acceptable one, note why and return None."""
        if fix in self._plans:
            return self._plans[fix]
        self._check_time()
        try:
            plan = planner.plan(self.case, self.index_session, (ChosenFix(_REASON, fix),))
        except (NoPlan, BuildFailed) as error:
            self._refuse(fix, error.message.partition("\n")[0])
            return None
        objection = _objection(plan, fix)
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
        self._check_time()
        try:
            self._arrange(plan)
        except BuildFailed as error:
            self._refuse(fix, error.message)
            return None
        run = self._run(fix)
        if not self._copy.was_used:
            raise BadInput(
                f"the command does not start {self._copy.image_python}, or starts it by a path of its own",
                "Have it call `python`, or name the interpreter that it uses with --python.",
            )
        trial = Trial(fix, plan, run)
        self.trials.append(trial)
        self._progress.tell(
            f"Trial {len(self.trials)}: with {trial.description}, it {shortened(str(run), 160)}"
        )
        return trial

    def case_after(self, trial: Trial) -> Case:
        """Probe the copy as that trial had it. Its files are there until the next trial."""
        self._arrange(trial.plan)
        snapshot = self.context.snapshot
        in_copy = replace(snapshot, python=replace(snapshot.python, executable=self._copy.python))
        case = self.context.case
        probed = probe_again(replace(self.context, case=replace(case, snapshot=in_copy)))
        with_variables = replace(probed, env=probed.env | dict(trial.fix.env))
        return replace(case, snapshot=with_variables)

    def _refuse(self, fix: Fix, reason: str) -> None:
        self._plans[fix] = None
        self.refusals[fix] = reason

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise BudgetSpent(f"{self.budget.seconds} s")

    def _arrange(self, plan: Plan) -> None:
        if plan is self._arranged:
            return
        self._arranged = None
        snapshot = self.context.snapshot
        prefix = os.path.join(self._scratch, "staged")
        shutil.rmtree(prefix, ignore_errors=True)
        uv = self.index_session.resolver.uv
        uv = replace(uv, flags=(*uv.flags, "--link-mode=copy"))  # or a trial could write into uv's cache
        site = staging.stage(plan.steps, snapshot, uv, prefix, bytecode=False)
        outgoing = files.departure(snapshot, {change.name for change in plan.changes}).files
        self._copy.arrange(site, outgoing)
        self._arranged = plan

    def _run(self, fix: Fix) -> Run:
        # Bytecode goes to the scratch folder, so the image gains none, and each file is compiled once.
        settings = {
            "PATH": os.pathsep.join([self._copy.bin, users_path()]),
            "PYTHONPYCACHEPREFIX": self._copy.bytecode,
            "PYTHONDONTWRITEBYTECODE": None,
            "VIRTUAL_ENV": self._copy.root,
        }
        env = environment(settings, dict(fix.env))
        timeout = min(self.budget.timeout, max(self._deadline - time.monotonic(), 1))
        command = self._copy.command(self.words)
        return runner.run(command, env, os.path.join(self._scratch, "command.log"), timeout)


def _with_findings_waived(context: Context) -> Case:
    """Waive what the gate already objects to. `fix` repairs that only if the failure points at it."""
    goal = context.case.goal
    ignores = list(goal.ignores)
    for finding in context.check().findings:
        if finding.severity != NOTE:
            ignores.append(":".join(finding.key))
    return replace(context.case, goal=replace(goal, ignores=tuple(ignores)))


def _objection(plan: Plan, fix: Fix) -> str | None:
    """Say why a plan must not be tried, or return None."""
    installed = plan.before.packages
    changed = {change.name for change in plan.changes}
    if not changed and not fix.env:
        return "it changes nothing"
    if TORCH in installed and TORCH in changed:
        return "it would replace torch"
    if plan.side_effects:
        return plan.side_effects[0].what
    to_build = [pin.name for pin in plan.pins if pin.needs_build and pin.name in installed]
    if to_build:
        return f"{listed(to_build)} would have to be built from source"
    return None


def _effect(plan: Plan, fix: Fix) -> object:
    """Return a value that is equal for two fixes that give the same image."""
    return {change.name: change.after for change in plan.changes}, dict(fix.env)
