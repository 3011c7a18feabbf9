"""The facts that `diff` compares, as a table: a row for each fact, a column for each image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pinsmith.base import urls, versions
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot

PACKAGE, BUILD, COMMIT, MACHINE, VARIABLE = "package", "build", "commit", "machine", "variable"
_UNKNOWN = "?"
_PER_PROCESS = "CUDA_VISIBLE_DEVICES"  # a launcher sets it; its effect is in the GPUs


class Key(NamedTuple):
    """Which fact a row is about."""

    kind: str
    name: str


Facts = dict[Key, str | None]  # None: not installed, or unset
Row = list[str | None]


def differing_rows(cases: Sequence[Case]) -> dict[Key, Row]:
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
