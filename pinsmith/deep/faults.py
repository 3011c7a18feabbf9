"""Decide which failed steps an install is to blame for. Only those undo it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pinsmith.checks.finding import ERROR, WARNING, Finding, Report
from pinsmith.deep.steps import StepSetting
from pinsmith.knowledge.step_table import OPERATOR, DeepStep
from pinsmith.planner.plan import Change


@dataclass(frozen=True)
class Fault:
    """The failure of a step that an install must not break."""

    step: str
    kind: str  # of the step
    subject: str  # the package that the step tries out
    finding: Finding
    signature: tuple[str, ...]  # the same when the same error comes again
    packages: frozenset[str]  # those that the step names, or that its traceback does
    of_host: bool  # the machine lacks something, such as a compiler
    is_demanded: bool  # an install must make the step pass, even if it failed before
    needs_gpu: bool
    summary: str  # the step and its error, in one line
    unknown_module: str | None  # a missing module whose package is not known


@dataclass(frozen=True)
class Verification:
    """What the steps showed in one state of the image."""

    report: Report = field(default_factory=Report)
    passed: frozenset[str] = frozenset()
    faults: Mapping[str, Fault] = field(default_factory=dict)  # by step
    blocked: frozenset[str] = frozenset()  # steps that did not run because another failed
    to_keep: tuple[DeepStep, ...] = ()  # in order: the steps that a repair must leave passing, or make pass
    setting: StepSetting | None = None  # how the steps were run


def is_surely_the_hosts(fault: Fault, changes: Sequence[Change], foreseen: Report) -> bool:
    """Return whether the fault is the host's, with no need to run the old image.

    `foreseen` is the gate's report.
    """
    if not fault.of_host:
        return False
    added = {change.name for change in changes if change.before is None}
    if fault.subject in added:  # so the step cannot have passed before
        return True
    is_foreseen = any(finding.key == fault.finding.key for finding in foreseen.findings)
    return fault.kind == OPERATOR and is_foreseen and not _involves(fault, changes)


def is_new(fault: Fault, before: Verification, changes: Sequence[Change]) -> bool:
    """Return whether the changes brought the fault, given how the steps went on the old image."""
    if fault.step in before.passed:
        return True
    if fault.of_host:
        return False
    earlier = before.faults.get(fault.step)
    if earlier and earlier.signature == fault.signature:
        return False
    if earlier or fault.step in before.blocked:  # another failure may have hidden this one
        return _involves(fault, changes)
    return True


def as_warnings(verification: Verification) -> Report:
    """Return the report for an install that stays. Each error becomes a warning that says why."""
    of_host = {fault.finding.key for fault in verification.faults.values() if fault.of_host}
    findings = []
    for finding in verification.report.findings:
        if finding.severity == ERROR:
            cause = "It is a fault of the machine" if finding.key in of_host else "It failed before too"
            why = f"{cause}, so the install stays."
            evidence = finding.why.rstrip(".")
            if evidence:
                why = f"{evidence}. {why}"
            finding = replace(finding, severity=WARNING, why=why)
        findings.append(finding)
    return replace(verification.report, findings=tuple(findings))


def _involves(fault: Fault, changes: Sequence[Change]) -> bool:
    return any(change.name in fault.packages for change in changes)
