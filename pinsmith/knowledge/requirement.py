"""A requirement, and where it came from."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place


class OriginKind(Enum):
    """Who wants a requirement. Code decides by this, and never by an origin's text."""

    COMMAND_LINE = auto()
    FILE = auto()  # a requirements file, or `[tool.pinsmith]`
    RECORDED = auto()  # the choices that an earlier install stored
    MODEL = auto()  # `--model`
    PROJECT = auto()  # an import or an option in the user's code
    LOCK = auto()
    PROFILE = auto()  # one of the profile's windows
    TESTED = auto()  # the newest version that the profile was tested with
    PROVEN = auto()  # the version in a proven set
    FLOOR = auto()  # the oldest version that any shipped profile accepts
    INSTALLED = auto()  # an installed package, or what it declares
    TORCH = auto()  # the torch that a compiled package must match
    FIX = auto()  # the fix for a finding


@dataclass(frozen=True)
class Origin:
    """Where a requirement came from."""

    kind: OriginKind
    text: str  # for messages: "the command line", "requirements.txt:3", "profile unsloth-l4"
    hashes: tuple[str, ...] = ()  # `sha256:HEX` and the like, if it is a line that gives some
    place: Place | None = None  # if it is a line of a file

    @classmethod
    def at(cls, place: Place, hashes: tuple[str, ...] = ()) -> Origin:
        """Return the origin of a line in one of the user's files."""
        return cls(OriginKind.FILE, str(place), hashes, place)

    def __str__(self) -> str:
        return self.text


COMMAND_LINE = Origin(OriginKind.COMMAND_LINE, "the command line")
RECORDED = Origin(OriginKind.RECORDED, "an earlier install")


@dataclass(frozen=True)
class Requirement:
    """A requirement, and where it came from."""

    text: str
    origin: Origin

    def __post_init__(self) -> None:
        if versions.requirement(self.text) is None:
            raise BadInput(
                f"{self.origin}: {shortened(self.text, 200)!r} is not a requirement",
                "Write it like 'trl>=0.18,<0.25' or 'trl @ git+https://github.com/huggingface/trl'.",
            )

    def __str__(self) -> str:
        return f"{self.text} (from {self.origin})"

    @property
    def name(self) -> str:
        """The normalised name of the package."""
        return versions.name_in(self.text)

    @property
    def parsed(self) -> ParsedRequirement:
        """The requirement as `packaging` parses it. It is shared: do not change it."""
        parsed = versions.requirement(self.text)
        assert parsed is not None
        return parsed

    @property
    def place(self) -> Place:
        """Where it is written. Only a line of a file has one."""
        assert self.origin.place is not None
        return self.origin.place
