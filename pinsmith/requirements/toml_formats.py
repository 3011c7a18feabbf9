"""Requirements written in TOML: pyproject.toml, and the PEP 723 block of a script."""

from __future__ import annotations

import os
import re

from pinsmith.base import versions
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.place import Place
from pinsmith.base.text import normalise, read_text
from pinsmith.knowledge import toml
from pinsmith.knowledge.toml import Table
from pinsmith.requirements import argument, locations
from pinsmith.requirements.model import ALL, EXTRA, GROUP, Include, RequirementSet
from pinsmith.requirements.poetry import Poetry
from pinsmith.requirements.toml_lines import Lines

_Key = tuple[str, str]  # EXTRA or GROUP, and its name


def read_pyproject(text: str, path: str, into: RequirementSet, include: Include) -> None:
    """Add a project's dependencies, with the extras and the groups that `into` asks for."""
    root = toml.root(text, path)
    if "lock-version" in root.data:
        raise BadInput(f"{path} is a lock, not a list of requirements", "Pass it with --lock.")
    project, tool = root.table("project"), root.table("tool")
    lines = Lines(text, path)
    _read(project, tool.table("uv"), lines, lines.start_of(project), into)
    _add_dependencies(_chosen_lines(root, lines, into), tool.table("uv"), into)
    for file in _chosen_files(root, into):
        include(file, into, False)
    _read_poetry(tool.table("poetry"), project, lines, into)
    if "dependencies" in project.texts("dynamic") and "dependencies" not in tool.table("poetry").data:
        files = tool.table("setuptools").table("dynamic").table("dependencies").texts("file")
        for name in files:
            include(os.path.join(os.path.dirname(path), name), into, False)
        if not files:
            into.skip(lines.place(r"^\s*dynamic"), "dependencies that a build computes")


def _read_poetry(table: toml.Table, project: toml.Table, lines: Lines, into: RequirementSet) -> None:
    poetry = Poetry(table, lines)
    if "dependencies" not in project.data:  # from Poetry 2 on, that list comes first
        poetry.add_main(into)
    for kind, lists in ((EXTRA, poetry.extras()), (GROUP, poetry.groups())):
        for label, dependencies in lists.items():
            is_chosen = into.takes(kind, label)
            for holder, name in dependencies:
                if is_chosen:
                    poetry.add(holder, name, into)
                else:
                    into.offer(normalise(name), kind, label)


def add_optional_limits(path: str, into: RequirementSet) -> None:
    """Add a project's extras, its groups and uv's overrides, as constraints. uv locks them all together."""
    text = read_text(path)
    root = toml.root(text, path)
    uv = root.table("tool").table("uv")
    lists = [*root.table("project").table("optional-dependencies").data.items()]
    lists += root.table("dependency-groups").data.items()
    lists += [(key, uv.data.get(key)) for key in ("dev-dependencies", "override-dependencies")]
    lines = Lines(text, path)
    start = len(into.required)
    for key, items in lists:
        if not isinstance(items, list):
            continue
        for item in items:
            if isinstance(item, str):  # a group may also include another group
                argument.add(item, lines.place(rf"(?<![\w-]){re.escape(key)}\W*="), into)
    into.make_constraints(start)


def takes_dependencies(text: str, path: str) -> bool:
    """Return whether a pyproject.toml has a `[project]` whose dependencies no build computes."""
    project = toml.root(text, path).table("project")
    return bool(project.data) and "dependencies" not in project.texts("dynamic")


def read_script(text: str, path: str, into: RequirementSet) -> None:
    """Add the dependencies in a script's `# /// script` block, if it has one."""
    rows = [row.rstrip() for row in text.split("\n")]
    if "# /// script" not in rows:
        return
    start = rows.index("# /// script")
    end = _end_of_block(rows, start, path)
    # Blank lines stand in for what is above, so that TOML's line numbers are the script's.
    block = "\n" * (start + 1) + "\n".join(row[1:] for row in rows[start + 1 : end])
    root = toml.Table(toml.parse(block, f"the script block of {path}"), path)
    _read(root, root.table("tool").table("uv"), Lines(block, path), start, into)


def _end_of_block(rows: list[str], start: int, path: str) -> int:
    for number in range(start + 1, len(rows)):
        if rows[number] == "# ///":
            return number
        if rows[number] and not rows[number].startswith("#"):
            break
    raise BadInput(f"{path}:{start + 1}: the `# /// script` block is not closed", "End it with `# ///`.")


