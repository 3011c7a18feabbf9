"""Keep work from running on: a child that cannot outlive pinsmith, and a time limit for pinsmith itself."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

# It reads a pipe that only pinsmith holds, so it wakes even after a SIGKILL.
_WATCHDOG = 'read _; kill -TERM "-$1"; sleep 1; kill -KILL "-$1"'
_GRACE = 2  # seconds for a launcher to stop its workers, which have groups of their own


def own_python(module: str) -> list[str]:
    """Return the command that runs `main` of one of pinsmith's modules, in this very copy of pinsmith.

    The child must not import from the working folder, which is the user's.
    """
    parent = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    paths = f"sys.path = [*filter(None, sys.path), {parent!a}]"
    return [sys.executable, "-c", f"import sys; {paths}; from {module} import main; sys.exit(main())"]


@contextmanager
def started(
    command: Sequence[str], env: Mapping[str, str], log: str, cwd: str | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command with its output in the file `log`. When the block ends, stop its process group."""
    if cwd and env.get("PYTHONPATH"):  # its relative paths start at our own working folder
        folders = env["PYTHONPATH"].split(os.pathsep)
        env = {**env, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, folders))}
    with ExitStack() as stack:
        output = stack.enter_context(open(log, "wb"))
        child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        if os.name == "posix":
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "pinsmith", str(child.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.enter_context(watchdog)
            stack.callback(watchdog.kill)
        stack.callback(_stop, child)
        yield child


def ends_within(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Wait up to `seconds` for the child, and return whether it has ended."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None


def dump_stack(child: subprocess.Popen[bytes]) -> None:
    """Abort a child that hangs, so that faulthandler prints where it is."""
    if os.name == "posix":
        import resource

        with suppress(OSError, AttributeError):  # Linux only
            resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
        child.send_signal(signal.SIGABRT)
        ends_within(child, _GRACE)


def ending(code: int) -> str:
    """Say how a process ended, from its return code."""
    if code >= 0:
        return f"exited with {code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"was killed by signal {-code}"


def _stop(child: subprocess.Popen[bytes]) -> None:
    if os.name != "posix":
        child.kill()
        return
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)
        ends_within(child, _GRACE)


class _TimeIsUp(BaseException):
    """Like Ctrl-C, it passes every `except Exception` on its way, and stops uv."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Leave the block when the time is up. Windows has no such timer, so there is no limit there."""
    if not hasattr(signal, "setitimer"):
        yield
        return

    def stop(*_: object) -> NoReturn:
        raise _TimeIsUp

    before = signal.signal(signal.SIGALRM, stop)
    try:
        with suppress(_TimeIsUp):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, before)
