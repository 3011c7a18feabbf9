"""pip's own format: requirements.txt."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pinsmith.base import credentials
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.place import Place
from pinsmith.base.text import MEGABYTE, read_requirements
from pinsmith.requirements.argument import add, torch_build
from pinsmith.requirements.model import Include, RequirementSet

SHORT_OPTIONS = {"r": "requirement", "c": "constraint", "e": "editable", "i": "index-url", "f": "find-links"}
_INDEX_VALUES = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-binary", "only-binary")
_INDEX_FLAGS = ("no-index", "pre", "require-hashes")
_WITH_VALUE = (*SHORT_OPTIONS.values(), *_INDEX_VALUES, "use-feature")
_OPTIONS = {*_WITH_VALUE, *_INDEX_FLAGS, "prefer-binary"}

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(
    r"""
    (?: --(?P<long>[\w-]+)=? | -(?P<short>\w) ) \s*
    (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)' | (?P<bare>(?!-).*?) )  # the value, which may be empty
    (?: \s+(?=-) | $ )  # up to the next option
    """,
    re.VERBOSE,
)
_HASH = re.compile(r"--hash[= ]*(\S*)")
_PER_REQUIREMENT_OPTIONS = re.compile(r"\s--(?:hash|config-settings|global-option|install-option)\b|\s-C\s")


class Entry(NamedTuple):
    """A requirement, or one option of a line."""

    option: str  # its long name; empty for a requirement
    value: str
    hashes: tuple[str, ...] = ()


def read(path: str, into: RequirementSet, include: Include) -> None:
    """Add what each line of the file asks for."""
    for number, line in logical_lines(read_requirements(path, MEGABYTE)):
        read_line(line, Place(path, number), into, include)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line and its number, with continuations joined, comments dropped and `${NAME}` filled in."""
    parts: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = _COMMENT.sub("", raw).rstrip()
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        words = "".join(parts).split()
        if words:
            yield number - len(parts) + 1, credentials.expand(" ".join(words))
        parts = []


def without_options(line: str) -> str:
    """Return a line without the options that follow its requirement, such as `--hash`."""
    return _PER_REQUIREMENT_OPTIONS.split(line, maxsplit=1)[0]


def entries_in(line: str, place: Place) -> list[Entry]:
    """Take one of the `logical_lines` apart. Raises BadInput for an option or a hash that pip refuses."""
    text = without_options(line)
    if line.startswith("-"):
        return list(_options_in(text, place))
    return [Entry("", text, _hashes_in(line, place))]


def read_line(line: str, place: Place, into: RequirementSet, include: Include) -> None:
    """Add what one of the `logical_lines` asks for."""
    for option, value, hashes in entries_in(line, place):
        if option:
            _read_option(option, value, place, into, include)
        else:
            add(value, place, into, hashes=hashes)


def _hashes_in(line: str, place: Place) -> tuple[str, ...]:
    """Return the hashes that follow a line's requirement."""
    options = line[len(without_options(line)) :]
    hashes = tuple(given.strip("\"'").lower() for given in _HASH.findall(options))
    for given in hashes:
        if not re.fullmatch(r"sha(256|384|512):[0-9a-f]+", given):
            hint = "Write it like --hash=sha256:HEX. sha384 and sha512 work too."
            raise BadInput(f"{place}: {credentials.shortened(given, 80)!r} is not a hash", hint)
    return hashes


def _read_option(name: str, value: str, place: Place, into: RequirementSet, include: Include) -> None:
    credentials.remember(value)
    path = os.path.normpath(os.path.join(os.path.dirname(place.file), os.path.expanduser(value)))
    if name in ("requirement", "constraint"):
        if "://" in value:
            into.skip(place, "a file on the network; download it and include that")
        elif os.path.exists(path):
            include(path, into, name == "constraint")
        else:
            raise BadInput(f"{place}: there is no file {path}", "Correct the path on that line.")
    elif name == "editable":
        add(value, place, into, editable=True)
    elif name in (*_INDEX_VALUES, *_INDEX_FLAGS):
        option = (name, value)
        if name == "find-links" and os.path.exists(path):
            option = (name, os.path.abspath(path))
        into.index_options.append(option)
        into.index_origins[option] = str(place)
        build = torch_build(value)
        if build:
            into.torch_builds.append((build, place))


def _options_in(line: str, place: Place) -> Iterator[Entry]:
    position = 0
    while position < len(line):
        match = _OPTION.match(line, position)
        if match is None or _long_name(match) not in _OPTIONS:
            raise _unknown_option(line[position:], match, place)
        name = _long_name(match)
        value = match["double"] or match["single"] or match["bare"] or ""
        if bool(value) != (name in _WITH_VALUE):
            problem = "takes no value" if value else "needs a value"
            raise BadInput(f"{place}: --{name} {problem}", "Put each option on a line of its own.")
        yield Entry(name, value)
        position = match.end()


def _long_name(option: re.Match[str]) -> str:
    if option["long"]:
        return option["long"].lower()
    return SHORT_OPTIONS.get(option["short"], "")


def _unknown_option(text: str, option: re.Match[str] | None, place: Place) -> BadInput:
    name = _long_name(option) if option else ""
    hint = suggest(f"--{name}", [f"--{known}" for known in _OPTIONS])
    word = credentials.shortened(text, 80).partition(" ")[0]
    return BadInput(f"{place}: {word!r} is not an option of a requirements file", hint)
