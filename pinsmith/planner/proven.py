"""Resolve so that no package is added or moved beyond its proven version, unless it has to be.

1. Give each proven package a cap: `name<=version`. A newer version that is installed is its own cap.
2. Resolve with all the caps. If that gives only proven and installed versions, go to step 5.
3. Resolve with no cap. Only the caps that this free resolution breaks can be in the way.
4. Put those back, half of them at a time. A cap stays out if nothing resolves with it, or if it brings a
   source build or a much older release of something.
5. Resolve around the bystanders, with the caps that hold.
6. If a newer installed version had to move, lower its cap to the proven version. Go back to step 2.

`--upgrade` and `--upgrade-package` take caps away, and let uv replace the installed version too.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from packaging.version import Version

from pinsmith.base import bisection, versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.base.versions import public
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolution, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.knowledge import proven, stacks
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.proven import ProvenSet
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.stacks import Stack
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.bystanders import Bystanders
from pinsmith.planner.fewest_changes import is_much_older, is_recent, is_same

_OLD_AFTER_DAYS = 90
_MOST_NAMED = 8  # packages in one note


class Preference:
    """The preference of one case for its proven versions."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._index_session = index_session
        self._resolver = index_session.resolver
        self._installed = case.snapshot.packages
        self._bystanders = Bystanders(case, index_session)

    @property
    def wants_newer(self) -> bool:
        """Whether the index must be asked even if the image already meets the request."""
        session = self._index_session
        return session.upgrade or not session.upgrade_packages.isdisjoint(self._installed)

    @cached_property
    def _proven(self) -> dict[str, Proven]:
        return _proven_versions(self._case, self._index_session)

    def resolve(
        self, request: ResolveRequest, leaving: Collection[str]
    ) -> tuple[Resolution, list[Requirement]]:
        """Follow the steps at the top of this file, or raise Unsatisfiable.

        Return the resolution, and the constraints that explain it: the caps that held, and the upgrades.
        """
        request = replace(request, upgrades=self._upgrades(request))
        names = sorted(self._proven.keys() - _decided_names(request))
        moved: set[str] = set()
        while True:
            caps = self._caps_that_hold(request, [self._cap(name, name in moved) for name in names])
            capped = request.plus(constraints=caps)
            resolution = self._bystanders.resolve(capped, {*leaving, *request.upgrades})
            newly_moved = {cap.name for cap in caps if self._can_go_lower(cap.name, resolution)} - moved
            if not newly_moved:
                proven_caps = [cap for cap in caps if cap == self._cap(cap.name, is_moved=True)]
                return resolution, [*proven_caps, *self._upgrade_floors(request, resolution)]
            moved |= newly_moved

    def _cap(self, name: str, is_moved: bool) -> Requirement:
        proven = self._proven[name]
        highest = proven.version
        if name in self._installed and not is_moved:
            highest = max(highest, public(self._installed[name].version))
        return Requirement(f"{name}<={highest}", Origin(OriginKind.PROVEN, str(proven.source)))

    def _caps_that_hold(self, request: ResolveRequest, caps: list[Requirement]) -> list[Requirement]:
        """Steps 2 to 4."""
        if not caps:
            return caps
        capped = self._try(request, caps)
        if capped is not None and not any(self._may_be_worse(pin, request) for pin in capped.values()):
            return caps
        free = self._resolver.resolve(request) if capped is None else self._try(request, [])
        if free is None:
            return caps
        in_the_way = [cap for cap in caps if _breaks(free, cap)]
        harmless = [cap for cap in caps if not _breaks(free, cap)]

        def can_hold(chosen: list[Requirement]) -> bool:
            # Always in one order, so that the resolver's cache helps.
            trial = self._try(request, [cap for cap in caps if cap in chosen])
            return trial is not None and not any(self._is_worse(pin, free, request) for pin in trial.values())

        holding = bisection.most(harmless, in_the_way, can_hold)
        return [cap for cap in caps if cap in holding]

    def _try(self, request: ResolveRequest, caps: Sequence[Requirement]) -> Resolution | None:
        try:
            return self._resolver.try_resolve(request.plus(constraints=caps))
        except BuildFailed:  # caps can send uv back to a release that no longer builds
            return None

    def _is_settled(self, pin: Pin, request: ResolveRequest) -> bool:
        """Whether nothing could be better than this pin: it is installed, or it is what was proven."""
        if pin.name in self._index_session.upgrade_packages:
            return False
        if pin.name in request.held_names or is_same(self._installed.get(pin.name), pin):
            return True
        proven = self._proven.get(pin.name)
        if proven is None or public(pin.version) != proven.version:
            return False
        # A source build was proven only for the set's own Python.
        return not pin.needs_build or proven.source.has_python(self._case.snapshot.python.version)

    def _may_be_worse(self, pin: Pin, request: ResolveRequest) -> bool:
        """Whether only the free resolution can tell. No release is much newer than a recent wheel."""
        if self._is_settled(pin, request):
            return False
        return pin.needs_build or pin.name in self._index_session.upgrade_packages or not is_recent(pin)

    def _is_worse(self, pin: Pin, free: Resolution, request: ResolveRequest) -> bool:
        """Whether the caps cost this package too much, compared with the free resolution."""
        other = free.get(pin.name)
        if other is None or self._is_settled(pin, request) or public(pin.version) >= public(other.version):
            return False
        if pin.name in self._index_session.upgrade_packages or (pin.needs_build and not other.needs_build):
            return True
        is_proven = pin.name in self._proven and public(pin.version) == self._proven[pin.name].version
        return not is_proven and is_much_older(pin, other)

    def _can_go_lower(self, name: str, resolution: Resolution) -> bool:
        """Whether the package moved to a version beyond the proven one, and no bystander needs that."""
        pin, proven = resolution.get(name), self._proven[name].version
        if pin is None or is_same(self._installed.get(name), pin) or public(pin.version) <= proven:
            return False
        for dependency in self._case.all_dependencies:
            if dependency.name != name or dependency.requirer in resolution:
                continue
            accepts_planned = versions.satisfies(pin.version, dependency.versions)
            if accepts_planned and not versions.satisfies(str(proven), dependency.versions):
                return False
        return True

    def _upgrades(self, request: ResolveRequest) -> tuple[str, ...]:
        """Name the installed packages of the job that the user wants newer."""
        if not self.wants_newer:
            return ()
        names = (self._resolver.resolve(request).keys() & self._installed.keys()) - _decided_names(request)
        if not self._index_session.upgrade:
            names &= self._index_session.upgrade_packages
        return tuple(sorted(names))

    def _upgrade_floors(self, request: ResolveRequest, resolution: Resolution) -> list[Requirement]:
        """Write each upgrade as a constraint, from which its change takes its reason."""
        flag = "--upgrade" if self._index_session.upgrade else "--upgrade-package"
        floors = []
        for name in request.upgrades:
            old = public(self._installed[name].version)
            if name in resolution and public(resolution[name].version) > old:
                text = f"{name}>={public(resolution[name].version)}"
                floors.append(Requirement(text, Origin(OriginKind.COMMAND_LINE, flag)))
        return floors


