"""The processes of jobs, as Linux shows them in /proc. Elsewhere none is found.

`run` leaves no file behind. It puts a mark into its command's variables, which every process inherits.

This file also runs as a script, so it imports nothing but the standard library: see `guard`.
"""

from __future__ import annotations

import os
import signal
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

MARK = "PINSMITH_JOB"  # "PID:SITE": the process that was `run`, and its image
FOLDER, STAGE = "PINSMITH_OBSERVER", "_PINSMITH_STAGE"  # `inside/process.py` reads these two
_RLIMIT_LOCKS, _MOST_PIDS = 10, 2**22 + 1  # Linux's; `resource` has no name for that limit
_GRACE = 10.0  # seconds between SIGTERM and SIGKILL; a launcher needs them to stop its workers

# Launchers tell each rank how many there are.
_RANK_COUNTS = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_RANKS = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def all_ids() -> list[int]:
    """The id of every process."""
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return []


def variables_of(pid: int) -> dict[str, str]:
    """The variables that a process began with. An ended process has none, nor has another user's."""
    pairs = (os.fsdecode(pair).partition("=") for pair in _read(pid, "environ").split(b"\0"))
    return {name: value for name, _, value in pairs}


def command_of(pid: int) -> list[str]:
    """A process's command line."""
    return [os.fsdecode(word) for word in _read(pid, "cmdline").split(b"\0")[:-1]]


def status_of(pid: int, field: str) -> str:
    """One field of a process's status, such as `PPid`. It is empty if the process has gone."""
    for line in _read(pid, "status").decode(errors="replace").splitlines():
        name, _, value = line.partition(":")
        if name == field:
            return value.strip()
    return ""


def is_alive(pid: int) -> bool:
    """Whether a process is there, and has not ended."""
    return status_of(pid, "State")[:1] not in ("", "Z")


def ancestors_of(pid: int) -> Iterator[int]:
    """A process's parent, then that one's parent, and so on."""
    while pid := int(status_of(pid, "PPid") or 0):
        yield pid


def open_files(pid: int) -> dict[int, str]:
    """What each descriptor of a process stands for: a path, or such as `pipe:[123]`."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def is_read_only(pid: int, descriptor: int) -> bool:
    """Whether a process can only read from a descriptor. Its link in /proc has that mode."""
    with suppress(OSError):
        return not os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & 0o200
    return False


def is_one_rank_of_many(variables: Mapping[str, str]) -> bool:
    """Whether a launcher started the process with these variables beside others."""
    counts = (variables.get(name, "") for name in _RANK_COUNTS)
    has_rank = any(name in variables for name in _RANKS)
    return has_rank and any(count.isdecimal() and int(count) > 1 for count in counts)


def mark(site: str) -> str:
    """The mark for the command that this process starts in the image with this site folder."""
    return f"{os.getpid()}:{site}"


@contextmanager
def marking(job: str) -> Iterator[None]:
    """Give the mark to the processes that are started in this block in a second way, which lasts.

    `env -i` and setproctitle wipe the variables. The limit on file locks is inherited, and Linux ignores it.
    """
    import resource

    pid, _, site = job.partition(":")
    with ExitStack() as stack:
        with suppress(OSError, ValueError):
            before = resource.getrlimit(_RLIMIT_LOCKS)
            resource.setrlimit(_RLIMIT_LOCKS, (_number_of(site) + int(pid), before[1]))
            stack.callback(resource.setrlimit, _RLIMIT_LOCKS, before)
        yield


def _number_of(site: str) -> int:
    return zlib.crc32(os.fsencode(site)) * _MOST_PIDS


def _starter_of(pid: int, site: str) -> str:
    """The id of the `run` whose job in this image a process belongs to, or nothing."""
    for line in _read(pid, "limits").decode().splitlines():
        limit = line.removeprefix("Max file locks").split()[0]
        if limit.isdecimal() and 0 < int(limit) - _number_of(site) < _MOST_PIDS:
            return str(int(limit) - _number_of(site))
    starter, _, its_site = variables_of(pid).get(MARK, "").partition(":")
    return starter if its_site == site else ""


def at_work(site: str) -> list[int]:
    """The Python processes of jobs that `run` started in this image, but for those that wait for a repair.

    A job that has itself started this pinsmith, as with `require`, wants the change, and does not count.
    """
    own = {os.getpid(), *ancestors_of(os.getpid())}
    no_other_job = ("", _starter_of(os.getpid(), site))
    working = []
    for pid in _pythons():
        if pid in own or _starter_of(pid, site) in no_other_job:
            continue
        if not _is_waiting(pid, variables_of(pid)) and not _is_of_another_venv(pid, site):
            working.append(pid)
    return working


def others_using(site: str) -> list[int]:
    """The processes of no job that have this image's packages loaded, as far as that can be seen."""
    own = {os.getpid(), *ancestors_of(os.getpid())}
    using = []
    for pid in _pythons():
        if pid in own or MARK in variables_of(pid) or os.getpid() in ancestors_of(pid):
            continue
        if command_of(pid)[1:3] == ["-m", "pinsmith"] or status_of(pid, "Name") == "pinsmith":
            continue
        venv = _venv_of(pid)
        if (venv and site.startswith(venv + os.sep)) or os.fsencode(site + os.sep) in _read(pid, "maps"):
            using.append(pid)
    return using


