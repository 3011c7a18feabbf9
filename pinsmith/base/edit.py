"""A change that the user could make to a line of their own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """One changed line. Without `old` it is added, and without `new` it is removed."""

    place: str  # "requirements.txt:3" or "the command line"; for a new line, the file
    old: str
    new: str

    def __str__(self) -> str:
        if not self.old:
            return f"add `{self.new}` to {self.place}"
        if not self.new:
            return f"remove `{self.old}` at {self.place}"
        return f"write `{self.new}` at {self.place}, in place of `{self.old}`"


def together(edits: Iterable[Edit | str]) -> str:
    """Write steps that are all needed as one sentence."""
    return ", and ".join(map(str, edits))
