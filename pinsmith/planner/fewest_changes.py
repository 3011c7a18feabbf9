"""Undo the changes of a resolution that were not needed.

uv prefers installed versions, but it may still upgrade two libraries to take the newest application.

1. Take each installed package that changed, although nothing told it to. Pass over one whose change is
   known to be needed, since each try costs a run of uv.
2. Resolve again. Hold that package, and every installed one that has not changed.
3. Keep the new resolution if fewer installed packages change, and no new version is much worse.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.graph import Graph
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Held, Resolution, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement

# To keep an installed package, another one that has no floor may go back this far.
_MAX_STEP_BACK = timedelta(days=365)
_FLOOR_OPERATORS = (">", ">=", "==", "===", "~=")
_INSTALLED = Origin(OriginKind.INSTALLED, "what is installed")


def is_same(package: Package | None, pin: Pin) -> bool:
    """Whether the pin leaves this installed package in place."""
    if package is None or package.problem:
        return False
    if pin.url:  # only a commit is sure to give the same files again
        return package.url == pin.url and pin.url.startswith("git+")
    return package.parsed_version == versions.version(pin.version)


class FewestChanges:
    """Undoes needless changes for one case. What it learns from one draft spares uv the work in the next."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._index_session = index_session
        # A change that could not be undone, and the requirements under which that was found.
        self._needed: dict[str, frozenset[Requirement]] = {}

    def minimise(self, request: ResolveRequest, first: Resolution, changing: Collection[str]) -> Resolution:
        """Improve on uv's `first` resolution. `changing` names the packages that are known to change."""
        case, installed = self._case, self._case.snapshot.packages
        decided = {*changing, *request.held_names}
        names = [
            name for name in _changed(case, first) if name not in decided and not installed[name].problem
        ]
        forced = self._forced(request, first) if names else set()
        best = first
        for name in names:
            changed = _changed(case, best)
            if name in forced or name not in changed or self._is_known_as_needed(best[name], request):
                continue
            holding = _holding(request, [*_unchanged(case, best), installed[name]])
            trial = self._index_session.resolver.try_resolve(holding)
            is_fewer = trial is not None and len(_changed(case, trial)) < len(changed)
            if trial and is_fewer and not _has_worse_pin(case, request, trial, first):
                best = trial
            else:
                self._needed[str(best[name])] = frozenset(request.requirements)
        return best

    def _is_known_as_needed(self, pin: Pin, request: ResolveRequest) -> bool:
        return str(pin) in self._needed and self._needed[str(pin)].issubset(request.requirements)

    def _forced(self, request: ResolveRequest, resolution: Resolution) -> set[str]:
        """Name the installed packages that are ruled out by a new package that cannot go back."""
        new = [
            pin
            for name, pin in resolution.items()
            if not is_same(self._case.snapshot.packages.get(name), pin)
        ]
        packages = {each.name: each for each in self._index_session.metadata.of_wheels(new).values()}
        graph = Graph(replace(self._case.snapshot, packages=packages))
        limits = (*request.requirements, *request.constraints)
        fixed = [each.name for each in limits if _is_at_floor(packages.get(each.name), each.parsed.specifier)]
        forced = set()
        for name in fixed:  # the list grows while we read it
            for dependency in graph.dependencies(name):
                if dependency.name in self._case.goal.overridden:
                    continue
                if not self._case.graph.is_met(dependency):
                    forced.add(dependency.name)
                if dependency.name not in fixed and _is_at_floor(
                    packages.get(dependency.name), dependency.versions
                ):
                    fixed.append(dependency.name)
        return forced


def _is_at_floor(package: Package | None, allowed: SpecifierSet) -> bool:
    """Whether the range allows no version below the package's."""
    if package is None:
        return False
    floors = [clause.version for clause in allowed if clause.operator in ("==", ">=")]
    return any(versions.version(floor) == package.parsed_version for floor in floors)


def _changed(case: Case, resolution: Resolution) -> list[str]:
    installed = case.snapshot.packages
    return [
        name for name, pin in resolution.items() if name in installed and not is_same(installed[name], pin)
    ]


def _unchanged(case: Case, resolution: Resolution) -> list[Package]:
    installed = case.snapshot.packages
    return [installed[name] for name, pin in resolution.items() if is_same(installed.get(name), pin)]


def _holding(request: ResolveRequest, packages: Iterable[Package]) -> ResolveRequest:
    decided = set(request.held_names)
    decided |= {override.name for override in request.overrides}
    decided |= {requirement.name for requirement in request.requirements if requirement.parsed.url}
    constraints, held = [], []
    for package in packages:
        if package.name in decided or package.parsed_version is None:
            continue
        if package.requires is None:  # it is from a list, so only the index knows what it requires
            constraints.append(Requirement(f"{package.name}=={package.version}", _INSTALLED))
        else:
            held.append(Held(package, str(_INSTALLED)))
    return request.plus(constraints=constraints, held=held)


def _has_worse_pin(case: Case, request: ResolveRequest, trial: Resolution, first: Resolution) -> bool:
    """Whether the trial adds a source build, a pre-release, or one much older than uv's first choice."""
    for name, pin in trial.items():
        if pin.file is None or is_same(case.snapshot.packages.get(name), pin):
            continue
        first_pin = first.get(name)
        needed_build = first_pin is not None and first_pin.needs_build
        if pin.needs_build and not needed_build:
            return True
        if _is_prerelease(pin) and not (first_pin and _is_prerelease(first_pin)):
            return True
        if first_pin and is_much_older(pin, first_pin) and not _has_floor(request, name):
            return True
    return False


def _is_prerelease(pin: Pin) -> bool:
    version = versions.version(pin.version)
    return version is not None and version.is_prerelease


def is_much_older(pin: Pin, other: Pin) -> bool:
    """Whether the pin was uploaded over a year before the other."""
    if pin.file and pin.file.uploaded and other.file and other.file.uploaded:
        return other.file.uploaded - pin.file.uploaded > _MAX_STEP_BACK
    return False


def is_recent(pin: Pin) -> bool:
    """Whether the pin is known to have been uploaded within the last year."""
    uploaded = pin.file.uploaded if pin.file else None
    return uploaded is not None and date.today() - uploaded.date() < _MAX_STEP_BACK


def _has_floor(request: ResolveRequest, name: str) -> bool:
    for requirement in (*request.requirements, *request.constraints):
        if requirement.name != name:
            continue
        if any(clause.operator in _FLOOR_OPERATORS for clause in requirement.parsed.specifier):
            return True
    return False
