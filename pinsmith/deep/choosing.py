"""Choose the steps to run in an image, and say why the others are skipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Skipped
from pinsmith.deep import job_steps
from pinsmith.knowledge import step_table
from pinsmith.knowledge.step_table import DEVICE, IMPORT, SMOKE, AskedBy, Step, jobs_for
from pinsmith.knowledge.torch import TORCH

NO_GPU = "it needs a GPU, and none is visible"


def choose_steps(wanted: Sequence[Step], case: Case, has_gpu: bool) -> tuple[list[Step], list[Skipped]]:
    """Return those of the wanted steps that can run here, and those that are skipped."""
    device_step = next(step for step in case.knowledge.step_table.steps if step.kind == DEVICE)
    chosen, skipped = [], []
    for step in wanted:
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


def all_steps(case: Case, smoke: bool) -> list[Step]:
    """Return every step for this job. The project's imports come first, as they do in the real run."""
    table = case.knowledge.step_table.steps
    imports = [*job_steps.of_project(case), *_stack_imports(case), *job_steps.of_named_packages(case)]
    others = [step for step in table if step.kind != IMPORT]
    if smoke:
        others += [step for job in jobs_for(case.stacks) for step in job.on_tiny_model()]
    return _each_once(imports) + others


def _stack_imports(case: Case) -> list[Step]:
    """A profile's own imports take the place of the table's."""
    profile = case.goal.profile
    if profile and profile.imports:
        return [step_table.import_step(reference, asked_by=AskedBy.PROFILE) for reference in profile.imports]
    table_imports = [step for step in case.knowledge.step_table.steps if step.kind == IMPORT]
    return [step for step in table_imports if all(map(case.matches, step.when))]


def _each_once(imports: list[Step]) -> list[Step]:
    """Keep an import where it first comes, in the name of whoever is surest to need it."""
    by_name: dict[str, Step] = {}
    for step in imports:
        earlier = by_name.get(step.name)
        is_weak = earlier is not None and (not earlier.is_certain or earlier.asked_by is AskedBy.TABLE)
        if earlier is None or (is_weak and step.is_certain):
            by_name[step.name] = step
    return list(by_name.values())


def _why_skipped(step: Step, case: Case, has_gpu: bool) -> str | None:
    top_module = step.module.partition(".")[0]
    if step.asked_by is not AskedBy.PROJECT and versions.name_in(top_module) in case.goal.omits:
        return "you leave that package out"
    if step.gpu or step.kind == DEVICE:
        reason = _why_not_on_cuda(step, case)
        if reason:
            return reason
    if not has_gpu and (step.gpu or not _loads_without_gpu(top_module, case)):
        return NO_GPU
    return None


def _why_not_on_cuda(step: Step, case: Case) -> str | None:
    """Say why a kernel cannot run with these builds. It is the gate that judges the builds."""
    if case.other_device:
        return f"it needs CUDA, and torch is built for {case.other_device}"
    package = case.snapshot.packages[versions.name_in(step.when[0])]
    build = case.build_of(package)
    if package.name != TORCH and build and build.label == "cpu":
        return f"{package} is a CPU build"
    return None


def _loads_without_gpu(module: str, case: Case) -> bool:
    requirements = case.knowledge.step_table.gpu_modules.get(module, ())
    return all(case.matches(requirement) for requirement in requirements)
