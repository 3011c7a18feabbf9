"""What checks produce."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from pinsmith.base.advice import Prose
from pinsmith.base.text import normalise
from pinsmith.knowledge.rules import SEVERITIES, Fix

ERROR, WARNING, NOTE = SEVERITIES
LOCK_UNFIT = "lock-unfit"


class FindingKind(Enum):
    """What a finding rests on. Code decides by this, and never by a finding's text."""

    RULE = auto()  # a known break that no metadata declares
    COMPANION = auto()  # a compiled package that was built for another torch
    MODEL = auto()  # what `--model` needs
    OTHER = auto()


@dataclass(frozen=True)
class Finding:
    """One problem in one image: what, why it matters, and what to do."""

    id: str
    severity: str
    subjects: tuple[str, ...]
    what: str
    why: str = ""
    fix: Prose = ""
    source: str = ""
    fixes: tuple[Fix, ...] = ()  # what the planner may try, in order
    bystander: bool = False  # it lies outside the job
    file: str | None = None  # for a finding in the user's project
    line: int | None = None
    kind: FindingKind = FindingKind.OTHER

    @property
    def message(self) -> str:
        return f"{self.what}. {self.why}".strip()

    @property
    def key(self) -> tuple[str, ...]:
        """What stays the same when the finding recurs in another image."""
        return (self.id, *self.subjects[:1])

    def is_waived(self, ignores: Collection[str]) -> bool:
        """Return whether the user's `--ignore` values waive this finding."""
        return is_waived(self.id, self.subjects, ignores)


def is_waived(id: str, subjects: Iterable[str], ignores: Collection[str]) -> bool:
    """Return whether one of `ignores` names this id, as `ID` or as `ID:SUBJECT`."""
    names = {normalise(id)}
    for subject in subjects:
        names.add(normalise(f"{id}:{subject}"))
    return any(normalise(ignore) in names for ignore in ignores)


@dataclass(frozen=True)
class Skipped:
    check: str
    reason: Prose


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    strict: bool = False  # warnings fail too

    @property
    def ok(self) -> bool:
        return not (self.errors or (self.strict and self.warnings))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == ERROR]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == WARNING]

    def extended(self, results: Iterable[Finding | Skipped], ignores: Collection[str] = ()) -> Report:
        """With more results, worst first. A waived finding stays, as a note."""
        findings, skipped = list(self.findings), list(self.skipped)
        for result in results:
            if isinstance(result, Skipped):
                skipped.append(result)
            elif result.severity != NOTE and ignores and result.is_waived(ignores):
                findings.append(replace(result, severity=NOTE, what=f"{result.what} (ignored)"))
            else:
                findings.append(result)
        findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        return replace(self, findings=tuple(findings), skipped=tuple(dict.fromkeys(skipped)))


def either(fixes: Iterable[Fix]) -> str:
    return ", or ".join(map(str, fixes))


def installing(requirement: str) -> str:
    return str(Fix(install=(requirement,)))
