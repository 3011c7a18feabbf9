"""Turn a suggested command into text, with the user's own flags in it. Standard library only."""

from __future__ import annotations

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.output import settings


class ExactCommand(Command):
    """A whole command line, which is printed with no flags added."""


def render(prose: Prose) -> str:
    """Return the text to print for a fix, a hint or a reason."""
    return "".join(_render_part(part) for part in advice(prose).parts)


def _render_part(part: str | Command) -> str:
    if isinstance(part, str):
        return part
    current = settings.current()
    if current.add_flags and not isinstance(part, ExactCommand):
        part = current.add_flags(part)
    return current.spell(part)