def _read(table: toml.Table, uv: toml.Table, lines: Lines, start: int, into: RequirementSet) -> None:
    python = table.range("requires-python")
    if python:
        into.pythons.append((python, lines.place("requires-python", start)))
    _add_dependencies(lines.items(table, "dependencies", start), uv, into)
    first_constraint = len(into.required)
    for text, place in lines.items(uv, "constraint-dependencies", 0):
        argument.add(text, place, into)
    into.make_constraints(first_constraint)


def _add_dependencies(items: list[tuple[str, Place]], uv: toml.Table, into: RequirementSet) -> None:
    sources = {normalise(name): source for name, source in uv.table("sources").data.items()}
    for text, place in items:
        _add_dependency(text, sources.get(versions.name_in(text)), place, into)


def _add_dependency(text: str, source: object, place: Place, into: RequirementSet) -> None:
    """`source` is the dependency's entry in `[tool.uv.sources]`, or None."""
    requirement = versions.requirement(text)
    if requirement and isinstance(source, dict) and "marker" not in source:
        location = locations.of_source(source, place.file)
        if location:
            editable = source.get("editable") is True
            argument.add(versions.with_range(requirement, f" @ {location}"), place, into, editable)
            return
    if isinstance(source, dict) and source.get("workspace") is True:  # an index may have another of its name
        into.skip(place, f"{text}, which is a member of the workspace")
        return
    if source is not None:
        into.skip(place, f"where [tool.uv.sources] takes {text} from")
    argument.add(text, place, into)


# Extras and dependency groups. Only those that the user names are required


def _chosen_lines(root: Table, lines: Lines, into: RequirementSet) -> list[tuple[str, Place]]:
    """Return the lines of the extras and groups that `into` asks for. The others go to `into.optional`."""
    lists = _lists(root)
    own_name = normalise(root.table("project").text("name"))
    pending = [key for key in lists if into.takes(*key)]
    chosen = []
    for key in pending:  # the list grows while we read it
        for table, name in lists.pop(key, ()):
            pending += _included_groups(table, name)
            for text, place in lines.items(_only_texts(table, name), name, lines.start_of(table)):
                parsed = versions.requirement(text)
                if parsed and normalise(parsed.name) == own_name:  # as in `all = ["demo[train]"]`
                    pending += [(EXTRA, normalise(extra)) for extra in parsed.extras]
                else:
                    chosen.append((text, place))
    for (kind, label), rest in lists.items():
        for table, name in rest:
            for text in _only_texts(table, name).texts(name):
                into.offer(versions.name_in(text), kind, label)
    return chosen


def _chosen_files(root: Table, into: RequirementSet) -> list[str]:
    """Return the requirements files of the chosen extras, where setuptools reads them from files."""
    extras = root.table("tool").table("setuptools").table("dynamic").table("optional-dependencies")
    names = [name for extra, row in extras.tables() if into.takes(EXTRA, extra) for name in row.texts("file")]
    return [os.path.join(os.path.dirname(root.source), name) for name in names]


def refuse_unknown(extras: tuple[str, ...], groups: tuple[str, ...], offered: set[_Key]) -> None:
    """Raise BadInput for an extra or a group that none of the files has."""
    for kind, names in ((EXTRA, extras), (GROUP, groups)):
        known = [name for other, name in offered if other == kind]
        for name in names:
            if name != ALL and normalise(name) not in known:
                hint = suggest(name, known) if known else "Name the pyproject.toml or the uv.lock with -r."
                raise BadInput(f"the project has no {kind} called {name!r}", hint)


def _lists(root: Table) -> dict[_Key, list[tuple[Table, str]]]:
    """Each extra and group, with the tables and the keys that hold its lines."""
    lists: dict[_Key, list[tuple[Table, str]]] = {}
    extras, groups = root.table("project").table("optional-dependencies"), root.table("dependency-groups")
    for kind, table in ((EXTRA, extras), (GROUP, groups)):
        for name in table.data:
            lists.setdefault((kind, normalise(name)), []).append((table, name))
    uv = root.table("tool").table("uv")
    if "dev-dependencies" in uv.data:
        lists.setdefault((GROUP, "dev"), []).append((uv, "dev-dependencies"))
    return lists


def _only_texts(table: Table, key: str) -> Table:
    items = table.data[key] if isinstance(table.data[key], list) else []
    return Table({key: [item for item in items if isinstance(item, str)]}, table.source, table.prefix)


def _included_groups(table: Table, key: str) -> list[_Key]:
    rows = [item for item in table.get(key, list, []) if isinstance(item, dict)]
    return [(GROUP, normalise(str(row.get("include-group")))) for row in rows]
