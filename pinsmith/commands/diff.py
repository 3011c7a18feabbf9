"""Find what differs between images, with the changes that trip a rule first.

1. Make a table of the facts on which the images disagree.
2. Group the images whose columns are equal. The largest group is the usual one.
3. List how each other group differs from it, with the findings that each difference trips or clears.
4. Sort each list by `_Importance`.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from glob import escape, glob
from typing import Any, NamedTuple

from pinsmith.base import urls, versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import counted, listed, read_text
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, Finding
from pinsmith.checks.gate import check
from pinsmith.image import saved
from pinsmith.image.snapshot import Snapshot
from pinsmith.lock import pylock
from pinsmith.lock.model import Lock
from pinsmith.output import console, findings
from pinsmith.session.context import load_context, read_saved
from pinsmith.session.options import Options

_LOWEST_YEAR = 1000  # a first number from here up is a year, as in 2025.3, and no major release
PACKAGE, BUILD, COMMIT, MACHINE, VARIABLE = "package", "build", "commit", "machine", "variable"
_UNKNOWN = "?"
_PER_PROCESS = "CUDA_VISIBLE_DEVICES"  # a launcher sets it; its effect is in the GPUs
_MOST_FINDINGS = 3


def compare_images(options: Options, given: Sequence[str]) -> list[Group]:
    """Load and compare the images. A single one is compared with `--python`, `--from` or the live image."""
    paths = []
    for argument in given:
        paths += _image_paths(argument)
    from_flags = [path for path in (options.source, options.python) if path]
    is_folder_of_one = len(paths) == 1 and paths != list(given)
    if is_folder_of_one and not from_flags:
        raise BadInput(f"{given[0]} holds only one snapshot", "Check that every node wrote its own.")
    paths += from_flags

    # All images get one Goal. With its own recorded choices, each would be judged in another way.
    options = replace(options, source=None, python=None, forget=True)
    base = load_context(replace(options, source="empty")).case
    images = []
    for path in paths:
        images.append((path, replace(base, snapshot=_load(path, options, base.snapshot))))
    if len(images) == 1:
        live = load_context(options).case
        images.append((live.snapshot.python.executable or "", replace(live, goal=base.goal)))
    return compare(images)


def _is_live(path: str) -> bool:
    """Whether this is an interpreter, or an environment's folder."""
    if re.fullmatch(r"(python|pypy)[\d.]*t?(\.exe)?", os.path.basename(path)):
        return True
    return os.path.exists(os.path.join(path, "bin", "python"))


def _image_paths(argument: str) -> list[str]:
    """The snapshots in a folder, or else the argument itself."""
    if not os.path.isdir(argument) or _is_live(argument):
        return [argument]
    snapshots = sorted(glob(os.path.join(escape(argument), "*.json")))
    if not snapshots:
        hint = advice("Save some with: ", Command("probe", ("--output", argument)))
        raise BadInput(f"{argument} holds no snapshots", hint)
    return snapshots


def _load(path: str, options: Options, stated: Snapshot) -> Snapshot:
    if _is_live(path):
        return load_context(replace(options, python=path)).snapshot
    return _with_stated_facts(_read_file(path, options), stated)


def _read_file(path: str, options: Options) -> Snapshot:
    if path != "empty" and os.path.isfile(path):
        text = read_text(path)
        if pylock.is_lock(text):
            return _snapshot_of(pylock.parse(text, path))
    return read_saved(path, options)


def _snapshot_of(lock: Lock) -> Snapshot:
    snapshot = saved.load("empty")
    one_python = re.fullmatch(r"==\s*(3\.\d+)\.\*", lock.python)
    if one_python:
        snapshot = saved.with_python_version(snapshot, one_python[1])
    return replace(snapshot, packages=lock.packages_for(snapshot.python), origin=lock.path)


def _with_stated_facts(snapshot: Snapshot, stated: Snapshot) -> Snapshot:
    """The flags only fill in what a file cannot tell. Overriding with them would hide real differences."""
    if stated.python.version and not snapshot.python.version:
        snapshot = saved.with_python_version(snapshot, stated.python.version)
    hardware = snapshot.hardware
    if hardware.gpus is None:
        hardware = replace(hardware, gpus=stated.hardware.gpus)
    if not hardware.driver:
        hardware = replace(hardware, driver=stated.hardware.driver)
    return replace(snapshot, hardware=hardware)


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
    rows = _differing_rows(cases)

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


class Key(NamedTuple):
    """Which fact a row is about."""

    kind: str
    name: str


Facts = dict[Key, str | None]  # None: not installed, or unset
Row = list[str | None]


def _differing_rows(cases: Sequence[Case]) -> dict[Key, Row]:
    """Return the facts on which the images disagree.

    An image that does not know a fact counts as agreeing with most. A package list says nothing of
    the GPU, and that does not mean that it has none.
    """
    images = [_facts(case) for case in cases]
    keys: set[Key] = set()
    for facts in images:
        keys.update(facts)

    rows = {}
    for key in sorted(keys):
        if key.kind == PACKAGE:
            row = _in_one_spelling([facts.get(key) for facts in images])
        else:
            row = [facts.get(key, _UNKNOWN) for facts in images]
        if key == Key(MACHINE, "python"):
            row = _in_one_precision(row)
        row = _with_unknowns_filled(key, row)
        if len(set(row)) > 1:
            rows[key] = row
    return rows


