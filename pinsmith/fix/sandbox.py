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
from pinsmith.checks.finding import ERROR, NOTE, Finding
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

_FAILING = Finding("failing-command", ERROR, (), "the command fails without this")


@dataclass(frozen=True)
class Budget:
    timeout: int  # seconds for one run of the command
    trials: int
    seconds: int  # for the whole search


class BudgetSpent(Exception):
    """The budget is used up."""


@dataclass(frozen=True)
class Trial:
    fix: Fix
    plan: Plan
    run: Run


class Sandbox:
    def __init__(
        self,
        context: Context,
        index_session: IndexSession,
        words: Sequence[str],
        budget: Budget,
        progress: Progress,
    ) -> None:
        self.context, self.index_session, self.words, self.budget = context, index_session, words, budget
        self.trials: list[Trial] = []
        self.refusals: dict[Fix, str] = {}  # changes that were not tried, and why
        self._progress = progress
        self._scratch = index_session.resolver.scratch
        self._copy = ImageCopy(context.snapshot, self._scratch)
        self._arranged: Plan | None = None
        self._plans: dict[Fix, Plan | None] = {}
        self._deadline = time.monotonic() + budget.seconds
        # What the gate objects to already is not this command's business, unless the failure points at it.
        waived = (":".join(each.key) for each in context.check().findings if each.severity != NOTE)
        goal = replace(context.case.goal, ignores=(*context.case.goal.ignores, *waived))
        self.case = replace(context.case, goal=goal)

    def first_run(self) -> Run:
        """Run the command in a copy of the image as it is."""
        self._copy.arrange(os.path.join(self._scratch, "staged", "lib", "python", "nothing"), ())
        return self._run(self._copy.command(self.words), Fix())

    def plan(self, fix: Fix) -> Plan | None:
        if fix not in self._plans:
            self._check_time()
            try:
                plan = planner.plan(self.case, self.index_session, (ChosenFix(_FAILING, fix),))
                objection = _objection(plan, fix)
            except (NoPlan, BuildFailed) as error:
                objection = error.message.partition("\n")[0]
            if objection:
                self.refusals[fix] = objection
            self._plans[fix] = None if objection else plan
        return self._plans[fix]

    def attempt(self, fix: Fix) -> Trial | None:
        """None where the planner has no acceptable way to make the change."""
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
            self._plans[fix], self.refusals[fix] = None, error.message
            return None
        run = self._run(self._copy.command(self.words), fix)
        if not self._copy.was_used:
            raise BadInput(
                f"the command does not start {self._copy.image_python}, or starts it by a path of its own",
                "Have it call `python`, or name the interpreter that it uses with --python.",
            )
        self.trials.append(Trial(fix, plan, run))
        self._progress.tell(
            f"Trial {len(self.trials)}: with {described(plan, fix)}, it {shortened(str(run), 160)}"
        )
        return self.trials[-1]

    def case_after(self, trial: Trial) -> Case:
        """The copy as that trial had it. Its files are there until the next trial."""
        self._arrange(trial.plan)
        snapshot = self.context.snapshot
        in_copy = replace(snapshot, python=replace(snapshot.python, executable=self._copy.python))
        probed = probe_again(replace(self.context, case=replace(self.context.case, snapshot=in_copy)))
        return replace(self.context.case, snapshot=replace(probed, env=probed.env | dict(trial.fix.env)))

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise BudgetSpent(f"{self.budget.seconds} s")

    def _arrange(self, plan: Plan) -> None:
        if plan is self._arranged:
            return
        self._arranged = None
        snapshot, prefix = self.context.snapshot, os.path.join(self._scratch, "staged")
        shutil.rmtree(prefix, ignore_errors=True)
        uv = self.index_session.resolver.uv
        uv = replace(uv, flags=(*uv.flags, "--link-mode=copy"))  # or a trial could write into uv's cache
        site = staging.stage(plan.steps, snapshot, uv, prefix, bytecode=False)
        outgoing = files.departure(snapshot, {change.name for change in plan.changes}).files
        self._copy.arrange(site, outgoing)
        self._arranged = plan

    def _run(self, words: Sequence[str], fix: Fix) -> Run:
        # Bytecode goes to the scratch folder, so the image gains none, and each file is compiled once.
        settings = {
            "PATH": os.pathsep.join([self._copy.bin, users_path()]),
            "PYTHONPYCACHEPREFIX": self._copy.bytecode,
            "PYTHONDONTWRITEBYTECODE": None,
            "VIRTUAL_ENV": self._copy.root,
        }
        env = environment(settings, dict(fix.env))
        timeout = min(self.budget.timeout, max(self._deadline - time.monotonic(), 1))
        return runner.run(words, env, os.path.join(self._scratch, "command.log"), timeout)


def _objection(plan: Plan, fix: Fix) -> str | None:
    if not (plan.changes or fix.env):
        return "it changes nothing"
    if TORCH in plan.before.packages and any(change.name == TORCH for change in plan.changes):
        return "it would replace torch"
    if plan.side_effects:
        return plan.side_effects[0].what
    if building := [pin.name for pin in plan.pins if pin.needs_build and pin.name in plan.before.packages]:
        return f"{listed(building)} would have to be built from source"
    return None


def _effect(plan: Plan, fix: Fix) -> object:
    return {change.name: change.after for change in plan.changes}, dict(fix.env)


def described(plan: Plan, fix: Fix) -> str:
    changes = [f"{c.name} {c.after}" if c.after else f"no {c.name}" for c in plan.changes]
    changes.sort(key=lambda change: change.removeprefix("no ").split()[0] not in str(fix))
    return listed([*changes, *(f"no {n}" if v is None else f"{n}={v}" for n, v in fix.env)], 4)
