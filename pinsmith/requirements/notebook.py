"""A notebook, taken apart into plain Python and shell commands."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from pinsmith.base.errors import BadInput
from pinsmith.requirements import shell
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import Command

_SOURCE_KEY = re.compile(r'"source"\s*:\s*')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+)(.*)")
_PYTHON_MAGICS, _SHELL_MAGICS = ("capture", "time", "timeit", "prun"), ("bash", "sh", "shell", "system")
_MAGIC = re.compile(
    r"([ \t]*)(?![ \t])(?:([\w, ]+=)[ \t]*)?"
    r"(?:[!%]+|(?=(?:pip3? (?:un)?install|uv pip|cd|ls) [\w./~-]))((?:\\\n|.)*)"
)
_HELP = re.compile(r"([ \t]*)(?:\?+[\w.]+|[\w.]+\?+)[ \t]*$", re.MULTILINE)
_INLINE_MAGIC = re.compile(r"([ \t]*)((?:if|elif|else|try|except|for)\b[^\n#'\"]*:)[ \t]*[!%](?!=)(.*)")
# A string that is not closed runs to its end, so that the search does not start again at each quote in it.
_PYTHON_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"""|\\?\Z)|"(?:\\.|[^"\\\n])*"?'
    r"|'''(?:\\.|[^\\])*?(?:'''|\\?\Z)|'(?:\\.|[^'\\\n])*'?"
    r"|#[^\n]*|\\\n|[\n()\[\]{}]",
    re.DOTALL,
)


@dataclass(frozen=True)
class Cell:
    code: str  # line for line, with `pass` for each magic
    places: tuple[Place, ...]

    def place(self, line: int) -> Place:
        return self.places[min(line, len(self.places)) - 1]


@dataclass
class Notebook:
    cells: list[Cell] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)


@lru_cache(maxsize=1)  # it is read for its requirements, and straight afterwards for its code
def parse(text: str, path: str) -> Notebook:
    notebook = Notebook()
    for source, places in _code_cells(text, path):
        if magic := _CELL_MAGIC.match(source):
            rows = magic[0].count("\n")
            source = "\n" * rows + source[magic.end() :]
            if magic[1] in _SHELL_MAGICS or (magic[1] == "script" and magic[2].strip() in _SHELL_MAGICS):
                notebook.commands += shell.commands(source, places.__getitem__, {})
                continue
            if magic[1] not in _PYTHON_MAGICS:
                notebook.commands.append(Command((shell.Word(magic[1], places[rows]),), False))
                continue
        notebook.cells.append(Cell("".join(_plain(source, places, notebook.commands)), places))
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
    found = _sources(text)
    for number, (kind, source, code) in enumerate(cells, 1):
        lines = next((lines for value, lines in found if value == source), [1])
        if kind == "code" and language.startswith("python"):
            rows = range(code.count("\n") + 1)
            places = (
                Place(path, lines[min(n, len(lines) - 1)], f"cell {number}, line {n + 1}") for n in rows
            )
            yield code.replace("\r\n", "\n").replace("\r", " "), tuple(places)


def _sources(text: str) -> Iterator[tuple[object, list[int]]]:
    """The value of every "source" key, and the line of the file that each of its strings is on."""
    line, counted = 1, 0
    for key in _SOURCE_KEY.finditer(text):
        if key.start() < counted:
            continue
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        lines = []
        for string in _JSON_STRING.finditer(text, key.end(), end):
            line, counted = line + text.count("\n", counted, string.start()), string.start()
            lines.append(line)
        yield value, lines or [line]


def _plain(source: str, places: tuple[Place, ...], commands: list[Command]) -> Iterator[str]:
    """The cell's statements. Magics, which IPython knows only at the start of one, go to `commands`."""
    position = row = 0
    while position < len(source):
        if magic := _MAGIC.match(source, position) or _INLINE_MAGIC.match(source, position):
            end = magic.end()
            text = re.sub(r"(?<!\$)\{[^{}\n]*\}", shell.UNKNOWN, magic[3])
            is_inline = magic.re is _INLINE_MAGIC
            commands += shell.commands(text, partial(_below, places, row), {}, bool(magic[1]) or is_inline)
            statement = f"{magic[2]} {'pass' if is_inline else 'magic'}" if magic[2] else "pass"
            yield magic[1] + statement + "\n" * magic[0].count("\n")
        elif asked := _HELP.match(source, position):
            end = asked.end()
            yield asked[1] + "pass"
        else:
            end = _end_of_statement(source, position)
            yield source[position:end]
        row += source.count("\n", position, end)
        position = end


def _below(places: tuple[Place, ...], first: int, row: int) -> Place:
    return places[first + row]


def _end_of_statement(source: str, start: int) -> int:
    depth = 0
    for token in _PYTHON_TOKEN.finditer(source, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)
