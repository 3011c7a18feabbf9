"""Which release first knew each type of model."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache

from pinsmith.knowledge import toml

PATH = os.path.join(toml.SHIPPED, "tables", "models.toml")


@dataclass(frozen=True)
class Models:
    """The table in profiles/tables/models.toml."""

    package: str
    registry: str  # the variable that lists the types
    modules: tuple[str, ...]  # where that is made
    oldest: str  # the table says nothing of earlier releases
    newest: str
    first: dict[str, str]  # model type -> release


@cache
def load() -> Models:
    """Read the shipped table."""
    table = toml.load(PATH)
    return Models(
        package=table.required("package"),
        registry=table.required("registry"),
        modules=table.texts("modules"),
        oldest=table.required("oldest"),
        newest=table.required("newest"),
        first=table.table("first").inverted(),
    )
