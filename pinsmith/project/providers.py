"""Which package has a module, and which may be installed for it."""

from __future__ import annotations

import re
from functools import cached_property

from pinsmith.base.text import normalise
from pinsmith.checks.case import Case
from pinsmith.knowledge.modules import with_parents
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.project.facts import Project
from pinsmith.source.module_index import ModuleIndex, module_index_of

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
