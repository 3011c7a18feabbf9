"""What the command line says about printing. `main` sets it once, after parsing. Standard library only."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pinsmith.base.advice import Command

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
