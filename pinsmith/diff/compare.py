"""What differs between images, with the changes that trip a rule first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinsmith.base import urls, versions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, Finding
from pinsmith.checks.gate import check

PACKAGE, BUILD, COMMIT, MACHINE, VARIABLE = "package", "build", "commit", "machine", "variable"
_UNKNOWN = "?"
_PER_PROCESS = "CUDA_VISIBLE_DEVICES"  # a launcher sets it; its effect is in the GPUs

Key = tuple[str, str]  # kind and name
Facts = dict[Key, str | None]  # None: not installed, or unset


@dataclass(frozen=True)
class Difference:
    kind: str
    name: str
    before: str | None
    after: str | None
    trips: tuple[Finding, ...] = ()
    clears: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Group:
    """Images that agree, and how they differ from the first group."""

    images: tuple[str, ...]
    differences: tuple[Difference, ...] = ()


def compare(images: Sequence[tuple[str, Case]]) -> list[Group]:
    """The largest group comes first; among equals, the one that was named first."""
    members: dict[tuple[str | None, ...], list[int]] = {}
    rows = _rows([_facts(case) for _, case in images])
    for number in range(len(images)):
        members.setdefault(tuple(row[number] for row in rows.values()), []).append(number)
    usual, *others = sorted(members.values(), key=lambda numbers: -len(numbers))
    groups = [Group(tuple(images[number][0] for number in usual))]
    for numbers in others:
        pairs = ((key, row[usual[0]], row[numbers[0]]) for key, row in rows.items())
        found = [Difference(*key, before, after) for key, before, after in pairs if before != after]
        ranked = _ranked(found, images[usual[0]][1], images[numbers[0]][1])
        groups.append(Group(tuple(images[number][0] for number in numbers), ranked))
    return groups


def _facts(case: Case) -> Facts:
    """Only what the Snapshot knows: a list says nothing of the GPU, which is not to say that it has none."""
    snapshot, hardware = case.snapshot, case.snapshot.hardware
    facts: Facts = {}
    for name, package in snapshot.packages.items():
        facts[PACKAGE, name] = package.version or _UNKNOWN
        if package.build and package.build.label:
            facts[BUILD, name] = package.build.label
        if package.url and urls.is_git(package.url):
            facts[COMMIT, name] = urls.split(package.url)[1][:12]
        elif package.location:
            facts[COMMIT, name] = None
    machine = {"python": snapshot.python.version, "driver": hardware.driver}
    if snapshot.python.executable:
        machine["architecture"] = snapshot.python.markers.get("platform_machine")
    if hardware.gpus is not None:
        cards = Counter(gpu.name for gpu in hardware.gpus)
        machine["gpu"] = ", ".join(f"{count} x {name}" for name, count in sorted(cards.items())) or "none"
    facts |= {(MACHINE, name): value for name, value in machine.items() if value}
    identities = {name for platform in case.knowledge.machines.platforms for name in platform.variables}
    return facts | {
        (VARIABLE, name): value
        for name, value in snapshot.env.items()
        if name not in {*identities, _PER_PROCESS}
    }


def _rows(images: list[Facts]) -> dict[Key, list[str | None]]:
    """Each fact that differs, across the images. One that does not know it counts as agreeing with most."""
    rows = {}
    for key in sorted({key for facts in images for key in facts}):
        row = [facts.get(key, None if key[0] == PACKAGE else _UNKNOWN) for facts in images]
        if key[0] == PACKAGE:
            spelling: dict[object, str] = {}
            row = [each and spelling.setdefault(versions.version(each) or each, each) for each in row]
        elif key == (MACHINE, "python") and any(each and each.count(".") == 1 for each in row):
            row = [each and ".".join(each.split(".")[:2]) for each in row]
        known = Counter(each for each in row if each != _UNKNOWN and (each or key[0] != PACKAGE))
        row = [known.most_common(1)[0][0] if each == _UNKNOWN and known else each for each in row]
        if len(set(row)) > 1:
            rows[key] = row
    return rows


def _ranked(found: list[Difference], before: Case, after: Case) -> tuple[Difference, ...]:
    changed = {each.name for each in found if each.kind == PACKAGE and "+" in f"{each.before}{each.after}"}
    old, new = _problems(before), _problems(after)

    def about(
        name: str, these: dict[tuple[str, ...], Finding], those: dict[tuple[str, ...], Finding]
    ) -> tuple[Finding, ...]:
        return tuple(each for key, each in these.items() if key not in those and name in each.subjects)

    judged = [
        replace(each, trips=about(each.name, new, old), clears=about(each.name, old, new))
        for each in found
        if not (each.kind == BUILD and each.name in changed)  # the version says it already
    ]
    job = {name for case in (before, after) for name, _ in case.roots}
    in_rules = {name for rule in after.knowledge.rules for name in rule.subjects}

    def rank(each: Difference) -> tuple[bool, ...]:
        matters = each.kind != PACKAGE or each.name in job
        is_major = each.kind == PACKAGE and _is_major(each)
        return (
            not any(finding.severity == ERROR for finding in each.trips),
            not any(not finding.bystander for finding in each.trips),
            not (matters and is_major),
            not each.trips,
            not matters,
            not each.clears,
            each.name not in in_rules,
            not is_major,
        )

    # Among equals a package's version goes ahead of its build, and so is the one shown with the finding.
    return tuple(sorted(judged, key=lambda each: (rank(each), each.name, each.kind != PACKAGE)))


def _problems(case: Case) -> dict[tuple[str, ...], Finding]:
    return {each.key: each for each in check(case).findings if each.severity != NOTE}


def _is_major(difference: Difference) -> bool:
    before, after = versions.version(difference.before or ""), versions.version(difference.after or "")
    return bool(before and after and before.major != after.major and after.major < 1000)  # not a year
