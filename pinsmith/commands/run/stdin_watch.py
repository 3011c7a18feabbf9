"""Tell whether a command took input that a second start would not get."""

from __future__ import annotations

import fcntl
import os
import signal
import stat
import sys
import termios
from contextlib import suppress

_STDIN = 0


class StdinWatch:
    """Watches standard input during one start of the command, and reads none of it.

    A pipe was not read if it holds as many bytes as before and nothing was written to it meanwhile. The
    kernel reports a write with SIGIO.
    """

    def __init__(self) -> None:
        mode = _mode()
        self._is_pipe = is_pipe()
        self._position = os.lseek(_STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._was_written = False
        if self._is_pipe:
            signal.signal(signal.SIGIO, self._on_write)
            fcntl.fcntl(_STDIN, fcntl.F_SETOWN, os.getpid())
            _report_writes(True)
            self._waiting = _bytes_waiting()

    def finish(self) -> bool:
        """Stop watching. Returns whether the command may have consumed piped input."""
        if not self._is_pipe:
            return False
        _report_writes(False)
        return self._was_written or _bytes_waiting() != self._waiting

    def rewind(self) -> None:
        """Let the next start read a file from where the last one began."""
        if self._position is not None:
            os.lseek(_STDIN, self._position, os.SEEK_SET)

    def _on_write(self, _number: int, _frame: object) -> None:
        self._was_written = True
        _report_writes(False)  # once is enough, and there may be gigabytes


def is_pipe() -> bool:
    """Whether standard input is a pipe or a socket, which cannot be read twice."""
    mode = _mode()
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _mode() -> int:
    try:
        return os.fstat(_STDIN).st_mode
    except OSError:
        return 0


def _report_writes(is_wanted: bool) -> None:
    flags = fcntl.fcntl(_STDIN, fcntl.F_GETFL) & ~os.O_ASYNC
    if is_wanted:
        flags |= os.O_ASYNC
    fcntl.fcntl(_STDIN, fcntl.F_SETFL, flags)


def _bytes_waiting() -> int:
    with suppress(OSError):
        return int.from_bytes(fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0
