"""Which distribution provides a module, for well-known packages."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from pinsmith.base.text import normalise
from pinsmith.knowledge import toml


@dataclass(frozen=True)
class Retired:
    """A module that left the standard library."""

    python: str  # the first release without it
    distribution: str | None  # what brings it back


@cache
def _table() -> toml.Table:
    return toml.table_named("modules")


@cache
def well_known() -> dict[str, str]:
    """Module -> the normalised name of its distribution."""
    pairs = {**{module: module for module in _table().texts("same")}, **_table().table("other").data}
    return {module: normalise(name) for module, name in pairs.items()}


def with_parents(module: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


def distribution_of(module: str) -> str | None:
    """None for the standard library, present or past, and for whatever is not well known."""
    return next(filter(None, map(well_known().get, with_parents(module))), None)


def retired(module: str) -> Retired | None:
    row = _table().table("retired").table(module.partition(".")[0])
    return Retired(row.required("python"), row.text("distribution") or None) if row.data else None
