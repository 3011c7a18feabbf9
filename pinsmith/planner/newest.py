"""Take a new release of each package that is asked for by name.

uv prefers installed versions. To keep them it may take an application back by years, and say nothing.

1. Take the named packages that have to be added or replaced: the user's first, and then the profile's.
2. If the index has a newer release than uv chose, and no limit on that package forbids it, ask for a
   newer one. Repeat until uv finds none.
3. Give the package a floor, so that no later step takes it back.

The user's packages get the newest release that resolves. For a profile's, a recent one is enough.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.versions import public
from pinsmith.checks.case import Case
from pinsmith.index.catalog import Release
from pinsmith.index.resolver import Resolution, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement

RECENT = timedelta(days=30)  # a release is recent if the best one is at most this much newer
_BY_USER = (OriginKind.COMMAND_LINE, OriginKind.FILE, OriginKind.RECORDED)
_BY_JOB = (OriginKind.MODEL, OriginKind.PROJECT, OriginKind.PROFILE)
NEWEST = Origin(OriginKind.FLOOR, "the newest release that fits")


def named(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Pick the requirements by which the user, the project or the profile name a package, in that order."""
    kinds = (*_BY_USER, *_BY_JOB)
    picked = [requirement for requirement in requirements if requirement.origin.kind in kinds]
    return sorted(picked, key=lambda requirement: requirement.origin.kind not in _BY_USER)


def is_by_user(requirement: Requirement) -> bool:
    """Whether the user wrote the requirement."""
    return requirement.origin.kind in _BY_USER


def limits_on(name: str, request: ResolveRequest) -> list[Requirement]:
    """List what the request itself says about the version of one package."""
    overrides = [override for override in request.overrides if override.name == name]
    limits = (*(overrides or request.requirements), *request.constraints)
    return [limit for limit in limits if limit.name == name and limit.parsed.specifier]


def allows(limit: Requirement, release: Release) -> bool:
    """Whether the release is in the limit's range."""
    return limit.parsed.specifier.contains(release.version, prereleases=True)


class Newest:
    """Raises the named packages of one case."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._resolver = index_session.resolver
        self._catalog = index_session.catalog
        self._within: dict[tuple[str, frozenset[Requirement]], list[Release]] = {}

    def wanted(self, request: ResolveRequest) -> dict[str, Requirement]:
        """Step 1. Return the packages by name, each with the requirement that ranks it."""
        by_url = {each.name for each in (*request.requirements, *request.overrides) if each.parsed.url}
        wanted: dict[str, Requirement] = {}
        for requirement in named(request.requirements):
            name = requirement.name
            installed = self._case.snapshot.packages.get(name)
            is_met = installed and versions.satisfies(installed.version, requirement.parsed.specifier)
            must_change = not is_met or name in request.moving
            if must_change and name not in by_url and name not in request.held_names:
                wanted.setdefault(name, requirement)
        return wanted

    def taken_back(self, request: ResolveRequest, resolution: Resolution) -> list[str]:
        """Name the named packages that are installed, and that another package forces to an older release."""
        installed = self._case.snapshot.packages
        names = {requirement.name for requirement in named(request.requirements)}
        names = (names & installed.keys() & resolution.keys()) - self.wanted(request).keys()
        older = []
        for name in sorted(names - request.held_names - set(request.moving)):
            old, new = installed[name].parsed_version, versions.version(resolution[name].version)
            if old and new and new < old:
                older.append(name)
        return older

    def prefetch(self, requirements: Iterable[Requirement]) -> None:
        """Fetch the lists of releases that `prepared` will need."""
        applying = (each for each in requirements if self._case.graph.applies(each.parsed))
        wanted = self.wanted(ResolveRequest(tuple(applying)))
        # A vendor's build or a checkout may stay as it is, and then no index may be asked.
        unsure = {name for name, each in self._case.snapshot.packages.items() if each.label or each.url}
        self._catalog.fetch(wanted.keys() - self._case.knowledge.torch.family - unsure)

    def prepared(self, request: ResolveRequest) -> ResolveRequest:
        """Put the wanted packages first, since uv decides in that order. Keep uv off their old sources.

        To read an old source release, uv may download torch and run a build script for minutes.
        """
        wanted = self.wanted(request)
        self._catalog.fetch(wanted)
        first = list(wanted.values())
        others = [requirement for requirement in request.requirements if requirement not in first]
        wheels_only = [name for name in wanted if self._has_wheel_for_any_python(name, request)]
        return replace(request, requirements=(*first, *others), wheels_only=tuple(wheels_only))

    def raised(self, request: ResolveRequest, resolution: Resolution) -> tuple[Resolution, list[Requirement]]:
        """Steps 2 and 3, from a resolution of the request. Return the better one, and the floors."""
        floors: list[Requirement] = []
        for name, requirement in self.wanted(request).items():
            if name not in resolution:  # its marker does not hold here
                continue
            resolution = self._raise(requirement, request.plus(constraints=floors), resolution)
            lowest = public(resolution[name].version)
            if not is_by_user(requirement):
                lowest = self._oldest_recent(name, lowest)
            floors.append(floor(name, lowest))
        return resolution, floors

    def may_be_behind(self, request: ResolveRequest, resolution: Resolution) -> list[str]:
        """Name the user's packages that are not recent beside the newest release that the request allows."""
        names = []
        for name, requirement in self.wanted(request).items():
            allowed = self._allowed(name, request)
            if not is_by_user(requirement) or name not in resolution or not allowed:
                continue
            if self.is_behind(name, resolution[name].version, str(allowed[-1].version)):
                names.append(name)
        return names

    def is_behind(self, name: str, version: str, best: str, by: timedelta = RECENT) -> bool:
        """Whether a version came out more than this time before a higher one. False if that is not known."""
        days = {release.version: release.day for release in self._catalog.releases(name) or ()}
        day, best_day = days.get(public(version)), days.get(public(best))
        if day is None or best_day is None or public(version) >= public(best):
            return False
        return best_day - day > by

    def _raise(self, requirement: Requirement, request: ResolveRequest, best: Resolution) -> Resolution:
        name = requirement.name
        allowed = self._allowed(name, request)
        while True:
            version = public(best[name].version)
            newer = [release.version for release in allowed if release.version > version]
            if not newer:
                return best
            if not is_by_user(requirement) and version >= self._oldest_recent(name, newer[-1]):
                return best
            trial = self._resolver.try_resolve(request.plus(constraints=[floor(name, newer[0])]))
            # An override makes uv pass over some limits, so make sure that the loop gets on.
            if trial is None or public(trial[name].version) <= version:
                return best
            best = trial

    def _allowed(self, name: str, request: ResolveRequest) -> list[Release]:
        limits = frozenset(limits_on(name, request))
        if (name, limits) not in self._within:
            releases = self._catalog.releases(name) or []
            self._within[name, limits] = [
                release for release in releases if all(allows(limit, release) for limit in limits)
            ]
        return self._within[name, limits]

    def _oldest_recent(self, name: str, best: Version) -> Version:
        """Go back from the best release for as long as the releases are known to be recent."""
        releases = [release for release in self._catalog.releases(name) or () if release.version <= best]
        if not releases or releases[-1].version != best or releases[-1].day is None:
            return best
        earliest_day = releases[-1].day - RECENT
        oldest = best
        for release in reversed(releases):
            if release.day is None or release.day < earliest_day:
                break
            oldest = release.version
        return oldest

    def _has_wheel_for_any_python(self, name: str, request: ResolveRequest) -> bool:
        """Whether the best release that the request allows has a wheel that no Python is too new for."""
        allowed = self._allowed(name, request)
        if self._resolver.uv.wants_source or not allowed or allowed[-1].wheel is None:
            return False
        url = allowed[-1].wheel.url
        return url.endswith("-none-any.whl") or "-abi3-" in url


def floor(name: str, version: Version) -> Requirement:
    """Return the constraint that keeps a package from going below this version."""
    return Requirement(f"{name}>={version}", NEWEST)
