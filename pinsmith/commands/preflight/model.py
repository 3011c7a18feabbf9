"""A Build: where an image starts, and each install that follows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.base import versions
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.image.snapshot import Package
from pinsmith.requirements.place import Place

EVERYTHING = "*"  # in a set of package names


class LineKind(Enum):
    """Who wrote a line, and so how it can be edited."""

    WRITTEN = auto()
    SDK = auto()  # a Space's `sdk_version`
    PLATFORM = auto()  # the platform adds it, so it cannot be changed
    DESCRIBED = auto()  # a folder of the project. Its dependencies were read, and are lines too


@dataclass(frozen=True)
class Line:
    """One requirement of an install. A path or a URL is written as `NAME @ URL`."""

    text: str
    place: Place
    kind: LineKind = LineKind.WRITTEN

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

    def with_range(self, wanted: str) -> str:
        """Return the requirement with its extras and marker, and this in place of its range or URL."""
        parsed = self.parsed
        extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
        marker = f" ; {parsed.marker}" if parsed.marker else ""
        return f"{parsed.name}{extras}{wanted}{marker}"


@dataclass(frozen=True)
class Install:
    """One run of pip or uv."""

    place: Place
    lines: tuple[Line, ...] = ()
    constraints: tuple[Line, ...] = ()
    overrides: tuple[Line, ...] = ()
    preferred: tuple[Line, ...] = ()  # the versions of a lock
    removes: frozenset[str] = frozenset()  # of `pip uninstall`
    pythons: tuple[tuple[str, Place], ...] = ()  # the ranges that the project's own packages ask for
    is_uv: bool = False
    index_options: tuple[tuple[str, str], ...] = ()  # by pip's long names
    uv_flags: tuple[str, ...] = ()  # those that only uv has, and that change its answer
    upgraded: frozenset[str] = frozenset()  # their installed versions do not count
    unisolated: frozenset[str] = frozenset()  # built with `--no-build-isolation`
    no_deps: bool = False
    lacks: frozenset[str] = frozenset()  # the tools that are known not to be there as it runs
    variables: frozenset[str] = frozenset()  # the names of those that are set
    has_unknown_index: bool = False  # it may find packages where pinsmith cannot look
    is_elsewhere: bool = False  # it has `--target` or `--prefix`
    may_fail: bool = False  # the build goes on without it
    file: str = ""  # the requirements file that a new line belongs in; without one, it goes in the command


@dataclass(frozen=True)
class Base:
    """What an image holds before its first install."""

    title: str
    pythons: tuple[str, ...] = ()  # one if it is known; else the likeliest first
    packages: tuple[Package, ...] = ()
    is_complete: bool = False  # all its packages are known
    may_hold: frozenset[str] = frozenset()  # what may be there in a version that is not known
    lacks: frozenset[str] = frozenset()
    glibc: str = ""
    is_managed: bool = False  # PEP 668
    is_image: bool = False  # its pip may be an old one
    platform: str = ""
    env: tuple[tuple[str, str], ...] = ()


@dataclass
class Job:
    """The code that runs in the image."""

    scripts: list[str] = field(default_factory=list)  # those that are started
    folder: str = ""  # if no start is known, any script in this folder may be
    left_out: set[str] = field(default_factory=set)  # scripts in that folder that have another image
    imports: list[tuple[str, Place]] = field(default_factory=list)  # what starts the scripts, such as uvicorn
    # In a script with several images: the lines that run in this one, and those that never do.
    running_lines: list[range] = field(default_factory=list)
    foreign_lines: list[range] = field(default_factory=list)
    modules: set[str] = field(default_factory=set)  # the platform provides these
    possible_modules: set[str] = field(default_factory=set)  # it may provide these


@dataclass
class Build:
    """One Python environment that the project makes."""

    title: str  # the file that describes it
    base: Base
    installs: list[Install] = field(default_factory=list)
    job: Job = field(default_factory=Job)
    outcomes: list[Finding | Skipped] = field(default_factory=list)  # what the files alone tell
    assumptions: list[str] = field(default_factory=list)
    is_open: bool = False  # something is installed that could not be followed
    python_place: Place | None = None  # where its Python is chosen
    python_edit: str = "use Python {python}"  # how to choose another
    lacks: frozenset[str] = frozenset()  # the tools that are known not to be there at the end
    env: dict[str, str] = field(default_factory=dict)
    gpu: str = ""
    is_stage: bool = False  # only a part of it is copied into the image

    @property
    def lines(self) -> list[Line]:
        """The lines of all its installs, in order."""
        return [line for install in self.installs for line in install.lines]

    def on_python(self, python: str) -> Build:
        """Return the build as it would be if it asked for this Python."""
        return replace(self, base=replace(self.base, pythons=(python,)))
