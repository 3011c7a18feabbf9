"""Decide which steps the job depends on. Only their failures fail a verdict."""

from __future__ import annotations

from functools import cached_property

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.deep.findings import subject_of
from pinsmith.knowledge.step_table import IMPORT, OPERATOR, SMOKE, AskedBy, Step
from pinsmith.knowledge.torch import TORCH
from pinsmith.source.module_index import FileModuleIndex


class Scope:
    """The job in one image. With a project and no named profile, it is only what the project uses."""

    def __init__(self, case: Case, project_root: str | None) -> None:
        self.case = case
        self.project_root = project_root
        self.module_index = FileModuleIndex(case)
        has_project = project_root is not None or bool(case.job.imports)
        self._is_only_the_project = has_project and not case.goal.profile

    def needs(self, step: Step) -> bool:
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

    def protects(self, step: Step) -> bool:
        """Return whether an install must not break this step, even if the project does not use it."""
        if step.kind != OPERATOR:
            return step.is_certain
        name = self.subject_of(step)
        companion = self.case.knowledge.torch.companions.get(name)
        return name in self._direct or self.case.job_uses(name, companion.takes_down if companion else ())

    def demands(self, step: Step) -> bool:
        """Return whether an install must make this step pass, even if it failed before."""
        if step.kind != IMPORT or step.asked_by is AskedBy.TABLE or not self.needs(step):
            return False
        if step.asked_by is AskedBy.PROFILE:
            return self.subject_of(step) in self.case.closure
        return True

    def touches(self, step: Step) -> bool:
        """Return whether the step tells anything about the job, so that `check` should run it."""
        return self.needs(step) or not self._is_only_the_project or self._is_of_used_package(step)

    def subject_of(self, step: Step) -> str:
        """Return the package that a step tries out."""
        return subject_of(step, self.module_index)

    def _is_of_used_package(self, step: Step) -> bool:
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
