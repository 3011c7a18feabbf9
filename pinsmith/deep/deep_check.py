"""`check --deep` and `--smoke`, and the verification of an install: what really loads and runs."""

from __future__ import annotations

import os
from collections.abc import Mapping

from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report, Skipped
from pinsmith.deep import steps
from pinsmith.deep.choosing import choose_steps
from pinsmith.deep.faults import Verification
from pinsmith.deep.reading import OutcomeReader

TIMEOUT = "PINSMITH_IMPORT_TIMEOUT"
_DEFAULT_TIMEOUT = 120
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def examine(
    case: Case,
    has_gpu: bool,
    report: Report,
    smoke: bool,
    progress: Progress,
    project_root: str | None = None,
) -> Report:
    """Run the steps. Return `report` with what failed, what was skipped, and notes of what passed."""
    if case.snapshot.origin:
        hint = "Drop --from, and run it in the image itself."
        raise BadInput("--deep and --smoke run code, which a saved image cannot", hint)
    title = "Running the imports and a training step" if smoke else "Running the imports"
    with progress.working(title):
        return _run(case, has_gpu, report, {}, smoke, verifying=False).report


def verification(case: Case, has_gpu: bool, env: Mapping[str, str | None]) -> Verification:
    """Run the imports and operators with a plan's variables set, and say how each step went."""
    return _run(case, has_gpu, Report(), env, smoke=False, verifying=True)


def _run(
    case: Case, has_gpu: bool, report: Report, env: Mapping[str, str | None], smoke: bool, verifying: bool
) -> Verification:
    todo, skipped = choose_steps(case, smoke, has_gpu)
    report = report.extended(skipped)
    if not todo:
        nothing = Skipped("imports", "no package that pinsmith knows is installed; pass --profile")
        return Verification(report.extended([nothing]))
    variables = _variables(case, env, has_gpu, smoke)
    outcomes = steps.run(case.snapshot.python.executable or "", todo, variables, _timeout())
    return OutcomeReader(case, report, outcomes, verifying).read()


def _variables(
    case: Case, of_plan: Mapping[str, str | None], has_gpu: bool, smoke: bool
) -> dict[str, str | None]:
    """Return what to change in the environment of the steps. None unsets a variable."""
    table = case.knowledge.trials
    variables: dict[str, str | None] = {}
    if not has_gpu:
        variables.update(table.env_without_gpu)
    variables.update(case.goal.env)
    variables.update(of_plan)
    variables.update(table.env)
    variables.update(dict.fromkeys(table.unset))
    if smoke:
        # With two GPUs the Trainer takes DataParallel, which trl refuses. CUDA's first one trains.
        visible = variables.get(_VISIBLE_GPUS, os.environ.get(_VISIBLE_GPUS))
        variables[_VISIBLE_GPUS] = "0" if visible is None else visible.partition(",")[0]
    return variables


def _timeout() -> float:
    text = os.environ.get(TIMEOUT) or str(_DEFAULT_TIMEOUT)
    if not text.isdecimal() or int(text) == 0:
        raise BadInput(f"{TIMEOUT} is {text[:40]!r}", "Set it to a whole number of seconds.")
    return int(text)
