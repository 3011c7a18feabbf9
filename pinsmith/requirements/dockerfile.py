"""Take a Dockerfile apart into its instructions, and find its shell commands."""

from __future__ import annotations

import json
import re
import shlex
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pinsmith.requirements import shell
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand
from pinsmith.requirements.shell_words import UNKNOWN, Variables, split

_GAP = r"(?:\s|\\(?=[^\S\n]*\n))+"  # blanks, and the backslash that continues a line
_INSTRUCTION = re.compile(rf"\s*(?P<keyword>[A-Za-z]+){_GAP}(?P<flags>(?:--[^\s\\]+{_GAP})*)")
_HEREDOC = re.compile(r"""(?<!<)<<-?['"]?([A-Za-z_]\w*)""")
_HEREDOC_SCRIPT = re.compile(r"\A(?:(?:ba)?sh\s*)?<<.*")  # `RUN <<EOF`: the lines below are the script
_OLD_ENV_FORM = re.compile(r"^(\w+)[ \t]+(?![ \t\\\"'])(.*)")  # `ENV NAME some value`
_OLD_QUOTED_ENV_FORM = re.compile(r"""^(\w+)[ \t]+(?=["'])""")


class Instruction(NamedTuple):
    """One instruction of a Dockerfile."""

    keyword: str  # in capitals
    flags: tuple[str, ...]  # such as `--from=builder`
    body: str
    place: Place  # of the body's first line

    def commands(self, variables: Variables) -> Iterator[ShellCommand]:
        """Yield the body's commands. It has a shell of its own, so what it assigns is lost afterwards."""
        return self.commands_in(ChainMap({}, variables))

    def commands_in(self, variables: Variables) -> Iterator[ShellCommand]:
        """Yield the body's commands, and record what they assign in `variables`."""
        return shell.commands(_as_script(self.body), self._place_of, variables)

    def words(self, variables: Variables) -> list[str]:
        """Return the arguments of an instruction such as COPY, with the variables filled in."""
        words, _ = next(split(_as_script(self.body), self._place_of, variables))
        return [word.text for word in words]

    def assignments(self, variables: Variables) -> dict[str, str | None]:
        """Return what an ARG or an ENV sets. An ARG with no default gives None."""
        body = self.body
        if self.keyword == "ENV":
            body = _OLD_ENV_FORM.sub(r'\1="\2"', _OLD_QUOTED_ENV_FORM.sub(r"\1=", body))
        assigned: dict[str, str | None] = {}
        for word in self._replace(body=body).words(variables):
            name, equals, value = word.partition("=")
            if len(value) > shell.MAX_VALUE_LENGTH:
                value = UNKNOWN
            assigned[name] = value if equals else None
        return assigned

    def _place_of(self, row: int) -> Place:
        return Place(self.place.file, self.place.line + row)


def instructions(text: str, path: str) -> Iterator[Instruction]:
    """Yield the instructions in order."""
    for first_row, source in _instructions(text):
        match = _INSTRUCTION.match(source)
        if match:
            flags = tuple(match["flags"].replace("\\", " ").split())
            place = Place(path, first_row + match[0].count("\n") + 1)
            yield Instruction(match["keyword"].upper(), flags, source[match.end() :], place)


def commands(text: str, path: str) -> Iterator[ShellCommand]:
    """Yield the commands of every RUN, with the defaults of ARG and ENV filled in."""
    variables: dict[str, str] = {}
    for instruction in instructions(text, path):
        if instruction.keyword == "RUN":
            yield from instruction.commands(variables)
        elif instruction.keyword in ("ARG", "ENV"):
            assigned = instruction.assignments(variables)
            variables.update({name: value for name, value in assigned.items() if value is not None})


def _as_script(body: str) -> str:
    if body.startswith("["):  # RUN ["pip", "install", "trl"]
        with suppress(ValueError, TypeError, RecursionError):
            body = shlex.join(json.loads(body))
    return _HEREDOC_SCRIPT.sub("", body)


def _instructions(text: str) -> Iterator[tuple[int, str]]:
    """Each instruction, with its first row. Comments and blank lines inside one do not end it."""
    rows: list[str] = []
    delimiter = None
    for number, row in enumerate([*text.split("\n"), "END"]):  # END closes a last line that has a backslash
        if delimiter:
            if row.strip() == delimiter:
                delimiter = None
        elif not row.strip() or row.lstrip().startswith("#"):
            if rows:
                rows.append("\\")  # this keeps the row numbers right
            continue
        else:
            delimiter = _heredoc_delimiter(row)
        rows.append(row)
        if not delimiter and not row.rstrip().endswith("\\"):
            yield number - len(rows) + 1, "\n".join(rows)
            rows = []


def _heredoc_delimiter(row: str) -> str | None:
    match = _HEREDOC.search(row)
    if match is None:
        return None
    return match[1]
