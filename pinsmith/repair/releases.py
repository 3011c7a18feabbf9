"""Look up the releases of a package. uv is asked, so every index and setting of the user's counts."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import zip_longest

from packaging.version import Version

from pinsmith.index import contents
from pinsmith.index.contents import Contents
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.uv import Unsatisfiable
from pinsmith.index.web import Web

_CUTOFF = "--exclude-newer="
_MOST_OPEN_WHEELS = 16  # each may be held in memory


class Releases:
    """The releases that have a wheel for the image. An old source release takes minutes to fail its build."""

    def __init__(self, resolver: Resolver, web: Web | None = None) -> None:
        """Without `web`, no release's files can be read."""
        self._resolver = resolver
        self._web = web
        self._pins: dict[tuple[str, Version], Pin] = {}  # every release that uv has named
        self._contents: dict[tuple[str, Version], Contents | None] = {}
        self._answers: dict[tuple[str, ...], Pin | None] = {}

    def newest(self, name: str, *clauses: str, before: datetime | None = None) -> Version | None:
        """Return the newest release that meets the clauses, and that was uploaded by `before`."""
        flags = []
        if before:
            flags.append(_CUTOFF + (before + timedelta(seconds=1)).isoformat())
        return _final_version(self._find(name, clauses, flags))

    def oldest(self, name: str, *clauses: str) -> Version | None:
        """Return the oldest release that meets the clauses."""
        return _final_version(self._find(name, (">0", *clauses), ["--resolution=lowest"]))

    def date(self, name: str, version: Version) -> datetime | None:
        """Return when a release was uploaded, if the index says."""
        pin = self._pin(name, version)
        if pin is None or pin.file is None:
            return None
        return pin.file.uploaded

    def contents(self, name: str, version: Version) -> Contents | None:
        """Return the files in a release's wheel, or None if it cannot be opened."""
        key = (name, version)
        if key not in self._contents:
            if len(self._contents) >= _MOST_OPEN_WHEELS:
                del self._contents[next(iter(self._contents))]
            self._contents[key] = self._open(name, version)
        return self._contents[key]

    def between(self, name: str, near: Version, far: Version) -> Version | None:
        """Return a release strictly between the two, about halfway, or None if they are neighbours.

        uv gives no list of releases, so this halves the first digit in which the two differ.
        From 1.2.3 and 1.8.0 it asks for a release beside 1.5, on the side of `far`.
        If there is none, it asks beside the series nearest to `near`, and then for any release.
        """
        low, high = sorted([near, far])
        inside = (f">{low}", f"<{high}")
        shared = _shared_digits(low, high)
        low_digit, high_digit = _digit(low, len(shared)), _digit(high, len(shared))
        middle_digit = (low_digit + high_digit + 1) // 2

        if far < near:
            for digit in (middle_digit, high_digit):
                release = self.newest(name, *inside, f"<{_dotted(*shared, digit)}")
                if release:
                    return release
            return self.oldest(name, *inside)
        for digit in (middle_digit, low_digit + 1):
            release = self.oldest(name, *inside, f">={_dotted(*shared, digit)}")
            if release:
                return release
        return self.newest(name, *inside)

    def before_series(self, name: str, near: Version, far: Version) -> Version | None:
        """Return the last release before `near`'s series, on the way down to `far`."""
        if far >= near:
            return None
        digits = near.release[: len(_shared_digits(far, near)) + 1]
        return self.newest(name, f">{far}", f"<{_dotted(*digits)}")

    def _open(self, name: str, version: Version) -> Contents | None:
        pin = self._pin(name, version)
        if pin is None or not pin.wheels or self._web is None:
            return None
        try:
            return contents.of_wheel(pin.wheels[0], self._web)
        except OSError:
            return None

    def _pin(self, name: str, version: Version) -> Pin | None:
        return self._pins.get((name, version)) or self._find(name, (f"=={version}",), [])

    def _find(self, name: str, clauses: tuple[str, ...], flags: list[str]) -> Pin | None:
        requirement = name + ",".join(clause for clause in clauses if clause)
        key = (requirement, *flags)
        if key not in self._answers:
            pin = self._answers[key] = self._resolve(name, requirement, flags)
            version = _final_version(pin)
            if pin and version:
                self._pins.setdefault((name, version), pin)
        return self._answers[key]

    def _resolve(self, name: str, requirement: str, flags: list[str]) -> Pin | None:
        resolver = self._resolver
        users_flags = list(resolver.uv.flags)
        if any(flag.startswith(_CUTOFF) for flag in flags):  # uv refuses two cutoffs
            users_flags = [flag for flag in users_flags if not flag.startswith(_CUTOFF)]
        uv = replace(resolver.uv, flags=(*users_flags, *flags, f"--only-binary={name}"))
        try:
            return Resolver(uv, resolver.snapshot, resolver.scratch).alone([requirement]).get(name)
        except Unsatisfiable:
            return None


def series(version: Version) -> tuple[int, ...]:
    """Return the digits that change in a breaking release: 2 of 2.3.1, but 0.18 of 0.18.2."""
    if version.major == 0:
        return version.release[:2]
    return version.release[:1]


def _final_version(pin: Pin | None) -> Version | None:
    """Return the pin's version without its build label. A pre-release counts as no release."""
    if pin is None:
        return None
    version = Version(pin.version)
    if version.is_prerelease:
        return None
    return Version(version.public)


def _shared_digits(one: Version, other: Version) -> list[int]:
    shared = []
    for digit, other_digit in zip_longest(one.release, other.release, fillvalue=0):
        if digit != other_digit:
            break
        shared.append(digit)
    return shared


def _digit(version: Version, position: int) -> int:
    return version.release[position] if position < len(version.release) else 0


def _dotted(*digits: int) -> str:
    return ".".join(map(str, digits))
