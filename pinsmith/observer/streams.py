"""Tell whether a stage took input that is now gone, or wrote a result to a stream that it was given.

pinsmith does not stand between the job and its streams. It asks the kernel to report the use of a pipe.
"""

from __future__ import annotations

import os
import stat
import struct
from contextlib import suppress
from typing import TYPE_CHECKING

from pinsmith.observer import processes
from pinsmith.observer.notes import Process

if TYPE_CHECKING:
    import ctypes

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_READ, _WRITE, _ONCE = 0x1, 0x2, 0x80000000  # inotify's IN_ACCESS, IN_MODIFY and IN_ONESHOT


class StreamWatch:
    """Watches the streams of one process. Make it while that waits to begin."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._inotify: int | None = None
        self._pipes: dict[int, int | None] = {}  # the watch of each; None if the kernel gives none
        self._events: set[int] = set()
        for number in process.streams:
            if self._is_pipe(number) and not self._is_same(number, _STDERR):
                self._pipes[number] = self._watch(number)

    def close(self) -> None:
        """Stop watching."""
        if self._inotify is not None:
            os.close(self._inotify)
            self._inotify = None

    def lost_stream(self) -> str | None:
        """Return why a second start could not have the same streams, or None. The process must still live."""
        for number, stream in self._process.streams.items():
            now = self._status(number)
            if now is None or (now.st_dev, now.st_ino) != (stream.device, stream.inode):
                return f"it closed or replaced {_name(number)}"
            if self._is_input(number) and self._was_used(number):
                return self._unwatched(number) or "it read piped input, which a second start would not get"
        return None

    def result(self) -> str | None:
        """Return a sentence about a result that a second start would write again, or None."""
        for number in self._process.streams:
            is_log = self._is_same(number, _STDERR) or self._is_containers_log(number)
            if not (is_log or self._is_input(number)) and self._was_written(number):
                return self._unwatched(number) or f"it wrote a result to {_name(number)}"
        return None

    def _unwatched(self, number: int) -> str | None:
        """The kernel gives no watch on another user's pipe, as after `su`. Then its use is only assumed."""
        if number not in self._pipes or self._pipes[number] is not None:
            return None
        return f"{_name(number)} is a pipe that cannot be watched, so it may have been used"

    def files(self) -> set[str]:
        """The files that its streams and pinsmith's end in, also through a program such as `tee`."""
        found = {os.path.realpath(self._path(number)) for number in self._process.streams}
        found.update(processes.open_files(os.getpid()).values())
        pipes = [self._pipe(_STDOUT), self._pipe(_STDERR)]
        for pipe in pipes:  # it grows with each program of a pipeline
            for files in map(processes.open_files, _readers_of(pipe)):
                found.update(files.values())
                if files.get(_STDOUT, "") not in pipes:
                    pipes.append(files.get(_STDOUT, ""))
        return found

    def _was_written(self, number: int) -> bool:
        now = self._status(number)
        if now and stat.S_ISREG(now.st_mode):
            return now.st_size != self._process.streams[number].size
        return self._was_used(number)

    def _was_used(self, number: int) -> bool:
        if number not in self._pipes:
            return False
        if self._inotify is not None:
            self._events |= _read_events(self._inotify)
        return self._pipes[number] is None or self._pipes[number] in self._events

    def _is_containers_log(self, number: int) -> bool:
        """Whoever collects a log reads both streams. A pipeline has a reader of its own for the result."""
        if number != _STDOUT or not (self._is_pipe(_STDOUT) and self._is_pipe(_STDERR)):
            return False
        return _readers_of(self._pipe(_STDOUT)) <= _readers_of(self._pipe(_STDERR))

    def _pipe(self, number: int) -> str:
        return processes.open_files(self._process.pid).get(number, "")

    def _watch(self, number: int) -> int | None:
        import ctypes

        with suppress(OSError, AttributeError):  # only Linux has inotify
            libc = ctypes.CDLL(None)
            if self._inotify is None:
                self._inotify = max(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), 0) or None
            if self._inotify is None or not self._reports_on_pipes(libc, self._inotify):
                return None
            events = ctypes.c_uint32((_READ if self._is_input(number) else _WRITE) | _ONCE)
            watch = int(libc.inotify_add_watch(self._inotify, self._path(number).encode(), events))
            return watch if watch > 0 else None
        return None

    def _reports_on_pipes(self, libc: ctypes.CDLL, inotify: int) -> bool:
        """A sandbox's kernel may take the watch, and then report nothing."""
        reading, writing = os.pipe()
        watch = libc.inotify_add_watch(inotify, f"/proc/self/fd/{writing}".encode(), _WRITE)
        os.write(writing, b"x")
        self._events |= _read_events(inotify)
        os.close(reading)
        os.close(writing)
        return watch in self._events

    def _is_input(self, number: int) -> bool:
        return number == _STDIN or processes.is_read_only(self._process.pid, number)

    def _is_pipe(self, number: int) -> bool:
        status = self._status(number)
        return status is not None and _is_pipe(status)

    def _is_same(self, number: int, other: int) -> bool:
        streams = self._process.streams
        return other in streams and streams[number][:2] == streams[other][:2]

    def _status(self, number: int) -> os.stat_result | None:
        try:
            return os.stat(self._path(number))
        except OSError:
            return None

    def _path(self, number: int) -> str:
        return f"/proc/{self._process.pid}/fd/{number}"


def _readers_of(pipe: str) -> set[int]:
    readers = set()
    for pid in processes.all_ids() if pipe.startswith("pipe:") else ():
        for number, target in processes.open_files(pid).items():
            if target == pipe and processes.is_read_only(pid, number):
                readers.add(pid)
    return readers


def _read_events(inotify: int) -> set[int]:
    """The watches that have reported since the last call."""
    try:
        data = os.read(inotify, 4096)
    except BlockingIOError:
        return set()
    return {watch for watch, *_ in struct.iter_unpack("iIII", data)}


def _name(number: int) -> str:
    names = ("its standard input", "its standard output", "its standard error")
    return names[number] if number < len(names) else f"its descriptor {number}"


def has_piped_input() -> bool:
    """Whether pinsmith's own standard input cannot be read twice."""
    with suppress(OSError):
        return _is_pipe(os.fstat(_STDIN))
    return False


def _is_pipe(status: os.stat_result) -> bool:
    return stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
