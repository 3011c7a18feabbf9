"""Verify a changed image while the transaction is still open, so that an error here rolls it back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import check
from pinsmith.deep import deep_check, faults
from pinsmith.deep.faults import Fault, Verification
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context, probe_again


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
    return with_steps(report, verification)


def verify_unchanged(context: Context, plan: Plan) -> Report:
    """Run the steps for a plan that changes no package. Raise Rejected if the job does not import."""
    verification = _run_on_old_image(context, plan)
    demanded = [fault for fault in verification.faults.values() if fault.is_demanded]
    if demanded:
        raise Rejected(verification, demanded)
    return with_steps(plan.report, verification)


def refuse_faults(context: Context, plan: Plan, after: Verification, job_must_import: bool) -> None:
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


def with_steps(report: Report, verification: Verification) -> Report:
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
