"""Run the user's command once, and read why it failed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinsmith.base import process
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.explain import causes, logs, tracebacks
from pinsmith.explain.tracebacks import Failure


@dataclass(frozen=True)
class Run:
    code: int | None  # None if it ran out of time
    log: str
    failure: Failure | None

    @property
    def passed(self) -> bool:
        return self.code == 0

    @property
    def signature(self) -> tuple[str, ...]:
        return self.failure.signature if self.failure else (str(self.code),)

    def __str__(self) -> str:
        if self.code is None:
            return "did not finish in time"
        if self.passed:
            return "passes"
        return f"fails with {self.failure.chain[0]}" if self.failure else process.ending(self.code)


def run(command: Sequence[str], env: Mapping[str, str], log: str, timeout: float) -> Run:
    try:
        # faulthandler gives a crash a traceback.
        with process.started(command, {**env, "PYTHONFAULTHANDLER": "1"}, log) as child:
            code = child.returncode if process.ends_within(child, timeout) else None
            if code is None:
                process.dump_stack(child)
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        example = Command("fix", program=("python", "train.py"))
        hint = advice("Give a program and its arguments: ", example)
        raise BadInput(f"cannot start {command[0]}: {error.strerror}", hint) from None
    text = "" if code == 0 else logs.excerpt(log)
    os.unlink(log)
    failures = causes.ranked(tracebacks.failures(text))
    return Run(code, text[-200_000:], failures[0] if failures else None)
