"""Find which way the provider has to go, with the help of an index.

1. A version that the error or the source states needs no index.
2. The requirer was tested with the provider of its own day. Point at that release.
3. If a look into the provider's wheels finds the nearest one that has the name, point at that instead.
4. Do not advise a release of the requirer that does not exist.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Protocol

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.diagnosis.blame import Blame, BlameKind, Direction, Way
from pinsmith.source.module_index import ModuleIndex

# Returns the provider's nearest release in that direction whose source has what was asked for.
WheelLook = Callable[[Direction], Version | None]

_WORTH_ASKING = (
    BlameKind.MISSING_NAME,
    BlameKind.CHANGED_SIGNATURE,
    BlameKind.BINARY_MISMATCH,
    BlameKind.REFUSED_VERSION,
    BlameKind.INSIDE,
)


class Releases(Protocol):
    """What an index knows about the releases of packages."""

    def date(self, name: str, version: Version) -> datetime | None:
        """Return when a release was uploaded, if the index says."""

    def newest(self, name: str, *clauses: str, before: datetime | None = None) -> Version | None:
        """Return the newest release that meets the clauses, and that was uploaded by `before`."""


def needs_index(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return whether an index could say more than the blame does."""
    if blame.kind not in _WORTH_ASKING or blame.requirer == blame.provider:
        return False
    if blame.way and blame.way.is_sure and blame.way.specifier:
        return False
    return _installed(blame.provider, module_index) is not None


def better_ways(
    blame: Blame, releases: Releases, look: WheelLook, module_index: ModuleIndex
) -> Iterator[Way]:
    """Yield ways, each better than the last, so that the caller can stop when its time is up."""
    way = _better(blame.way, _by_date(blame, releases, module_index))
    if way:
        way = _with_requirer_checked(way, blame, releases, module_index)
        yield way
    for direction in _directions_to_look(way):
        release = look(direction)
        if release:
            reason = f"The source of {blame.provider} {release} is the nearest that has it."
            seen = Way(direction, reason, _from(release, direction))
            yield _with_requirer_checked(seen, blame, releases, module_index)
            return


def _by_date(blame: Blame, releases: Releases, module_index: ModuleIndex) -> Way | None:
    requirer, provider = blame.requirer or "", blame.provider or ""
    requirer_version = _installed(requirer, module_index)
    installed = _installed(provider, module_index)
    if requirer_version is None or installed is None:
        return None
    day = releases.date(requirer, requirer_version)
    if day is None:
        return None
    of_that_day = releases.newest(provider, before=day)
    if of_that_day is None or of_that_day == installed:
        return None
    direction = Direction.OLDER if of_that_day < installed else Direction.NEWER
    reason = (
        f"{requirer} {requirer_version} came out on {day:%Y-%m-%d}, when {provider} was at {of_that_day}."
    )
    return Way(direction, reason, _from(of_that_day, direction))


def _better(known: Way | None, dated: Way | None) -> Way | None:
    """A date is a guess too. It gives way to a declared range, and to a stated direction."""
    if known is None or dated is None:
        return known or dated
    if known.specifier or (known.is_sure and known.direction is not dated.direction):
        return known
    return dated


def _directions_to_look(way: Way | None) -> list[Direction]:
    if way is None:
        return list(Direction)
    if way.is_sure:
        return [way.direction]
    return [way.direction, way.direction.opposite]


def _with_requirer_checked(way: Way, blame: Blame, releases: Releases, module_index: ModuleIndex) -> Way:
    installed = _installed(blame.requirer, module_index)
    if not blame.requirer or installed is None or not releases.date(blame.requirer, installed):
        return way  # the index does not know it, so its silence proves nothing
    clause = f">{installed}" if way.direction is Direction.OLDER else f"<{installed}"
    return replace(way, requirer_can_move=releases.newest(blame.requirer, clause) is not None)


def _from(release: Version, direction: Direction) -> str:
    return f"<={release}" if direction is Direction.OLDER else f">={release}"


def _installed(name: str | None, module_index: ModuleIndex) -> Version | None:
    package = module_index.packages.get(name or "")
    if package is None or package.from_source_tree:
        return None
    return versions.version(package.public_version)
