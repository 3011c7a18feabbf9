"""How this process prints, and how it writes a suggested command. Standard library only."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pinsmith.base.advice import Command, Prose, advice

NOTEBOOK = "_PINSMITH_NOTEBOOK"  # `_api` sets this variable for a child whose messages go into a cell
STATUS = "\x1f"  # for a notebook, a line that starts with this replaces the last such line


@dataclass(frozen=True)
class Settings:
    """How this process prints."""

    quiet: bool = False  # no progress, and no notes
    add_flags: Callable[[Command], Command] | None = None  # puts the user's flags into a suggested command
    spell: Callable[[Command], str] = str  # writes a suggested command as this user can type it
    in_notebook: bool = False  # `_api` shows standard error in a notebook's cell


_current = Settings()


def use(settings: Settings) -> None:
    """Make these the settings for the rest of the process."""
    global _current
    _current = settings


def current() -> Settings:
    """Return the settings in use."""
    return _current


class ExactCommand(Command):
    """A whole command line, which is printed with no flags added."""


def render(prose: Prose) -> str:
    """Return the text to print for a fix, a hint or a reason."""
    return "".join(_render_part(part) for part in advice(prose).parts)


def _render_part(part: str | Command) -> str:
    if isinstance(part, str):
        return part
    if _current.add_flags and not isinstance(part, ExactCommand):
        part = _current.add_flags(part)
    return _current.spell(part)
