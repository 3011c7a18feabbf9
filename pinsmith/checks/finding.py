"""The results of checks: findings, skipped checks, and the report that holds them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from pinsmith.base.advice import Prose
from pinsmith.base.text import normalise
from pinsmith.knowledge.rules import SEVERITIES, Fix

ERROR, WARNING, NOTE = SEVERITIES
LOCK_UNFIT = "lock-unfit"
REPLACES_TORCH, UNDOES_REPAIR = "install-replaces-torch", "install-undoes-repair"


class FindingKind(Enum):
    """What sort of problem a finding is. Code decides by this, and never by a finding's text."""

    RULE = auto()  # a known break that no metadata declares
    COMPANION = auto()  # a compiled package that was built for another torch
    TORCH_BUILD = auto()  # another release or build of torch fixes it
    MODEL = auto()  # what `--model` needs
    GUESSED = auto()  # what the profile that `auto` guessed asks for
    IMPLIED = auto()  # the project needs a package, which a plan installs
    USE = auto()  # the project asks a library for what this release lacks
    IN_CODE = auto()  # a fault in the project that no plan repairs; an edit or a search may
    OTHER = auto()


@dataclass(frozen=True)
class Finding:
    """One problem in one image: what, why it matters, and what to do."""

    id: str
    severity: str
    subjects: tuple[str, ...]
    what: str
    why: str = ""
    fix: Prose = ""  # what the user reads
    source: str = ""
    fixes: tuple[Fix, ...] = ()  # what the planner may try, in order
    bystander: bool = False  # it is about a package that the job does not need
    file: str | None = None  # for a finding in the user's project
    line: int | None = None
    kind: FindingKind = FindingKind.OTHER
    may_still_run: bool = False  # an error for `check`, but too unsure to stop a job

    @property
    def message(self) -> str:
        """What is wrong and why it matters, as one text."""
        return f"{self.what}. {self.why}".strip()

    @property
    def as_cause(self) -> str:
        """A clause for the story of a repair. That a rule fires says little without what breaks."""
        if self.kind is FindingKind.RULE and self.why:
            return f"{self.what}. {self.why}".rstrip(".")
        return self.what

    @property
    def key(self) -> tuple[str, ...]:
        """The id and the first subject, which identify the same finding in another image."""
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
    """A check that could not be made, and the reason."""

    check: str
    reason: Prose


@dataclass(frozen=True)
class Report:
    """All the findings about one image, worst first, and the checks that were skipped."""

    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    strict: bool = False  # warnings fail too

    @property
    def ok(self) -> bool:
        """Whether the image passes."""
        if self.strict and self.warnings:
            return False
        return not self.errors

    @property
    def errors(self) -> list[Finding]:
        """The findings that fail the image."""
        return [finding for finding in self.findings if finding.severity == ERROR]

    @property
    def warnings(self) -> list[Finding]:
        """The findings that fail the image only in a strict report."""
        return [finding for finding in self.findings if finding.severity == WARNING]

    def extended(self, results: Iterable[Finding | Skipped], ignores: Collection[str] = ()) -> Report:
        """Return a copy with more results, worst first. A waived finding stays, as a note."""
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


def error_or_warning(is_fatal: bool) -> str:
    """Return ERROR for a problem that stops the job, and WARNING for any other."""
    return ERROR if is_fatal else WARNING


def either(fixes: Iterable[Fix]) -> str:
    """Write alternative fixes as one sentence."""
    return ", or ".join(map(str, fixes))


def installing(requirement: str) -> str:
    """Write the fix that installs one requirement, quoted for a shell."""
    return str(Fix(install=(requirement,)))
