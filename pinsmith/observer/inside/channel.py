"""How a process of the job talks to pinsmith: through three kinds of file in one private folder.

notes     Every process adds lines to it. A line is a tuple: the process, a kind, and some facts.
bell      A named pipe, which pinsmith listens to. It cannot be opened once pinsmith has gone.
answers   One file for each question.

No file stays open, so the job has the descriptors that it would have anyway.

This file also runs as a script, in the place of a process that has shut down for a restart: see `_wait`.
"""

from __future__ import annotations

import os
import sys
import time
from posix import O_APPEND, O_NONBLOCK, O_WRONLY, close, mkdir, write  # `os` is emptied at the end
from posix import open as open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

signal: Any = __import__("_signal")  # built in, unlike `signal`
# Schedulers send these as warnings. They would end a process that is only waiting.
WARNING_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU)


class Channel:
    """The line from one process to pinsmith."""

    def __init__(self, folder: str, process: str) -> None:
        self.folder, self.process = folder, process

    def note(self, kind: str, *facts: object) -> None:
        """Add one line to the notes."""
        line = (ascii((self.process, kind, *facts)) + "\n").encode()
        try:
            notes = open_file(self.folder + "/notes", O_WRONLY | O_APPEND)
            try:
                is_whole = write(notes, line) == len(line)
            finally:
                close(notes)
        except OSError:
            is_whole = False
        if not is_whole:
            self.confess()

    def confess(self) -> None:
        """Say that a note was lost. This needs no descriptor, and no room for data."""
        try:  # noqa: SIM105
            mkdir(self.folder + "/lost." + self.process)
        except OSError:
            pass

    def ring(self) -> bool:
        """Wake pinsmith, and return whether it listens."""
        try:
            bell = open_file(self.folder + "/bell", O_WRONLY | O_NONBLOCK)
        except OSError:
            return False
        try:
            write(bell, b"\0")
        except OSError:
            pass  # the pipe is full, so pinsmith will wake anyway
        finally:
            close(bell)
        return True

    def ask(self, question: str) -> dict[str, Any]:
        """Wait for pinsmith's answer. It is empty if nobody listens."""
        path = f"{self.folder}/{question}.{self.process}"
        sign = f"{self.folder}/waiting.{os.getpid()}"  # for every pinsmith: this process is not at work
        try:
            os.mkdir(sign)
            try:
                self.note("asks", question)
                self._wait_for(path)
            finally:
                os.rmdir(sign)
            with open(path, encoding="ascii") as file:
                return dict(eval(file.read(), {}))
        except OSError:
            return {}

    def _wait_for(self, path: str) -> None:
        pause = 0.001
        while not os.path.exists(path) and self.ring():
            if os.path.exists(f"{self.folder}/lost.{self.process}"):
                return  # the question may be among the lost notes
            time.sleep(pause)
            pause = min(pause * 1.5, 0.05)


def _wait(folder: str, process: str, code: int, first: dict[str, Any], copies: dict[int, int]) -> None:
    """Hold the process's id and streams while the image is repaired. Then start it again, or end it."""
    _reset_signals({*first["ignored"], *WARNING_SIGNALS})
    signal.pthread_sigmask(signal.SIG_SETMASK, first["blocked"])
    for number, copy in copies.items():
        os.dup2(copy, number)
    for name in os.listdir("/dev/fd"):
        if int(name) not in first["streams"]:
            os.closerange(int(name), int(name) + 1)

    answer = Channel(folder, process).ask("restart")
    if not answer:
        os._exit(code)

    for number, position in first["positions"].items():
        os.lseek(number, position, os.SEEK_SET)
    os.chdir(first["folder"])
    os.umask(first["umask"])
    env = {**os.environ, **answer["variables"]}
    _collect_children()
    _reset_signals(set(first["ignored"]))
    os.execve(sys.executable, first["argv"], {name: env[name] for name in env if env[name] is not None})


def _reset_signals(ignored: set[int]) -> None:
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)


def _collect_children() -> None:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        pass


if __name__ == "__main__":
    _wait(*eval("".join(sys.argv[1:]), {}))
