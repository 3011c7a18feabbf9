"""Poetry's tables of dependencies, written as ordinary requirements."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.place import Place
from pinsmith.base.text import normalise
from pinsmith.knowledge.toml import Table
from pinsmith.requirements import argument, locations
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.toml_lines import Lines

_PYTHON = "python"
_SPACE_AFTER_OPERATOR = re.compile(r"(?<=[<>=~^]) ")
_CLAUSE = re.compile(r"(?P<operator>\^|~=?|[<>]=?|[=!]?=|)v?(?P<version>\d[\w.+!*-]*)")


class Poetry:
    """The `[tool.poetry]` of one pyproject.toml."""

    def __init__(self, table: Table, lines: Lines) -> None:
        self._table = table
        self._lines = lines
        self._main = table.table("dependencies")
        self._main_names = {normalise(name): name for name in self._main.data}
        self._indexes = {normalise(row.text("name")): row.text("url") for row in table.rows("source")}

    def add_main(self, into: RequirementSet) -> None:
        """Add the Python version, the dependencies that are not optional, and the indexes that serve all."""
        for name in self._main.data:
            if name.lower() == _PYTHON:
                wanted = python_range(self._main, name)
                if wanted:
                    into.pythons.append((wanted, self._lines.key(self._main, name)))
            else:
                self._add(self._main, name, into, with_optional=False)
        for row in self._table.rows("source"):
            if row.text("priority") != "explicit":
                argument.add_index(row.text("url"), self._lines.place(r"tool\.poetry\.source"), into)

    def extras(self) -> dict[str, list[tuple[Table, str]]]:
        """Return the dependencies of each extra, each as its table and its key there."""
        table, extras = self._table.table("extras"), {}
        for extra in table.data:
            names = [self._main_names.get(versions.name_in(text)) for text in table.texts(extra)]
            extras[normalise(extra)] = [(self._main, name) for name in names if name]
        return extras

    def groups(self) -> dict[str, list[tuple[Table, str]]]:
        """Return the same for each group."""
        tables = [(name, group.table("dependencies")) for name, group in self._table.table("group").tables()]
        groups: dict[str, list[tuple[Table, str]]] = {}
        for group, table in [*tables, ("dev", self._table.table("dev-dependencies"))]:
            for name in table.data:
                groups.setdefault(normalise(group), []).append((table, name))
        return groups

    def add(self, table: Table, name: str, into: RequirementSet) -> None:
        """Add one dependency of an extra or a group."""
        self._add(table, name, into, with_optional=True)

    def _add(self, table: Table, name: str, into: RequirementSet, with_optional: bool) -> None:
        place = self._lines.key(table, name)
        for entry in _entries(table, name):
            if entry.flag("optional") and not with_optional:
                continue
            argument.add(_requirement(name, entry, place, into), place, into, _is_editable(entry))
            argument.add_index(self._indexes.get(normalise(entry.text("source")), ""), place, into)


def _entries(table: Table, name: str) -> Iterator[Table]:
    """A dependency is a range, a table, or a list of tables for different machines."""
    value = table.data[name]
    for entry in value if isinstance(value, list) else [value]:
        data = entry if isinstance(entry, dict) else {"version": entry}
        yield Table(data, table.source, f"{table.prefix}{name}.")


def _is_editable(entry: Table) -> bool:
    return entry.flag("develop") and "path" in entry.data


def _requirement(name: str, entry: Table, place: Place, into: RequirementSet) -> str:
    text = name
    if entry.texts("extras"):
        text += f"[{','.join(entry.texts('extras'))}]"
    location = locations.of_source(entry.data, place.file)
    choices = _choices(entry, "version")
    if location:
        text += f" @ {location}"
    elif len(choices) == 1:
        text += ",".join(choices[0])
    else:
        into.skip(place, f"the range of {name}, since pip cannot write `||`")
    marker = _marker(entry)
    return f"{text} ; {marker}" if marker else text


def _marker(entry: Table) -> str:
    conditions = [entry.text("markers")]
    if entry.text("platform"):
        conditions.append(_platform_condition(entry.text("platform")))
    choices = [" and ".join(map(_python_condition, clauses)) for clauses in _choices(entry, _PYTHON)]
    if all(choices):
        conditions.append(" or ".join(choices))
    conditions = [condition for condition in conditions if condition]
    if len(conditions) == 1:
        return conditions[0]
    return " and ".join(f"({condition})" for condition in conditions)


def _platform_condition(text: str) -> str:
    """Poetry takes a range here too, as in `!=darwin` and `linux || win32`."""
    choices = []
    for choice in re.split(r"\|\|?", text):
        clauses = re.findall(r"(!?)=*\s*([\w.]+)", choice)
        conditions = [f"sys_platform {negation or '='}= '{name}'" for negation, name in clauses]
        choices.append(" and ".join(conditions))
    return " or ".join(choices) if all(choices) else ""


def _python_condition(clause: str) -> str:
    version = clause.lstrip("<>=!~")
    variable = "python_full_version" if len(versions.numbers(version)) > 2 else "python_version"
    return f"{variable} {clause.removesuffix(version)} '{version}'"


def python_range(table: Table, key: str) -> str:
    """Return a range of Python versions as pip writes it. It is empty for `*`, and for one with `||`."""
    choices = _choices(table, key)
    if len(choices) > 1:
        return ""
    return ",".join(re.sub(r"^(==\d+\.\d+)$", r"\1.*", clause) for clause in choices[0])


def _choices(table: Table, key: str) -> list[list[str]]:
    """The clauses of each side of `||`, as pip writes them."""
    text = table.text(key)
    choices = []
    for choice in re.split(r"\|\|?", _SPACE_AFTER_OPERATOR.sub("", " ".join(text.split()))):
        clauses = []
        for word in choice.replace(",", " ").split():
            clauses += _clauses(word)
        if versions.requirement("name " + ",".join(clauses)) is None:
            table.fail(key, f"{shortened(text, 80)!r} is not a version range", 'Write it like "^0.18".')
        choices.append(clauses)
    return choices


def _clauses(word: str) -> list[str]:
    """`^0.9.6` is `>=0.9.6,<0.10`, and `~3.9` is `>=3.9,<3.10`. What is not valid is returned as it is."""
    if word == "*":
        return []
    match = _CLAUSE.fullmatch(word)
    if match is None:
        return [word]
    operator, text = match["operator"], match["version"]
    if operator in ("", "="):
        return [f"=={text}"]
    if operator not in ("==", "!="):
        text = text.removesuffix(".*")
    version = versions.version(text)
    if operator not in ("^", "~") or version is None:
        return [operator + text]
    kept = list(version.release[:2])
    if operator == "^":  # the first number that is not zero may not change
        first = next((index for index, number in enumerate(version.release) if number), len(version.release))
        kept = list(version.release[: first + 1])
    kept[-1] += 1
    return [f">={text}", "<" + ".".join(map(str, kept))]
