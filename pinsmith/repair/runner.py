"""Run the user's command once, and read why it failed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinsmith.base import process
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.diagnosis import logs, tracebacks
from pinsmith.diagnosis.failure import Failure

_LONGEST_KEPT = 200_000  # characters at the end of a log; every trial's is held in memory


@dataclass(frozen=True)
class Run:
    """How one run of the command ended."""

    code: int | None  # None if it ran out of time
    log: str
    failure: Failure | None

    @property
    def passed(self) -> bool:
        """Whether it exited with 0."""
        return self.code == 0

    @property
    def timed_out(self) -> bool:
        """Whether it was stopped for taking too long."""
        return self.code is None

    @property
    def signature(self) -> tuple[str, ...]:
        """A value that is equal for two runs that ended in the same way."""
        if self.failure:
            return self.failure.signature
        return (str(self.code),)

    def __str__(self) -> str:
        if self.code is None:
            return "did not finish in time"
        if self.passed:
            return "passes"
        if self.failure:
            return f"fails with {self.failure.root}"
        return process.ending(self.code)


def run(command: Sequence[str], env: Mapping[str, str], log: str, timeout: float) -> Run:
    """Run the command for at most `timeout` seconds. `log` is a path for its output, deleted afterwards."""
    try:
        # faulthandler gives a crash a traceback.
        with process.started(command, {**env, "PYTHONFAULTHANDLER": "1"}, log) as child:
            if process.ends_within(child, timeout):
                code = child.returncode
            else:
                code = None
                process.dump_stack(child)
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        example = Command("fix", program=("python", "train.py"))
        hint = advice("Give a program and its arguments: ", example)
        raise BadInput(f"cannot start {command[0]}: {error.strerror}", hint) from None
    text = "" if code == 0 else logs.excerpt(log)
    os.unlink(log)
    return run_of(code, text)


def run_of(code: int | None, log: str) -> Run:
    """Describe a run that ended with this exit code, and printed the text `log`."""
    failures = [] if code == 0 else tracebacks.ranked_failures(log)
    return Run(code, log[-_LONGEST_KEPT:], failures[0] if failures else None)
