"""Start the user's command as if pinsmith were not there, and follow the notes of its Python processes.

The command gets pinsmith's own streams, and stays in its process group. So Ctrl-C, Ctrl-Z and the terminal
work as usual. A signal that is sent to pinsmith alone is passed on.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from pinsmith.observer import processes
from pinsmith.observer.notes import Stage
from pinsmith.observer.observation import Observation
from pinsmith.observer.processes import MARK
from pinsmith.observer.streams import StreamWatch

_STOPPING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
# These cannot be caught, control a terminal's jobs, or are about pinsmith's own work.
_OWN = ("KILL", "STOP", "TSTP", "TTIN", "TTOU", "CONT", "CHLD", "PIPE", "XFSZ", "SEGV", "BUS", "FPE", "ILL")
_PASSED_ON = signal.valid_signals() - {getattr(signal, f"SIG{name}") for name in _OWN}
_LONGEST_SLEEP = 0.2  # seconds; a process that crashes rings no bell


class Supervisor:
    """One run of the command. Enter it to start the command; that raises OSError if it cannot be started."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], observation: Observation) -> None:
        self.command, self.observation = command, observation
        self.code: int | None = None  # once the command has ended; negative for a signal
        self.was_told_to_stop = False
        self.streams: dict[Stage, StreamWatch] = {}
        self.on_notes: Callable[[], None] = lambda: None  # called whenever notes may have arrived
        self._env = env
        self._child: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []  # signals that came before the command was there
        self._is_interruptible = False
        self._stack = ExitStack()

    def __enter__(self) -> Supervisor:
        with ExitStack() as stack:
            self._bell = self.observation.open_bell()
            stack.callback(os.close, self._bell)
            self._guard = stack.enter_context(_Guard(self._env[MARK]))
            stack.enter_context(self._signals_handled())
            with processes.marking(self._env[MARK]):
                self._child = subprocess.Popen(self.command, env=self._env, close_fds=False)
            self._guard.protect(self._child.pid)
            for number in self._early:
                self._guard.got_it_too(number)
                self._child.send_signal(number)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self.observation.close_bell()
            self.wait(lambda: False)  # even after a fault in pinsmith, the job goes on to its end

    def wait(self, until: Callable[[], object], seconds: float = float("inf")) -> bool:
        """Wait for a condition, the command's end or the time limit. Return whether the condition holds."""
        deadline = time.monotonic() + seconds
        while True:
            self._collect()
            self.observation.read()
            if until():
                return True
            if self.code is not None or time.monotonic() > deadline:
                return False
            self._let_stages_begin()
            self.on_notes()
            if select.select([self._bell], [], [], _LONGEST_SLEEP)[0]:
                os.read(self._bell, 4096)

    def failed_stage(self) -> Stage | None:
        """A stage whose first process has failed, and waits to hear whether it may be started again."""
        stages = self.observation.stages.values()
        return next((stage for stage in stages if stage.first.question == "repair"), None)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """In this block, a signal that tells the job to stop also raises KeyboardInterrupt."""
        self._is_interruptible = True
        try:
            if self.was_told_to_stop:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_interruptible = False

    def _let_stages_begin(self) -> None:
        for stage in [stage for stage in self.streams if not processes.is_alive(stage.first.pid)]:
            self.streams.pop(stage).close()
        for stage in self.observation.stages.values():
            if stage.first.question == "begin":
                self.streams[stage] = StreamWatch(stage.first)
                self.observation.answer(stage.first)

    def _collect(self) -> None:
        """As the first process of a container, pinsmith also has to collect every orphan that ends."""
        assert self._child
        # Another thread may be waiting for a child of its own.
        while os.getpid() == 1 and threading.active_count() == 1 and self._child.returncode is None:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == self._child.pid:
                self._child.returncode = os.waitstatus_to_exitcode(status)
            if not pid:
                break
        self.code = self._child.poll()

    @contextmanager
    def _signals_handled(self) -> Iterator[None]:
        # A signal that is ignored here, as under nohup, must stay ignored for the command.
        numbers = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        previous = {number: signal.signal(number, self._pass_on) for number in numbers}
        previous[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(-1)
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _pass_on(self, number: int, _frame: object) -> None:
        """Give the command each signal exactly once."""
        if self._child is None:
            self._early.append(number)
        elif self._child.returncode is None:
            with suppress(OSError):
                if not (self._guard.got_it_too(number) and os.getpgid(self._child.pid) == os.getpgrp()):
                    os.kill(self._child.pid, number)
        if number in _STOPPING:
            self.was_told_to_stop = True
            if self._is_interruptible:
                raise KeyboardInterrupt


def exit_like(code: int) -> int:
    """End this process by the signal that ended the command, if one did. Otherwise return its exit code."""
    if code >= 0:
        return code
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        signal.signal(-code, signal.SIG_DFL)
    signal.raise_signal(-code)
    return 128 - code  # the first process of a container is not ended by its own signal


class _Guard:
    """pinsmith's side of `processes.guard`."""

    def __init__(self, mark: str) -> None:
        # Its command line must not hold pinsmith's name, or `pkill -f pinsmith` would look like a signal
        # to the whole group. So the script comes through a variable, and the interpreter by its real path.
        with open(processes.__file__, encoding="utf-8") as file:
            env = {**os.environ, "GUARD": file.read()}
        env.pop(MARK, None)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
        try:
            self._process = subprocess.Popen(
                [os.path.realpath(sys.executable), "-ISB", "-c", "import os; exec(os.environ['GUARD'])"],
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        self._tell(mark)

    def __enter__(self) -> _Guard:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def protect(self, command: int) -> None:
        self._tell(str(command))

    def got_it_too(self, number: int) -> bool:
        self._tell(str(number))
        assert self._process.stdout
        return self._process.stdout.readline() == b"1\n"

    def _tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(OSError):  # somebody killed the guard; the job matters more
            self._process.stdin.write(os.fsencode(line) + b"\n")
