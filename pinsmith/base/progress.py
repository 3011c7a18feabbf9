"""How long work talks to the user. The module `pinsmith.output.console` shows it. Standard library only."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol


class Progress(Protocol):
    """Where a planner or an installer sends its messages and questions."""

    def tell(self, text: str) -> None:
        """Show one line."""

    def working(self, title: str) -> AbstractContextManager[None]:
        """Show that a step is running until the block ends."""

    def confirm(self, question: str) -> bool:
        """Ask the user, and return whether the answer is yes."""


# The stages of long work that are going on now. Standard library only.
#
# `console.working` opens a stage and shows it. The work inside says how far it is, with `report`.


@dataclass
class Activity:
    """One step of long work, such as planning."""

    title: str
    detail: str = ""  # how far it is
    began: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        seconds = f"{time.monotonic() - self.began:.0f} s"
        if self.detail:
            return f"{self.title}... ({self.detail}; {seconds})"
        return f"{self.title}... ({seconds})"


_open: list[Activity] = []
_wait_displays: list[Callable[[Activity], AbstractContextManager[None]]] = []


@contextmanager
def stage(title: str) -> Iterator[None]:
    """Make this the current stage until the block ends."""
    _open.append(Activity(title))
    try:
        yield
    finally:
        _open.pop()


def current_stage() -> Activity | None:
    """Return the innermost stage, if there is one."""
    return next(reversed(_open), None)


def report_detail(detail: str) -> None:
    """Say how far the current stage is. Outside a stage this does nothing."""
    stage = current_stage()
    if stage:
        stage.detail = detail


def show_waits_with(display: Callable[[Activity], AbstractContextManager[None]]) -> None:
    """Set how `may_be_slow` is shown."""
    _wait_displays.append(display)


@contextmanager
def may_be_slow(title: str) -> Iterator[None]:
    """Mark work that is usually quick, and so has no stage. It is named only if it takes some seconds."""
    display = _wait_displays[-1](Activity(title)) if _wait_displays else nullcontext()
    with display:
        yield
