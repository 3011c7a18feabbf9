"""Which way a package's version has to go."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from packaging.specifiers import SpecifierSet

from pinsmith.base import ranges, versions


class Direction(Enum):
    """Older or newer. The value is the word for messages and JSON."""

    OLDER = "older"
    NEWER = "newer"

    @property
    def opposite(self) -> Direction:
        """The other direction."""
        return Direction.NEWER if self is Direction.OLDER else Direction.OLDER


@dataclass(frozen=True)
class Way:
    """Where the provider has to go. Moving the requirer in the opposite direction may do as well."""

    direction: Direction
    reason: str  # a sentence that gives the evidence
    specifier: str = ""  # such as ">=1.10.1"; empty if only the direction is known
    is_sure: bool = False  # the error or the source states it
    requirer_can_move: bool = True  # False if the index has no release of it in the opposite direction


def into_range(installed: str, wanted: SpecifierSet, reason: str, is_sure: bool) -> Way | None:
    """Return the way from an installed version into a range, or None if it is there already."""
    if not wanted or versions.within(installed, wanted) or versions.version(installed) is None:
        return None
    direction = Direction.OLDER
    if ranges.overlap(wanted, SpecifierSet(f">{installed}")):
        direction = Direction.NEWER
    return Way(direction, reason, versions.spelled(wanted), is_sure)
