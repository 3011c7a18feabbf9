"""What every check of a project is given."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from pinsmith.base import urls
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Gpu
from pinsmith.knowledge.requirement import Requirement
from pinsmith.project.facts import Project, RequirementsFile
from pinsmith.requirements import kinds
from pinsmith.requirements.place import Place


def at(place: Place, finding: Finding) -> Finding:
    what = f"{place.cell}: {finding.what}" if place.cell else finding.what
    return replace(finding, what=what, file=place.file, line=place.line)


@dataclass(frozen=True)
class Review:
    """One project, held against one Case."""

    case: Case
    project: Project
    _changed_by_file: dict[str, set[str]] = field(default_factory=dict, init=False)

    def applying(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """Those whose markers hold here, and that the user's last word has not overruled."""
        overruled = {*self.case.goal.overridden, *self.case.goal.omits}
        applies = self.case.graph.applies
        return [each for each in requirements if each.name not in overruled and applies(each.parsed)]

    def is_met(self, requirement: Requirement) -> bool:
        """Offline, any commit of the right repository passes for a branch."""
        package = self.case.snapshot.packages.get(requirement.name)
        if package and (url := requirement.parsed.url):
            is_commit = len(revision := urls.split(url)[1]) >= 7 and not revision.strip("0123456789abcdef")
            return urls.provides(package.url, url, any_commit=not is_commit)
        return package is not None and windows.is_met(requirement, package, self.case)

    def installers(self, path: str) -> list[RequirementsFile]:
        """The files whose installs may run before this script does: itself, and any shell script."""
        return [*self._shell_scripts, *([self._askings[path]] if path in self._askings else [])]

    def will_change(self, path: str) -> set[str]:
        """The packages that will be others, or there at last, by the time that this script runs."""
        if path not in self._askings:
            return self._changed_by_shell
        if path not in self._changed_by_file:
            self._changed_by_file[path] = self._changed_by_shell | self._unmet(self._askings[path])
        return self._changed_by_file[path]

    def _unmet(self, requirements_file: RequirementsFile) -> set[str]:
        requirements = self.applying(
            [*requirements_file.requirements.required, *requirements_file.requirements.conditional]
        )
        return {requirement.name for requirement in requirements if not self.is_met(requirement)}

    @cached_property
    def _askings(self) -> dict[str, RequirementsFile]:
        return {
            requirements_file.path: requirements_file for requirements_file in self.project.requirements_files
        }

    @cached_property
    def _shell_scripts(self) -> list[RequirementsFile]:
        return [
            requirements_file
            for requirements_file in self.project.requirements_files
            if requirements_file.kind == kinds.SHELL
        ]

    @cached_property
    def _changed_by_shell(self) -> set[str]:
        return {name for requirements_file in self._shell_scripts for name in self._unmet(requirements_file)}

    @cached_property
    def suggested_gpu(self) -> tuple[Gpu, Place] | None:
        """From a Space's README."""
        setting = self.project.space and self.project.space.settings.get("suggested_hardware")
        machines = self.case.knowledge.machines
        if not setting or setting[0] not in machines.flavours:
            return None
        return next(((gpu, setting[1]) for gpu in machines.gpus_named(setting[0])), None)
