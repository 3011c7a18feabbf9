"""How a workflow speaks while it works. `pinsmith.output.console` is one of these."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol


class Progress(Protocol):
    def tell(self, text: str) -> None: ...

    def working(self, title: str) -> AbstractContextManager[None]: ...

    def confirm(self, question: str) -> bool: ...
