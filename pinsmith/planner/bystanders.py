"""Bystanders stay, and their requirements bind; failing that they move; failing that they break."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta

from packaging.specifiers import Specifier

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.graph import Dependency
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Held, Resolution, Resolver, ResolveRequest
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement

# To spare an installed package, one with no floor may be taken back this far, and no further.
_MOST_STALE = timedelta(days=365)


def is_same(package: Package | None, pin: Pin) -> bool:
    """Whether the pin leaves this installed package in place."""
    if package is None or package.problem:
        return False
    if pin.url:
        return package.url == pin.url and pin.url.startswith("git+")
    return versions.version(package.version) == versions.version(pin.version)


def resolve_around(
    case: Case, request: ResolveRequest, resolver: Resolver, leaving: Collection[str]
) -> Resolution:
    """Resolve with as little disturbance as can be found. `leaving` names packages known to change or go."""
    forced = {*leaving, *forced_by(case, request)}
    installed_constraints = _bonds(case, forced)
    held = {each.package.name for each in request.held}
    while (resolution := resolver.attempt(request.plus(limits=_all(installed_constraints)))) is None:
        # uv does not say whose constraint it was, so see which of them a free resolution breaks.
        free = resolver.resolve(request)
        doubtful = [
            owner for owner, limits in installed_constraints.items() if not _respects(free, limits)
        ] or list(installed_constraints)
        trying = {owner: installed_constraints.pop(owner) for owner in doubtful}
        for owner, limits in trying.items():
            if (
                len(trying) > 1
                and resolver.attempt(request.plus(limits=[*_all(installed_constraints), *limits])) is not None
            ):
                installed_constraints[owner] = limits
            elif owner not in free and owner not in held and owner not in request.excluded:
                moves = (request.plus(wanted=[move]) for move in _moves(case.snapshot.packages[owner]))
                request = next((each for each in moves if resolver.attempt(each) is not None), request)
            if owner not in installed_constraints:
                forced.add(owner)
        if forced.isdisjoint(trying):
            return free
    return _minimise(
        case, request.plus(limits=_all(installed_constraints)), resolution, resolver, forced | held
    )


def forced_by(case: Case, request: ResolveRequest) -> set[str]:
    """The installed packages that the question itself tells to change."""
    installed = case.snapshot.packages
    return {
        requirement.name
        for requirement in (*request.wanted, *request.limits)
        if (package := installed.get(requirement.name))
        and (requirement.parsed.url or not versions.satisfies(package.version, requirement.parsed.specifier))
        and (requirement in request.wanted or requirement.name in case.closure)
    }


def _bonds(case: Case, forced: Collection[str]) -> dict[str, list[Requirement]]:
    """Each installed package's requirements as limits. One that is already broken binds nothing."""
    installed_constraints = defaultdict(list)
    packages = case.snapshot.packages
    for dependency in case.all_dependencies:
        if (
            dependency.versions
            and dependency.requirer not in forced
            and dependency.name not in case.goal.overridden
            and case.graph.is_met(dependency)
        ):
            installed_constraints[dependency.requirer].append(
                Requirement(
                    _final(dependency, packages[dependency.name]),
                    Origin(OriginKind.INSTALLED, f"{packages[dependency.requirer]}, which is installed"),
                )
            )
    return dict(sorted(installed_constraints.items()))


def _final(dependency: Dependency, installed: Package) -> str:
    """A limit such as `<6.0dev` would be uv's leave to pick a pre-release."""

    def spelled(clause: Specifier) -> str:
        bound = versions.version(clause.version)
        if bound is None or not bound.is_prerelease:
            return str(clause)
        final = {"<": "<", "<=": "<", ">": ">=", ">=": ">="}.get(
            clause.operator, clause.operator
        ) + bound.base_version
        return final if versions.satisfies(installed.version, versions.specifier(final)) else str(clause)

    return dependency.name + ",".join(sorted(map(spelled, dependency.versions)))


def _all(installed_constraints: dict[str, list[Requirement]]) -> list[Requirement]:
    return [limit for limits in installed_constraints.values() for limit in limits]


def _respects(resolution: Resolution, limits: Iterable[Requirement]) -> bool:
    pinned = (limit for limit in limits if limit.name in resolution)
    return all(versions.satisfies(resolution[limit.name].version, limit.parsed.specifier) for limit in pinned)


def _moves(package: Package) -> list[Requirement]:
    """Its own major release first. Further back than one, an old release fits only by declaring less."""
    version = versions.version(package.version)
    if version is None:
        return []
    ranges = [f"=={version.major}.*", f">={max(version.major - 1, 0)}"]
    return [
        Requirement(package.name + each, Origin(OriginKind.INSTALLED, "a bystander that has to move"))
        for each in ranges
    ]


def _minimise(
    case: Case, request: ResolveRequest, resolution: Resolution, resolver: Resolver, fixed: set[str]
) -> Resolution:
    """uv's preferences are not minimal, so try holding each package that moved without being told to."""
    installed, first = case.snapshot.packages, resolution
    floored = {
        d.name
        for d in (*request.wanted, *request.limits)
        if any(c.operator[0] in ">=~" for c in d.parsed.specifier)
    }

    def moved(pins: Resolution) -> list[str]:
        return [name for name, pin in pins.items() if name in installed and not is_same(installed[name], pin)]

    for name in moved(first):
        if name in fixed or name not in moved(resolution) or installed[name].problem:
            continue
        staying = [each for each in resolution if each in installed and each not in moved(resolution)]
        trial = resolver.attempt(_holding(request, [installed[each] for each in (*staying, name)]))
        if trial is not None and len(moved(trial)) < len(moved(resolution)):
            fresh = (pin for pin in trial.values() if not is_same(installed.get(pin.name), pin))
            if not any(_is_worse(pin, first.get(pin.name), pin.name in floored) for pin in fresh if pin.file):
                resolution = trial
    return resolution


def _holding(request: ResolveRequest, packages: Iterable[Package]) -> ResolveRequest:
    taken = {each.package.name for each in request.held} | {
        requirement.name for requirement in request.overrides
    }
    taken |= {requirement.name for requirement in request.wanted if requirement.parsed.url}
    free = [
        package for package in packages if package.name not in taken and versions.version(package.version)
    ]
    why = "what is installed"
    return request.plus(
        limits=[
            Requirement(f"{p.name}=={p.version}", Origin(OriginKind.INSTALLED, why))
            for p in free
            if p.requires is None
        ],
        held=[Held(p, why) for p in free if p.requires is not None],
    )


def _is_worse(pin: Pin, first: Pin | None, has_floor: bool) -> bool:
    if pin.needs_build and not (first and first.needs_build):
        return True
    if has_floor or not (first and first.file and first.file.uploaded and pin.file and pin.file.uploaded):
        return False
    return first.file.uploaded - pin.file.uploaded > _MOST_STALE
