"""Find what differs between images, with the changes that trip a rule first.

1. Make a table of the facts on which the images disagree (facts.py).
2. Group the images whose columns are equal. The largest group is the usual one.
3. List how each other group differs from it, with the findings that each difference trips or clears.
4. Sort each list by `_Importance`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, Finding
from pinsmith.checks.gate import check
from pinsmith.commands.diff.facts import BUILD, PACKAGE, differing_rows

_LOWEST_YEAR = 1000  # a first number from here up is a year, as in 2025.3, and no major release


@dataclass(frozen=True)
class Difference:
    """One fact that differs between two images."""

    kind: str
    name: str
    before: str | None
    after: str | None
    trips: tuple[Finding, ...] = ()  # findings about it that only the second image has
    clears: tuple[Finding, ...] = ()  # and those that only the first has


@dataclass(frozen=True)
class Group:
    """Images that agree, and how they differ from the first group."""

    images: tuple[str, ...]
    differences: tuple[Difference, ...] = ()


class _Importance(NamedTuple):
    """How likely a difference is to explain a broken job. An earlier field outweighs all later ones."""

    trips_an_error: bool  # a known cause of failure
    trips_in_the_job: bool  # a warning that is not about a bystander
    is_major_in_the_job: bool  # the usual cause of a break that no rule knows
    trips_anything: bool
    touches_the_job: bool  # one of its packages, or a build, the machine or a variable
    clears_anything: bool
    has_rules: bool  # other versions of it are known to break things
    is_major: bool


def compare(images: Sequence[tuple[str, Case]]) -> list[Group]:
    """Group the named images. The largest group comes first; among equals, the one named first."""
    names = [name for name, _ in images]
    cases = [case for _, case in images]
    rows = differing_rows(cases)

    by_column: dict[tuple[str | None, ...], list[int]] = {}
    for number in range(len(images)):
        column = tuple(row[number] for row in rows.values())
        by_column.setdefault(column, []).append(number)
    usual, *others = sorted(by_column.values(), key=len, reverse=True)

    groups = [Group(tuple(names[number] for number in usual))]
    for members in others:
        before, after = usual[0], members[0]
        differences = []
        for key, row in rows.items():
            if row[before] != row[after]:
                differences.append(Difference(key.kind, key.name, row[before], row[after]))
        differences = _with_findings(_without_repeated_builds(differences), cases[before], cases[after])
        ranked = _ranked(differences, cases[before], cases[after])
        groups.append(Group(tuple(names[number] for number in members), ranked))
    return groups


def _without_repeated_builds(differences: list[Difference]) -> list[Difference]:
    """A version such as `2.10.0+cu128` shows the build already."""
    labelled = set()
    for difference in differences:
        if difference.kind == PACKAGE and (_label(difference.before) or _label(difference.after)):
            labelled.add(difference.name)
    return [
        difference
        for difference in differences
        if difference.kind != BUILD or difference.name not in labelled
    ]


def _label(version: str | None) -> str:
    return versions.split_label(version or "")[1]


def _with_findings(differences: list[Difference], before: Case, after: Case) -> list[Difference]:
    old, new = _problems(before), _problems(after)
    tripped = [finding for key, finding in new.items() if key not in old]
    cleared = [finding for key, finding in old.items() if key not in new]
    return [
        replace(difference, trips=_about(difference.name, tripped), clears=_about(difference.name, cleared))
        for difference in differences
    ]


def _problems(case: Case) -> dict[tuple[str, ...], Finding]:
    return {finding.key: finding for finding in check(case).findings if finding.severity != NOTE}


def _about(name: str, findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if name in finding.subjects)


def _ranked(differences: list[Difference], before: Case, after: Case) -> tuple[Difference, ...]:
    job = {name for name, _ in (*before.roots, *after.roots)}
    in_rules: set[str] = set()
    for rule in after.knowledge.rules:
        in_rules.update(rule.subjects)
    # Among equals a package's version goes ahead of its build, and so is the one shown with the finding.
    ranked = sorted(differences, key=lambda difference: (difference.name, difference.kind != PACKAGE))
    ranked.sort(key=lambda difference: _importance(difference, job, in_rules), reverse=True)
    return tuple(ranked)


def _importance(difference: Difference, job: Collection[str], in_rules: Collection[str]) -> _Importance:
    touches_the_job = difference.kind != PACKAGE or difference.name in job
    is_major = difference.kind == PACKAGE and _is_major(difference)
    return _Importance(
        trips_an_error=any(finding.severity == ERROR for finding in difference.trips),
        trips_in_the_job=any(not finding.bystander for finding in difference.trips),
        is_major_in_the_job=is_major and touches_the_job,
        trips_anything=bool(difference.trips),
        touches_the_job=touches_the_job,
        clears_anything=bool(difference.clears),
        has_rules=difference.name in in_rules,
        is_major=is_major,
    )


def _is_major(difference: Difference) -> bool:
    before, after = versions.version(difference.before or ""), versions.version(difference.after or "")
    if before is None or after is None:
        return False
    return before.major != after.major and after.major < _LOWEST_YEAR
