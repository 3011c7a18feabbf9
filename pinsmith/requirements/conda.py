"""conda's environment.yml: its Python, its `pip:` list, and those of its own packages that PyPI has too."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import listed, normalise
from pinsmith.knowledge import modules
from pinsmith.requirements import argument, pip_format, yaml_file
from pinsmith.requirements.model import Include, RequirementSet
from pinsmith.requirements.yaml_file import Node

# As in `pytorch::pytorch=2.1.0=py3.10_cuda12.1` and `numpy >= 1.20, < 2`.
_SPEC = re.compile(r"(?:[^\s=<>]+::)?(?P<name>\w[\w.-]*)\s*(?P<rest>.*)")
_SPACE_IN_RANGE = re.compile(r"(?<=[<>=,|]) | (?=[,|])")
_BUILD = re.compile(r"(?<=[\w*])[= ]")
_CLAUSE = re.compile(r"(?P<operator>[<>]=?|[=!~]=|=|)(?P<version>\d[\w.!+]*)(?P<star>\*?)")
_LONGEST_LINE = 1000
_SELECTOR_FOR_LINUX = ("sel(linux)", "sel(unix)")


def read(text: str, path: str, into: RequirementSet, include: Include) -> None:
    """Add what an environment.yml asks for."""
    root = yaml_file.parse(text, path)
    dependencies = root.get("dependencies")
    if not dependencies.items:
        message = f"{dependencies.place}: this is not a conda environment with a list of dependencies"
        hint = (
            "List them under `dependencies:`, one `- name=version` a line. "
            "A trainer's config goes to --project."
        )
        raise BadInput(message, hint)
    _add(root, into, include)


def is_environment(root: Node) -> bool:
    """Return whether a YAML file of any name is conda's."""
    dependencies = root.get("dependencies").items
    has_python = any(versions.name_in(item.text) in ("python", "pip") for item in dependencies)
    return bool(dependencies) and (has_python or "channels" in root.keys)


def _add(root: Node, into: RequirementSet, include: Include) -> None:
    """Add an environment. pip runs after conda, so its line for a package replaces conda's."""
    start = len(into.required)
    specs: list[Node] = []
    pip_lines: list[Node] = []
    for item in root.get("dependencies").items:
        specs += [item, *(item.get(selector) for selector in _SELECTOR_FOR_LINUX)]
        pip_lines = item.get("pip").items or pip_lines  # as for conda, only the last list counts
    for line in pip_lines:
        _check_length(line.text, line.place)
        for _, text in pip_format.logical_lines(line.text):
            pip_format.read_line(text, line.place, into, include)
    pinned_by_pip = {each.name for each in into.required[start:] if each.parsed.specifier or each.parsed.url}

    add_specs([(spec.text, spec.place) for spec in specs if spec.text], into, pinned_by_pip)


def packages_in(text: str, path: str) -> dict[str, Place]:
    """Return the names of conda's own packages in an environment.yml."""
    items = yaml_file.parse(text, path).get("dependencies").items
    return {versions.name_in(item.text): item.place for item in items if item.text}


def name_in(text: str, path: str) -> str:
    """Return the name that an environment.yml gives its environment."""
    return yaml_file.parse(text, path).get("name").text


def add_specs(specs: list[tuple[str, Place]], into: RequirementSet, left_out: Collection[str] = ()) -> None:
    """Add conda's own packages, such as `pytorch=2.1`, but for those that are left out."""
    unknown = [(text, place) for text, place in specs if not _add_spec(text, place, into, left_out)]
    if unknown:
        into.is_open = True
        names = listed(dict.fromkeys(shortened(re.split("[=<> ]", text)[0], 40) for text, _ in unknown))
        into.skip(unknown[0][1], f"conda's {names}, which pinsmith cannot match to packages of PyPI")


def _check_length(text: str, place: Place) -> None:
    """An alias can repeat a long line many times in a small file."""
    if len(text) > _LONGEST_LINE:
        message = f"{place}: this dependency is longer than the limit of {_LONGEST_LINE:,} characters"
        raise BadInput(message, "Write one `- name=version` a line.")


def _add_spec(text: str, place: Place, into: RequirementSet, left_out: Collection[str]) -> bool:
    """Return False if the package is not known. Anyone can publish on PyPI under a name of conda's."""
    _check_length(text, place)
    match = _SPEC.fullmatch(" ".join(text.split()))
    if match is None:
        return False
    table, name = modules.load(), normalise(match["name"])
    wanted = _range(match["rest"])
    if name == "python":
        if wanted:
            into.pythons.append((wanted, place))
        return True
    if any(fnmatchcase(name, pattern) for pattern in table.conda_system):
        return True
    package = table.conda_names.get(name, name)
    if package not in table.distributions:
        return False
    if wanted is None:
        into.skip(place, f"conda's range for {name}, which pip cannot write")
    if package not in left_out:
        argument.add(package + (wanted or ""), place, into)
        into.from_conda.add(into.required[-1])
    return True


def _range(text: str) -> str | None:
    """Write conda's range as pip's. None if pip has no way to say it, as for `1.0|2.0`."""
    wanted, *build = _BUILD.split(_SPACE_IN_RANGE.sub("", text), maxsplit=1)
    if wanted in ("", "*", "=*"):
        return ""
    clauses = []
    for clause in wanted.split(","):
        match = _CLAUSE.fullmatch(clause)
        if match is None:
            return None
        operator, version = match["operator"], match["version"].rstrip(".")
        is_series = bool(match["star"]) or (operator == "=" and not build)  # `=3.9` is 3.9.*
        if operator in ("", "="):
            operator = "=="
        if is_series and operator in ("==", "!=") and re.fullmatch(r"[\d.]+", version):
            version += ".*"
        clauses.append(operator + version)
    wanted = ",".join(clauses)
    return wanted if versions.requirement(f"name{wanted}") else None
