"""Start the user's command once, as if pinsmith were not there, and wait for its end.

The command stays in pinsmith's process group and keeps its standard input. So Ctrl-C, Ctrl-Z and reading
from the terminal work as usual. A signal that is sent to pinsmith alone is passed on.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pinsmith.commands.run import processes
from pinsmith.commands.run.processes import MARK
from pinsmith.commands.run.relay import Relay
from pinsmith.commands.run.stdin_watch import StdinWatch

_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_PASSED_ON = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH)
_STDOUT, _STDERR = 1, 2


@dataclass(frozen=True)
class Ended:
    """How one start of the command went."""

    code: int  # negative for a signal
    output: bytes  # the end of both streams
    began: float  # as time.time()
    seconds: float
    was_told_to_stop: bool
    took_input: bool
    stdin: StdinWatch


def run_once(command: Sequence[str], env: Mapping[str, str]) -> Ended:
    """Run the command to its end. `env` holds the job's mark. Raises OSError if it cannot be started."""
    began, clock = time.time(), time.monotonic()
    with _Guard(env[MARK]) as guard:
        output = Relay(_STDOUT)
        # Two relays could change the order of what the command writes to one place.
        errors = output if os.path.sameopenfile(_STDOUT, _STDERR) else Relay(_STDERR)
        relays = list(dict.fromkeys([output, errors]))
        stdin, forwarder = StdinWatch(), _Forwarder(guard, relays)
        with forwarder.installed():
            try:
                child = subprocess.Popen(
                    command, env=env, stdout=output.child_end, stderr=errors.child_end, close_fds=False
                )
                guard.protect(child.pid)
                for relay in relays:
                    relay.start()
                forwarder.connect(child.pid)
                code = _wait_for(child)
                forwarder.disconnect()
            finally:
                took_input = stdin.finish()
        seconds = time.monotonic() - clock
    text = b"\n".join(relay.finish() for relay in relays)
    return Ended(code, text, began, seconds, forwarder.was_told_to_stop, took_input, stdin)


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


def _wait_for(child: subprocess.Popen[bytes]) -> int:
    """As the first process of a container, pinsmith also has to collect every orphan that ends."""
    while os.getpid() == 1:
        process, status = os.wait()
        if process == child.pid:
            child.returncode = os.waitstatus_to_exitcode(status)
            break
    return child.wait()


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


class _Forwarder:
    """Gives the command each signal exactly once."""

    def __init__(self, guard: _Guard, relays: Sequence[Relay]) -> None:
        self.was_told_to_stop = False
        self._guard, self._relays = guard, relays
        self._command: int | None = None
        self._early: list[int] = []  # signals that came before the command was there

    @contextmanager
    def installed(self) -> Iterator[None]:
        # A signal that is ignored here, as under nohup, must stay ignored for the command.
        numbers = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def connect(self, command: int) -> None:
        self._command = command
        for number in self._early:
            self._guard.got_it_too(number)
            os.kill(command, number)

    def disconnect(self) -> None:
        self._command = None

    def _handle(self, number: int, _frame: object) -> None:
        if number in _STOPPING:
            self.was_told_to_stop = True
        if number == signal.SIGWINCH:
            for relay in self._relays:
                relay.copy_window_size()
        if self._command is None:
            self._early.append(number)
            return
        with suppress(OSError):
            has_it_already = self._guard.got_it_too(number) and os.getpgid(self._command) == os.getpgrp()
            # After SIGWINCH the command may have read the old size, so it gets that one again.
            if not has_it_already or number == signal.SIGWINCH:
                os.kill(self._command, number)