def _decided_names(request: ResolveRequest) -> set[str]:
    """Name the packages whose version is not uv's to choose: those that are held, or given by a URL."""
    by_url = {each.name for each in (*request.requirements, *request.overrides) if each.parsed.url}
    return by_url | request.held_names


def notes(
    case: Case, request: ResolveRequest, resolution: Resolution, pins: Resolution, session: IndexSession
) -> list[str]:
    """Say how the changes in `pins` follow the proven sets, and which `--upgrade-package` had no effect."""
    decided = _decided_names(request)
    lines = _notes_on_sets(case, pins, decided, session)
    kept = sorted(session.upgrade_packages & decided - pins.keys())
    if kept:
        lines.append(f"--upgrade-package does not move {listed(kept)}. To move it, ask for a version.")
    outside = sorted(session.upgrade_packages - resolution.keys() - decided)
    if outside:
        lines.append(f"--upgrade-package has no effect on {listed(outside)}, which the job does not need.")
    return lines


def _breaks(resolution: Resolution, cap: Requirement) -> bool:
    pin = resolution.get(cap.name)
    return pin is not None and not versions.satisfies(pin.version, cap.parsed.specifier)


@dataclass(frozen=True)
class Proven:
    """The proven version of one package. It has no build label, since the build follows torch."""

    version: Version
    source: ProvenSet


