"""Where in the user's files something is written."""

from __future__ import annotations

from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int
    cell: str = ""  # "cell 3, line 2": how a notebook's reader finds that line of its JSON

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"
