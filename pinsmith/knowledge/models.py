"""Which release first knew each type of model."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache

from pinsmith.knowledge import toml

PATH = os.path.join(toml.SHIPPED, "tables", "models.toml")


@dataclass(frozen=True)
class Models:
    package: str
    registry: str  # the variable that lists the types
    modules: tuple[str, ...]  # where that is made
    oldest: str  # the table says nothing of earlier releases
    newest: str
    first: dict[str, str]  # model type -> release


@cache
def load() -> Models:
    table = toml.load(PATH)
    first = table.table("first")
    return Models(
        table.required("package"),
        table.required("registry"),
        table.texts("modules"),
        table.required("oldest"),
        table.required("newest"),
        {name: release for release in first.data for name in first.texts(release)},
    )
