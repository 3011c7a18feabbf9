"""Pass a command's output on, at once and unchanged, and keep its end for the diagnosis."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import subprocess
import termios
import threading
import tty
from collections import deque
from contextlib import suppress

_BLOCK = 1 << 20
_KEPT = 2 << 20  # bytes of the end of the output, however much there is
_MOST_AFTER_EXIT = 4 << 20  # more than a pipe holds; what comes after that is a background process's


class Relay:
    """Stands between a child and one of this process's streams.

    The child writes to `child_end`. That is a terminal if the real stream is one, and otherwise a pipe.
    """

    def __init__(self, destination: int) -> None:
        self._destination = destination
        self._is_terminal = os.isatty(destination)
        if self._is_terminal:
            self._source, self.child_end = os.openpty()
            tty.setraw(self.child_end)  # the real terminal turns "\n" into "\r\n", and once is enough
            self.copy_window_size()
        else:
            self._source, self.child_end = os.pipe()
        self._stop_reader, self._stop_writer = os.pipe()
        self._blocks: deque[bytes] = deque()
        self._size = 0
        self._has_ended = False
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def copy_window_size(self) -> None:
        """Give the child's terminal the size of the real one."""
        if self._is_terminal:
            with suppress(OSError):
                size = fcntl.ioctl(self._destination, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(self._source, termios.TIOCSWINSZ, size)

    def start(self) -> None:
        """Call this once the child has its copy of `child_end`."""
        os.close(self.child_end)
        self._thread.start()

    def finish(self) -> bytes:
        """Call this when the child has ended. Returns the end of what it wrote."""
        os.close(self._stop_writer)
        self._thread.join()
        os.close(self._stop_reader)
        if not self._has_ended:
            self._hand_over()
            os.close(self._source)
        return b"".join(self._blocks)

    def _copy(self) -> None:
        while not self._has_ended:
            ready, _, _ = select.select([self._source, self._stop_reader], [], [])
            if self._stop_reader in ready:
                break
            self._copy_block()
        copied = 0
        while not self._has_ended and copied < _MOST_AFTER_EXIT and self._is_readable():
            copied += self._copy_block()

    def _is_readable(self) -> bool:
        return bool(select.select([self._source], [], [], 0.02)[0])

    def _copy_block(self) -> int:
        try:
            block = os.read(self._source, _BLOCK)
        except OSError:  # how a terminal says that its last writer has gone
            block = b""
        self._keep(block)
        if not block or not self._write(block):
            # Closing it also gives the child the SIGPIPE that it would get without pinsmith.
            self._has_ended = True
            os.close(self._source)
        return len(block)

    def _keep(self, block: bytes) -> None:
        if self._blocks and len(self._blocks[-1]) < 4096:  # or a progress bar makes millions of tiny blocks
            self._blocks[-1] += block
        else:
            self._blocks.append(block)
        self._size += len(block)
        while self._size - len(self._blocks[0]) >= _KEPT:
            self._size -= len(self._blocks.popleft())

    def _write(self, block: bytes) -> bool:
        """Returns False if the reader has left. A full disk loses output, but does not stop the job."""
        rest = memoryview(block)
        while rest:
            try:
                rest = rest[os.write(self._destination, rest) :]
            except BlockingIOError:
                select.select([], [self._destination], [])
            except OSError as error:
                return error.errno != errno.EPIPE
        return True

    def _hand_over(self) -> None:
        """A background process still has the stream, and would die of SIGPIPE when pinsmith exits."""
        with suppress(OSError):
            subprocess.Popen(
                ["cat"],
                stdin=self._source,
                stdout=self._destination,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
