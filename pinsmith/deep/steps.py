"""Run steps, one after another, in one child of the target interpreter."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinsmith.base import process
from pinsmith.explain import logs
from pinsmith.image.target import environment
from pinsmith.knowledge.trials import TrialStep

PASSED, FAILED, CRASHED, HUNG, NOT_RUN = "passed", "failed", "crashed", "hung", "not run"
_CHILD = os.path.join(os.path.dirname(__file__), "child.py")
_SLOW = 5  # a step that compiles or trains gets this many times the patience
_LONGEST = 15  # and no step gets more than this many, however busy it looks


@dataclass(frozen=True)
class StepOutcome:
    step: TrialStep
    state: str
    log: str = ""  # its traceback
    detail: str = ""  # how it ended; for one that was not run, the step that it lacks


def run(
    python: str, steps: Sequence[TrialStep], env: Mapping[str, str | None], patience: float
) -> list[StepOutcome]:
    """A step may go `patience` seconds without loading a module. In `env`, `{scratch}` is its folder."""
    with tempfile.TemporaryDirectory(prefix="pinsmith-", ignore_cleanup_errors=True) as scratch:
        script, results, log = (os.path.join(scratch, name) for name in ("steps.json", "results", "log"))
        with open(script, "w", encoding="utf-8") as file, open(results, "w"):
            json.dump([{"name": s.name, "code": s.code, "after": s.after} for s in steps], file)
        variables = environment(
            {name: value and value.replace("{scratch}", scratch) for name, value in env.items()}
        )
        if "PYTHONPATH" in variables:  # the child has another working directory
            folders = variables["PYTHONPATH"].split(os.pathsep)
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
        with process.started([python, _CHILD, script, results], variables, log, scratch) as child:
            outcomes, waited = _watch(child, steps, results, patience)
            if waited:
                process.dump_stack(child)
        if len(outcomes) < len(steps):
            stuck, *rest = steps[len(outcomes) :]
            detail = f"made no progress for {waited:.0f} s" if waited else process.ending(child.returncode)
            outcomes.append(
                StepOutcome(stuck, HUNG if waited else CRASHED, logs.excerpt(log)[-20_000:], detail)
            )
            outcomes += [StepOutcome(step, NOT_RUN, detail=stuck.name) for step in rest]
    return outcomes


def _watch(
    child: subprocess.Popen[bytes], steps: Sequence[TrialStep], results: str, patience: float
) -> tuple[list[StepOutcome], float]:
    """What the child reported, and for how long it then hung, if it did."""
    outcomes: list[StepOutcome] = []
    began = alive = time.monotonic()
    pending = b""
    with open(results, "rb") as file:
        while len(outcomes) < len(steps):
            has_ended = process.ends_within(child, 0.05)
            now = time.monotonic()
            if news := file.read():
                alive = now
                *lines, pending = (pending + news).split(b"\n")
                for line in filter(None, lines):
                    outcomes.append(_outcome(steps[len(outcomes)], json.loads(line)))
                    began = now
            elif has_ended:
                break
            limit = patience * (_SLOW if steps[min(len(outcomes), len(steps) - 1)].slow else 1)
            if now - alive > limit or now - began > patience * _LONGEST:
                return outcomes, limit
    return outcomes, 0


def _outcome(step: TrialStep, row: Mapping[str, str]) -> StepOutcome:
    if row["lacks"]:
        return StepOutcome(step, NOT_RUN, detail=row["lacks"][0])
    return StepOutcome(step, FAILED, row["error"]) if row["error"] else StepOutcome(step, PASSED)
