"""Find the shell commands of a Dockerfile."""

from __future__ import annotations

import json
import re
import shlex
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pinsmith.requirements import shell
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand

_INSTRUCTION = re.compile(r"\s*(RUN|ARG|ENV)\s+(?:--\S+\s+(?:\\\s*\n\s*)*)*", re.IGNORECASE)  # with its flags
_HEREDOC = re.compile(r"""(?<!<)<<-?['"]?([A-Za-z_]\w*)""")
_HEREDOC_SCRIPT = re.compile(r"\A(?:(?:ba)?sh\s*)?<<.*")  # `RUN <<EOF`: the lines below are the script
_OLD_ENV_FORM = re.compile(r"^(\w+)[ \t]+(.*)")  # `ENV NAME value`


def commands(text: str, path: str) -> Iterator[ShellCommand]:
    """Yield the commands of every RUN, with the defaults of ARG and ENV filled in."""
    variables: dict[str, str] = {}
    for first_row, instruction in _instructions(text):
        match = _INSTRUCTION.match(instruction)
        if match is None:
            continue
        body = instruction[match.end() :]
        place_of = partial(_place, path, first_row + match[0].count("\n"))
        if match[1].upper() == "RUN":
            # Each RUN has a shell of its own, so what it assigns is lost afterwards.
            yield from shell.commands(_as_script(body), place_of, ChainMap({}, variables))
            continue
        for command in shell.commands(_OLD_ENV_FORM.sub(r'\1="\2"', body), place_of, variables):
            shell.assign(list(command.words), variables, conditional=False)


def _as_script(body: str) -> str:
    if body.startswith("["):  # RUN ["pip", "install", "trl"]
        with suppress(ValueError, TypeError, RecursionError):
            body = shlex.join(json.loads(body))
    return _HEREDOC_SCRIPT.sub("", body)


def _place(path: str, first_row: int, row: int) -> Place:
    return Place(path, first_row + row + 1)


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
