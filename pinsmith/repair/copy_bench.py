"""Run trials in a copy of the image, so that the image itself stays as it is."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace

from pinsmith.base.errors import BadInput
from pinsmith.checks.case import Case
from pinsmith.image.target import environment, users_path
from pinsmith.index.resolver import Resolver
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair import runner
from pinsmith.repair.image_copy import ImageCopy
from pinsmith.repair.runner import Run
from pinsmith.repair.trial import Budget, Trial
from pinsmith.session import uv_project
from pinsmith.session.context import Context, probe_again
from pinsmith.transaction import files, staging


class CopyBench:
    """A Bench that lays each plan over a copy of the image. The copy is made when it is first needed."""

    is_real = False

    def __init__(self, context: Context, resolver: Resolver, words: Sequence[str], budget: Budget) -> None:
        self._context = context
        self._uv = resolver.uv
        self._words = words
        self._timeout = budget.timeout
        self._deadline = time.monotonic() + budget.seconds
        self._scratch = resolver.scratch
        self._copy = ImageCopy(context.snapshot, self._scratch)
        self._arranged: Plan | None = None

    def arrange(self, plan: Plan) -> None:
        """Stage the plan's packages, and put them into the copy in the place of the old ones."""
        if plan is self._arranged:
            return
        self._arranged = None
        snapshot = self._context.snapshot
        prefix = os.path.join(self._scratch, "staged")
        shutil.rmtree(prefix, ignore_errors=True)
        # With links, a trial could write into uv's cache.
        uv = replace(self._uv, flags=(*self._uv.flags, "--link-mode=copy"))
        site = staging.stage(plan.steps, snapshot, uv, prefix, bytecode=False)
        outgoing = files.departure(snapshot, {change.name for change in plan.changes}).files
        self._copy.arrange(site, outgoing)
        self._arranged = plan

    def run(self, fix: Fix) -> Run:
        """Run the command in the copy. Raise BadInput if the command misses the changed packages."""
        # Bytecode goes to the scratch folder, so the image gains none, and each file is compiled once.
        settings = {
            "PATH": os.pathsep.join([self._copy.bin, users_path()]),
            "PYTHONPYCACHEPREFIX": self._copy.bytecode,
            "PYTHONDONTWRITEBYTECODE": None,
            "VIRTUAL_ENV": self._copy.root,
        }
        plan_variables = self._arranged.env if self._arranged else {}
        for_uv_run = uv_project.trial_variables(self._words, self._copy.image_python, self._copy.root)
        env = environment(settings, for_uv_run, plan_variables, dict(fix.env))
        timeout = min(self._timeout, max(self._deadline - time.monotonic(), 1))
        command = self._copy.command(self._words)
        run = runner.run(command, env, os.path.join(self._scratch, "command.log"), timeout)
        if fix != Fix() and not self._copy.was_used:
            raise BadInput(
                f"the command does not start {self._copy.image_python}, or starts it by a path of its own",
                "Have it call `python`, or name the interpreter that it uses with --python.",
            )
        return run

    def case_after(self, trial: Trial) -> Case:
        """Probe the copy as that trial had it. Its files are there until the next trial."""
        self.arrange(trial.plan)
        snapshot = self._context.snapshot
        in_copy = replace(snapshot, python=replace(snapshot.python, executable=self._copy.python))
        case = self._context.case
        probed = probe_again(replace(self._context, case=replace(case, snapshot=in_copy)))
        with_variables = replace(probed, env=probed.env | dict(trial.fix.env))
        return replace(case, snapshot=with_variables)
