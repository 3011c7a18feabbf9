"""The steps for a job: which there are, which of them it depends on, and why some are skipped here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pinsmith.base import versions
from pinsmith.base.text import listed, normalise
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Skipped
from pinsmith.deep.own_code import source_folder, top_modules
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import step_table
from pinsmith.knowledge.job import Variable
from pinsmith.knowledge.requirement import OriginKind
from pinsmith.knowledge.step_table import DEVICE, IMPORT, OPERATOR, SMOKE, AskedBy, DeepStep, jobs_for
from pinsmith.knowledge.torch import TORCH
from pinsmith.source.module_index import FileModuleIndex, ModuleIndex

NO_GPU = "this needs a GPU, and none is visible"  # one line may list several steps
_BY_THE_USER = (OriginKind.COMMAND_LINE, OriginKind.FILE, OriginKind.RECORDED)


def choose_steps(
    wanted: Sequence[DeepStep], case: Case, has_gpu: bool
) -> tuple[list[DeepStep], list[Skipped]]:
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


def all_steps(case: Case, smoke: bool) -> list[DeepStep]:
    """Return every step for this job. The project's imports come first, as they do in the real run."""
    table = case.knowledge.step_table.steps
    imports = [*project_imports(case), *_stack_imports(case), *_package_imports(case)]
    others = [step for step in table if step.kind != IMPORT]
    if smoke:
        others += [step for job in jobs_for(case.stacks) for step in job.on_tiny_model()]
    return _each_once(imports) + others


def _stack_imports(case: Case) -> list[DeepStep]:
    """A profile's own imports take the place of the table's."""
    profile = case.goal.profile
    if profile and profile.imports:
        return [step_table.import_step(reference, asked_by=AskedBy.PROFILE) for reference in profile.imports]
    table_imports = [step for step in case.knowledge.step_table.steps if step.kind == IMPORT]
    return [step for step in table_imports if all(map(case.matches, step.when))]


def _each_once(imports: list[DeepStep]) -> list[DeepStep]:
    """Keep an import where it first comes, in the name of whoever is surest to need it."""
    by_name: dict[str, DeepStep] = {}
    for step in imports:
        earlier = by_name.get(step.name)
        is_weak = earlier is not None and (not earlier.is_certain or earlier.asked_by is AskedBy.TABLE)
        if earlier is None or (is_weak and step.is_certain):
            by_name[step.name] = step
    return list(by_name.values())


def _why_skipped(step: DeepStep, case: Case, has_gpu: bool) -> str | None:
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


def _why_not_on_cuda(step: DeepStep, case: Case) -> str | None:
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


def project_imports(case: Case) -> list[DeepStep]:
    """Return a step for each third-party import of the project, in the order in which they run."""
    steps = []
    for statement in case.job.imports:
        code = f"import {statement.module}"
        if statement.names:
            code = f"from {statement.module} import {', '.join(statement.names)}"
        step = DeepStep(
            code,
            IMPORT,
            _setting_variables(statement.variables, case) + code,
            statement.module,
            asked_by=AskedBy.PROJECT,
            is_certain=statement.is_certain,
            place=statement.place,
        )
        steps.append(step)
    return steps


def _setting_variables(variables: Sequence[Variable], case: Case) -> str:
    """Return code that sets the project's variables. Those that keep the steps offline and alone stay."""
    table = case.knowledge.step_table
    statements = []
    for variable in variables:
        if variable.name in table.env or variable.name in table.unset:
            continue
        if variable.is_default:
            statements.append(f'os.environ.setdefault("{variable.name}", "{variable.value}"); ')
        else:
            statements.append(f'os.environ["{variable.name}"] = "{variable.value}"; ')
    return "".join(["import os; ", *statements]) if statements else ""


