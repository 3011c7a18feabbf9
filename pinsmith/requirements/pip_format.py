"""pip's own format: requirements.txt."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pinsmith.base import credentials
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.text import MEGABYTE, read_requirements
from pinsmith.requirements.argument import add, torch_build
from pinsmith.requirements.model import Include, RequirementSet
from pinsmith.requirements.place import Place

SHORT_OPTIONS = {"r": "requirement", "c": "constraint", "e": "editable", "i": "index-url", "f": "find-links"}
_INDEX_VALUES = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-binary", "only-binary")
_INDEX_FLAGS = ("no-index", "pre")
_WITH_VALUE = (*SHORT_OPTIONS.values(), *_INDEX_VALUES, "use-feature")
_OPTIONS = {*_WITH_VALUE, *_INDEX_FLAGS, "prefer-binary", "require-hashes"}

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"""(?:--([\w-]+)=?|-(\w))\s*(?:"([^"]*)"|'([^']*)'|((?!-).*?))(?:\s+(?=-)|$)|""")
_OWN_OPTIONS = re.compile(r"\s--(?:hash|config-settings|global-option|install-option)\b|\s-C\s")


def read(path: str, into: RequirementSet, include: Include) -> None:
    """Add what each line of the file asks for."""
    for number, line in _logical_lines(read_requirements(path, MEGABYTE)):
        _read_line(line, Place(path, number), into, include)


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


def _read_line(line: str, place: Place, into: RequirementSet, include: Include) -> None:
    if not line.startswith("-"):
        add(_OWN_OPTIONS.split(line, maxsplit=1)[0], place, into)
        if " --hash" in line and not into.has_hashes:
            into.has_hashes = True
            into.skipped.append((str(place), "hashes, which pinsmith checks only in its own lock files"))
        return
    for name, value in _options(_OWN_OPTIONS.split(line, maxsplit=1)[0], place):
        credentials.remember(value)
        nearby = os.path.normpath(os.path.join(os.path.dirname(place.file), os.path.expanduser(value)))
        if name in ("requirement", "constraint"):
            if "://" in value:
                into.skipped.append((str(place), "a file on the network; download it and include that"))
            elif not os.path.exists(nearby):
                raise BadInput(f"{place}: there is no file {nearby}", "Correct the path on that line.")
            else:
                include(nearby, into, name == "constraint")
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
