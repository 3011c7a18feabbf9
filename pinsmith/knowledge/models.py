"""Which release first knew each type of model, and the trainers that name a model in a YAML config."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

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
    return table.record(Models, first=table.table("first").inverted())


class Trainer(NamedTuple):
    """How to tell a trainer's config, and what reads it."""

    model: str
    marks: tuple[str, ...]
    imports: str
    call: str
    programs: tuple[str, ...]


@cache
def load_trainers() -> tuple[Trainer, ...]:
    """Read profiles/tables/trainers.toml, which explains each key."""
    return tuple(_trainer(row) for row in toml.table_named("trainers").rows("trainer"))


def _trainer(row: toml.Table) -> Trainer:
    row.allow(*Trainer._fields)
    return row.record(Trainer)
