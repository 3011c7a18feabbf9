"""What a script or a notebook does, as far as its text tells."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from pinsmith.base.place import Place
from pinsmith.knowledge.job import Use, Variable


class Reach(NamedTuple):
    """How sure it is that a statement runs. Of two reaches, the smaller one is the surer."""

    guarded: bool = False  # the author expects that it may fail here, or it never runs
    branch: bool = False  # it is under a condition
    deferred: bool = False  # it is in a function that is not seen to be called

    def within(self, outer: Reach) -> Reach:
        """Return the reach of this statement in a file that is itself reached in the `outer` way."""
        return Reach(
            self.guarded or outer.guarded, self.branch or outer.branch, self.deferred or outer.deferred
        )


CERTAIN = Reach()


class Dotted(NamedTuple):
    """An imported object as a value, such as `torch.bfloat16`."""

    name: str


class UnknownValue:
    """A value that only a run can tell."""


UNKNOWN = UnknownValue()
# A list, a tuple or a dict is the set of the texts in it, or of its keys.
Value = str | int | float | None | frozenset[str] | Dotted | UnknownValue


@dataclass(frozen=True)
class Import:
    """One imported module, with the names that are taken from it."""

    module: str  # a relative one starts with its dots
    names: tuple[str, ...]
    place: Place
    reach: Reach
    function: int  # which function it is in; 0 at the top of the file
    position: tuple[int, int]  # the cell and the line, for comparing

    @property
    def top(self) -> str:
        """The top-level module: `torch` of `torch.nn`. It is empty for a relative import."""
        return self.module.partition(".")[0]


@dataclass(frozen=True)
class Site:
    """One place where a script asks something of a library."""

    use: Use
    place: Place
    reach: Reach
    scope: str = (
        ""  # the function, the class or the `Class.method` that must run for it; none if that is sure
    )


@dataclass(frozen=True)
class Call:
    """A call that a check may be interested in."""

    name: str  # dotted from its module where it was imported; else `.method`
    first: Value  # its first positional argument; None without one
    keywords: dict[str, Value]
    places: dict[str, Place]  # of each keyword
    spreads: bool  # it also passes `**more`
    place: Place
    reach: Reach

    @property
    def last_name(self) -> str:
        """The name without its module: `SFTConfig` of `trl.SFTConfig`."""
        return self.name.rpartition(".")[2]


@dataclass
class Script:
    """All that was read from one script or notebook."""

    path: str
    imports: list[Import] = field(default_factory=list)  # in the order that they run
    # The variables that it sets, by the number of imports that have run by then.
    variables: dict[int, list[Variable]] = field(default_factory=dict)
    patched: set[str] = field(default_factory=set)  # the modules and names that it supplies itself
    pip_words: set[str] = field(default_factory=set)
    sites: list[Site] = field(default_factory=list)
    is_abridged: bool = False  # `sites` has only the first of each use and reach
    # For each scope: the names that it mentions under no condition, with spaces between them.
    # An attribute of some object has a dot in front, and an imported name has its modules.
    mentions: dict[str, str] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    syntax_errors: list[tuple[Place, str]] = field(default_factory=list)
    assigned: set[str] = field(default_factory=set)  # attributes that it sets: dotted if imported, else bare
    is_program: bool = False  # it tests for `__main__`
    is_imported: bool = False  # it is read as a module of another script, so `__main__` is not its name
    may_start: list[str] = field(default_factory=list)  # scripts that it names, if it starts processes
    extends_path: bool = False  # it may find modules in places of its own
    installs: bool = False  # it runs pip in a way that is not followed
    has_own_image: bool = False  # it declares the image that its functions run in, as with Modal
    is_config: bool = False  # it is a trainer's YAML, which stands for one call
    model: str = ""  # the model that such a config names
    copies_out: bool = False  # a shell command of its own moves files elsewhere
