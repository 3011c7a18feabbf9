"""`check`: a pure function of the Snapshot, the goal and the rules."""

from __future__ import annotations

from pinsmith.checks import companions, copies, declared, hardware, host, rules, variables, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, Finding, Report, Skipped

# The more specific first: where two describe one cause, the earlier is kept.
_CHECKS = (copies, hardware, companions, windows, rules, declared, variables, host)


def check(case: Case) -> Report:
    results: list[Finding | Skipped] = []
    findings: list[Finding] = []
    for module in _CHECKS:
        for result in module.check(case):
            if isinstance(result, Finding):
                if any(_covers(earlier, result) for earlier in findings):
                    continue
                findings.append(result)
            results.append(result)
    return Report().extended(results, case.goal.ignores)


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
