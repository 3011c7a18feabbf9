"""Which releases a package has. uv is asked, so every index and setting of the user's counts."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile, zip_longest

from packaging.version import Version

from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.uv import Unsatisfiable

_CUTOFF = "--exclude-newer="


class Releases:
    """Only those with a wheel for the image: an old source release takes minutes to fail its build."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._known: dict[tuple[str, ...], Pin | None] = {}

    def newest(self, name: str, *clauses: str, before: datetime | None = None) -> Version | None:
        flags = [_CUTOFF + (before + timedelta(seconds=1)).isoformat()] if before else []
        return _version(self._find(name, clauses, flags))

    def oldest(self, name: str, *clauses: str) -> Version | None:
        return _version(self._find(name, (">0", *clauses), ["--resolution=lowest"]))

    def date(self, name: str, version: Version) -> datetime | None:
        pin = self._find(name, (f"=={version}",), [])
        return pin.file.uploaded if pin and pin.file else None

    def between(self, name: str, near: Version, far: Version) -> Version | None:
        """A release strictly between the two, at the end of a series: breaks come with the first of one."""
        low, high = sorted([near, far])
        inside = (f">{low}", f"<{high}")
        shared = _shared(low, high)
        below, above = ((*each.release[len(shared) :], 0)[0] for each in (low, high))
        middle = (below + above + 1) // 2

        def start(digit: int) -> str:
            return ".".join(map(str, [*shared, digit]))

        if far < near:
            found = (self.newest(name, *inside, f"<{start(digit)}") for digit in (middle, above))
            return next(filter(None, found), None) or self.oldest(name, *inside)
        found = (self.oldest(name, *inside, f">={start(digit)}") for digit in (middle, below + 1))
        return next(filter(None, found), None) or self.newest(name, *inside)

    def just_before(self, name: str, near: Version, far: Version) -> Version | None:
        """The last release before `near`'s series, which is where most breaks came in."""
        shared = _shared(far, near)
        start = ".".join(map(str, near.release[: len(shared) + 1]))
        return self.newest(name, f">{far}", f"<{start}") if far < near else None

    def _find(self, name: str, clauses: tuple[str, ...], flags: list[str]) -> Pin | None:
        requirement = name + ",".join(filter(None, clauses))
        key = (requirement, *flags)
        if key not in self._known:
            resolver = self._resolver
            has_cutoff = any(flag.startswith(_CUTOFF) for flag in flags)
            kept = [flag for flag in resolver.uv.flags if not (has_cutoff and flag.startswith(_CUTOFF))]
            uv = replace(resolver.uv, flags=(*kept, *flags, f"--only-binary={name}"))
            try:
                self._known[key] = (
                    Resolver(uv, resolver.snapshot, resolver.scratch).alone([requirement]).get(name)
                )
            except Unsatisfiable:
                self._known[key] = None
        return self._known[key]


def _version(pin: Pin | None) -> Version | None:
    version = Version(pin.version) if pin else None
    return Version(version.public) if version and not version.is_prerelease else None


def _shared(one: Version, other: Version) -> list[int]:
    pairs = zip_longest(one.release, other.release, fillvalue=0)
    return [digit for digit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
