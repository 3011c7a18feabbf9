"""Requirements written in TOML: pyproject.toml, and the PEP 723 block of a script."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections import defaultdict

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise, read_text
from pinsmith.knowledge import toml
from pinsmith.requirements import argument
from pinsmith.requirements.model import Include, RequirementSet
from pinsmith.requirements.place import Place

_QUOTE = re.compile("['\"]")


def read_pyproject(text: str, path: str, into: RequirementSet, include: Include) -> None:
    """Add a project's dependencies. Extras and groups are left out: users name them, as in `.[train]`."""
    root = toml.Table(toml.parse(text, path), path)
    if "lock-version" in root.data:
        raise BadInput(f"{path} is a lock, not a list of requirements", "Pass it with --lock.")
    project, tool = root.table("project"), root.table("tool")
    lines = _Lines(text, path)
    _read(project, tool.table("uv"), lines, lines.find(r"^\s*\[\s*project\s*\]"), into)
    if "dependencies" in project.texts("dynamic"):
        files = tool.table("setuptools").table("dynamic").table("dependencies").texts("file")
        for name in files:
            include(os.path.join(os.path.dirname(path), name), into, False)
        if not files:
            into.skip(lines.place(r"^\s*dynamic"), "dependencies that a build computes")
    elif "dependencies" in tool.table("poetry").data and "dependencies" not in project.data:
        reason = "Poetry's own table of dependencies; pass the output of `poetry export`"
        into.skip(lines.place(r"tool\.poetry"), reason)


def add_optional_limits(path: str, into: RequirementSet) -> None:
    """Add a project's extras, its groups and uv's overrides, as constraints. uv locks them all together."""
    text = read_text(path)
    root = toml.Table(toml.parse(text, path), path)
    uv = root.table("tool").table("uv")
    lists = [*root.table("project").table("optional-dependencies").data.items()]
    lists += root.table("dependency-groups").data.items()
    lists += [(key, uv.data.get(key)) for key in ("dev-dependencies", "override-dependencies")]
    lines = _Lines(text, path)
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
    project = toml.Table(toml.parse(text, path), path).table("project")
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
    _read(root, root.table("tool").table("uv"), _Lines(block, path), start, into)


def _end_of_block(rows: list[str], start: int, path: str) -> int:
    for number in range(start + 1, len(rows)):
        if rows[number] == "# ///":
            return number
        if rows[number] and not rows[number].startswith("#"):
            break
    raise BadInput(f"{path}:{start + 1}: the `# /// script` block is not closed", "End it with `# ///`.")


class _Lines:
    """TOML parsers keep no positions, so each value is looked up in the text again."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.rows = ["" if row.lstrip().startswith("#") else row for row in text.split("\n")]
        self.strings: dict[str, list[int]] = defaultdict(list)  # text after a quote -> the rows that have it
        for number, row in enumerate(self.rows):
            for string in _QUOTE.split(row)[1:-1]:
                self.strings[string.removesuffix("\\")].append(number)

    def find(self, pattern: str, start: int = 0) -> int:
        search = re.compile(pattern).search
        for number in range(start, len(self.rows)):
            if search(self.rows[number]):
                return number
        return start

    def place(self, pattern: str, start: int = 0) -> Place:
        return Place(self.path, self.find(pattern, start) + 1)

    def items(self, table: toml.Table, key: str, start: int) -> list[tuple[str, Place]]:
        row = self.find(rf"(?<![\w-]){key}\W*=", start)
        items = []
        for item in table.texts(key):
            rows = self.strings[_QUOTE.split(item)[0]]
            following = bisect_left(rows, row)
            if following < len(rows):
                row = rows[following]
            items.append((item, Place(self.path, row + 1)))
        return items


def _read(table: toml.Table, uv: toml.Table, lines: _Lines, start: int, into: RequirementSet) -> None:
    python = table.range("requires-python")
    if python:
        into.pythons.append((python, lines.place("requires-python", start)))
    sources = {normalise(name): source for name, source in uv.table("sources").data.items()}
    for text, place in lines.items(table, "dependencies", start):
        _add_dependency(text, sources.get(versions.name_in(text)), place, into)
    first_constraint = len(into.required)
    for text, place in lines.items(uv, "constraint-dependencies", 0):
        argument.add(text, place, into)
    into.make_constraints(first_constraint)


def _add_dependency(text: str, source: object, place: Place, into: RequirementSet) -> None:
    """`source` is the dependency's entry in `[tool.uv.sources]`, or None."""
    requirement = versions.requirement(text)
    if requirement and isinstance(source, dict):
        location = _location(source, place)
        if location:
            editable = source.get("editable") is True
            argument.add(_with_location(requirement, location), place, into, editable)
            return
    if source is not None:
        into.skip(place, f"where [tool.uv.sources] takes {text} from")
    argument.add(text, place, into)


def _with_location(requirement: ParsedRequirement, location: str) -> str:
    text = requirement.name
    if requirement.extras:
        text += f"[{','.join(sorted(requirement.extras))}]"
    text += f" @ {location}"
    if requirement.marker:
        text += f" ; {requirement.marker}"
    return text


def _location(source: dict[str, object], place: Place) -> str | None:
    """The path or the URL of a uv source. None for any other, such as an index."""
    if "marker" in source:
        return None
    if "path" in source:
        return os.path.abspath(os.path.join(os.path.dirname(place.file), str(source["path"])))
    if "git" in source:
        url = "git+" + str(source["git"]).removeprefix("git+")
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        if revision:
            url += f"@{revision}"
    elif "url" in source:
        url = str(source["url"])
    else:
        return None
    if "subdirectory" in source:
        url += f"#subdirectory={source['subdirectory']}"
    return url
