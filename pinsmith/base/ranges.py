"""Questions about version ranges that need no index."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions

_MOST_CLAUSES = 100  # the work grows with their square, so a longer range is left to the resolver
_LAST_NUMBERS = 6  # of a bound: those that are raised to find a version just above it


def overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    """Whether any version could lie in both. If one does, so does one at or just above some bound."""
    bounds = [clause.version.removesuffix(".*") for clause in (*first, *second)]
    if len(bounds) > _MOST_CLAUSES or any(versions.version(bound) is None for bound in bounds):
        return True
    candidates = ["0", *(candidate for bound in bounds for candidate in _around(bound))]
    return any(_admits(first, each) and _admits(second, each) for each in candidates)


def has_cap(wanted: SpecifierSet) -> bool:
    return any(clause.operator in ("==", "===", "~=", "<", "<=") for clause in wanted)


def _admits(wanted: SpecifierSet, version: str) -> bool:
    return versions.satisfies(version, wanted) or versions.within(version, wanted)


def _around(bound: str) -> Iterator[str]:
    parsed = versions.version(bound)
    assert parsed is not None
    release = (*parsed.release, 0, 0, 0)
    yield bound
    yield parsed.base_version
    for length in range(len(release))[-_LAST_NUMBERS:]:
        yield f"{parsed.epoch}!" + ".".join(map(str, (*release[:length], release[length] + 1)))