def _proven_versions(case: Case, index_session: IndexSession) -> dict[str, Proven]:
    """Return the versions that a plan prefers. Where two stacks have a package, the first leads."""
    if index_session.upgrade:
        return {}
    preferred: dict[str, Proven] = {}
    for profile in _profiles(case):
        nearest = _nearest_set(case, profile, index_session.as_of)
        if nearest is None:
            continue
        for name, text in nearest.packages.items():
            preferred.setdefault(name, Proven(public(text), nearest))
    return {name: each for name, each in preferred.items() if name not in index_session.upgrade_packages}


def _profiles(case: Case) -> list[Profile]:
    """Return the goal's profile or, if it has none, the shipped profile of each stack that is asked for."""
    if case.goal.profile:
        return [case.goal.profile]
    return [profile for stack in case.asked_stacks for profile in _best_of_stack(case, stack)]


def _best_of_stack(case: Case, stack: Stack) -> list[Profile]:
    """Take the profile that fits the most installed packages; in a tie, the one named as the stack."""

    def misfit(profile: Profile) -> tuple[int, bool]:
        installed = [window for window in profile.windows.values() if window.name in case.snapshot.packages]
        outside = [window for window in installed if not case.matches(window.name + window.versions)]
        return len(outside), profile.name != stack.name

    return sorted(stacks.profiles_of([stack]), key=misfit)[:1]


def _nearest_set(case: Case, profile: Profile, as_of: date | None) -> ProvenSet | None:
    """Prefer a set with the image's torch, and then one with its Python."""
    installed = case.snapshot.packages.get(TORCH)
    torch = installed.version if installed else profile.torch_install
    sets = [each for each in proven.usable_sets(profile) if as_of is None or each.day <= as_of]
    python = case.snapshot.python.version
    return max(sets, key=lambda each: (each.has_torch(torch), each.has_python(python)), default=None)


def _notes_on_sets(
    case: Case, pins: Mapping[str, Pin], decided: Collection[str], index_session: IndexSession
) -> list[str]:
    """Name the sets that these changes follow, and each difference. No set bears on `decided` packages."""
    if not pins:
        return []
    preferred = _proven_versions(case, index_session)
    preferred = {name: each for name, each in preferred.items() if name in pins and name not in decided}
    differing = {name: each for name, each in preferred.items() if public(pins[name].version) != each.version}
    unavailable = _unavailable(differing, index_session)

    sources = {each.source.profile: each.source for each in preferred.values()}
    lines = [_following(source) for source in sources.values()]
    for name, why in sorted(unavailable.items()):
        lines.append(
            f"The proven {name} {differing[name].version} {why}, so the plan has {pins[name].version}."
        )
    available = {name: each for name, each in differing.items() if name not in unavailable}
    return lines + _differences(available, pins)


def _differences(differing: Mapping[str, Proven], pins: Mapping[str, Pin]) -> list[str]:
    newer: list[str] = []
    older: list[str] = []
    for name, each in sorted(differing.items()):
        side = newer if public(pins[name].version) > each.version else older
        side.append(f"{name} {pins[name].version} (proven: {each.version})")
    titles = {
        "Newer than proven, because the request, torch or Python needs it": newer,
        "Older than proven, to suit the request or what is installed": older,
    }
    return [f"{title}: {listed(named, _MOST_NAMED)}." for title, named in titles.items() if named]


def _following(source: ProvenSet) -> str:
    """Say which set is followed, how little it shows if it ran no real step, and its age if it is old."""
    scope = "" if source.jobs else " (imports only)"
    age = (date.today() - source.day).days
    if age > _OLD_AFTER_DAYS:
        return f"Versions follow {source}{scope}. It is {age} days old; --upgrade takes newer releases."
    return f"Versions follow {source}{scope}."


def _unavailable(wanted: Mapping[str, Proven], index_session: IndexSession) -> dict[str, str]:
    """Find the proven versions that are yanked or absent."""
    exact = {name: f"{name}=={each.version}" for name, each in wanted.items()}
    why = {}
    with suppress(OperationFailed):  # a note is not worth a failed plan
        absent = exact.keys() - index_session.resolver.available(list(exact.values())).keys()
        why = dict.fromkeys(absent, "is not on the index for this Python")
    for name, text in exact.items():
        if text in index_session.uv.indexes.yanked:
            why[name] = "was yanked"
    return why
