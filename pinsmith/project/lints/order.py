"""Check the order of imports. A patcher changes other packages as it loads, so it must come first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pinsmith.builds.faults import at
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge.libraries import Patcher
from pinsmith.knowledge.rules import SEVERITIES
from pinsmith.project.facts import Project
from pinsmith.project.lints.review import Review
from pinsmith.project.script import Import


@dataclass(frozen=True)
class _Run:
    """A script that the user may start, and that leads to the import of a patcher."""

    path: str
    patcher_import: Import
    too_early: tuple[Import, ...]  # imports of patched packages that certainly come before it


class _Reached(NamedTuple):
    statement: Import
    file_is_run: bool  # every import that leads to its file is certain


def check(review: Review) -> Iterator[Finding]:
    """Report each patcher that is imported after a package that it patches."""
    for patcher in review.libraries.patchers:
        for run in _runs(review.project, patcher):
            if run.too_early:
                yield _finding(patcher, run)


def patched(project: Project, patcher: Patcher) -> set[str]:
    """Return the scripts that may run with the patcher's patches in place."""
    imported: dict[str, list[str]] = defaultdict(list)
    for (path, _), targets in project.local.items():
        imported[path] += targets
    in_time = []
    for run in _runs(project, patcher):
        if all(patcher.before[statement.top] == WARNING for statement in run.too_early):
            in_time.append(run.path)
    return _reachable(in_time, imported)


def _finding(patcher: Patcher, run: _Run) -> Finding:
    first, late = run.too_early[0], run.patcher_import
    modules = list(dict.fromkeys(statement.top for statement in run.too_early))
    severity = min((patcher.before[module] for module in modules), key=SEVERITIES.index)
    if late.reach.branch:
        severity = WARNING
    what = f"{patcher.name} is imported after {first.top} ({first.place.cell or first.place})"
    where = "this file" if late.place.file == run.path else run.path
    fix = f"make `import {patcher.name}` the first import of {where}"
    subjects = (patcher.name, *modules)
    finding = Finding("import-order", severity, subjects, what, patcher.breaks, fix, may_still_run=True)
    return at(late.place, finding)


def _reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    pending = list(starts)
    seen = set()
    while pending:
        path = pending.pop()
        if path not in seen:
            seen.add(path)
            pending += edges.get(path, ())
    return seen


def _runs(project: Project, patcher: Patcher) -> Iterator[_Run]:
    """The user may start a script that tests for `__main__`, or one that no other script imports."""
    importers: dict[str, list[str]] = defaultdict(list)
    for (path, _), targets in project.local.items():
        for target in set(targets) - {path}:
            importers[target].append(path)
    leading_to_patcher = _reachable(_scripts_that_import(project, patcher.name), importers)
    for path, script in project.scripts.items():
        if path in leading_to_patcher and (script.is_program or path not in importers):
            yield from _follow(project, patcher, path)


def _scripts_that_import(project: Project, module: str) -> Iterator[str]:
    for path, script in project.scripts.items():
        if any(statement.top == module for statement in script.imports):
            yield path


def _follow(project: Project, patcher: Patcher, start: str) -> Iterator[_Run]:
    """Follow the imports through the project's own modules, depth first, as far as the patcher."""
    seen = {start}
    earlier: list[_Reached] = []
    stack = _steps(project, [start], file_is_run=True)
    while stack:
        step = stack.pop()
        statement = step.statement
        targets = project.local.get((statement.place.file, statement))
        if targets is not None:
            is_certain = not (statement.reach.branch or statement.reach.deferred)
            unseen = [target for target in targets if target not in seen]
            seen.update(unseen)
            stack += _steps(project, unseen, step.file_is_run and is_certain)
        elif statement.top == patcher.name:
            too_early = [other.statement for other in earlier if _precedes(other, statement)]
            yield _Run(start, statement, tuple(too_early))
            return
        elif statement.top in patcher.before and not statement.reach.branch:
            earlier.append(step)


def _steps(project: Project, paths: list[str], file_is_run: bool) -> list[_Reached]:
    """The imports of these scripts, last first, ready for a stack."""
    steps = []
    for path in paths:
        for statement in project.scripts[path].imports:
            steps.append(_Reached(statement, file_is_run))
    return steps[::-1]


def _precedes(step: _Reached, late: Import) -> bool:
    early = step.statement
    if early.place.file != late.place.file:
        return step.file_is_run and not early.reach.deferred
    if early.function == late.function or (late.reach.deferred and not early.function):
        return early.position < late.position
    return not (early.reach.deferred or late.reach.deferred)
