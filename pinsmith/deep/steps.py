"""Run steps, one after another, in one child of the target interpreter."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from pinsmith.base import process
from pinsmith.explain import logs
from pinsmith.image.target import environment
from pinsmith.knowledge.trials import TrialStep

_CHILD = os.path.join(os.path.dirname(__file__), "child.py")
_SLOW = 5  # a step that compiles or trains gets this many times the timeout
_LONGEST = 15  # and no step gets more than this many, however busy it looks
_POLL_SECONDS = 0.05
_LONGEST_LOG = 20_000  # characters; a crash's traceback is at the end


class State(Enum):
    """How a step ended."""

    PASSED = auto()
    FAILED = auto()  # with an exception
    CRASHED = auto()  # the interpreter ended
    HUNG = auto()
    NOT_RUN = auto()  # because of an earlier step


@dataclass(frozen=True)
class StepOutcome:
    """What one step did."""

    step: TrialStep
    state: State
    log: str = ""  # its traceback
    detail: str = ""  # how it ended; for one that was not run, the step that it lacks


def run(
    python: str, steps: Sequence[TrialStep], env: Mapping[str, str | None], timeout: float
) -> list[StepOutcome]:
    """Run the steps, and return an outcome for each.

    A step hangs if it loads no module for `timeout` seconds. In `env`, `{scratch}` is a temporary folder.
    """
    with tempfile.TemporaryDirectory(prefix="pinsmith-", ignore_cleanup_errors=True) as scratch:
        steps_path = os.path.join(scratch, "steps.json")
        results_path = os.path.join(scratch, "results")
        log_path = os.path.join(scratch, "log")
        rows = [{"name": step.name, "code": step.code, "after": step.after} for step in steps]
        Path(steps_path).write_text(json.dumps(rows), encoding="utf-8")
        Path(results_path).touch()

        command = [python, _CHILD, steps_path, results_path]
        with process.started(command, _environment(env, scratch), log_path, scratch) as child:
            outcomes, hung_for = _watch(child, steps, results_path, timeout)
            if hung_for:
                process.dump_stack(child)
        if len(outcomes) == len(steps):
            return outcomes
        log = logs.excerpt(log_path)[-_LONGEST_LOG:]

    stuck, *rest = steps[len(outcomes) :]
    if hung_for:
        outcomes.append(StepOutcome(stuck, State.HUNG, log, f"made no progress for {hung_for:.0f} s"))
    else:
        outcomes.append(StepOutcome(stuck, State.CRASHED, log, process.ending(child.returncode)))
    for step in rest:
        outcomes.append(StepOutcome(step, State.NOT_RUN, detail=stuck.name))
    return outcomes


def _environment(env: Mapping[str, str | None], scratch: str) -> dict[str, str]:
    changes = dict(env)
    for name, value in env.items():
        if value:
            changes[name] = value.replace("{scratch}", scratch)
    variables = environment(changes)
    if "PYTHONPATH" in variables:  # the child has another working directory
        folders = variables["PYTHONPATH"].split(os.pathsep)
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    return variables


def _watch(
    child: subprocess.Popen[bytes], steps: Sequence[TrialStep], results_path: str, timeout: float
) -> tuple[list[StepOutcome], float]:
    """Return the outcomes that the child reported, and the seconds for which it then hung, or 0."""
    outcomes: list[StepOutcome] = []
    step_started = last_heard = time.monotonic()
    partial_line = b""
    with open(results_path, "rb") as results:
        while True:
            has_ended = process.ends_within(child, _POLL_SECONDS)
            now = time.monotonic()
            written = results.read()
            if written:
                last_heard = now
            elif has_ended:
                return outcomes, 0

            *lines, partial_line = (partial_line + written).split(b"\n")
            for line in lines:
                if line:  # an empty line is only a sign of life
                    outcomes.append(_outcome(steps[len(outcomes)], json.loads(line)))
                    step_started = now
            if len(outcomes) == len(steps):
                return outcomes, 0

            limit = timeout * _SLOW if steps[len(outcomes)].slow else timeout
            if now - last_heard > limit or now - step_started > timeout * _LONGEST:
                return outcomes, limit


def _outcome(step: TrialStep, row: Mapping[str, str]) -> StepOutcome:
    if row["lacks"]:
        return StepOutcome(step, State.NOT_RUN, detail=row["lacks"][0])
    if row["error"]:
        return StepOutcome(step, State.FAILED, row["error"])
    return StepOutcome(step, State.PASSED)