def _pythons() -> list[int]:
    found = []
    for pid in all_ids():
        with suppress(OSError):
            if os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python"):
                found.append(pid)
    return found


def _is_waiting(pid: int, variables: Mapping[str, str]) -> bool:
    """The workers of a process that waits have failed with it."""
    first_of_stage = variables.get(STAGE, "").partition("-")[0]
    family = (pid, first_of_stage, *ancestors_of(pid))
    return any(os.path.exists(f"{variables.get(FOLDER)}/waiting.{one}") for one in family)


def _is_of_another_venv(pid: int, site: str) -> bool:
    venv = _venv_of(pid)
    return bool(venv) and not site.startswith(venv + os.sep) and os.fsencode(site) not in _read(pid, "maps")


def _venv_of(pid: int) -> str:
    """The virtual environment of a Python process, or nothing."""
    program = "".join(command_of(pid)[:1])
    if os.sep not in program:
        folders = variables_of(pid).get("PATH", "").split(os.pathsep)
        program = next((f"{one}/{program}" for one in folders if os.path.exists(f"{one}/{program}")), "")
    root = os.path.dirname(os.path.dirname(os.path.join(f"/proc/{pid}/cwd", program)))
    return os.path.realpath(root) if os.path.exists(f"{root}/pyvenv.cfg") else ""


def is_detached(pid: int) -> bool:
    """Whether a process was meant to outlive its job: with setsid or nohup, or as a daemon."""
    try:
        if os.getsid(pid) != os.getsid(0):
            return True
    except OSError:
        return True
    return _ignores_hangup(pid) and not _ignores_hangup(os.getpid())


def stop(living: Callable[[], list[int]]) -> None:
    """End the processes that `living` returns, and wait until it returns none."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in living():
            with suppress(OSError):
                os.kill(pid, number)
        deadline = time.monotonic() + _GRACE
        while living() and time.monotonic() < deadline:
            time.sleep(0.05)


def _ignores_hangup(pid: int) -> bool:
    ignored = int(status_of(pid, "SigIgn") or "0", 16)
    return bool(ignored & 1 << (signal.SIGHUP - 1))


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def guard() -> None:
    """Run as the guard: a small process in the same process group as pinsmith and its command.

    It starts with every signal blocked. pinsmith writes the mark and the command's id to it, a line each.

    1. Each further line is the number of a signal that pinsmith got. The guard answers whether it got that
       signal too. If so, the signal went to the whole group, and the command has it already.
    2. If the input ends, pinsmith was killed. The guard then stops the job, but for what that detached.
    """
    job, command = sys.stdin.readline().rstrip("\n"), int(sys.stdin.readline() or 0)
    for line in sys.stdin:
        time.sleep(0.02)  # a sender may go through the processes one by one
        got_it_too = int(line) in signal.sigpending()
        if got_it_too:
            signal.sigwait([int(line)])
        print(int(got_it_too), flush=True)

    def living() -> list[int]:
        attached = [pid for pid in all_ids() if variables_of(pid).get(MARK) == job and not is_detached(pid)]
        return [*attached, command] if is_alive(command) else attached

    if command and not all_ids():  # without /proc, only the command itself is known
        os.kill(command, signal.SIGTERM)
    stop(living)


if __name__ == "__main__":
    guard()
