"""Follow the project's imports in the order that they run, through its own modules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pinsmith.knowledge.job import Variable
from pinsmith.project.facts import Project
from pinsmith.project.script import CERTAIN, Import, Reach, Script

_MOST_VARIABLES = 100


class ImportStep(NamedTuple):
    """An import of a module that is not the project's own."""

    statement: Import
    reach: Reach  # with that of the imports which lead to its file


class Running(NamedTuple):
    """What runs when the project is started."""

    steps: list[ImportStep]
    files: dict[str, Reach]  # the surest way in which each script is reached
    variables: dict[Import, tuple[Variable, ...]]  # for each step, those that the code has set by then


def follow(project: Project) -> Running:
    """Start at each entry, and then at the scripts that the code may start as processes."""
    running = Running([], {}, {})
    for path in _starts(project):
        _visit(project, path, project.starts.get(path, CERTAIN), running)
    for path in project.entries:
        if path not in running.files:  # some scripts that only import one another
            _visit(project, path, CERTAIN, running)
    for path in project.scripts:
        if path not in running.files:
            _visit(project, path, Reach(deferred=True), running)
    return running


def _starts(project: Project) -> Iterator[str]:
    """A module that was only found in a folder, and that another one imports, runs when that one says so."""
    imported: set[str] = set()
    for (path, _), targets in project.local.items():
        imported.update(target for target in targets if target != path)
    for path, is_named in project.entries.items():
        if is_named or path not in imported or project.scripts[path].is_program:
            yield path


def _visit(project: Project, start: str, reach: Reach, running: Running) -> None:
    """Depth first, with a stack. A file is entered again only if that is by a surer way."""
    stack: list[tuple[str | Import | Variable, Reach]] = [(start, reach)]
    variables: tuple[Variable, ...] = ()
    while stack:
        item, reach = stack.pop()
        if isinstance(item, str):
            if item not in running.files or reach < running.files[item]:
                running.files[item] = reach
                stack += reversed(list(_in_order(project.scripts[item], reach)))
        elif isinstance(item, Variable):
            variables = (*variables, item)[-_MOST_VARIABLES:]
        elif (item.place.file, item) in project.local:
            stack += [(target, reach) for target in reversed(project.local[item.place.file, item])]
        else:
            running.steps.append(ImportStep(item, reach))
            running.variables[item] = variables


def _in_order(script: Script, reach: Reach) -> Iterator[tuple[Import | Variable, Reach]]:
    """Yield a script's imports, and between them the variables that it sets."""
    for number in range(len(script.imports) + 1):
        for variable in script.variables.get(number, ()):
            yield variable, reach
        if number < len(script.imports):
            statement = script.imports[number]
            yield statement, statement.reach.within(reach)
