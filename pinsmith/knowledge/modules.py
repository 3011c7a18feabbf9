"""Which distribution provides a module, for well-known packages."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

from pinsmith.base.text import normalise
from pinsmith.knowledge import toml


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


def with_parents(module: str) -> list[str]:
    """Return a module and its parents, longest first: `a.b.c`, `a.b` and `a`."""
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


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
    conda, spaces = table.table("conda"), table.table("space_installs")
    return Modules(
        well_known=distributions,
        retired_modules=retired_modules,
        conda_names=conda.table("names").data,
        conda_system=conda.texts("system"),
        space_installs={sdk: spaces.texts(sdk) for sdk in spaces.data},
    )
