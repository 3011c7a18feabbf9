"""What a project asks for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from pinsmith.base.place import Place
from pinsmith.base.text import normalise
from pinsmith.knowledge.requirement import Origin, Requirement

EXTRA, GROUP = "extra", "group"
ALL = "*"  # in place of the name of an extra or a group


@dataclass
class RequirementSet:
    """The requirements, constraints and options that were read from files and the command line."""

    required: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    unnamed: list[tuple[str, Origin]] = field(default_factory=list)  # URLs: only a build tells the name
    index_options: list[tuple[str, str]] = field(default_factory=list)  # (pip's long name, value or "")
    index_origins: dict[tuple[str, str], str] = field(default_factory=dict)  # where each option was given
    editable: set[str] = field(default_factory=set)  # the URLs given with -e
    skipped: list[tuple[Place | Origin, str]] = field(default_factory=list)  # what was left out, and why
    # The extras and the dependency groups to read. They are set before a file is read.
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    offered: set[tuple[str, str]] = field(default_factory=set)  # each (EXTRA or GROUP, name) in the files
    optional: dict[str, str] = field(default_factory=dict)  # a package of the others -> `--extra NAME`
    from_conda: set[Requirement] = field(default_factory=set)  # PyPI may lack these versions
    locked_versions: dict[Requirement, str] = field(default_factory=dict)  # of a lock's URLs
    torch_indexes: dict[str, str] = field(default_factory=dict)  # build -> URL, from a lock or from Poetry
    # The rest is for `check` alone.
    conditional: list[Requirement] = field(default_factory=list)  # installed on some runs only
    no_deps: list[Requirement] = field(default_factory=list)
    upgraded: set[str] = field(default_factory=set)  # moved to their newest release on every run
    unquoted: list[tuple[str, Place]] = field(default_factory=list)  # ranges that a shell takes for redirects
    torch_builds: list[tuple[str, Place]] = field(default_factory=list)  # of the torch indexes that it names
    pythons: list[tuple[str, Place]] = field(default_factory=list)  # ranges of Python versions
    is_open: bool = False  # its commands install something that has no name here
    files: set[str] = field(default_factory=set)  # the real paths of all that was read

    @property
    def has_hashes(self) -> bool:
        """Whether some line gives a hash."""
        return any(line.origin.hashes for line in (*self.required, *self.constraints))

    def skip(self, where: Place | Origin, what: str) -> None:
        """Record something that was left out, so that the report can say so."""
        self.skipped.append((where, what))

    def takes(self, kind: str, name: str) -> bool:
        """Record that a file has this extra or group, and return whether it was asked for."""
        self.offered.add((kind, normalise(name)))
        chosen = self.extras if kind == EXTRA else self.groups
        return ALL in chosen or normalise(name) in map(normalise, chosen)

    def offer(self, package: str, kind: str, name: str) -> None:
        """Record a package of an extra or a group that was not asked for."""
        self.optional.setdefault(package, f"--{kind} {name}")

    def make_constraints(self, start: int) -> None:
        """Turn the requirements from this position on into constraints."""
        self.constraints += self.required[start:]
        del self.required[start:]


# Reads a file that another one names: its path, where to add it, and whether it holds constraints.
Include = Callable[[str, RequirementSet, bool], None]
