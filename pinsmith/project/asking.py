"""Files and arguments -> Requirements. pip's own format is read here, and the others are loaded on demand."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pinsmith import credentials
from pinsmith.errors import BadInput, suggest
from pinsmith.knowledge import versions
from pinsmith.knowledge.goal import Demand
from pinsmith.project import kinds
from pinsmith.project.place import Place
from pinsmith.project.requirements import Requirements
from pinsmith.text import MEGABYTE, read_requirements

SHORT_OPTIONS = {"r": "requirement", "c": "constraint", "e": "editable", "i": "index-url", "f": "find-links"}
_INDEX_VALUES = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-binary", "only-binary")
_INDEX_FLAGS = ("no-index", "pre")
_WITH_VALUE = (*SHORT_OPTIONS.values(), *_INDEX_VALUES, "use-feature")
_OPTIONS = {*_WITH_VALUE, *_INDEX_FLAGS, "prefer-binary", "require-hashes"}
_DEEPEST_INCLUDE = 50

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"""(?:--([\w-]+)=?|-(\w))\s*(?:"([^"]*)"|'([^']*)'|((?!-).*?))(?:\s+(?=-)|$)|""")
_OWN_OPTIONS = re.compile(r"\s--(?:hash|config-settings|global-option|install-option)\b|\s-C\s")
_LOCATION = re.compile(r"[\w+]+://|[.~/]|file:|[^\s@;]*/|[^@;]*\.(?:whl|zip|tar\.gz|tgz)\b", re.IGNORECASE)
_TORCH_INDEX = re.compile(r"/whl/(?:nightly/|test/)?(cu\d+|cpu|xpu|rocm[\d.]+)\b")


def read_file(
    path: str, into: Requirements, constraints: bool = False, parents: tuple[str, ...] = ()
) -> None:
    """Add what the file asks for, and what the files that it includes do."""
    real = os.path.realpath(path)
    if real in map(os.path.realpath, parents):
        cycle = " -> ".join((*parents, path))
        raise BadInput(f"{path} includes itself: {cycle}", "Remove the -r or -c line that leads back to it.")
    if len(parents) > _DEEPEST_INCLUDE:
        raise BadInput(f"{path} is more than {_DEEPEST_INCLUDE} includes deep", "Include it directly.")
    key = f"-c {real}" if constraints else real
    if key in into.files:
        return
    kind, before = kinds.kind_of(path), len(into.demands)
    if kind == kinds.PIP:
        for number, line in _logical_lines(read_requirements(path, MEGABYTE)):
            _read_line(line, Place(path, number), into, constraints, (*parents, path))
    else:
        _read_other(kind, kinds.read(path), path, into, (*parents, path))
    into.files.add(key)
    if constraints:
        into.constraints += into.demands[before:]
        del into.demands[before:]


def add(text: str, origin: str | Place, into: Requirements, editable: bool = False) -> None:
    """One requirement, as on pip's command line: a name with a range, a URL, or a path."""
    text = credentials.remember(text.strip())
    if editable or _LOCATION.match(text) or "@" in text:
        from pinsmith.project import locations

        folder = os.path.dirname(origin.file) if isinstance(origin, Place) else ""
        name, url, marker = locations.parse(text, str(origin), folder)
        if editable:
            into.editable.add(url)
        if not versions.name_in(name):
            if name or marker:
                reason = "an extra or a marker on a URL that has no name; write it as `name[extra] @ URL`"
                into.passed_over.append((str(origin), reason))
            if not marker:
                into.unnamed.append((url, str(origin)))
            return
        text = f"{name} @ {url}" + (f" ; {marker}" if marker else "")
    demand = Demand(text if versions.requirement(text) else credentials.redact_all(text), str(origin))
    into.demands.append(demand)
    if isinstance(origin, Place):
        into.places[demand] = origin


def torch_build(url: str) -> str | None:
    """`cu121`, for the address of that build's index or of a mirror of it."""
    return match[1] if (match := _TORCH_INDEX.search(url)) else None


def _read_other(kind: str, text: str, path: str, into: Requirements, parents: tuple[str, ...]) -> None:
    from pinsmith.project import installs, metadata, notebook, shell, space

    if kind == kinds.PYPROJECT:
        metadata.read_pyproject(text, path, into, parents)
    elif kind == kinds.SCRIPT:
        metadata.read_script(text, path, into)
    elif kind == kinds.README:
        space.add_requirements(space.parse(text, path), into)
    elif kind == kinds.NOTEBOOK:
        installs.read(notebook.parse(text, path).commands, into, parents)
    else:
        split = shell.dockerfile_commands if kind == kinds.DOCKERFILE else shell.script_commands
        installs.read(split(text, path), into, parents)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Continuations joined, comments dropped and `${VARIABLES}` filled in, each with its first line."""
    parts: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = _COMMENT.sub("", raw).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := " ".join("".join(parts).split()):
                yield number - len(parts) + 1, credentials.expand(joined)
            parts = []


def _read_line(
    line: str, place: Place, into: Requirements, constraints: bool, parents: tuple[str, ...]
) -> None:
    if not line.startswith("-"):
        add(_OWN_OPTIONS.split(line, maxsplit=1)[0], place, into)
        if " --hash" in line and not into.has_hashes:
            into.has_hashes = True
            into.passed_over.append((str(place), "hashes, which pinsmith checks only in its own lock files"))
        return
    for name, value in _options(_OWN_OPTIONS.split(line, maxsplit=1)[0], place):
        credentials.remember(value)
        nearby = os.path.normpath(os.path.join(os.path.dirname(place.file), os.path.expanduser(value)))
        if name in ("requirement", "constraint"):
            if "://" in value:
                into.passed_over.append((str(place), "a file on the network; download it and include that"))
            elif not os.path.exists(nearby):
                raise BadInput(f"{place}: there is no file {nearby}", "Correct the path on that line.")
            else:
                read_file(nearby, into, constraints or name == "constraint", parents)
        elif name == "editable":
            add(value, place, into, editable=True)
        elif name in (*_INDEX_VALUES, *_INDEX_FLAGS):
            is_folder = name == "find-links" and os.path.exists(nearby)
            option = (name, os.path.abspath(nearby) if is_folder else value)
            into.index_options.append(option)
            into.index_origins[option] = str(place)
            if build := torch_build(value):
                into.torch_builds.append((build, place))


def _options(line: str, place: Place) -> Iterator[tuple[str, str]]:
    position = 0
    while position < len(line):
        match = _OPTION.match(line, position)
        assert match is not None
        name = (match[1] or SHORT_OPTIONS.get(match[2], "")).lower()
        if name not in _OPTIONS:
            hint = suggest(f"--{name}", [f"--{option}" for option in _OPTIONS])
            word = credentials.shortened(line[position:], 80).partition(" ")[0]
            raise BadInput(f"{place}: {word!r} is not an option of a requirements file", hint)
        value = match[3] or match[4] or match[5] or ""
        if bool(value) != (name in _WITH_VALUE):
            problem = "takes no value" if value else "needs a value"
            raise BadInput(f"{place}: --{name} {problem}", "Put each option on a line of its own.")
        yield name, value
        position = match.end()
