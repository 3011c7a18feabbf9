"""Apply a plan to the live image and verify it. `install`, `fix` and `run --install` all end here.

1. Fetch and compile the packages, outside the image.
2. Move them into the image, in a transaction.
3. Probe the image again. It must be the predicted one, and it must pass the check.
4. Run the verification steps: the real imports and operators. Most installs end here.
5. If a step fails, roll back and run the same steps on the old image.
6. If the old image has the fault too, or the host is to blame, apply the plan again. If not, fail.
   For `install`, the job's own imports must pass even if they failed before.

Any error inside the transaction rolls it back.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.checks import kept
from pinsmith.checks.finding import Report
from pinsmith.image.snapshot import Choices, Snapshot, VersionChange
from pinsmith.index.settings import pip_settings
from pinsmith.index.uv import Uv, is_on
from pinsmith.planner.plan import Plan
from pinsmith.session import verifying
from pinsmith.session.context import Context
from pinsmith.session.holding import refuse_if_busy, warn_of_other_users
from pinsmith.session.options import InstallOptions
from pinsmith.transaction import transaction
from pinsmith.transaction.state import State


@dataclass(frozen=True)
class Outcome:
    """What an install planned, and how the image is afterwards."""

    plan: Plan
    applied: bool  # False if there was nothing to do, or the plan was only shown
    report: Report  # of the image as it now is, with the plan's variables set
    repair_notes: tuple[str, ...] = ()  # what a repair held back or added, and why
    lines_to_keep: tuple[str, ...] = ()  # the requirements that make the same repair


def apply(
    context: Context,
    plan: Plan,
    uv: Uv,
    state: State,
    install_options: InstallOptions,
    choices: Choices,
    progress: Progress,
    job_must_import: bool = False,
) -> Outcome:
    """Change the image, and put it back if the change brings a fault.

    Call it inside `hold_image`. `choices` is what the image should remember afterwards.
    A failed step raises `verifying.Rejected`.
    """
    refuse_if_protected(context.snapshot, install_options)
    if plan.changes:
        refuse_if_busy(state.site)
        warn_of_other_users(state.site, progress)
    choices = replace(choices, repairs=_repairs_after(plan, context))
    files = transaction.own_files_for(context.snapshot.choices, choices)
    title = f"Fetching and compiling {counted(len(plan.pins), 'package')}" if plan.pins else "Preparing"

    def change_image(run_steps: bool) -> Report:
        with progress.working(title):
            prepared = transaction.prepare(plan, state, uv, files, install_options.bytecode)
        if plan.changes:
            refuse_if_busy(state.site)  # again: a job may have begun during the download
        with (
            progress.working("Applying and verifying"),
            transaction.applied(prepared, state, install_options.backup),
        ):
            return verifying.verify(context, plan, run_steps)

    try:
        report = change_image(run_steps=install_options.verify and bool(plan.changes))
        return Outcome(plan, applied=True, report=report)
    except verifying.StepsFailed as failure:
        failed_steps = failure.verification

    with progress.working("A step failed. Comparing with the image as it was"):
        verifying.refuse_faults(context, plan, failed_steps, job_must_import)
    report = change_image(run_steps=False)
    return Outcome(plan, applied=True, report=verifying.with_steps(report, failed_steps))


def _repairs_after(plan: Plan, context: Context) -> dict[str, VersionChange]:
    """What the job's own installs must keep from now on. An upgrade that the user asked for is no repair."""
    options = context.options
    repairs = {} if options.forget else dict(context.snapshot.choices.repairs)
    for name, change in kept.repairs_between(plan.before, plan.predicted, context.case).items():
        repairs[name] = change
        if options.upgrade or name in options.upgrade_packages:
            del repairs[name]
    return repairs


def refuse_if_protected(snapshot: Snapshot, install_options: InstallOptions) -> None:
    """Raise an error if the image cannot be written, or its distribution forbids that (PEP 668)."""
    python = snapshot.python
    if not python.writable:
        raise OperationFailed(
            f"{python.target} cannot be written", "Run as its owner, or install with --venv DIR."
        )
    is_allowed_for_uv = is_on(os.environ.get("UV_BREAK_SYSTEM_PACKAGES"))
    is_allowed_for_pip = is_on(pip_settings(python.executable).get("break-system-packages"))
    is_allowed = install_options.break_system_packages or is_allowed_for_uv or is_allowed_for_pip
    if python.externally_managed and not is_allowed:
        raise BadInput(
            f"{python.executable} is marked EXTERNALLY-MANAGED by its distribution",
            "Pass --break-system-packages to change it anyway, or install with --venv DIR.",
        )
