"""Standard streams that cannot fail. Standard library only.

A full disk or a closed pipe must not stop an install half way, or keep `run` from starting its command.
So a write that fails is dropped, and `main` asks afterwards whether a result was lost.
"""

from __future__ import annotations

import io
import os
import sys
from typing import Any, TextIO

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_failures: dict[int, OSError] = {}


class _Descriptor(io.FileIO):
    """After its first failure it writes nothing more, so that the output has no hole in the middle."""

    def write(self, data: Any, /) -> int:
        if self.fileno() in _failures:
            return len(data)
        while True:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # another program made this pipe non-blocking, and it is full
                import select

                select.select([], [self], [])
            except OSError as error:
                _failures[self.fileno()] = error
                return len(data)


def protect() -> None:
    """Make writing to standard output and standard error safe, whatever they are connected to."""
    _fill_closed_descriptors()
    if sys.stdout is sys.__stdout__:  # or else the caller has put a stream of its own there
        sys.stdout = _protected(_STDOUT, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _protected(_STDERR, sys.stderr)


def lost_output() -> OSError | None:
    """Return the error that kept some of standard output from being written, if there was one."""
    sys.stdout.flush()
    return _failures.get(_STDOUT)


def _fill_closed_descriptors() -> None:
    """Open each closed stream. Otherwise the next file, such as the journal, would receive the output."""
    for number in (_STDIN, _STDOUT, _STDERR):
        try:
            os.fstat(number)
        except OSError:
            # It gets the lowest free number. It is read-only, so that a write still counts as lost.
            os.open(os.devnull, os.O_RDONLY)


def _protected(number: int, original: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Descriptor(number, "w", closefd=False)),
        encoding=original.encoding if original else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )
