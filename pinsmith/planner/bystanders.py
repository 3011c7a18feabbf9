"""Resolve without breaking the installed packages that are outside the job: the bystanders.

uv resolves only the job, so it does not see what a bystander requires.

1. Turn the requirements of each installed package into constraints. That package is their owner.
2. Resolve with all of these constraints. If that works, go to step 6.
3. uv does not say whose constraints were in the way. So resolve without any, and suspect each owner
   whose constraints that resolution breaks.
4. Take the suspects' constraints out. Put them back one owner at a time, wherever uv still resolves.
5. An owner that is left out cannot stay as it is. Ask for another version of it, if one fits. If none
   does, it will break, and the plan lists that as a side effect. Go back to step 2.
6. Raise the packages that were asked for by name (see `newest`). If the bystanders keep one of the user's
   from a recent release, start again with a floor for it. Take that result if it breaks no more
   bystanders, or if the package would otherwise be over a year behind.
7. Undo the changes that were not needed (see `fewest_changes`).

The next draft of a plan mostly has one more requirement. It tries these decisions first.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

from packaging.specifiers import Specifier

from pinsmith.base import versions
from pinsmith.base.versions import public
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Resolution, Resolver, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.planner.fewest_changes import FewestChanges
from pinsmith.planner.newest import NEWEST, Newest, floor

ConstraintsByOwner = dict[str, list[Requirement]]

_MOVING = Origin(OriginKind.INSTALLED, "a bystander that has to move")
_VERY_OLD = timedelta(days=365)
_OPERATOR_FOR_FINAL_RELEASE = {"<=": "<", ">": ">="}


@dataclass(frozen=True)
class _Outcome:
    """A resolution, before the changes that were not needed are undone."""

    request: ResolveRequest  # with the constraints of the bystanders that stay, and the floors
    resolution: Resolution
    changing: frozenset[str]  # the installed packages that are known to change, go or break
    broken: frozenset[str]

    @property
    def moves(self) -> list[Requirement]:
        """The requirements that give bystanders another version."""
        return [each for each in self.request.requirements if each.origin == _MOVING]

    @property
    def floors(self) -> list[Requirement]:
        """The floors of the packages that were asked for by name."""
        return [each for each in self.request.constraints if each.origin == NEWEST]


class Bystanders:
    """Resolves around the bystanders of one case."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._resolver = index_session.resolver
        self._newest = Newest(case, index_session)
        self._fewest_changes = FewestChanges(case, index_session)
        self._outcomes: list[tuple[ResolveRequest, _Outcome]] = []

    def resolve(self, request: ResolveRequest, leaving: Collection[str]) -> Resolution:
        """Follow the steps at the top of this file. `leaving` names what is known to change or go."""
        outcome = self._as_before(request, leaving) or self._anew(request, leaving)
        self._outcomes.append((request, outcome))
        return self._fewest_changes.minimise(outcome.request, outcome.resolution, outcome.changing)

    def _as_before(self, request: ResolveRequest, leaving: Collection[str]) -> _Outcome | None:
        """Try what was decided for a looser request. If that still resolves, no better choice has opened."""
        looser = [outcome for earlier, outcome in self._outcomes if request.is_tighter_than(earlier)]
        if not looser:
            return None
        outcome = looser[-1]
        if not self._newest.wanted(request).keys() <= outcome.resolution.keys():
            return None
        changing = outcome.changing.union(leaving, must_change(self._case, request))
        staying = _installed_constraints(self._case, changing)
        constrained = _with_constraints(request.plus(outcome.moves, outcome.floors), staying)
        resolution = self._resolver.try_resolve(constrained)
        if resolution is None:
            return None
        return replace(outcome, request=constrained, resolution=resolution, changing=changing)

    def _anew(self, request: ResolveRequest, leaving: Collection[str]) -> _Outcome:
        """Steps 1 to 6."""
        outcome = self._around(request, leaving)
        behind = self._behind(request, outcome)
        if behind:
            floors = [floor(name, public(best)) for name, best in behind.items()]
            newer = self._around(request.plus(constraints=floors), leaving)
            is_very_old = any(
                self._newest.is_behind(name, outcome.resolution[name].version, best, _VERY_OLD)
                for name, best in behind.items()
            )
            if is_very_old or newer.broken <= outcome.broken:
                return newer
        return outcome

    def _around(self, request: ResolveRequest, leaving: Collection[str]) -> _Outcome:
        """Steps 1 to 5."""
        case, resolver = self._case, self._resolver
        changing = {*leaving, *must_change(case, request)}
        broken: set[str] = set()
        by_owner = _installed_constraints(case, changing)
        while True:
            constrained = _with_constraints(request, by_owner)
            resolution = resolver.try_resolve(constrained)
            if resolution is not None:
                break
            unconstrained = resolver.resolve(request)
            suspects = _suspects(by_owner, unconstrained)
            by_owner, left_out = self._put_back(request, by_owner, suspects)
            if not left_out:  # another round would be the same
                constrained, resolution = request, unconstrained
                break
            changing.update(left_out)
            for owner in left_out:
                if owner not in unconstrained:  # uv already chooses the version of one that is in the job
                    request = _with_moved(request, case.snapshot.packages[owner], resolver)
                    broken.add(owner)
        resolution, floors = self._newest.raised(constrained, resolution)
        broken -= resolution.keys()
        return _Outcome(
            constrained.plus(constraints=floors), resolution, frozenset(changing), frozenset(broken)
        )

    def _put_back(
        self, request: ResolveRequest, by_owner: ConstraintsByOwner, suspects: ConstraintsByOwner
    ) -> tuple[ConstraintsByOwner, list[str]]:
        """Step 4. Return the constraints that hold, and the owners that are left out."""
        holding = {owner: each for owner, each in by_owner.items() if owner not in suspects}
        left_out = []
        for owner, constraints in suspects.items():
            with_owner = holding | {owner: constraints}
            # With a single suspect, this is the request that has just failed.
            if len(suspects) > 1 and self._resolver.is_satisfiable(_with_constraints(request, with_owner)):
                holding = with_owner
            else:
                left_out.append(owner)
        return holding, left_out

    def _behind(self, request: ResolveRequest, outcome: _Outcome) -> dict[str, str]:
        """Find the user's packages that the bystanders keep from a recent release, each with its best one."""
        chosen = outcome.resolution
        names = self._newest.may_be_behind(request, chosen)
        if not names or not any(
            each.origin.kind is OriginKind.INSTALLED for each in outcome.request.constraints
        ):
            return {}
        free, _ = self._newest.raised(request, self._resolver.resolve(request))
        best = {name: free[name].version for name in names}
        return {
            name: best[name]
            for name in names
            if self._newest.is_behind(name, chosen[name].version, best[name])
        }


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
