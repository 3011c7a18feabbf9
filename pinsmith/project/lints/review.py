"""What every check of a project is given."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pinsmith.base import urls
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.knowledge.libraries import Libraries
from pinsmith.knowledge.requirement import Requirement
from pinsmith.project import expected, run_order
from pinsmith.project.facts import Project, RequirementsFile
from pinsmith.project.providers import Providers
from pinsmith.project.run_order import Running
from pinsmith.requirements import kinds
from pinsmith.requirements.place import Place

_COMMIT = re.compile(r"[0-9a-f]{7,}")


class PinLine(NamedTuple):
    """A requirement, and the project's file that asks for it."""

    requirement: Requirement
    file: RequirementsFile

    @property
    def place(self) -> Place:
        """Where it is written. That may be in a file that `file` includes."""
        return self.file.requirements.places[self.requirement]


@dataclass(frozen=True)
class Review:
    """One project, and the image and goal that it is checked against."""

    case: Case
    project: Project

    @property
    def libraries(self) -> Libraries:
        """The table of what scripts do with the training libraries."""
        return self.case.knowledge.libraries

    @cached_property
    def running(self) -> Running:
        """The imports in the order that they run, and how sure it is that each script runs."""
        return run_order.follow(self.project)

    @cached_property
    def providers(self) -> Providers:
        """The packages behind the modules."""
        return Providers(self.case, self.project)

    @cached_property
    def extends_path(self) -> bool:
        """Whether any script changes where modules are found. That holds for the whole process."""
        return any(script.extends_path for script in self.project.scripts.values())

    @cached_property
    def runs_pip(self) -> bool:
        """Whether the command's code installs packages as it runs."""
        return bool(self.project.programs) and any(each.installs for each in self.project.scripts.values())

    @cached_property
    def binding_pins(self) -> list[PinLine]:
        """The lines that the image must meet already."""
        lines = []
        for file in self.project.requirements_files:
            if file.is_binding:
                for requirement in self.applying(file.requirements.required):
                    lines.append(PinLine(requirement, file))
        return lines

    def applying(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """Return the requirements whose markers hold here, and that the user did not override or omit."""
        overruled = {*self.case.goal.overridden, *self.case.goal.omits}
        applying = []
        for requirement in requirements:
            if requirement.name not in overruled and self.case.graph.applies(requirement.parsed):
                applying.append(requirement)
        return applying

    def is_met(self, requirement: Requirement) -> bool:
        """Tell whether the image meets a requirement. Offline, any commit passes for a branch or a tag."""
        package = self.case.snapshot.packages.get(requirement.name)
        if package is None:
            return False
        url = requirement.parsed.url
        if url:
            revision = urls.split(url)[1]
            return urls.provides(package.url, url, any_commit=not _COMMIT.fullmatch(revision))
        return windows.is_met(requirement, package, self.case)

    def is_unmet(self, requirement: Requirement) -> bool:
        """Tell whether the image is known not to meet a requirement. A partial image may not tell."""
        return not self.is_met(requirement) and not self.case.snapshot.may_hold(requirement.name)

    def installers(self, path: str) -> list[RequirementsFile]:
        """Return the files whose installs may run before this script: every shell script, and itself."""
        files = list(self._shell_scripts)
        if path in self._files_by_path:
            files.append(self._files_by_path[path])
        return files

    def will_change(self, path: str) -> set[str]:
        """Return the packages that are installed or replaced before this script's code runs."""
        if path not in self._changes:
            by_folder = [self._unmet_by_folder.get(folder, ()) for folder in self._folders_of(path)]
            self._changes[path] = self._unmet_by_shell.union(self._unmet_by_script.get(path, ()), *by_folder)
        return self._changes[path]

    def expected_files(self, path: str) -> list[RequirementsFile]:
        """Return the files that speak for this script, where their install is still to come."""
        return [file for folder in self._folders_of(path) for file in self._files_by_folder.get(folder, ())]

    def brings_unknown(self, file: RequirementsFile) -> bool:
        """Return whether a file installs something that has no name here, and that the image may lack."""
        asked = file.requirements
        if asked.is_open:
            return True
        installed = [package.url for package in self.case.snapshot.packages.values() if package.url]
        return any(not any(urls.same_source(url, each) for each in installed) for url, _ in asked.unnamed)

    def _folders_of(self, path: str) -> Iterable[str]:
        return expected.folders_of(path) if self._files_by_folder else ()

    @cached_property
    def _changes(self) -> dict[str, set[str]]:
        return {}

    @cached_property
    def _files_by_folder(self) -> dict[str, list[RequirementsFile]]:
        return expected.files_by_folder(self.project) if self.project.expects_install else {}

    @cached_property
    def _unmet_by_folder(self) -> dict[str, set[str]]:
        return {
            folder: set().union(*map(self._unmet, files)) for folder, files in self._files_by_folder.items()
        }

    def _unmet(self, file: RequirementsFile) -> set[str]:
        requirements = self.applying([*file.requirements.required, *file.requirements.conditional])
        return {requirement.name for requirement in requirements if self.is_unmet(requirement)}

    @cached_property
    def _files_by_path(self) -> dict[str, RequirementsFile]:
        return {file.path: file for file in self.project.requirements_files}

    @cached_property
    def _shell_scripts(self) -> list[RequirementsFile]:
        return [file for file in self.project.requirements_files if file.kind == kinds.SHELL]

    @cached_property
    def _unmet_by_script(self) -> dict[str, set[str]]:
        paths = self.project.scripts.keys() & self._files_by_path.keys()
        return {path: self._unmet(self._files_by_path[path]) for path in paths}

    @cached_property
    def _unmet_by_shell(self) -> set[str]:
        names: set[str] = set()
        for file in self._shell_scripts:
            names |= self._unmet(file)
        return names
