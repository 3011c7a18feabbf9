"""`check`: a pure function of the Snapshot, the goal and the rules."""

from __future__ import annotations

from pinsmith.checks import companions, copies, declared, hardware, host, rules, variables, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, LOCK_UNFIT, NOTE, WARNING, Finding, Report, Skipped

# The more specific first: where two describe one cause, the earlier is kept.
_CHECKS = (copies, hardware, companions, windows, rules, declared, variables, host)
_BEYOND_A_PLAN = (hardware.NO_GPU, hardware.DRIVER_MISMATCH, windows.WRONG_PYTHON, LOCK_UNFIT)


def check(case: Case) -> Report:
    """Run every check, and keep one finding for each cause."""
    results: list[Finding | Skipped] = []
    by_subject: dict[str, list[Finding]] = {}
    for module in _CHECKS:
        for result in module.check(case):
            if isinstance(result, Finding):
                if _is_covered(result, by_subject):
                    continue
                for subject in result.subjects:
                    by_subject.setdefault(subject, []).append(result)
            results.append(result)
    return Report().extended(results, case.goal.ignores)


def is_repairable(finding: Finding) -> bool:
    """Whether a plan takes on this finding of the gate's."""
    if finding.severity == ERROR:
        return finding.id not in _BEYOND_A_PLAN
    return finding.severity == WARNING and bool(finding.fixes) and not finding.bystander


def _is_covered(later: Finding, by_subject: dict[str, list[Finding]]) -> bool:
    """Only findings that share a subject are compared, so the time grows in line with their number."""
    if later.severity != NOTE and later.id not in (variables.DIFFERS, declared.CONFLICT, declared.MISSING):
        return False
    related = by_subject.get(later.subjects[0], []) if later.subjects else []
    return any(_covers(earlier, later) for earlier in related)


def _covers(earlier: Finding, later: Finding) -> bool:
    """One cause gives one finding."""
    if later.id == variables.DIFFERS:
        return later.subjects[0] in earlier.subjects
    if later.severity == NOTE:
        return earlier.key == later.key
    if earlier.severity == NOTE or (later.severity == ERROR and earlier.severity != ERROR):
        return False
    if later.id not in (declared.CONFLICT, declared.MISSING):
        return False
    if earlier.id in (windows.OUTSIDE, windows.UNMET, declared.MISSING):
        return earlier.subjects[0] == later.subjects[0]
    return set(later.subjects) <= set(earlier.subjects)
