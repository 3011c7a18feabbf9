"""Questions about version ranges that need no index."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pinsmith.base import versions

_MOST_CLAUSES = 100  # the work grows with their square, so a longer range is left to the resolver
_MOST_BUMPS = 6  # only so many of a bound's last numbers are raised, so that a huge version stays cheap


def overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    """Return whether some version could lie in both ranges. If that cannot be told, return True.

    1. The versions that both ranges accept, if there are any, start at zero or at one of their bounds.
    2. So it is enough to try zero, each bound, and a few versions just above each bound.
    """
    bounds = [clause.version.removesuffix(".*") for clause in (*first, *second)]
    if len(bounds) > _MOST_CLAUSES:
        return True
    candidates = ["0"]
    for bound in bounds:
        parsed = versions.version(bound)
        if parsed is None:
            return True
        candidates += [bound, parsed.base_version, *_just_above(parsed)]
    return any(_accepts(first, version) and _accepts(second, version) for version in candidates)


def has_cap(wanted: SpecifierSet) -> bool:
    """Return whether a range has an upper bound."""
    return any(clause.operator in ("==", "===", "~=", "<", "<=") for clause in wanted)


def _accepts(wanted: SpecifierSet, version: str) -> bool:
    return versions.satisfies(version, wanted) or versions.within(version, wanted)


def _just_above(bound: Version) -> Iterator[str]:
    """For 1.2, yield 2, 1.3, 1.2.1, 1.2.0.1 and 1.2.0.0.1, each in the bound's epoch."""
    release = (*bound.release, 0, 0, 0)
    for position in range(len(release))[-_MOST_BUMPS:]:
        bumped = (*release[:position], release[position] + 1)
        yield f"{bound.epoch}!" + ".".join(map(str, bumped))