def _facts(case: Case) -> Facts:
    return _package_facts(case.snapshot) | _machine_facts(case.snapshot) | _variable_facts(case)


def _package_facts(snapshot: Snapshot) -> Facts:
    facts: Facts = {}
    for name, package in snapshot.packages.items():
        facts[Key(PACKAGE, name)] = package.version or _UNKNOWN
        if package.build and package.build.label:
            facts[Key(BUILD, name)] = package.build.label
        if package.url and urls.is_git(package.url):
            commit = urls.split(package.url)[1]
            facts[Key(COMMIT, name)] = commit[:12]
        elif package.location:  # it was probed, so it is known not to come from git
            facts[Key(COMMIT, name)] = None
    return facts


def _machine_facts(snapshot: Snapshot) -> Facts:
    python, hardware = snapshot.python, snapshot.hardware
    machine = {"python": python.version, "driver": hardware.driver}
    if python.executable:
        machine["architecture"] = python.markers.get("platform_machine")
    if hardware.gpus is not None:
        cards = Counter(gpu.name for gpu in hardware.gpus)
        machine["gpu"] = ", ".join(f"{count} x {name}" for name, count in sorted(cards.items())) or "none"
    return {Key(MACHINE, name): value for name, value in machine.items() if value}


def _variable_facts(case: Case) -> Facts:
    skipped = {_PER_PROCESS}
    for platform in case.knowledge.machines.platforms:
        skipped.update(platform.variables)  # these identify one hosted machine
    return {Key(VARIABLE, name): value for name, value in case.snapshot.env.items() if name not in skipped}


def _in_one_spelling(row: Row) -> Row:
    """`1.0` and `1.0.0` are one version. The first spelling stands for all."""
    spellings: dict[object, str] = {}
    spelled: Row = []
    for text in row:
        if text is None:
            spelled.append(None)
        else:
            spelled.append(spellings.setdefault(versions.version(text) or text, text))
    return spelled


def _in_one_precision(row: Row) -> Row:
    """If one image knows its Python only as X.Y, compare all as X.Y."""
    known = [text for text in row if text]
    if all(text.count(".") != 1 for text in known):
        return row
    return [versions.minor(text) for text in known]  # a machine's fact is never None


def _with_unknowns_filled(key: Key, row: Row) -> Row:
    votes = Counter(value for value in row if value != _UNKNOWN)
    if key.kind == PACKAGE:
        del votes[None]  # a package of unknown version is still installed
    if not votes:
        return row
    usual = votes.most_common(1)[0][0]
    return [usual if value == _UNKNOWN else value for value in row]


def diff_json(groups: list[Group]) -> dict[str, Any]:
    """Return the object that `diff --json` prints."""
    rows = []
    for group in groups:
        changes = [_json(difference) for difference in group.differences]
        rows.append({"images": group.images, "changes": changes})
    return {"same": len(groups) == 1, "groups": rows}


def _json(difference: Difference) -> dict[str, Any]:
    return {
        "kind": difference.kind,
        "name": difference.name,
        "from": difference.before,
        "to": difference.after,
        "trips": [findings.finding_json(finding) for finding in difference.trips],
        "clears": [findings.finding_json(finding) for finding in difference.clears],
    }


def show(groups: list[Group]) -> None:
    """Print the images that agree, and then how each other group differs from them."""
    usual, *others = groups
    if len(usual.images) > 1:
        style = "bold" if others else "ok"
        console.say(f"{len(usual.images)} images agree: {listed(usual.images, 8)}", style)
    for group in others:
        names = listed(group.images, 8)
        count = counted(len(group.differences), "difference")
        if len(usual.images) > 1:
            console.say(f"Odd one out: {names}, with {count} from those:", "bold")
        elif len(others) > 1:
            console.say(f"Odd one out: {names}, with {count} from {usual.images[0]}:", "bold")
        else:
            console.say(f"{count} from {usual.images[0]} to {names}:", "bold")
        _show_differences(group.differences)


def _show_differences(differences: tuple[Difference, ...]) -> None:
    """A finding about several packages is shown once, under the first."""
    shown: set[tuple[str, ...]] = set()
    for difference in differences:
        line = _line(difference)
        if difference.clears:
            ids = dict.fromkeys(finding.id for finding in difference.clears)
            line += f"  (clears {listed(ids, 3)})"
        console.say(line, indent=2)

        new = [finding for finding in difference.trips if finding.key not in shown]
        shown.update(finding.key for finding in new)
        for finding in new[:_MOST_FINDINGS]:
            text = f"{finding.message} [{finding.id}]"
            console.say(text, finding.severity, label=f"      {finding.severity}", indent=14)
        if len(new) > _MOST_FINDINGS:
            console.say(f"and {len(new) - _MOST_FINDINGS} more, which --json lists", "dim", indent=14)


def _line(difference: Difference) -> str:
    name, before, after = difference.name, difference.before, difference.after
    if difference.kind in (BUILD, COMMIT):
        return f"~ {name}'s {difference.kind} {before or 'none'} -> {after or 'none'}"
    if difference.kind == VARIABLE:
        return f"~ {name} {_value(before)} -> {_value(after)}"
    if before is None:
        return f"+ {name} {after}"
    if after is None:
        return f"- {name} {before}"
    return f"~ {name} {before} -> {after}"


def _value(value: str | None) -> str:
    return "unset" if value is None else repr(value)
