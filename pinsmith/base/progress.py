"""How long work talks to the user. The module `pinsmith.output.console` implements this."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol


class Progress(Protocol):
    """Where a planner or an installer sends its messages and questions."""

    def tell(self, text: str) -> None:
        """Show one line."""

    def working(self, title: str) -> AbstractContextManager[None]:
        """Show that a step is running until the block ends."""

    def confirm(self, question: str) -> bool:
        """Ask the user, and return whether the answer is yes."""
