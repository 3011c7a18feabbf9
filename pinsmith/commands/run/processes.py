"""The processes of a job, as Linux shows them in /proc. Elsewhere none is found.

This file also runs as a script, so it imports nothing but the standard library: see `guard`.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

# `run` sets this for its command, to "PID:LAUNCH:SITE". See `marks`.
MARK = "PINSMITH_JOB"
_GRACE = 10.0  # seconds between SIGTERM and SIGKILL; a launcher needs them to stop its workers


def all_ids() -> list[int]:
    """The id of every process."""
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return []


def mark_of(process: int) -> str | None:
    """The mark in a process's environment. An ended process has none, and another user's is not readable."""
    prefix = f"{MARK}=".encode()
    for variable in _read(process, "environ").split(b"\0"):
        if variable.startswith(prefix):
            return os.fsdecode(variable[len(prefix) :])
    return None


def status_of(process: int, field: str) -> str:
    """One field of a process's status, such as `PPid`. It is empty if the process has gone."""
    for line in _read(process, "status").decode(errors="replace").splitlines():
        name, _, value = line.partition(":")
        if name == field:
            return value.strip()
    return ""


def attached(mark: str) -> list[int]:
    """The processes of this job, except those that were detached with setsid, nohup or as a daemon."""
    return [process for process in all_ids() if mark_of(process) == mark and not _is_detached(process)]


def stop(mark: str, command: int | None = None) -> None:
    """End the job's attached processes, and its `command` in any case. Waits until they have ended."""

    def living() -> set[int]:
        processes = set(attached(mark))
        if command and status_of(command, "State")[:1] not in ("", "Z"):
            processes.add(command)
        return processes

    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in living():
            with suppress(OSError):
                os.kill(process, number)
        deadline = time.monotonic() + _GRACE
        while living() and time.monotonic() < deadline:
            time.sleep(0.05)


def _is_detached(process: int) -> bool:
    try:
        if os.getsid(process) != os.getsid(0):
            return True
    except OSError:
        return True
    return _ignores_hangup(process) and not _ignores_hangup(os.getpid())


def _ignores_hangup(process: int) -> bool:
    ignored = int(status_of(process, "SigIgn") or "0", 16)
    return bool(ignored & 1 << (signal.SIGHUP - 1))


def _read(process: int, name: str) -> bytes:
    try:
        with open(f"/proc/{process}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def guard() -> None:
    """Run as the guard: a small process in the same process group as pinsmith and its command.

    It starts with every signal blocked. pinsmith writes the mark and the command's id to it, a line each.

    1. Each further line is the number of a signal that pinsmith got. The guard answers whether it got that
       signal too. If so, the signal went to the whole group, and the command has it already.
    2. If the input ends, pinsmith was killed. The guard then stops the job.
    """
    mark, command = sys.stdin.readline().rstrip("\n"), sys.stdin.readline()
    for line in sys.stdin:
        time.sleep(0.02)  # a sender may go through the processes one by one
        got_it_too = int(line) in signal.sigpending()
        if got_it_too:
            signal.sigwait([int(line)])
        print(int(got_it_too), flush=True)
    if command and not all_ids():  # without /proc, only the command itself is known
        os.kill(int(command), signal.SIGTERM)
    stop(mark, int(command) if command else None)


if __name__ == "__main__":
    guard()
