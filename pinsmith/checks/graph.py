"""The dependencies between installed packages, with markers and extras applied as pip applies them."""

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
# The gate reads thousands of lines. Most are a name and a range, and skip the slow requirement parser.
_PLAIN = re.compile(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])? *([<>=!~][\w.*+,<>=!~ ]*)? *", re.ASCII)
# A line that only an extra brings in. A marker with an `or` in it does not match: it has to be evaluated.
_OPTIONAL = re.compile(r""";(?!.* or )[^;]*\bextra *== *['"]""")
_marker = cache(Marker)
_BAD_METADATA = (ValueError, KeyError, RecursionError)  # a range that is not valid is a ValueError too


class Dependency(NamedTuple):
    """One requirement that an installed package declares."""

    requirer: str
    name: str
    versions: SpecifierSet
    extras: frozenset[str]

    def __str__(self) -> str:
        return self.name + versions.spelled(self.versions)


class Graph:
    """The dependencies of the installed packages.

    Metadata is parsed only when it is reached, since most lines belong to extras that nothing asks for.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.packages = snapshot.packages
        self.unreadable: dict[str, str] = {}  # package -> a line of its metadata that does not parse
        self._environment = snapshot.python.markers
        self._dependencies: dict[tuple[str, str], list[Dependency]] = {}
        self._met: dict[tuple[str, int], bool] = {}
        self._marker_results: dict[tuple[str, str], bool] = {}

    def applies(self, requirement: ParsedRequirement) -> bool:
        """Return whether the marker of a user's requirement holds in the image."""
        if requirement.marker is None:
            return True
        try:
            return self._marker_holds(str(requirement.marker), "")
        except _BAD_METADATA:
            message = f"the marker of {requirement.name} cannot be evaluated here: {requirement.marker}"
            raise BadInput(message, "Correct the marker, or remove it.") from None

    def pinned_by(self, name: str) -> set[str]:
        """Name a package and those that it pins, as torch does its CUDA libraries. They move together."""
        names = {name}
        for dependency in self.walk([(name, "")]):
            if dependency.requirer in names and any(
                clause.operator == "==" for clause in dependency.versions
            ):
                names.add(dependency.name)
        return names

    def is_met(self, dependency: Dependency) -> bool:
        """Return whether the package is installed in a version that the dependency accepts."""
        package = self.packages.get(dependency.name)
        if package is None:
            return False
        key = (
            package.version,
            id(dependency.versions),
        )  # equal ranges are one cached object, and slow to hash
        if key not in self._met:
            self._met[key] = versions.satisfies(package.version, dependency.versions)
        return self._met[key]

    def walk(self, roots: Iterable[tuple[str, str]], avoid: Collection[str] = ()) -> list[Dependency]:
        """Return every dependency that these (package, extra) pairs lead to, nearest first.

        The dependencies of the packages in `avoid` are not followed.
        """
        queue = list(dict.fromkeys(roots))
        seen = set(queue)
        reached: list[Dependency] = []
        for name, extra in queue:  # the queue grows while we read it
            if name in avoid:
                continue
            for dependency in self.dependencies(name, extra):
                reached.append(dependency)
                for next_extra in ("", *sorted(dependency.extras)):
                    pair = (dependency.name, next_extra)
                    if pair not in seen:
                        seen.add(pair)
                        queue.append(pair)
        return reached

    def dependencies(self, name: str, extra: str = "") -> list[Dependency]:
        """Return what a package needs by itself or, given an extra, what that extra adds."""
        if (name, extra) not in self._dependencies:
            self._dependencies[name, extra] = self._read_dependencies(name, extra)
        return self._dependencies[name, extra]

    def _read_dependencies(self, name: str, extra: str) -> list[Dependency]:
        package = self.packages.get(name)
        if package is None or package.requires is None:
            return []
        lines: Iterable[str] = package.requires
        if not extra:
            lines = filterfalse(_OPTIONAL.search, lines)
        dependencies = []
        for line in lines:
            text, marker = versions.split_marker(line)
            try:
                if self._line_applies(marker, extra):
                    dependencies.append(_parse_dependency(name, text))
            except _BAD_METADATA:
                self.unreadable.setdefault(name, line)
        return dependencies

    def _line_applies(self, marker: str, extra: str) -> bool:
        """Return whether a line with this marker belongs to the extra, and holds in the image."""
        if not extra:
            return not marker or self._marker_holds(marker, extra)
        if extra not in map(normalise, _EXTRA.findall(marker)):
            return False
        if _EXTRA.fullmatch(marker):  # the extra is its only condition
            return True
        return self._marker_holds(marker, extra)

    def _marker_holds(self, marker: str, extra: str) -> bool:
        if (marker, extra) not in self._marker_results:
            environment = {**self._environment, "extra": extra}
            self._marker_results[marker, extra] = _marker(marker).evaluate(environment)
        return self._marker_results[marker, extra]


def _parse_dependency(requirer: str, text: str) -> Dependency:
    """Parse a line of Requires-Dist without its marker. Raises ValueError if it is not valid."""
    plain = _PLAIN.fullmatch(text)
    if plain:
        return Dependency(requirer, versions.name_in(text), versions.specifier(plain[1] or ""), frozenset())
    requirement = versions.requirement(text.strip())
    if requirement is None:
        raise ValueError(text)
    extras = frozenset(map(normalise, requirement.extras))
    return Dependency(requirer, normalise(requirement.name), requirement.specifier, extras)
