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
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import BadInput, OperationFailed, Unfit
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.checks import kept
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import check
from pinsmith.deep import deep_check, faults
from pinsmith.deep.faults import Fault, Verification
from pinsmith.image.snapshot import Choices, Snapshot, VersionChange
from pinsmith.index.settings import pip_settings
from pinsmith.index.uv import Uv, is_on
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context, probe_again
from pinsmith.session.mutex import refuse_if_busy, warn_of_other_users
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
            return verify(context, plan, run_steps)

    try:
        report = change_image(run_steps=install_options.verify and bool(plan.changes))
        return Outcome(plan, applied=True, report=report)
    except StepsFailed as failure:
        failed_steps = failure.verification

    with progress.working("A step failed. Comparing with the image as it was"):
        _refuse_faults(context, plan, failed_steps, job_must_import)
    report = change_image(run_steps=False)
    return Outcome(plan, applied=True, report=_with_steps(report, failed_steps))


def _repairs_after(plan: Plan, context: Context) -> dict[str, VersionChange]:
    """What the job's own installs must keep from now on. An upgrade that the user asked for is no repair."""
    options = context.options
    repairs = {} if options.forget else dict(context.snapshot.choices.repairs)
    for name, change in kept.repairs_between(plan.before, plan.predicted, context.case).items():
        repairs[name] = change
        if options.upgrade or name in options.upgrade_packages:
            del repairs[name]
    return repairs


def ask_before_applying(install_options: InstallOptions, progress: Progress) -> None:
    """Raise Unfit if the user is asked, and says no."""
    if install_options.ask and not progress.confirm("Apply this plan?"):
        raise Unfit("nothing was changed", "Pass --yes to apply the plan without being asked.")


def refuse_if_protected(snapshot: Snapshot, install_options: InstallOptions) -> None:
    """Raise an error if the image cannot be written, or its distribution forbids that (PEP 668)."""
    python = snapshot.python
    fresh = advice("or make a fresh environment: ", Command("install", ("--venv", "DIR")))
    if not python.writable:
        raise OperationFailed(f"{python.target} cannot be written", advice("Run as its owner, ", fresh))
    is_allowed_for_uv = is_on(os.environ.get("UV_BREAK_SYSTEM_PACKAGES"))
    is_allowed_for_pip = is_on(pip_settings(python.executable).get("break-system-packages"))
    is_allowed = install_options.break_system_packages or is_allowed_for_uv or is_allowed_for_pip
    if python.externally_managed and not is_allowed:
        raise BadInput(
            f"{python.executable} is marked EXTERNALLY-MANAGED by its distribution",
            advice("Pass --break-system-packages to change it anyway, ", fresh),
        )


class StepsFailed(Exception):
    """A real import or operator failed. The caller runs the same steps on the old image."""

    def __init__(self, verification: Verification) -> None:
        self.verification = verification


class Rejected(OperationFailed):
    """Steps failed in a way that an install may not leave. The image is as it was, and a repair may exist."""

    def __init__(self, verification: Verification, to_repair: Sequence[Fault]) -> None:
        first = to_repair[0]
        message = (
            f"the image failed its imports: {first.finding.message.rstrip('.')}. The image is as it was."
        )
        hint = advice(
            "Pass --no-verify to keep the change anyway; `", Command("fix"), "` can then search for a repair."
        )
        super().__init__(message, hint)
        self.verification = verification
        self.faults = to_repair


def verify(context: Context, plan: Plan, run_steps: bool) -> Report:
    """Probe and check the changed image. With `run_steps`, run the real imports and operators too."""
    probed = probe_again(context)
    # The open journal is this install's own. The variables and hardware are those that the plan assumed.
    snapshot = replace(probed, open_journal=None, env=probed.env | plan.env, hardware=plan.predicted.hardware)
    # The prediction knows which URLs were just fetched. The image records only those that the user named.
    snapshot = replace(snapshot, choices=plan.predicted.choices)
    case = replace(context.case, snapshot=snapshot)

    surprises = _differences(context.case, plan.predicted, snapshot)
    if surprises:
        message = f"the image did not turn out as planned: {listed(surprises, 4)}"
        raise _failed(message, "Run the install again.")

    report = check(replace(case, goal=plan.goal))
    expected = {error.key for error in plan.report.errors}
    for error in report.errors:
        if error.key not in expected:
            raise _failed(f"the changed image failed its check: {error.message}", error.fix)
    if not run_steps:
        return report

    on_real_hardware = replace(case, snapshot=replace(snapshot, hardware=probed.hardware))
    verification = deep_check.verification(
        on_real_hardware, context.has_gpu_now(), plan.env, context.project_root
    )
    for fault in verification.faults.values():
        if not faults.is_surely_the_hosts(fault, plan.changes, report):
            raise StepsFailed(verification)
    return _with_steps(report, verification)


def verify_unchanged(context: Context, plan: Plan) -> Report:
    """Run the steps for a plan that changes no package. Raise Rejected if the job does not import."""
    verification = _run_on_old_image(context, plan)
    demanded = [fault for fault in verification.faults.values() if fault.is_demanded]
    if demanded:
        raise Rejected(verification, demanded)
    return _with_steps(plan.report, verification)


def _refuse_faults(context: Context, plan: Plan, after: Verification, job_must_import: bool) -> None:
    """Raise Rejected for the faults that the plan brought. Call it once the old image is back.

    With `job_must_import`, an old fault in the job's own imports is refused too.
    """
    before = None
    refused = []
    for fault in after.faults.values():
        if job_must_import and fault.is_demanded:
            refused.append(fault)
        elif not faults.is_surely_the_hosts(fault, plan.changes, plan.report):
            before = before or _run_on_old_image(context, plan)
            if faults.is_new(fault, before, plan.changes):
                refused.append(fault)
    if refused:
        raise Rejected(after, refused)


def _run_on_old_image(context: Context, plan: Plan) -> Verification:
    return deep_check.verification(context.case, context.has_gpu_now(), plan.env, context.project_root)


def _with_steps(report: Report, verification: Verification) -> Report:
    """Add what the steps showed to the gate's report. A step's finding replaces the gate's of that kind."""
    from_steps = faults.as_warnings(verification)
    replaced = {finding.key for finding in from_steps.findings}
    kept = tuple(finding for finding in report.findings if finding.key not in replaced)
    return replace(report, findings=kept).extended([*from_steps.findings, *from_steps.skipped])


def _failed(message: str, hint: Prose) -> OperationFailed:
    return OperationFailed(f"{message.rstrip('.')}. The image is as it was.", hint)


def _differences(case: Case, predicted: Snapshot, actual: Snapshot) -> list[str]:
    """Describe each package that is not as the plan predicted."""
    differences = []
    for name in sorted(predicted.packages.keys() | actual.packages.keys()):
        planned, installed = predicted.packages.get(name), actual.packages.get(name)
        if installed is None:
            differences.append(f"no {name} instead of {planned}")
        elif planned is None:
            differences.append(f"{installed} instead of none")
        elif planned.parsed_version != installed.parsed_version:
            differences.append(f"{installed} instead of {planned}")
        elif name == TORCH:
            planned_build, build = case.build_of(planned), case.build_of(installed)
            if planned_build and build and planned_build.cuda != build.cuda:
                differences.append(f"a torch for CUDA {build.cuda} instead of {planned_build.cuda}")
    return differences
