"""Packages that patch others as they load, and so must be imported first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge import libraries
from pinsmith.knowledge.libraries import Patcher
from pinsmith.knowledge.rules import SEVERITIES
from pinsmith.project.checks.review import Review, at
from pinsmith.project.facts import Project
from pinsmith.project.script import Import


@dataclass(frozen=True)
class _Start:
    """A script that may be the one that is run, and that comes to import a patcher."""

    path: str
    patcher: Import
    early: tuple[Import, ...]  # of what it patches, certainly before it


def check(review: Review) -> Iterator[Finding]:
    for patcher in libraries.load().patchers:
        for start in _starts(review.project, patcher):
            if not start.early:
                continue
            first = start.early[0]
            modules = list(dict.fromkeys(map(_top, start.early)))
            severity = min((patcher.before[module] for module in modules), key=SEVERITIES.index)
            where = "this file" if start.patcher.place.file == start.path else start.path
            finding = Finding(
                "import-order",
                WARNING if start.patcher.reach.branch else severity,
                (patcher.name, *modules),
                f"{patcher.name} is imported after {_top(first)} ({first.place.cell or first.place})",
                patcher.breaks,
                f"make `import {patcher.name}` the first import of {where}",
            )
            yield at(start.patcher.place, finding)


def patched(project: Project, patcher: Patcher) -> set[str]:
    """The scripts that may run with its patches in place."""
    runs: dict[str, list[str]] = defaultdict(list)
    for (path, _), targets in project.local.items():
        runs[path] += targets
    in_time = (
        start.path
        for start in _starts(project, patcher)
        if not any(patcher.before[_top(each)] != WARNING for each in start.early)
    )
    return _reached(in_time, runs)


def _top(statement: Import) -> str:
    return statement.module.partition(".")[0]


def _reached(paths: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    queue = list(paths)
    seen = set(queue)
    for path in queue:
        new = [each for each in dict.fromkeys(edges.get(path, ())) if each not in seen]
        seen.update(new)
        queue += new
    return seen


def _starts(project: Project, patcher: Patcher) -> Iterator[_Start]:
    importers: dict[str, list[str]] = defaultdict(list)
    for (path, _), targets in project.local.items():
        for target in set(targets) - {path}:
            importers[target].append(path)
    direct = [path for path, script in project.scripts.items() if patcher.name in map(_top, script.imports)]
    leading = _reached(direct, importers)
    for path, script in project.scripts.items():
        if path in leading and (script.is_program or path not in importers):
            yield from _run(project, patcher, path)


def _run(project: Project, patcher: Patcher, start: str) -> Iterator[_Start]:
    """Follow the imports through the project's own modules, as far as the patcher."""
    seen = {start}
    before: list[tuple[Import, bool]] = []
    stack = [(each, True) for each in reversed(project.scripts[start].imports)]
    while stack:
        statement, is_sure = stack.pop()  # whether its file is certainly run by now
        targets = project.local.get((statement.place.file, statement))
        if targets is not None:
            is_sure = is_sure and not (statement.reach.branch or statement.reach.deferred)
            new = [target for target in targets if target not in seen]
            seen.update(new)
            stack += [(each, is_sure) for path in new[::-1] for each in project.scripts[path].imports[::-1]]
        elif _top(statement) == patcher.name:
            early = (each for each, was_sure in before if _precedes(each, was_sure, statement))
            yield _Start(start, statement, tuple(early))
            return
        elif _top(statement) in patcher.before and not statement.reach.branch:
            before.append((statement, is_sure))


def _precedes(early: Import, early_is_sure: bool, late: Import) -> bool:
    if early.place.file != late.place.file:
        return early_is_sure and not early.reach.deferred
    if early.function == late.function or (late.reach.deferred and not early.function):
        return early.position < late.position
    return not (early.reach.deferred or late.reach.deferred)
