"""Run the checks on a project, and merge their findings with the gate's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pinsmith.checks import declared, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Report, Skipped
from pinsmith.project.facts import Project
from pinsmith.project.lints import (
    calls,
    imports,
    installs,
    machine,
    model_check,
    options,
    order,
    pins,
    results,
)
from pinsmith.project.lints.review import Review
from pinsmith.project.script import CERTAIN
from pinsmith.requirements import kinds

# To add a check, write a module in `lints/` with a function `check(review)`, and list it here.
_CHECKS = (pins, installs, machine, imports, options, order, calls, results)
_NEEDS_A_PACKAGE = (windows.UNMET, imports.MISSING_IMPORT, options.UNMET_OPTION)


def extend(case: Case, report: Report, project: Project) -> Report:
    """Add the project's findings to the gate's report. Drop the gate's findings that they repeat."""
    outcomes = [_with_kind(outcome, report) for outcome in judge(case, project)]
    findings = _findings_in(outcomes)
    repeated = {finding.key for finding in findings if finding.severity == ERROR}
    repeated |= _explained_conflicts(findings)
    said = {(finding.key, finding.what) for finding in findings}
    kept = []
    for finding in report.findings:
        is_repeat = finding.key in repeated or (finding.key, finding.what) in said
        if not is_repeat and finding.kind is not FindingKind.IMPLIED:  # the project's own has the line
            kept.append(finding)
    return replace(report, findings=tuple(kept)).extended(outcomes, case.goal.ignores)


def with_answers(case: Case, report: Report, project: Project) -> Report:
    """Judge the uses again, by the real objects. A line that failed as a step is not repeated."""
    review = Review(case, project)
    now = [_by_reach(review, finding) for finding in _findings_in(calls.check(review))]
    lines = {(finding.file, finding.line) for finding in now}
    kept = [
        each
        for each in report.findings
        if each.kind is not FindingKind.USE or (each.file, each.line) in lines
    ]
    said = {(each.file, each.line, each.what) for each in kept}
    failed = {
        (each.file, each.line) for each in kept if each.severity == ERROR and each.kind is not FindingKind.USE
    }
    new = [each for each in now if (each.file, each.line) not in failed]
    new = [
        each
        for each in new
        if (each.file, each.line, each.what) not in said and not each.is_waived(case.goal.ignores)
    ]
    return replace(report, findings=tuple(kept)).extended(new)


def _with_kind(outcome: Finding | Skipped, gate_report: Report) -> Finding | Skipped:
    """Mark whether a plan repairs a finding. It does if the gate sees the same fault."""
    if isinstance(outcome, Skipped) or outcome.kind is FindingKind.USE:
        return outcome
    for finding in gate_report.findings:
        is_unmet = finding.id == windows.UNMET and outcome.id in _NEEDS_A_PACKAGE
        if is_unmet and finding.subjects[0] == outcome.subjects[0]:
            return replace(outcome, kind=FindingKind.IMPLIED)
        if finding.key == outcome.key:
            return outcome
    return replace(outcome, kind=FindingKind.IN_CODE)


def judge(case: Case, project: Project) -> list[Finding | Skipped]:
    """Run every check on a project. Findings come first, by file and line; then what was skipped."""
    review = Review(case, project)
    outcomes = list(_unreadable(project))
    for module in _CHECKS:
        outcomes += module.check(review)
    outcomes += model_check.newer_configs_of(case, project)
    outcomes = list(dict.fromkeys(outcomes))

    findings = _findings_in(outcomes)
    explained = _explained_conflicts(findings)
    findings = [_by_reach(review, finding) for finding in findings if finding.key not in explained]
    # An option that needs a newer release names that release, so its keyword needs no finding of its own.
    with_floor = {
        (each.file, each.line, each.subjects) for each in findings if each.id == options.UNMET_OPTION
    }
    findings = [
        each
        for each in findings
        if each.kind is not FindingKind.USE or (each.file, each.line, each.subjects) not in with_floor
    ]
    findings.sort(key=lambda finding: (finding.file or "", finding.line or 0))
    skipped = [outcome for outcome in outcomes if isinstance(outcome, Skipped)]
    return [*findings, *skipped]


def _by_reach(review: Review, finding: Finding) -> Finding:
    """An error in a module that may never be imported is a warning."""
    reach = review.running.files.get(finding.file or "", CERTAIN)
    if finding.severity == ERROR and reach != CERTAIN:
        return replace(
            finding, severity=WARNING, why=f"{finding.why} This file may not run in this image.".strip()
        )
    if review.runs_pip or review.project.has_more_modules or review.project.has_shell:
        return replace(finding, may_still_run=True)  # it may get other releases, or be allowed to fail
    return finding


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
