"""Verify a changed image while the transaction is still open, so that an error here rolls it back."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import check
from pinsmith.deep import deep_check, faults
from pinsmith.deep.faults import Verification
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context, probe_again


class StepsFailed(Exception):
    """A real import or operator failed. The caller runs the same steps on the old image."""

    def __init__(self, verification: Verification) -> None:
        self.verification = verification


def verify(context: Context, plan: Plan, run_steps: bool) -> Report:
    """Probe and check the changed image. With `run_steps`, run the real imports and operators too."""
    probed = probe_again(context)
    # The open journal is this install's own. The variables and hardware are those that the plan assumed.
    snapshot = replace(probed, open_journal=None, env=probed.env | plan.env, hardware=plan.predicted.hardware)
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
    verification = deep_check.verification(on_real_hardware, context.has_gpu_now(), plan.env)
    for fault in verification.faults.values():
        if not faults.is_surely_the_hosts(fault, plan.changes, report):
            raise StepsFailed(verification)
    return with_steps(report, verification)


def refuse_new_faults(context: Context, plan: Plan, after: Verification) -> None:
    """Run the steps on the restored image. Raise an error if the plan brought a fault that it lacks."""
    before = deep_check.verification(context.case, context.has_gpu_now(), plan.env)
    for fault in after.faults.values():
        if faults.is_new(fault, before, plan.changes):
            hint = advice(
                "Pass --no-verify to keep the change anyway; `",
                Command("fix"),
                "` can then search for a repair.",
            )
            raise _failed(f"the changed image failed its imports: {fault.finding.message}", hint)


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