def _package_imports(case: Case) -> list[DeepStep]:
    """Return a step for each top-level module of each package that the user asked for by name."""
    steps = []
    for package in named_packages(case):
        modules = top_modules(package, case.knowledge.step_table.stray_modules)
        for module in modules:
            code = f"import {module}"
            # A package whose own folder has no `__init__.py` loads nothing. Its users pick among its parts.
            is_one_of_many_parts = len(modules) > 1 and _is_part_of_own_folder(module, package)
            step = DeepStep(
                code,
                IMPORT,
                code,
                module,
                when=(package.name,),
                asked_by=AskedBy.REQUIREMENT,
                is_certain=not is_one_of_many_parts,
            )
            steps.append(step)
    return steps


def named_packages(case: Case) -> list[Package]:
    """Return the installed packages that the user named. One from a local folder is the user's own code."""
    packages = []
    for requirement in case.asked:
        package = case.snapshot.packages.get(requirement.name)
        if package is None or requirement.origin.kind not in _BY_THE_USER:
            continue
        if not package.editable and source_folder(package) is None:
            packages.append(package)
    return packages


def _is_part_of_own_folder(module: str, package: Package) -> bool:
    folder, _, part = module.partition(".")
    return bool(part) and normalise(folder) == package.name


def subject_of(step: DeepStep, module_index: ModuleIndex) -> str:
    """Return the package that a step tries out."""
    if step.when:
        return versions.name_in(step.when[0])
    return module_index.provider_of(step.module) or normalise(step.module.partition(".")[0])


class Scope:
    """The job in one image. With a project and no named profile, it is only what the project uses."""

    def __init__(self, case: Case, project_root: str | None) -> None:
        self.case = case
        self.project_root = project_root
        self.module_index = FileModuleIndex(case)
        has_project = project_root is not None or bool(case.job.imports)
        self._is_only_the_project = has_project and not case.goal.profile

    def needs(self, step: DeepStep) -> bool:
        """Return whether the job will fail if this step fails."""
        if not self._is_only_the_project or step.kind == SMOKE:
            return self.protects(step)
        if step.asked_by in (AskedBy.PROJECT, AskedBy.REQUIREMENT):
            return step.is_certain
        if step.kind == IMPORT:
            return False
        # A project that only depends on a compiled package may never call it. But torch is always called.
        for requirement in step.when:
            name = versions.name_in(requirement)
            if name not in self._direct and not (name == TORCH and name in self._used):
                return False
        return True

    def protects(self, step: DeepStep) -> bool:
        """Return whether an install must not break this step, even if the project does not use it."""
        if step.kind != OPERATOR:
            return step.is_certain
        name = self.subject_of(step)
        companion = self.case.knowledge.torch.companions.get(name)
        return name in self._direct or self.case.job_uses(name, companion.takes_down if companion else ())

    def demands(self, step: DeepStep) -> bool:
        """Return whether an install must make this step pass, even if it failed before."""
        if step.kind != IMPORT or step.asked_by is AskedBy.TABLE or not self.needs(step):
            return False
        if step.asked_by is AskedBy.PROFILE:
            return self.subject_of(step) in self.case.closure
        return True

    def touches(self, step: DeepStep) -> bool:
        """Return whether the step tells anything about the job, so that `check` should run it."""
        return self.needs(step) or not self._is_only_the_project or self._is_of_used_package(step)

    def subject_of(self, step: DeepStep) -> str:
        """Return the package that a step tries out."""
        return subject_of(step, self.module_index)

    def _is_of_used_package(self, step: DeepStep) -> bool:
        return step.asked_by in (AskedBy.PROJECT, AskedBy.REQUIREMENT) or self.subject_of(step) in self._used

    @cached_property
    def _direct(self) -> set[str]:
        """The packages that the user names, or that the project certainly imports."""
        names = {requirement.name for requirement in self.case.asked}
        for statement in self.case.job.imports:
            provider = self.module_index.provider_of(statement.module)
            if provider and statement.is_certain:
                names.add(provider)
        return names

    @cached_property
    def _used(self) -> set[str]:
        """Those packages, and all that they depend on."""
        dependencies = self.case.graph.walk([(name, "") for name in sorted(self._direct)])
        return self._direct | {dependency.name for dependency in dependencies}
