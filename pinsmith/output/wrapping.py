"""Wrap a paragraph for a terminal, and keep on one line what the user may copy. Standard library only."""

from __future__ import annotations

import re
import shutil
import textwrap

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.text import printable
from pinsmith.output.suggestions import render

_WIDEST = 120
_NARROWEST = 30
_GLUE = "\0"  # stands for a space at which no line may end; `printable` leaves no NUL in the text
_LEAD_IN = r"(?:Did you )?\b\w+: $"  # as in "fix: ", which stays on the line of its command
_SHELL_FIX = r"fix: (?:eval|apt-get|ENV) [^,\n]*"
_FLAG_WITH_VALUE = r"--[a-z-]+ (?:'[^'\n]*'|\S+)"


def wrap(prose: Prose, indent: int) -> list[str]:
    """Return printable lines that fit the terminal, when each is indented by `indent`."""
    columns = min(shutil.get_terminal_size().columns, _WIDEST)
    width = max(columns - indent, _NARROWEST)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in _glued_text(prose).split("\n"):
        lines += wrapper.wrap(paragraph) or [""]
    return [line.replace(_GLUE, " ") for line in lines]


def _glued_text(prose: Prose) -> str:
    text = ""
    for part in advice(prose).parts:
        piece = printable(render(part))
        if isinstance(part, Command):
            text = _glue(_LEAD_IN, text)
            piece = piece.replace(" ", _GLUE)
        text += piece
    text = _glue(_SHELL_FIX, text)
    return _glue(_FLAG_WITH_VALUE, text)


def _glue(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: match[0].replace(" ", _GLUE), text)
