"""A notebook, taken apart into plain Python and shell commands."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pinsmith.base.errors import BadInput
from pinsmith.requirements import magics
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand

_SOURCE_KEY = re.compile(r'"source"\s*:\s*')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Cell:
    """A cell of Python code."""

    code: str  # line for line, with a plain statement for each magic
    places: tuple[Place, ...]

    def place(self, line: int) -> Place:
        """Return where a line of the code, counted from 1, is in the notebook's file."""
        return self.places[min(line, len(self.places)) - 1]


@dataclass
class Notebook:
    """The Python cells of a notebook, and the shell commands of all its cells."""

    cells: list[Cell] = field(default_factory=list)
    commands: list[ShellCommand] = field(default_factory=list)


def parse(text: str, path: str) -> Notebook:
    """Read a notebook's JSON. One in another language than Python counts as empty."""
    notebook = Notebook()
    for source, places in _code_cells(text, path):
        code, commands = magics.split_cell(source, places)
        notebook.commands += commands
        if code is not None:
            notebook.cells.append(Cell(code, places))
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
