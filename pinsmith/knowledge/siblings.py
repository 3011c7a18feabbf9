"""Variants of a package, which install the same files: profiles/tables/siblings.toml."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from pinsmith.image.snapshot import Package
from pinsmith.knowledge import toml
from pinsmith.knowledge.rules import Fix


@dataclass(frozen=True)
class Sibling:
    """One row of the table, which explains each key."""

    name: str
    extends: str
    stands_in_for: tuple[str, ...]
    adds: tuple[str, ...]


@dataclass(frozen=True)
class Siblings:
    """The whole table."""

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
def load() -> Siblings:
    """Read the shipped table."""
    table = toml.table_named("siblings")
    rows = []
    for row in table.rows("sibling"):
        row.allow("name", "extends", "stands_in_for", "adds")
        adds = table.table("names").texts(row.text("adds"))
        rows.append(Sibling(row.required("name"), row.required("extends"), row.texts("stands_in_for"), adds))
    return Siblings(tuple(rows))
