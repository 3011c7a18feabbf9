"""Blame: which package asked for something, and which package failed to provide it, and which way to go."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.diagnosis.failure import Frame, Raised
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.knowledge.symptoms import SystemLibrary

PYTHON = "python"  # the provider of the standard library, and of Python's own compiled symbols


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
    if versions.overlap(wanted, SpecifierSet(f">{installed}")):
        direction = Direction.NEWER
    return Way(direction, reason, versions.spelled(wanted), is_sure)


class BlameKind(Enum):
    """What went wrong."""

    MISSING_MODULE = auto()  # no installed package provides the module
    MISSING_NAME = auto()  # the provider is there, but lacks a name or a submodule
    CHANGED_SIGNATURE = auto()
    BINARY_MISMATCH = auto()
    REFUSED_VERSION = auto()  # one package says that another is too old or too new
    INSIDE = auto()  # it failed in a package, in a way that versions often cause
    MENTIONED = auto()  # an error with no traceback names a package, or uses its words
    UNCLEAR = auto()  # it failed in a package, perhaps rightly
    OWN_CODE = auto()  # it failed in the user's code
    SYSTEM_LIBRARY = auto()  # a library or program that pip does not install is missing
    UNRELATED = auto()  # memory, disk, network


@dataclass(frozen=True)
class Blame:
    """The packages that one exception points at."""

    kind: BlameKind
    raised: Raised
    request: Request | None = None
    requirer: str | None = None  # the package that asked
    provider: str | None = None  # the package that failed to provide; not always installed
    others: tuple[str, ...] = ()  # packages that may have been the provider instead
    callers: tuple[str, ...] = ()  # the packages in the traceback, innermost first
    by_user: bool = False  # the user's own code asked
    asked_at: Frame | None = None  # the line that asked, past any wrappers
    is_loading: bool = False  # a package was being imported
    is_override: bool = False  # the requirer subclasses or patches the provider, and may be in no frame
    way: Way | None = None  # where the provider's version has to go
    system_library: SystemLibrary | None = None
    instead: str = ""  # what the user's code should use in place of what it asked for

    @property
    def names(self) -> tuple[str, ...]:
        """The requirer and the provider, as far as they are known."""
        return tuple(dict.fromkeys(name for name in (self.requirer, self.provider) if name))

    @property
    def touched(self) -> set[str]:
        """Every package that has any part in the failure."""
        return {*self.names, *self.others, *self.callers}

    @property
    def is_deliberate(self) -> bool:
        """Whether the failing line raises on purpose."""
        return self.raised.is_deliberate

    @property
    def is_about_packages(self) -> bool:
        """Whether a change of packages could help at all."""
        return self.kind not in (BlameKind.OWN_CODE, BlameKind.SYSTEM_LIBRARY, BlameKind.UNRELATED)

    @property
    def missing_module(self) -> str | None:
        """The module that could not be imported, even where its package is installed."""
        if self.request and self.request.kind is RequestKind.MODULE:
            return self.request.module
        return None
