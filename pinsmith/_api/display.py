"""Show a child's messages to the caller: on standard error, or as one output of a notebook's cell."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

from pinsmith.output.settings import STATUS


def notebook_shell() -> Any:
    """Return IPython's shell if this process is a notebook's kernel, or else None."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if hasattr(shell, "kernel") else None


class Display:
    """The messages of one call. In a notebook they are one output, which changes in place."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._status = ""  # how far the work is; the next one replaces it
        self._output: Any = None

    def add(self, text: str) -> None:
        """Show one or more whole lines."""
        if not notebook_shell():
            _print(text)
            return
        if text.startswith(STATUS):
            self._status = text.removeprefix(STATUS).strip()
        else:
            self._lines += text.splitlines()
        self._draw()

    def finish(self) -> None:
        """Take away the line that shows progress."""
        if self._status:
            self.add(STATUS)

    def _draw(self) -> None:
        # Plain text, so that a package's name or a path is never read as HTML.
        content = {"text/plain": "\n".join([*self._lines, self._status]).rstrip()}
        if self._output:
            self._output.update(content, raw=True)
        elif content["text/plain"]:
            self._output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)


def _print(text: str) -> None:
    """The caller's stream may be full or closed. That must not stop the child, which may be installing."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(text, end="", file=sys.stderr, flush=True)
