"""What every check of a project is given."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pinsmith.base import urls
from pinsmith.base.text import normalise
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.knowledge.libraries import Libraries
from pinsmith.knowledge.modules import with_parents
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.project import expected, run_order
from pinsmith.project.facts import Project, RequirementsFile
from pinsmith.project.run_order import Running
from pinsmith.requirements import kinds
from pinsmith.source.module_index import ModuleIndex, module_index_of

_COMMIT = re.compile(r"[0-9a-f]{7,}")
# Builds of one package that have the same modules, as opencv-python and opencv-contrib-python-headless do.
_BUILD_WORD = re.compile(r"-(?:cu\d+|cpu|gpu|headless|contrib|nightly|binary)(?=-|$)")


class Providers:
    """Answers for one project in one image."""

    def __init__(self, case: Case, project: Project) -> None:
        self._case = case
        self._project = project

    def installed_for(self, module: str) -> str | None:
        """Return the installed package that has a module. RECORD files are read only if no name fits."""
        if self._project.reader:
            return self._of_wheels(module)
        return self._by_name.provider_of(module) or self._by_files.provider_of(module)

    def _of_wheels(self, dotted: str) -> str | None:
        providers = self._project.providers
        for name in with_parents(dotted):
            for module, package in providers.items():
                if f"{module}.".startswith(f"{name}."):
                    return package
        return self._by_name.provider_of(dotted)

    def listed_for(self, module: str) -> str | None:
        """Return the package of a well-known module, or of one that Python has removed."""
        modules = self._case.knowledge.modules
        retired = modules.retired(module)
        if retired:
            return retired.distribution
        return modules.distribution_of(module)

    def requirement_for(self, module: str, place: str) -> Requirement | None:
        """Return what may be installed for a missing module.

        A module's name is no proof of a package's, since anyone can publish under a free name. So a
        requirement must declare the package, or `--allow` must name it, or the shipped table must list it.
        """
        listed = self.listed_for(module)
        parts = module.split(".")
        names = [listed or "", normalise(parts[0]), normalise("-".join(parts[:2]))]
        for name in map(_without_build, names):
            if name in self._declared:
                return self._declared[name]
        if listed:
            return Requirement(listed, Origin(OriginKind.PROJECT, place))
        return None

    def is_declared_and_missing(self, module: str) -> bool:
        """Return whether a requirement of the module's own name is not installed."""
        requirement = self._declared.get(normalise(module.partition(".")[0]))
        return requirement is not None and requirement.name not in self._case.snapshot.packages

    @cached_property
    def allowed(self) -> list[Requirement]:
        """The packages of `--allow` that are not installed."""
        origin = Origin(OriginKind.COMMAND_LINE, "--allow")
        allowed = [Requirement(text, origin) for text in self._project.allowed]
        return [
            requirement for requirement in allowed if requirement.name not in self._case.snapshot.packages
        ]

    @cached_property
    def offers(self) -> dict[str, str]:
        """The packages that only an extra, a group or a further file asks for, with that flag or file."""
        offers: dict[str, str] = {}
        for file in self._project.requirements_files:
            offers |= file.requirements.optional
            if not file.is_binding:
                offers |= {requirement.name: file.path for requirement in file.requirements.required}
        return offers

    @cached_property
    def _declared(self) -> dict[str, Requirement]:
        """By name, without the words for a build. The user's own requirement comes first."""
        goal = self._case.goal
        candidates = [*goal.overrides, *goal.requirements]
        files = [*self._project.requirements_files, *self._project.nearby_files]
        for file in sorted(files, key=lambda file: not file.is_binding):
            candidates += file.requirements.required
        candidates += self.allowed
        declared: dict[str, Requirement] = {}
        for requirement in candidates:
            if self._case.graph.applies(requirement.parsed):
                declared.setdefault(_without_build(requirement.name), requirement)
        return declared

    @cached_property
    def _by_name(self) -> ModuleIndex:
        return ModuleIndex(self._case)

    @cached_property
    def _by_files(self) -> ModuleIndex:
        return module_index_of(self._case)


def _without_build(name: str) -> str:
    return _BUILD_WORD.sub("", name)


class PinLine(NamedTuple):
    """A requirement, and the project's file that asks for it."""

    requirement: Requirement
    file: RequirementsFile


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
        return asked.is_open or not all(self.case.snapshot.package_from(url) for url, _ in asked.unnamed)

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
