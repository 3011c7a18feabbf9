"""Choose the steps to run in an image, and say why the others are skipped."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Skipped
from pinsmith.knowledge import trials
from pinsmith.knowledge.torch import TORCH
from pinsmith.knowledge.trials import DEVICE, IMPORT, SMOKE, TrialStep

NO_GPU = "it needs a GPU, and none is visible"


def choose_steps(case: Case, smoke: bool, has_gpu: bool) -> tuple[list[TrialStep], list[Skipped]]:
    """Return the steps to run, in order, and those that are skipped."""
    device_step = next(step for step in case.knowledge.trials.steps if step.kind == DEVICE)
    chosen, skipped = [], []
    for step in _all_steps(case, smoke):
        lacking = [requirement for requirement in step.when if not case.matches(requirement)]
        if lacking:
            if step.kind == SMOKE:  # the user asked for this one
                skipped.append(Skipped(step.name, f"it needs {listed(lacking)}"))
            continue
        reason = _why_skipped(step, case, has_gpu)
        if reason:
            skipped.append(Skipped(step.name, reason))
        elif step.gpu:
            chosen.append(replace(step, after=(device_step.name,)))
        elif has_gpu or step.kind != DEVICE:
            chosen.append(step)
    return chosen, skipped


def _all_steps(case: Case, smoke: bool) -> list[TrialStep]:
    """Return the table's steps. A profile's own imports take the place of the table's."""
    steps = list(case.knowledge.trials.steps)
    if not smoke:
        steps = [step for step in steps if step.kind != SMOKE]
    profile = case.goal.profile
    if not profile or not profile.imports:
        return steps
    imports = [trials.import_step(reference, binding=True) for reference in dict.fromkeys(profile.imports)]
    return imports + [step for step in steps if step.kind != IMPORT]


def _why_skipped(step: TrialStep, case: Case, has_gpu: bool) -> str | None:
    top_module = step.module.partition(".")[0]
    if versions.name_in(top_module) in case.goal.omits:
        return "you leave that package out"
    if step.gpu or step.kind == DEVICE:
        reason = _why_not_on_cuda(step, case)
        if reason:
            return reason
    if not has_gpu and (step.gpu or not _loads_without_gpu(top_module, case)):
        return NO_GPU
    return None


def _why_not_on_cuda(step: TrialStep, case: Case) -> str | None:
    """Say why a kernel cannot run with these builds. It is the gate that judges the builds."""
    if case.other_device:
        return f"it needs CUDA, and torch is built for {case.other_device}"
    package = case.snapshot.packages[versions.name_in(step.when[0])]
    build = case.build_of(package)
    if package.name != TORCH and build and build.label == "cpu":
        return f"{package} is a CPU build"
    return None


def _loads_without_gpu(module: str, case: Case) -> bool:
    requirements = case.knowledge.trials.gpu_modules.get(module, ())
    return all(case.matches(requirement) for requirement in requirements)
