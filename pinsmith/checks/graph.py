"""Who needs what, with markers and extras applied as pip applies them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cache
from itertools import filterfalse
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement as ParsedRequirement
from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise
from pinsmith.image.snapshot import Snapshot

_EXTRA = re.compile(r"""\bextra\s*==\s*['"]([^'"]*)['"]""")
# Most lines are a name and a range, which need none of the requirement parser's time.
_PLAIN = re.compile(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])? *([<>=!~][\w.*+,<>=!~ ]*)? *", re.ASCII)
# Only an extra can bring such a line in. With an `or` in it, a marker has to be evaluated.
_OPTIONAL = re.compile(r""";(?!.* or )[^;]*\bextra *== *['"]""")
_marker = cache(Marker)
_BAD_MARKER = (ValueError, KeyError, RecursionError)  # a range that is not valid is a ValueError too


class Dependency(NamedTuple):
    requirer: str
    name: str
    versions: SpecifierSet
    extras: frozenset[str]

    def __str__(self) -> str:
        return self.name + versions.spelled(self.versions)


class Graph:
    """Metadata is parsed as it is reached: most lines belong to extras that nothing asks for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.packages = snapshot.packages
        self.unreadable: dict[str, str] = {}  # package -> a line of its metadata that does not parse
        self._environment = snapshot.python.markers
        self._needs: dict[tuple[str, str], list[Dependency]] = {}
        self._met: dict[tuple[str, int], bool] = {}
        self._holds: dict[tuple[str, str], bool] = {}

    def applies(self, requirement: ParsedRequirement) -> bool:
        """Whether the marker of a user's requirement holds in the image."""
        if requirement.marker is None:
            return True
        try:
            return self._marker_holds(str(requirement.marker), "")
        except _BAD_MARKER:
            message = f"the marker of {requirement.name} cannot be evaluated here: {requirement.marker}"
            raise BadInput(message, "Correct the marker, or remove it.") from None

    def is_met(self, dependency: Dependency) -> bool:
        package = self.packages.get(dependency.name)
        if package is None:
            return False
        key = (package.version, id(dependency.versions))  # ranges are shared, and slow to hash
        if key not in self._met:
            self._met[key] = versions.satisfies(package.version, dependency.versions)
        return self._met[key]

    def walk(self, roots: Iterable[tuple[str, str]], avoid: Collection[str] = ()) -> list[Dependency]:
        """Every need that these (package, extra) pairs lead to. Those of `avoid` are not followed."""
        queue = list(dict.fromkeys(roots))
        seen = set(queue)
        found: list[Dependency] = []
        for name, extra in queue:
            if name in avoid:
                continue
            for dependency in self.dependencies(name, extra):
                found.append(dependency)
                for pair in [(dependency.name, each) for each in ("", *sorted(dependency.extras))]:
                    if pair not in seen:
                        seen.add(pair)
                        queue.append(pair)
        return found

    def dependencies(self, name: str, extra: str = "") -> list[Dependency]:
        """What a package needs by itself or, given an extra, what that extra adds."""
        if (name, extra) not in self._needs:
            package = self.packages.get(name)
            lines = package.requires or () if package else ()
            if not extra:
                lines = tuple(filterfalse(_OPTIONAL.search, lines))
            self._needs[name, extra] = [
                dependency for line in lines if (dependency := self._need(name, line, extra))
            ]
        return self._needs[name, extra]

    def _need(self, requirer: str, line: str, extra: str) -> Dependency | None:
        text, marker = versions.split_marker(line)
        if extra and extra not in map(normalise, _EXTRA.findall(marker)):
            return None
        try:
            is_settled = not marker or (extra and _EXTRA.fullmatch(marker))
            if not is_settled and not self._marker_holds(marker, extra):
                return None
            if plain := _PLAIN.fullmatch(text):
                return Dependency(
                    requirer, versions.name_in(text), versions.specifier(plain[1] or ""), frozenset()
                )
            requirement = versions.requirement(text.strip())
        except _BAD_MARKER:
            requirement = None
        if requirement is None:
            self.unreadable.setdefault(requirer, line)
            return None
        extras = frozenset(map(normalise, requirement.extras))
        return Dependency(requirer, normalise(requirement.name), requirement.specifier, extras)

    def _marker_holds(self, marker: str, extra: str) -> bool:
        if (marker, extra) not in self._holds:
            self._holds[marker, extra] = _marker(marker).evaluate({**self._environment, "extra": extra})
        return self._holds[marker, extra]
