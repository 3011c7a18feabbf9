"""Resolve without breaking the installed packages that are outside the job: the bystanders.

uv resolves only the job, so it does not see what a bystander requires.

1. Turn the requirements of each installed package into constraints. That package is their owner.
2. Resolve with all of these constraints. If that works, go to step 6.
3. uv does not say whose constraints were in the way. So resolve without any, and suspect each owner
   whose constraints that resolution breaks.
4. Take the suspects' constraints out. Put them back one owner at a time, wherever uv still resolves.
5. An owner that is left out cannot stay as it is. Ask for another version of it, if one fits. If none
   does, it will break, and the plan lists that as a side effect. Go back to step 2.
6. Undo the changes that were not needed (see `fewest_changes`).
"""

from __future__ import annotations

from collections.abc import Collection

from packaging.specifiers import Specifier

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Resolution, Resolver, ResolveRequest
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.planner import fewest_changes

ConstraintsByOwner = dict[str, list[Requirement]]

_MOVING = Origin(OriginKind.INSTALLED, "a bystander that has to move")
_OPERATOR_FOR_FINAL_RELEASE = {"<=": "<", ">": ">="}


def resolve_around(
    case: Case, request: ResolveRequest, resolver: Resolver, leaving: Collection[str]
) -> Resolution:
    """Follow the steps at the top of this file. `leaving` names packages that are known to change or go."""
    changing = {*leaving, *must_change(case, request)}
    by_owner = _installed_constraints(case, changing)
    while True:
        constrained = _with_constraints(request, by_owner)
        resolution = resolver.try_resolve(constrained)
        if resolution is not None:
            return fewest_changes.minimise(case, constrained, resolution, resolver, changing)

        unconstrained = resolver.resolve(request)
        suspects = _suspects(by_owner, unconstrained)
        for owner in suspects:
            del by_owner[owner]

        for owner, constraints in suspects.items():
            with_owner = by_owner | {owner: constraints}
            # With a single suspect, this is the request that has just failed.
            if len(suspects) > 1 and resolver.is_satisfiable(_with_constraints(request, with_owner)):
                by_owner = with_owner
                continue
            changing.add(owner)
            if owner not in unconstrained:  # uv already chooses the version of one that is in the job
                request = _with_moved(request, case.snapshot.packages[owner], resolver)

        if changing.isdisjoint(suspects):  # nothing was left out, so another round would be the same
            return unconstrained


def must_change(case: Case, request: ResolveRequest) -> set[str]:
    """Name the installed packages that the request itself rules out."""
    in_job = [constraint for constraint in request.constraints if constraint.name in case.closure]
    names = set()
    for requirement in (*request.requirements, *in_job):
        package = case.snapshot.packages.get(requirement.name)
        if package and rules_out(requirement, package):
            names.add(requirement.name)
    return names


def rules_out(requirement: Requirement, package: Package) -> bool:
    """Whether a requirement of a request makes uv replace this installed package."""
    if requirement.parsed.url:
        return True
    return not versions.satisfies(package.version, requirement.parsed.specifier)


def _installed_constraints(case: Case, changing: Collection[str]) -> ConstraintsByOwner:
    installed = case.snapshot.packages
    by_owner: ConstraintsByOwner = {}
    for dependency in case.all_dependencies:
        owner = dependency.requirer
        if not dependency.versions or owner in changing or dependency.name in case.goal.overridden:
            continue
        if not case.graph.is_met(dependency):
            continue  # it is broken already, so there is nothing to protect
        clauses = [_without_prerelease(clause, installed[dependency.name]) for clause in dependency.versions]
        origin = Origin(OriginKind.INSTALLED, f"{installed[owner]}, which is installed")
        by_owner.setdefault(owner, []).append(
            Requirement(dependency.name + ",".join(sorted(clauses)), origin)
        )
    return dict(sorted(by_owner.items()))


def _without_prerelease(clause: Specifier, installed: Package) -> str:
    """Write `<6.0dev` as `<6.0`. A bound that names a pre-release would allow uv to pick one."""
    bound = versions.version(clause.version)
    if bound is None or not bound.is_prerelease:
        return str(clause)
    final = _OPERATOR_FOR_FINAL_RELEASE.get(clause.operator, clause.operator) + bound.base_version
    if versions.satisfies(installed.version, versions.specifier(final)):
        return final
    return str(clause)


def _with_constraints(request: ResolveRequest, by_owner: ConstraintsByOwner) -> ResolveRequest:
    added = []
    for constraints in by_owner.values():
        added += constraints
    return request.plus(constraints=added)


def _suspects(by_owner: ConstraintsByOwner, resolution: Resolution) -> ConstraintsByOwner:
    """Pick the owners whose constraints the resolution breaks. If it breaks none, suspect them all."""
    suspects = {}
    for owner, constraints in by_owner.items():
        for constraint in constraints:
            pin = resolution.get(constraint.name)
            if pin and not versions.satisfies(pin.version, constraint.parsed.specifier):
                suspects[owner] = constraints
    return suspects or dict(by_owner)


def _with_moved(request: ResolveRequest, bystander: Package, resolver: Resolver) -> ResolveRequest:
    """Add the bystander to the request, if some version of it fits. Its own major release comes first."""
    version = bystander.parsed_version
    if version is None or bystander.name in request.held_names or bystander.name in request.excludes:
        return request
    same_major = f"=={version.major}.*"
    # A release that is older than this would fit only because it declares less.
    from_previous_major = f">={max(version.major - 1, 0)}"
    for allowed in (same_major, from_previous_major):
        moved = request.plus(requirements=[Requirement(bystander.name + allowed, _MOVING)])
        if resolver.is_satisfiable(moved):
            return moved
    return request
