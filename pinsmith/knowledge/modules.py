"""Which distribution provides a module, for well-known packages and for their variants."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from pinsmith.base.text import normalise
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import toml
from pinsmith.knowledge.rules import Fix


@dataclass(frozen=True)
class Retired:
    """A module that left the standard library."""

    python: str  # the first release without it
    distribution: str | None  # what brings it back


@dataclass(frozen=True)
class Modules:
    """The table in profiles/tables/modules.toml."""

    well_known: dict[str, str]  # module -> the normalised name of its distribution
    retired_modules: dict[str, Retired]  # by top-level name
    conda_names: dict[str, str]  # conda's name for a package -> PyPI's
    conda_system: tuple[str, ...]  # patterns of conda's packages that hold no module of the job's
    space_installs: dict[str, tuple[str, ...]]  # a Space's SDK -> what the platform installs with it

    @cached_property
    def distributions(self) -> frozenset[str]:
        """The names of all the well-known packages."""
        return frozenset([*self.well_known.values(), *self.conda_names.values()])

    def distribution_of(self, module: str) -> str | None:
        """Return the distribution that provides a module, or None if the table does not list it."""
        for name in with_parents(module):
            if name in self.well_known:
                return self.well_known[name]
        return None

    def retired(self, module: str) -> Retired | None:
        """Return when a module left the standard library, or None if it did not."""
        return self.retired_modules.get(module.partition(".")[0])


@cache
def with_parents(module: str) -> tuple[str, ...]:
    """Return a module and its parents, longest first: `a.b.c`, `a.b` and `a`."""
    parts = module.split(".")
    return tuple(".".join(parts[:length]) for length in range(len(parts), 0, -1))


@cache
def load() -> Modules:
    """Read the shipped table."""
    table = toml.table_named("modules")
    distributions = {module: normalise(module) for module in table.texts("same")}
    for module, distribution in table.table("other").data.items():
        distributions[module] = normalise(distribution)
    retired_modules = {}
    for module, row in table.table("retired").tables():
        retired_modules[module] = Retired(row.required("python"), row.text("distribution") or None)
    conda = table.table("conda")
    return Modules(
        well_known=distributions,
        retired_modules=retired_modules,
        conda_names=conda.table("names").data,
        conda_system=conda.texts("system"),
        space_installs=table.texts_by_key("space_installs"),
    )


@dataclass(frozen=True)
class Sibling:
    """One variant of a package. The table explains each key."""

    name: str
    extends: str
    stands_in_for: tuple[str, ...]
    adds: tuple[str, ...]


@dataclass(frozen=True)
class Siblings:
    """Variants of a package, which install the same files: profiles/tables/siblings.toml."""

    rows: tuple[Sibling, ...]

    def stands_in_for(self, name: str) -> set[str]:
        """Return the packages whose users lose nothing if this one overwrites them."""
        return {other for row in self.rows if row.name == name for other in (row.extends, *row.stands_in_for)}

    def supplying(self, dotted: str, installed: Mapping[str, Package]) -> Fix | None:
        """Return the change that brings a missing name, such as `cv2.ximgproc`, if a sibling has it.

        The sibling goes over the plain package, in the same version. That one stays, since others require it.
        """
        rows = [row for row in self.rows if any(f"{dotted}.".startswith(f"{name}.") for name in row.adds)]
        for row in rows:
            if row.name in installed and installed[row.name].overwritten_by:
                return Fix(reinstall=(row.name,))
        for row in rows:
            if row.extends in installed and row.name not in installed:
                return Fix(install=(f"{row.name}=={installed[row.extends].public_version}",))
        return None


@cache
def load_siblings() -> Siblings:
    """Read the shipped table of siblings."""
    table = toml.table_named("siblings")
    rows = []
    for row in table.rows("sibling"):
        row.allow("name", "extends", "stands_in_for", "adds")
        adds = table.table("names").texts(row.text("adds"))
        rows.append(Sibling(row.required("name"), row.required("extends"), row.texts("stands_in_for"), adds))
    return Siblings(tuple(rows))
