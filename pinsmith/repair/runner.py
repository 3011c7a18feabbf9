"""Run a command or some code once, and read why it failed."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pinsmith.base import process
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.diagnosis import logs, tracebacks
from pinsmith.diagnosis.failure import Failure
from pinsmith.observer.endings import death_of
from pinsmith.observer.observation import Observation

NOT_SEEN = 97  # the exit code of a proof whose imports work, but which does not see the missing name
_LONGEST_KEPT = 200_000  # characters at the end of a log; every trial's is held in memory


@dataclass(frozen=True)
class Run:
    """How one run of the command ended."""

    code: int | None  # None if it ran out of time
    log: str
    failure: Failure | None
    printed: str = ""  # the text of `--fail-on` that it printed

    @property
    def passed(self) -> bool:
        """Whether it exited with 0, and printed nothing that counts as a failure."""
        return self.code == 0 and not self.printed

    @property
    def timed_out(self) -> bool:
        """Whether it was stopped for taking too long."""
        return self.code is None

    @property
    def signature(self) -> tuple[str, ...]:
        """A value that is equal for two runs that ended in the same way."""
        if self.failure:
            return self.failure.signature
        return (str(self.code), self.printed)

    def __str__(self) -> str:
        if self.code is None:
            return "did not finish in time"
        if self.passed:
            return "passes"
        if self.failure:
            return f"fails with {self.failure.root}"
        if self.printed:
            return f"prints {self.printed!r}"
        return process.ending(self.code)


def run(
    command: Sequence[str], env: Mapping[str, str], log: str, timeout: float, fail_on: Sequence[str] = ()
) -> Run:
    """Run the user's command for at most `timeout` seconds. `log` is a path for its output, deleted after."""
    try:
        code = _exit_code(command, env, log, timeout)
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        example = Command("fix", program=("python", "train.py"))
        hint = advice("Give a program and its arguments: ", example)
        raise BadInput(f"cannot start {command[0]}: {error.strerror}", hint) from None
    return _read(code, log, fail_on)


def with_live_failure(run: Run, observation: Observation) -> Run:
    """Take the exception that the last stage died of, if it was seen. Otherwise the log's stays."""
    stages = list(observation.stages.values())
    if not stages or not run.code or run.printed:
        return run
    death = death_of(stages[-1])
    return replace(run, failure=death.failure) if death else run


def run_code(python: str, code: str, env: Mapping[str, str], scratch: str, timeout: float) -> Run:
    """Run Python code in an empty folder, so that it imports none of the user's files, and leaves none."""
    folder = tempfile.mkdtemp(prefix="empty-", dir=scratch)
    log = f"{folder}.log"
    env = {**env, "TMPDIR": folder}
    if env.get("PYTHONPATH"):
        env = {
            **env,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, env["PYTHONPATH"].split(os.pathsep))),
        }
    return _read(_exit_code([python, "-c", code], env, log, timeout, folder), log)


def _exit_code(
    command: Sequence[str], env: Mapping[str, str], log: str, timeout: float, folder: str | None = None
) -> int | None:
    # faulthandler gives a crash a traceback.
    with process.started(command, {**env, "PYTHONFAULTHANDLER": "1"}, log, folder) as child:
        if process.ends_within(child, timeout):
            return child.returncode
        process.dump_stack(child)
        return None


def _read(code: int | None, log: str, fail_on: Sequence[str] = ()) -> Run:
    printed = next((text for text in fail_on if _holds(log, text)), "")
    text = logs.excerpt(log) if code != 0 or printed else ""
    os.unlink(log)
    failures = tracebacks.ranked_failures(text)
    # Of the errors that a job has survived, the one with the user's text goes first.
    failures.sort(key=lambda failure: printed not in failure.text)
    return Run(code, text[-_LONGEST_KEPT:], failures[0] if failures else None, printed)


def _holds(log: str, text: str) -> bool:
    if not os.path.getsize(log):
        return False
    with open(log, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(os.fsencode(text)) >= 0
