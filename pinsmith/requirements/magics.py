"""Separate IPython's magics, such as `!pip install`, from the Python code of a notebook's cell."""

from __future__ import annotations

import re
from functools import partial

from pinsmith.requirements import shell
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand, Word
from pinsmith.requirements.shell_words import UNKNOWN

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(?P<name>\w+)(?P<arguments>.*)")
_PYTHON_CELLS = ("capture", "time", "timeit", "prun")
_SHELL_CELLS = ("bash", "sh", "shell", "system")
# `!ls`, `files = !ls`, `%pip install`, or a bare `pip install`, which IPython accepts too.
_LINE_MAGIC = re.compile(
    r"(?P<indent>[ \t]*)(?![ \t])(?:(?P<before>[\w, ]+=)[ \t]*)?"
    r"(?:[!%]+|(?=(?:pip3? (?:un)?install|uv pip|cd|ls) [\w./~-]))(?P<command>(?:\\\n|.)*)"
)
# `if missing: !pip install trl`
_INLINE_MAGIC = re.compile(
    r"(?P<indent>[ \t]*)(?P<before>(?:if|elif|else|try|except|for)\b[^\n#'\"]*:)"
    r"[ \t]*[!%](?!=)(?P<command>.*)"
)
_HELP = re.compile(r"(?P<indent>[ \t]*)(?:\?+[\w.]+|[\w.]+\?+)[ \t]*$", re.MULTILINE)  # `len?`
_PYTHON_VALUE = re.compile(r"(?<!\$)\{[^{}\n]*\}")  # `{version}` in a command
# This finds where a statement ends. `tokenize` differs between Python versions on code that is not valid.
# A string that is not closed runs to its end, so that the search does not start again at each quote in it.
_PYTHON_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"""|\\?\Z)|"(?:\\.|[^"\\\n])*"?'
    r"|'''(?:\\.|[^\\])*?(?:'''|\\?\Z)|'(?:\\.|[^'\\\n])*'?"
    r"|#[^\n]*|\\\n|[\n()\[\]{}]",
    re.DOTALL,
)


def split_cell(source: str, places: tuple[Place, ...]) -> tuple[str | None, list[ShellCommand]]:
    """Return a cell's Python code and its shell commands. The code is None if the cell is not Python.

    Each magic becomes a plain statement in the code, so the line numbers stay the same.
    """
    magic = _CELL_MAGIC.match(source)
    if magic is None:
        return _split_python(source, places)
    name = magic["name"]
    row = magic[0].count("\n")
    body = "\n" * row + source[magic.end() :]
    if name in _PYTHON_CELLS:
        return _split_python(body, places)
    if name in _SHELL_CELLS or (name == "script" and magic["arguments"].strip() in _SHELL_CELLS):
        return None, list(shell.commands(body, partial(_place, places, 0), {}))
    return None, [ShellCommand((Word(name, places[row]),), conditional=False)]


def _split_python(source: str, places: tuple[Place, ...]) -> tuple[str, list[ShellCommand]]:
    """Go statement by statement, since IPython knows a magic only at the start of one."""
    code = []
    commands: list[ShellCommand] = []
    position = row = 0
    while position < len(source):
        magic = _LINE_MAGIC.match(source, position) or _INLINE_MAGIC.match(source, position)
        help_request = _HELP.match(source, position)
        if magic:
            end = magic.end()
            code.append(_as_python(magic))
            command = _PYTHON_VALUE.sub(UNKNOWN, magic["command"])
            is_conditional = bool(magic["indent"]) or magic.re is _INLINE_MAGIC
            commands += shell.commands(command, partial(_place, places, row), {}, is_conditional)
        elif help_request:
            end = help_request.end()
            code.append(help_request["indent"] + "pass")
        else:
            end = _end_of_statement(source, position)
            code.append(source[position:end])
        row += source.count("\n", position, end)
        position = end
    return "".join(code), commands


def _as_python(magic: re.Match[str]) -> str:
    if magic.re is _INLINE_MAGIC:
        statement = f"{magic['before']} pass"
    elif magic["before"]:
        statement = f"{magic['before']} magic"  # a name, since the value is not known
    else:
        statement = "pass"
    return magic["indent"] + statement + "\n" * magic[0].count("\n")


def _place(places: tuple[Place, ...], first_row: int, row: int) -> Place:
    return places[min(first_row + row, len(places) - 1)]


def _end_of_statement(source: str, start: int) -> int:
    depth = 0
    for token in _PYTHON_TOKEN.finditer(source, start):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        elif token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)
