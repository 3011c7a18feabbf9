"""`check --deep` and `--smoke`, and the verification of an install: what really loads and runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report, Skipped
from pinsmith.deep import steps
from pinsmith.deep.faults import Verification
from pinsmith.deep.findings import NO_GPU, Reading
from pinsmith.knowledge import trials
from pinsmith.knowledge.torch import TORCH
from pinsmith.knowledge.trials import DEVICE, IMPORT, SMOKE, TrialStep

TIMEOUT = "PINSMITH_IMPORT_TIMEOUT"
_PATIENCE = 120
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def examine(case: Case, has_gpu: bool, report: Report, smoke: bool, progress: Progress) -> Report:
    """The report, with what failed, what was skipped, and notes of what passed."""
    if case.snapshot.origin:
        hint = "Drop --from, and run it in the image itself."
        raise BadInput("--deep and --smoke run code, which a saved image cannot", hint)
    with progress.working("Running the imports" + " and a training step" * smoke):
        return _run(case, has_gpu, report, {}, smoke, verifying=False).report


def verification(case: Case, has_gpu: bool, env: Mapping[str, str | None]) -> Verification:
    """Run the imports and operators with a plan's variables set, and say how each step went."""
    return _run(case, has_gpu, Report(), env, smoke=False, verifying=True)


def _run(
    case: Case, has_gpu: bool, report: Report, env: Mapping[str, str | None], smoke: bool, verifying: bool
) -> Verification:
    chosen = list(_choose(case, smoke, has_gpu))
    todo = [each for each in chosen if isinstance(each, TrialStep)]
    report = report.extended(each for each in chosen if isinstance(each, Skipped))
    if not todo:
        nothing = Skipped("imports", "no package that pinsmith knows is installed; pass --profile")
        return Verification(report.extended([nothing]))
    variables = _variables({**case.goal.env, **env}, has_gpu, smoke)
    outcomes = steps.run(case.snapshot.python.executable or "", todo, variables, _patience())
    return Reading(case, report, outcomes, verifying).verification()


def _variables(of_job: Mapping[str, str | None], has_gpu: bool, smoke: bool) -> dict[str, str | None]:
    """What to change in the environment of the steps. None unsets."""
    table = trials.load()
    variables: dict[str, str | None] = {}
    if not has_gpu:
        variables.update(table.env_without_gpu)
    variables.update(of_job)
    variables.update(table.env)
    variables.update(dict.fromkeys(table.unset))
    if smoke:
        # With two GPUs the Trainer takes DataParallel, which trl refuses. CUDA's first one trains.
        visible = variables.get(_VISIBLE_GPUS, os.environ.get(_VISIBLE_GPUS))
        variables[_VISIBLE_GPUS] = "0" if visible is None else visible.partition(",")[0]
    return variables


def _patience() -> float:
    text = os.environ.get(TIMEOUT) or str(_PATIENCE)
    if not text.isdecimal() or int(text) == 0:
        raise BadInput(f"{TIMEOUT} is {text[:40]!r}", "Set it to a whole number of seconds.")
    return int(text)


def _why_not_on_cuda(case: Case, step: TrialStep) -> str | None:
    """Why a kernel cannot run with these builds. The gate has its say about them."""
    if not step.gpu and step.kind != DEVICE:
        return None
    if case.other_device:
        return f"it needs CUDA, and torch is built for {case.other_device}"
    package = case.snapshot.packages[versions.name_in(step.when[0])]
    build = case.build_of(package)
    if package.name != TORCH and build and build.label == "cpu":
        return f"{package} is a CPU build"
    return None


def _choose(case: Case, smoke: bool, has_gpu: bool) -> Iterator[TrialStep | Skipped]:
    table, profile = trials.load(), case.goal.profile
    candidates = [step for step in table.steps if smoke or step.kind != SMOKE]
    if profile and profile.imports:
        own = [trials.import_step(reference, binding=True) for reference in dict.fromkeys(profile.imports)]
        candidates = [*own, *(step for step in candidates if step.kind != IMPORT)]
    device = next(step for step in table.steps if step.kind == DEVICE)
    for step in candidates:
        lacking = [requirement for requirement in step.when if not case.matches(requirement)]
        needs = table.gpu_modules.get(step.module.partition(".")[0])
        needs_gpu = step.gpu or (needs is not None and not all(map(case.matches, needs)))
        if lacking:
            if step.kind == SMOKE:
                yield Skipped(step.name, f"it needs {listed(lacking)}")
        elif versions.name_in(step.module.partition(".")[0]) in case.goal.omits:
            yield Skipped(step.name, "you leave that package out")
        elif reason := _why_not_on_cuda(case, step):
            yield Skipped(step.name, reason)
        elif not has_gpu and needs_gpu:
            yield Skipped(step.name, NO_GPU)
        elif has_gpu or step.kind != DEVICE:
            yield replace(step, after=(device.name,)) if step.gpu else step
