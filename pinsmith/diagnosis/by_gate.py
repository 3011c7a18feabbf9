"""Find the causes among the gate's findings: those that the failure points at, or comes near."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.checks.finding import ERROR, NOTE, Finding, FindingKind, Report
from pinsmith.diagnosis import wording
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.cause import Cause, Support
from pinsmith.knowledge.torch import TORCH

_VERSION_PRONE = (
    "ImportError",
    "AttributeError",
    "TypeError",
    "NameError",
    "RuntimeError",
    "NotImplementedError",
)


def causes(blame: Blame, report: Report) -> list[Cause]:
    """Return a cause for each finding in the gate's report that may have to do with the blame."""
    has_clue = blame.request is not None or wording.blames_a_package(blame)
    matches = []
    for finding in report.findings:
        if not _is_about_versions(finding):
            continue
        if has_clue and _is_pointed_at(finding, blame):
            matches.append(Cause(finding, True, Support.GATE_AGREES))
        elif has_clue and _is_near(finding, blame):
            matches.append(Cause(finding, False, Support.NEARBY))
        elif _could_be_anything(blame):
            why = f"{finding.why} Nothing in the error points at this, but `pinsmith check` reports it."
            matches.append(Cause(replace(finding, why=why.strip()), False, Support.NEARBY))
    return matches


def _is_about_versions(finding: Finding) -> bool:
    if finding.severity == NOTE:
        return False
    return bool(finding.fixes) or TORCH in finding.subjects


def _is_pointed_at(finding: Finding, blame: Blame) -> bool:
    if finding.kind is FindingKind.RULE:
        return False  # a rule is recognised by its own symptoms
    if len(blame.names) == 2 and set(blame.names) <= set(finding.subjects):
        return True
    if finding.subjects[0] != blame.provider:
        return False
    # The provider alone is enough if it is missing, or if nobody knows who asked.
    if blame.kind is BlameKind.MISSING_MODULE:
        return True
    return not blame.requirer and blame.kind is not BlameKind.MENTIONED


def _is_near(finding: Finding, blame: Blame) -> bool:
    shared = blame.touched.intersection(finding.subjects)
    if finding.severity != ERROR and blame.callers:
        return len(shared) >= 2  # a traceback touches many packages, so one is too little for a warning
    return bool(shared)


def _could_be_anything(blame: Blame) -> bool:
    """Return whether it is a lone line that names no package, of a kind that version conflicts raise."""
    raised = blame.raised
    if raised.frames or blame.names or blame.kind is BlameKind.MISSING_MODULE:
        return False
    if not raised.kind:
        return "error" in raised.message.lower()
    return raised.kind in _VERSION_PRONE or "." in raised.kind
