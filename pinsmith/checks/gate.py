"""The gate: run every check on a Case, and make one report."""

from __future__ import annotations

from collections import defaultdict

from pinsmith.checks import companions, copies, declared, hardware, host, rules, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, LOCK_UNFIT, NOTE, WARNING, Finding, FindingKind, Report, Skipped

# The more specific checks come first. Where two findings describe one cause, the earlier one is kept.
_CHECKS = (
    copies.check,
    hardware.check,
    companions.check,
    windows.check,
    rules.check,
    declared.check,
    windows.check_variables,
    host.check,
)
_UNMET_DEPENDENCY = (declared.CONFLICT, declared.MISSING)
_ABOUT_ABSENCE = (declared.MISSING, windows.UNMET)
_PARTIAL = "the file tells of only some of the image's packages, so none of the others was checked"
_NOT_REPAIRABLE = (hardware.NO_GPU, hardware.DRIVER_MISMATCH, windows.WRONG_PYTHON, LOCK_UNFIT)


def check(case: Case) -> Report:
    """Run every check, and keep one finding for each cause."""
    results: list[Finding | Skipped] = []
    by_subject: dict[str, list[Finding]] = defaultdict(list)
    for run_check in _CHECKS:
        for result in run_check(case):
            if isinstance(result, Finding):
                if rests_on_absence(case, result) or _is_repeat(result, by_subject):
                    continue
                for subject in result.subjects:
                    by_subject[subject].append(result)
            results.append(result)
    if case.snapshot.is_partial:
        results.append(Skipped(declared.MISSING, _PARTIAL))
    return Report().extended(results, case.goal.ignores)


def rests_on_absence(case: Case, finding: Finding) -> bool:
    """Return whether a finding says that a package is missing, where a partial image cannot tell."""
    return finding.id in _ABOUT_ABSENCE and case.snapshot.may_hold(finding.subjects[0])


def is_repairable(finding: Finding) -> bool:
    """Return whether a plan tries to repair this finding."""
    if finding.kind in (FindingKind.IN_CODE, FindingKind.USE):
        return False
    if finding.severity == ERROR:
        return finding.id not in _NOT_REPAIRABLE
    has_fix = bool(finding.fixes) or finding.kind is FindingKind.GUESSED
    return finding.severity == WARNING and has_fix and not finding.bystander


def _is_repeat(later: Finding, by_subject: dict[str, list[Finding]]) -> bool:
    """Return whether an earlier finding already reports the same cause.

    Only findings that share a subject are compared, so that the time stays linear.
    """
    may_repeat = later.severity == NOTE or later.id in (windows.DIFFERS, *_UNMET_DEPENDENCY)
    if not may_repeat or not later.subjects:
        return False
    return any(_has_same_cause(earlier, later) for earlier in by_subject[later.subjects[0]])


def _has_same_cause(earlier: Finding, later: Finding) -> bool:
    if later.id == windows.DIFFERS:
        return True  # the earlier finding is about this variable too, and says more
    if later.severity == NOTE:
        return earlier.key == later.key

    # The later finding is an unmet dependency. A milder finding must not hide it.
    if earlier.severity == NOTE:
        return False
    if later.severity == ERROR and earlier.severity != ERROR:
        return False
    if earlier.id in (windows.OUTSIDE, windows.UNMET, declared.MISSING):
        return earlier.subjects[0] == later.subjects[0]
    return set(later.subjects) <= set(earlier.subjects)
