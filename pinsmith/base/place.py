"""Where in the user's files something is written."""

from __future__ import annotations

from typing import NamedTuple


class Place(NamedTuple):
    """A line of a file. It prints as `train.py:3`."""

    file: str
    line: int
    cell: str = ""  # "cell 3, line 2": what Jupyter shows for that line of a notebook's JSON

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"
