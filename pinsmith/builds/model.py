"""A Build: where an image starts, each install that follows, and what is started in it.

A Build holds only what is known exactly. Whatever could not be followed is an Unknown.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from pinsmith.base import versions
from pinsmith.base.place import Place
from pinsmith.builds.files import Files
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.job import Program
from pinsmith.knowledge.requirement import Requirement

EVERYTHING = "*"  # in a set of package names
ANY_PACKAGE = frozenset([EVERYTHING])
PYTHON_TOOLS = frozenset(["python", "python3", "pip", "venv"])  # among the tools of builds.toml


class LineKind(Enum):
    """Who wrote a line, and so how it can be edited."""

    WRITTEN = auto()
    SDK = auto()  # a Space's `sdk_version`
    PLATFORM = auto()  # the platform adds it, so it cannot be changed
    DESCRIBED = auto()  # a folder of the project. Its dependencies were read, and are lines too


@dataclass(frozen=True)
class Line(Requirement):
    """A requirement of an install, with how it was written. A path or a URL becomes `NAME @ URL`."""

    kind: LineKind = LineKind.WRITTEN
    is_editable: bool = False
    is_name_guessed: bool = False  # only a build tells the name of what lies at its URL
    lost_range: str = ""  # `>=1.2` without quotes, which the shell takes for a redirect

    def with_range(self, wanted: str) -> str:
        """Return the requirement with this in place of its range or URL."""
        return versions.with_range(self.parsed, wanted)


@dataclass(frozen=True)
class Install:
    """One run of an installer."""

    place: Place
    lines: tuple[Line, ...] = ()
    constraints: tuple[Line, ...] = ()
    overrides: tuple[Line, ...] = ()
    preferred: tuple[Line, ...] = ()  # the versions of a lock
    removes: frozenset[str] = frozenset()  # of `pip uninstall`
    pythons: tuple[tuple[str, Place], ...] = ()  # the ranges that the project's own packages ask for
    is_uv: bool = False  # uv or Poetry
    is_conda: bool = False  # its lines are conda's namesakes: PyPI's wheels and metadata do not bind them
    index_options: tuple[tuple[str, str], ...] = ()  # by pip's long names
    index_places: tuple[Place, ...] = ()  # where each of them is given
    uv_flags: tuple[str, ...] = ()  # those that only uv has, and that change its answer
    upgraded: frozenset[str] = frozenset()  # their installed versions do not count
    unisolated: frozenset[str] = frozenset()  # built with `--no-build-isolation`
    no_deps: bool = False
    ignores_python: bool = False  # `--ignore-requires-python`
    allows_conflicts: bool = False  # pip's legacy resolver: a conflict does not stop it
    requires_hashes: bool = False  # it stops at a package that it must fetch, and that has no hash
    lacks: frozenset[str] = frozenset()  # the tools that are known not to be there as it runs
    variables: frozenset[str] = frozenset()  # the names of those that are set
    has_unknown_index: bool = False  # it may find packages where pinsmith cannot look
    is_prebuilt: bool = False  # it takes the wheels that an earlier `pip wheel` built
    is_elsewhere: bool = False  # it has `--target` or `--prefix`
    may_fail: bool = False  # the build goes on without it
    file: str = ""  # the requirements file that a new line belongs in; without one, it goes in the command

    def upgrades(self, name: str) -> bool:
        """Return whether it passes over the installed release of a package."""
        return not self.upgraded.isdisjoint([name, EVERYTHING])

    def decides(self, name: str) -> bool:
        """Return whether a package gets the same release, whichever one was there before."""
        if self.upgrades(name):
            return True
        for line in (*self.lines, *self.preferred):
            if line.name == name and (line.parsed.url or versions.has_cap(line.parsed.specifier)):
                return True
        return False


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
    folder: str = "/"  # its WORKDIR
    has_python: bool = True  # otherwise `pythons` is what its system's installer would bring
    has_new_pip: bool = False  # 24.1 or newer
    has_unknown_settings: bool = False  # it may name indexes of its own
    pins_file: str = ""  # the constraints that its PIP_CONSTRAINT names
    pinned: frozenset[str] = frozenset()  # packages that this file is known to hold

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The folders that may hold the `bin/python` of its own Python."""
        if self.is_complete:
            return ("/usr", "/usr/local")
        return ("/usr", "/usr/local", "/opt/conda")


@dataclass(frozen=True)
class Unknown:
    """A step that could not be followed. It may have added any package to an environment."""

    place: Place
    what: str  # such as "make, which is not run"
    replaces: frozenset[str] = ANY_PACKAGE  # it may also have changed or removed these
    position: int = 0  # how many of the environment's installs came before it
    is_install: bool = False  # it is meant to install something, unlike `make`
    is_listed: bool = False  # what it asks for is among the Build's conditional installs

    def __str__(self) -> str:
        return f"{self.place}: {self.what}"


@dataclass(frozen=True)
class Started:
    """One Python program that a command starts."""

    program: Program
    place: Place
    is_certain: bool  # it runs every time
    interpreter: str  # such as `python3.11`, `torchrun` or `/venv/bin/python`
    environment: str  # the one that the commands have activated for it, if any


@dataclass
class Start:
    """The code that is started in the image."""

    programs: list[Started] = field(default_factory=list)  # all of them, in order
    scripts: list[str] = field(default_factory=list)  # the files of those that surely run in this environment
    environment: str | None = None  # its prefix. None if nothing is seen to start
    files: Files | None = None  # those of an image, if its scripts can import no other code of the project
    folder: str = ""  # if no start is known, any script in this folder may be
    left_out: set[str] = field(default_factory=set)  # scripts in that folder that have another image
    imports: list[tuple[str, Place]] = field(default_factory=list)  # what starts the scripts, such as uvicorn
    # Where a project has several images: the lines that run in this one, and those that never do, by file.
    running_lines: dict[str, list[range]] = field(default_factory=dict)
    foreign_lines: dict[str, list[range]] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)  # the platform provides these
    possible_modules: set[str] = field(default_factory=set)  # it may provide these


@dataclass
class Build:
    """One Python environment that the project makes."""

    title: str  # the file that describes it
    base: Base
    installs: list[Install] = field(default_factory=list)
    conditional: list[Install] = field(default_factory=list)  # on some runs only. Each is an Unknown too
    start: Start = field(default_factory=Start)
    outcomes: list[Finding | Skipped] = field(default_factory=list)  # what the files alone tell
    unknowns: list[Unknown] = field(default_factory=list)  # while there is one, no package is surely absent
    python_place: Place | None = None  # where its Python is chosen
    python_edit: str = "use Python {python}"  # how to choose another
    lacks: frozenset[str] = frozenset()  # the tools that are known not to be there at the end
    env: dict[str, str] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)  # the project's files that its commands read
    gpu: str = ""
    is_stage: bool = False  # only a part of it is copied into the image

    @property
    def lines(self) -> list[Line]:
        """The lines of all its installs, in order."""
        return [line for install in self.installs for line in install.lines]

    def unknown_behind(self, name: str) -> Unknown | None:
        """Return a step that may have given a package another version than the installs do."""
        for unknown in self.unknowns:
            if unknown.replaces.isdisjoint([name, EVERYTHING]):
                continue
            if not any(install.decides(name) for install in self.installs[unknown.position :]):
                return unknown
        return None

    def on_python(self, python: str) -> Build:
        """Return the build as it would be if it asked for this Python."""
        return replace(self, base=replace(self.base, pythons=(python,)))
