"""`check PATH...` and `check --model`: read the user's files and the model, then run the checks on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pinsmith.checks import declared, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Report, Skipped
from pinsmith.models import model_check, model_lookup
from pinsmith.project import reading
from pinsmith.project.checks import calls, imports, installs, machine, order, pins, results
from pinsmith.project.checks.review import Review
from pinsmith.project.facts import Project
from pinsmith.requirements import kinds

# To add a check, write a module in `checks/` with a function `check(review)`, and list it here.
_CHECKS = (pins, installs, machine, imports, order, calls, results)


def extend(case: Case, report: Report, paths: Sequence[str], model_name: str | None) -> Report:
    """Add the project's findings to the gate's report. Drop the gate's findings that they repeat."""
    outcomes = examine(case, paths, model_name)
    findings = _findings_in(outcomes)
    repeated = {finding.key for finding in findings if finding.severity == ERROR}
    repeated |= _explained_conflicts(findings)
    kept = []
    for finding in report.findings:
        is_model_floor = finding.id == windows.UNMET and finding.kind is FindingKind.MODEL
        if finding.key not in repeated and not is_model_floor:
            kept.append(finding)
    return replace(report, findings=tuple(kept)).extended(outcomes, case.goal.ignores)


def examine(case: Case, paths: Sequence[str], model_name: str | None) -> list[Finding | Skipped]:
    """Read and check the model and the project."""
    outcomes: list[Finding | Skipped] = []
    if model_name:
        outcomes += model_check.check(case, model_lookup.find(model_name))
    if paths:
        outcomes += judge(case, reading.read(paths, case))
    return outcomes


def judge(case: Case, project: Project) -> list[Finding | Skipped]:
    """Run every check on a project. Findings come first, by file and line; then what was skipped."""
    review = Review(case, project)
    outcomes = list(_unreadable(project))
    for module in _CHECKS:
        outcomes += module.check(review)
    outcomes = list(dict.fromkeys(outcomes))

    findings = _findings_in(outcomes)
    explained = _explained_conflicts(findings)
    findings = [finding for finding in findings if finding.key not in explained]
    findings.sort(key=lambda finding: (finding.file or "", finding.line or 0))
    skipped = [outcome for outcome in outcomes if isinstance(outcome, Skipped)]
    return [*findings, *skipped]


def _findings_in(outcomes: Iterable[Finding | Skipped]) -> list[Finding]:
    return [outcome for outcome in outcomes if isinstance(outcome, Finding)]


def _explained_conflicts(findings: list[Finding]) -> set[tuple[str, ...]]:
    """The keys of the version conflicts that come from two colliding lines. Those lines say it better."""
    keys: set[tuple[str, ...]] = set()
    for finding in findings:
        if finding.id == pins.COLLIDING and finding.severity == ERROR:
            keys.add((declared.CONFLICT, finding.subjects[0]))
    return keys


def _unreadable(project: Project) -> Iterator[Finding | Skipped]:
    if not (project.requirements_files or project.scripts or project.unreadable):
        yield Skipped("project", "there is no script, notebook or list of requirements in what was named")
    for path, message, hint, is_main in project.unreadable:
        severity = WARNING
        if is_main and kinds.kind_of(path) != kinds.README:
            severity = ERROR
        why = "It was not checked."
        yield Finding("unreadable-file", severity, ("python",), message, why, hint, file=path)
