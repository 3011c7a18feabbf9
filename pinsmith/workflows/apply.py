"""Apply a plan to the live image and verify it. `install`, `fix` and `run --install` all end here."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from pinsmith.checks.finding import Report
from pinsmith.checks.gate import check
from pinsmith.errors import BadInput, OperationFailed
from pinsmith.image.snapshot import Choices, Snapshot
from pinsmith.installer import own_files, transaction
from pinsmith.installer.state import State
from pinsmith.knowledge import versions
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.planner.settings import pip_settings
from pinsmith.text import counted, listed
from pinsmith.uv import Uv, is_on
from pinsmith.workflows import context, deep
from pinsmith.workflows.context import Context
from pinsmith.workflows.options import Manner
from pinsmith.workflows.progress import Progress


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    applied: bool  # False where there was nothing to do, or it was only shown
    report: Report  # of the image as it now is, with the plan's variables set


def refuse_if_protected(snapshot: Snapshot, manner: Manner) -> None:
    python = snapshot.python
    if not python.writable:
        raise OperationFailed(
            f"{python.target} cannot be written", "Run as its owner, or install with --venv DIR."
        )
    allowed = (
        os.environ.get("UV_BREAK_SYSTEM_PACKAGES"),
        pip_settings(python.executable).get("break-system-packages"),
    )
    if python.externally_managed and not manner.break_system_packages and not any(map(is_on, allowed)):
        raise BadInput(
            f"{python.executable} is marked EXTERNALLY-MANAGED by its distribution",
            "Pass --break-system-packages to change it anyway, or install with --venv DIR.",
        )


def apply(
    loaded: Context, plan: Plan, uv: Uv, state: State, manner: Manner, choices: Choices, progress: Progress
) -> Outcome:
    """Call it inside `exclusive`. `choices` is what the image should remember afterwards."""
    refuse_if_protected(loaded.snapshot, manner)
    files = own_files.differing(loaded.snapshot.choices, choices)
    title = f"Fetching and compiling {counted(len(plan.pins), 'package')}" if plan.pins else "Preparing"
    with progress.working(title):
        prepared = transaction.prepare(plan, state, uv, files, manner.bytecode)
    with progress.working("Applying and verifying"), transaction.applied(prepared, state, manner.backup):
        report = _verify(loaded, plan, manner.verify and bool(plan.changes))
    return Outcome(plan, True, report)


def _verify(loaded: Context, plan: Plan, run_imports: bool) -> Report:
    probed = context.probe_again(loaded)
    now = replace(probed, open_journal=None, env=probed.env | plan.env, hardware=plan.predicted.hardware)
    case = replace(loaded.case, snapshot=now)
    if surprises := _differences(loaded, plan.predicted, now):
        raise _failed(
            f"the image did not turn out as planned: {listed(surprises, 4)}", "Run the install again."
        )
    report = check(replace(case, goal=plan.goal))
    if report.errors:
        raise _failed(f"the changed image failed its check: {report.errors[0].message}", report.errors[0].fix)
    if run_imports:
        trial = deep.verify(
            replace(loaded, case=replace(case, snapshot=replace(now, hardware=probed.hardware)))
        )
        report = report.extended([*trial.findings, *trial.skipped], loaded.case.goal.ignores)
        if report.errors:
            hint = "Pass --no-verify to keep the change anyway; `pinsmith fix` can then search for a repair."
            raise _failed(f"the changed image failed its imports: {report.errors[0].message}", hint)
    return report


def _failed(message: str, hint: str) -> OperationFailed:
    return OperationFailed(f"{message.rstrip('.')}. The image is as it was.", hint)


def _differences(loaded: Context, predicted: Snapshot, actual: Snapshot) -> list[str]:
    found = []
    for name in sorted(predicted.packages.keys() | actual.packages.keys()):
        wanted, got = predicted.packages.get(name), actual.packages.get(name)
        if wanted is None or got is None or versions.version(wanted.version) != versions.version(got.version):
            found.append(f"{got or f'no {name}'} instead of {wanted or 'none'}")
        elif name == TORCH:
            builds = loaded.case.build_of(wanted), loaded.case.build_of(got)
            if builds[0] and builds[1] and builds[0].cuda != builds[1].cuda:
                found.append(f"a torch for CUDA {builds[1].cuda} instead of {builds[0].cuda}")
    return found
