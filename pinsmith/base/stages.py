"""The stages of long work that are going on now. Standard library only.

`console.working` opens a stage and shows it. The work inside says how far it is, with `report`.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Stage:
    """One step of long work, such as planning."""

    title: str
    detail: str = ""  # how far it is
    began: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        seconds = f"{time.monotonic() - self.began:.0f} s"
        if self.detail:
            return f"{self.title}... ({self.detail}; {seconds})"
        return f"{self.title}... ({seconds})"


_open: list[Stage] = []


@contextmanager
def opened(title: str) -> Iterator[None]:
    """Make this the current stage until the block ends."""
    _open.append(Stage(title))
    try:
        yield
    finally:
        _open.pop()


def current() -> Stage | None:
    """Return the innermost stage, if there is one."""
    return next(reversed(_open), None)


def report(detail: str) -> None:
    """Say how far the current stage is. Outside a stage this does nothing."""
    stage = current()
    if stage:
        stage.detail = detail
