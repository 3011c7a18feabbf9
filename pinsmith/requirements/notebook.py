"""A notebook, taken apart into plain Python and shell commands."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.requirements import shell
from pinsmith.requirements.shell import ShellCommand, Word
from pinsmith.requirements.shell_words import UNKNOWN

_SOURCE_KEY = re.compile(r'"source"\s*:\s*')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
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


@dataclass(frozen=True)
class CodeCell:
    """A cell of Python code."""

    code: str  # line for line, with a plain statement for each magic
    places: tuple[Place, ...]

    def place(self, line: int) -> Place:
        """Return where a line of the code, counted from 1, is in the notebook's file."""
        return self.places[min(line, len(self.places)) - 1]


@dataclass
class Notebook:
    """The Python cells of a notebook, and the shell commands of all its cells."""

    cells: list[CodeCell] = field(default_factory=list)
    commands: list[ShellCommand] = field(default_factory=list)


def parse(text: str, path: str) -> Notebook:
    """Read a notebook's JSON. One in another language than Python counts as empty."""
    notebook = Notebook()
    for source, places in _code_cells(text, path):
        code, commands = _split_cell(source, places)
        notebook.commands += commands
        if code is not None:
            notebook.cells.append(CodeCell(code, places))
    return notebook


def _code_cells(text: str, path: str) -> Iterator[tuple[str, tuple[Place, ...]]]:
    try:
        data = json.loads(text)
        language = data.get("metadata", {}).get("kernelspec", {}).get("language", "python").lower()
        cells = [(cell["cell_type"], cell["source"], "".join(cell["source"])) for cell in data["cells"]]
    except json.JSONDecodeError as error:
        hint = "Open it in Jupyter and save it again."
        raise BadInput(f"{path}:{error.lineno}: the notebook is not valid JSON ({error.msg})", hint) from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"{path} is not a notebook of format 4", "Save it again with Jupyter.") from None
    if not language.startswith("python"):
        return
    located = _located_sources(text)
    for number, (kind, source, code) in enumerate(cells, 1):
        lines = _lines_of(source, located)
        if kind == "code":
            places = _places(path, number, code, lines)
            yield code.replace("\r\n", "\n").replace("\r", " "), places


def _lines_of(source: object, located: Iterator[tuple[object, list[int]]]) -> list[int]:
    """Advance to this cell's source. Outputs and metadata may have a "source" key too."""
    for value, lines in located:
        if value == source:
            return lines
    return [1]


def _places(path: str, cell_number: int, code: str, lines: list[int]) -> tuple[Place, ...]:
    places = []
    for row in range(code.count("\n") + 1):
        line = lines[min(row, len(lines) - 1)]  # the source may be one string, on one line
        places.append(Place(path, line, f"cell {cell_number}, line {row + 1}"))
    return tuple(places)


def _located_sources(text: str) -> Iterator[tuple[object, list[int]]]:
    """The value of every "source" key, and the line of each of its strings. `json` keeps no positions."""
    line = 1
    counted_to = 0
    for key in _SOURCE_KEY.finditer(text):
        if key.start() < counted_to:
            continue
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        lines = []
        for string in _JSON_STRING.finditer(text, key.end(), end):
            line += text.count("\n", counted_to, string.start())
            counted_to = string.start()
            lines.append(line)
        yield value, lines or [line]


# IPython's magics, such as `!pip install`


def _split_cell(source: str, places: tuple[Place, ...]) -> tuple[str | None, list[ShellCommand]]:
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
