"""The extras and the dependency groups of a pyproject.toml. Only those that the user names are required."""

from __future__ import annotations

import os

from pinsmith.base import versions
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.text import normalise
from pinsmith.knowledge.toml import Table
from pinsmith.requirements.model import ALL, EXTRA, GROUP, RequirementSet
from pinsmith.requirements.place import Place
from pinsmith.requirements.toml_lines import Lines

_Key = tuple[str, str]  # EXTRA or GROUP, and its name


def chosen_lines(root: Table, lines: Lines, into: RequirementSet) -> list[tuple[str, Place]]:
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


def chosen_files(root: Table, into: RequirementSet) -> list[str]:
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
