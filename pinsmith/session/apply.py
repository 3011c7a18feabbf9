"""Apply a plan to the live image and verify it. `install`, `fix` and `run --install` all end here."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import check
from pinsmith.deep import deep_check, faults
from pinsmith.deep.faults import Verification
from pinsmith.image.snapshot import Choices, Snapshot
from pinsmith.index.settings import pip_settings
from pinsmith.index.uv import Uv, is_on
from pinsmith.installer import own_files, transaction
from pinsmith.installer.state import State
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context, probe_again
from pinsmith.session.options import InstallOptions


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    applied: bool  # False where there was nothing to do, or it was only shown
    report: Report  # of the image as it now is, with the plan's variables set


def refuse_if_protected(snapshot: Snapshot, install_options: InstallOptions) -> None:
    python = snapshot.python
    if not python.writable:
        raise OperationFailed(
            f"{python.target} cannot be written", "Run as its owner, or install with --venv DIR."
        )
    allowed = (
        os.environ.get("UV_BREAK_SYSTEM_PACKAGES"),
        pip_settings(python.executable).get("break-system-packages"),
    )
    if (
        python.externally_managed
        and not install_options.break_system_packages
        and not any(map(is_on, allowed))
    ):
        raise BadInput(
            f"{python.executable} is marked EXTERNALLY-MANAGED by its distribution",
            "Pass --break-system-packages to change it anyway, or install with --venv DIR.",
        )


class _StepsFailed(Exception):
    """It leaves the transaction, so that the same steps can be run on the old image."""

    def __init__(self, verification: Verification) -> None:
        self.verification = verification


def apply(
    context: Context,
    plan: Plan,
    uv: Uv,
    state: State,
    install_options: InstallOptions,
    choices: Choices,
    progress: Progress,
) -> Outcome:
    """Change the image, and put it back if the change brings a fault.

    Call it inside `exclusive`. `choices` is what the image should remember afterwards.

    1. Apply the plan, and run the imports and operators. Most installs end here.
    2. If a step fails, put the image back and run the steps there.
    3. If the old image has the fault too, or the host is to blame, apply the plan again.
    """
    refuse_if_protected(context.snapshot, install_options)
    files = own_files.differing(context.snapshot.choices, choices)
    title = f"Fetching and compiling {counted(len(plan.pins), 'package')}" if plan.pins else "Preparing"

    def change(run_steps: bool) -> Report:
        with progress.working(title):
            prepared = transaction.prepare(plan, state, uv, files, install_options.bytecode)
        with (
            progress.working("Applying and verifying"),
            transaction.applied(prepared, state, install_options.backup),
        ):
            return _verify(context, plan, run_steps)

    try:
        return Outcome(plan, True, change(run_steps=install_options.verify and bool(plan.changes)))
    except _StepsFailed as failed:
        after = failed.verification
    with progress.working("A step failed. Running the steps on the image as it was"):
        before = deep_check.verification(context.case, context.has_gpu_now(), plan.env)
    for fault in after.faults.values():
        if faults.is_new(fault, before, plan.changes):
            hint = advice(
                "Pass --no-verify to keep the change anyway; `",
                Command("fix"),
                "` can then search for a repair.",
            )
            raise _failed(f"the changed image failed its imports: {fault.finding.message}", hint)
    return Outcome(plan, True, _with_steps(change(run_steps=False), after))


def _verify(context: Context, plan: Plan, run_steps: bool) -> Report:
    probed = probe_again(context)
    now = replace(probed, open_journal=None, env=probed.env | plan.env, hardware=plan.predicted.hardware)
    case = replace(context.case, snapshot=now)
    if surprises := _differences(context, plan.predicted, now):
        raise _failed(
            f"the image did not turn out as planned: {listed(surprises, 4)}", "Run the install again."
        )
    report = check(replace(case, goal=plan.goal))
    expected = {error.key for error in plan.report.errors}
    for error in report.errors:
        if error.key not in expected:
            raise _failed(f"the changed image failed its check: {error.message}", error.fix)
    if not run_steps:
        return report
    on_real_hardware = replace(case, snapshot=replace(now, hardware=probed.hardware))
    after = deep_check.verification(on_real_hardware, context.has_gpu_now(), plan.env)
    for fault in after.faults.values():
        if not faults.is_surely_the_hosts(fault, plan.changes, report):
            raise _StepsFailed(after)
    return _with_steps(report, after)


def _with_steps(report: Report, verification: Verification) -> Report:
    """Add what the steps showed to the gate's report. A step's finding replaces the gate's of that kind."""
    shown = faults.as_warnings(verification)
    keys = {finding.key for finding in shown.findings}
    others = tuple(finding for finding in report.findings if finding.key not in keys)
    return replace(report, findings=others).extended([*shown.findings, *shown.skipped])


def _failed(message: str, hint: Prose) -> OperationFailed:
    return OperationFailed(f"{message.rstrip('.')}. The image is as it was.", hint)


def _differences(context: Context, predicted: Snapshot, actual: Snapshot) -> list[str]:
    found = []
    for name in sorted(predicted.packages.keys() | actual.packages.keys()):
        wanted, got = predicted.packages.get(name), actual.packages.get(name)
        if wanted is None or got is None or versions.version(wanted.version) != versions.version(got.version):
            found.append(f"{got or f'no {name}'} instead of {wanted or 'none'}")
        elif name == TORCH:
            builds = context.case.build_of(wanted), context.case.build_of(got)
            if builds[0] and builds[1] and builds[0].cuda != builds[1].cuda:
                found.append(f"a torch for CUDA {builds[1].cuda} instead of {builds[0].cuda}")
    return found
