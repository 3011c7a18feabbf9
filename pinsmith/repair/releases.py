"""The releases of a package that a repair may take, and the search for the nearest one that fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import lru_cache, partial

from packaging.version import Version

from pinsmith.diagnosis.blame import Direction
from pinsmith.image.snapshot import Package
from pinsmith.index import contents
from pinsmith.index.catalog import Release
from pinsmith.index.contents import Contents
from pinsmith.index.session import IndexSession

_RECENT = timedelta(days=3 * 365)
_MOST_OPEN_WHEELS = 16  # each may be held in memory


class Releases:
    """The releases that have a wheel for the image."""

    def __init__(self, session: IndexSession) -> None:
        self._session = session
        self.contents = lru_cache(_MOST_OPEN_WHEELS)(self._open)

    def beyond(self, name: str, start: Version, direction: Direction) -> list[Version]:
        """Return the releases on one side of `start`, the nearest first."""
        versions = [release.version for release in self._session.catalog.installable(name)]
        if direction is Direction.NEWER:
            return [version for version in versions if version > start]
        return [version for version in reversed(versions) if version < start]

    def recent(self, name: str, start: Version, direction: Direction) -> list[Version]:
        """The same, without those that are years older. Only sure evidence leads that far back."""
        day = self.date(name, start)
        oldest = self.of_day(name, day - _RECENT) if day else None
        return [version for version in self.beyond(name, start, direction) if not oldest or version >= oldest]

    def date(self, name: str, version: Version) -> datetime | None:
        """Return when a release came out, if the index says. A yanked one has the date of the last."""
        releases = self._all(name)
        earlier = [release for release in releases if release.version <= version]
        if not earlier or version > releases[-1].version:
            return None
        return earlier[-1].uploaded

    def of_day(self, name: str, day: datetime) -> Version | None:
        """Return the release that was the newest on a day."""
        releases = self._session.catalog.installable(name)
        versions = [release.version for release in releases if release.uploaded and release.uploaded <= day]
        return versions[-1] if versions else None

    def package(self, name: str, version: Version) -> Package | None:
        """Return a release with what it requires, if its wheel tells that without a download."""
        pins = [each.pin for each in self._session.catalog.installable(name) if each.version == version]
        return next(iter(self._session.metadata.of_wheels(pins).values()), None)

    def open_together(self, name: str, versions: Sequence[Version]) -> None:
        """Open some wheels at the same time. Each takes a few round trips to the index."""
        with ThreadPoolExecutor(_MOST_OPEN_WHEELS // 2) as pool:
            list(pool.map(partial(self.contents, name), versions[: _MOST_OPEN_WHEELS // 2]))

    def for_other_pythons(self, name: str) -> list[Release]:
        """Return the releases that have wheels, but none for the image. The newest comes first."""
        installable = {release.version for release in self._session.catalog.installable(name)}
        return [each for each in reversed(self._all(name)) if each.wheel and each.version not in installable]

    def _all(self, name: str) -> list[Release]:
        return self._session.catalog.releases(name) or self._session.catalog.installable(name)

    def _open(self, name: str, version: Version) -> Contents | None:
        """Return the files in a release's wheel, or None if it cannot be opened."""
        for release in (*self._session.catalog.installable(name), *self._all(name)):
            if release.version == version and release.wheel:
                try:
                    return contents.of_wheel(release.wheel, self._session.web)
                except OSError:
                    break
        return None


def series(version: Version) -> tuple[int, ...]:
    """Return the digits that change in a breaking release: 2 of 2.3.1, but 0.18 of 0.18.2."""
    if version.major == 0:
        return version.release[:2]
    return version.release[:1]


def samples(ordered: Sequence[Version]) -> list[Version]:
    """Return a few releases, ever further apart. A name may be in the middle ones only."""
    minors = [ordered[place] for place in _starts_of_minors(ordered)]
    picked = [minors[2**power - 1] for power in range(len(minors).bit_length())]
    other_series = [version for version in ordered if series(version) != series(ordered[0])]
    chosen = {*picked, *other_series[:1], *ordered[-1:]}
    return [version for version in ordered if version in chosen]


def nearest(
    ordered: Sequence[Version], fits: Callable[[Version], bool], probes: Sequence[Version]
) -> Version | None:
    """Return the first of the ordered releases that fits, without asking about most of them.

    1. Go through the probes until one fits.
    2. Halve the gap between it and the probe before, until they are neighbours.
    """
    near = -1
    for probe in probes:
        far = ordered.index(probe)
        if fits(probe):
            break
        near = far
    else:
        return None
    while far - near > 1:
        middle = _between(ordered, near, far)
        if fits(ordered[middle]):
            far = middle
        else:
            near = middle
    return ordered[far]


def _between(ordered: Sequence[Version], near: int, far: int) -> int:
    """Most changes come with a new series or minor version, so look at those borders first."""
    if series(ordered[far]) != series(ordered[far - 1]):
        return far - 1
    starts = _starts_of_minors(ordered)
    inside = [place for place in starts if near < place < far]
    if inside:
        return inside[len(inside) // 2]
    if far in starts:
        return far - 1
    return (near + far) // 2


def _starts_of_minors(ordered: Sequence[Version]) -> list[int]:
    """Return the places at which another minor version begins."""
    minors = [version.release[:2] for version in ordered]
    return [place for place, minor in enumerate(minors) if place == 0 or minor != minors[place - 1]]
