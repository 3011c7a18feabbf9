"""Run steps, one after another, in one child of the target interpreter."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from pathlib import Path

from pinsmith.base import process, progress
from pinsmith.base.credentials import shortened
from pinsmith.deep.own_code import OwnCode
from pinsmith.diagnosis import logs
from pinsmith.image.target import environment
from pinsmith.knowledge.step_table import DeepStep

_CHILD = os.path.join(os.path.dirname(__file__), "child.py")
_PRECOMPILE = os.path.join(os.path.dirname(__file__), "precompile.py")
_QUICK = 0.3  # seconds; steps that end within this gain nothing from a second process
_SLOW = 5  # a step that compiles or trains gets this many times the timeout
_LONGEST = 15  # and no step gets more than this many, however busy it looks
_POLL_SECONDS = 0.05
_LONGEST_LOG = 20_000  # characters; a crash's traceback is at the end


class StepState(Enum):
    """How a step ended."""

    PASSED = auto()
    FAILED = auto()  # with an exception
    CRASHED = auto()  # the interpreter ended
    HUNG = auto()
    NOT_RUN = auto()  # because of an earlier step


@dataclass(frozen=True)
class StepOutcome:
    """What one step did."""

    step: DeepStep
    state: StepState
    log: str = ""  # its traceback
    detail: str = ""  # how it ended; for one that was not run, the step that it lacks
    own_code: str = ""  # the user's file that a failed step was kept from importing


@dataclass(frozen=True)
class StepSetting:
    """Where and how steps run."""

    python: str
    env: Mapping[str, str | None]  # None unsets; `{scratch}` is a temporary folder
    own_code: OwnCode
    timeout: float  # a step hangs if it loads no module for this many seconds


def run(steps: Sequence[DeepStep], setting: StepSetting) -> list[StepOutcome]:
    """Run the steps, and return an outcome for each.

    The job may never run an uncertain step. So if one ends the child, the others run again without it.
    """
    remaining = list(steps)
    by_name = {}
    while remaining:
        outcomes = _run_in_one_child(remaining, setting)
        by_name.update({outcome.step.name: outcome for outcome in outcomes})
        stuck = [outcome.step for outcome in outcomes if outcome.state in (StepState.CRASHED, StepState.HUNG)]
        if not stuck or stuck[0].is_certain:
            break
        remaining.remove(stuck[0])
    return [by_name[step.name] for step in steps]


def as_script(steps: Sequence[DeepStep], setting: StepSetting, scratch: str) -> str:
    """Return code for `python -c` that runs the steps, and fails at the first certain one that fails.

    It reads a file that is written below `scratch`, the folder that also holds the copy of the image.
    """
    folder = tempfile.mkdtemp(prefix="steps-", dir=scratch)
    settings_path = os.path.join(folder, "settings.json")
    package_folders = (*setting.own_code.package_folders, os.path.realpath(scratch))
    own_code = replace(setting.own_code, package_folders=package_folders)
    settings = {"env": _with_scratch(setting.env, folder), "own_code": asdict(own_code)}
    Path(settings_path).write_text(json.dumps(settings), encoding="utf-8")
    lines = [
        "import sys; sys.path[:] = filter(None, sys.path)",  # the empty entry is the user's working folder
        f"import runpy; runpy.run_path({_CHILD!a})['isolate']({settings_path!a})",
    ]
    for step in steps:
        if step.is_certain:
            lines.append(step.code)
        else:
            lines += ["try:", textwrap.indent(step.code, "    "), "except Exception:", "    pass"]
    return "\n".join(lines)


def _run_in_one_child(steps: Sequence[DeepStep], setting: StepSetting) -> list[StepOutcome]:
    with tempfile.TemporaryDirectory(prefix="pinsmith-", ignore_cleanup_errors=True) as scratch:
        steps_path = os.path.join(scratch, "steps.json")
        results_path = os.path.join(scratch, "results")
        names_path = os.path.join(scratch, "names")
        log_path = os.path.join(scratch, "log")
        rows = [{"name": step.name, "code": step.code, "after": step.after} for step in steps]
        settings = {"steps": rows, "own_code": asdict(setting.own_code)}
        Path(steps_path).write_text(json.dumps(settings), encoding="utf-8")
        Path(results_path).touch()
        Path(names_path).touch()

        command = [setting.python, _CHILD, steps_path, results_path, names_path]
        env = environment(_with_scratch(setting.env, scratch))
        with ExitStack() as stack:
            child = stack.enter_context(process.started(command, env, log_path, scratch))
            if _can_precompile(env) and not process.ends_within(child, _QUICK):
                command = [setting.python, _PRECOMPILE, names_path]
                stack.enter_context(process.started(command, env, os.devnull, scratch))
            outcomes, hung_for = _watch(child, steps, results_path, setting.timeout)
            if hung_for:
                process.dump_stack(child)
        if len(outcomes) == len(steps):
            return outcomes
        log = logs.excerpt(log_path)[-_LONGEST_LOG:]

    stuck, *rest = steps[len(outcomes) :]
    if hung_for:
        outcomes.append(StepOutcome(stuck, StepState.HUNG, log, f"made no progress for {hung_for:.0f} s"))
    else:
        outcomes.append(StepOutcome(stuck, StepState.CRASHED, log, process.ending(child.returncode)))
    for step in rest:
        outcomes.append(StepOutcome(step, StepState.NOT_RUN, detail=stuck.name))
    return outcomes


def _can_precompile(env: Mapping[str, str]) -> bool:
    return (os.cpu_count() or 1) > 1 and not env.get("PYTHONDONTWRITEBYTECODE")


def _with_scratch(env: Mapping[str, str | None], scratch: str) -> dict[str, str | None]:
    changes = dict(env)
    for name, value in env.items():
        if value:
            changes[name] = value.replace("{scratch}", scratch)
    return changes


def _watch(
    child: subprocess.Popen[bytes], steps: Sequence[DeepStep], results_path: str, timeout: float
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

            current = steps[len(outcomes)]
            progress.report_detail(f"{shortened(current.name, 60)}, {len(outcomes) + 1} of {len(steps)}")
            limit = timeout * _SLOW if current.slow else timeout
            if now - last_heard > limit or now - step_started > timeout * _LONGEST:
                return outcomes, limit


def _outcome(step: DeepStep, row: Mapping[str, str]) -> StepOutcome:
    if row["lacks"]:
        return StepOutcome(step, StepState.NOT_RUN, detail=row["lacks"][0])
    if row["error"]:
        return StepOutcome(step, StepState.FAILED, row["error"], own_code=row["own_code"])
    return StepOutcome(step, StepState.PASSED)
