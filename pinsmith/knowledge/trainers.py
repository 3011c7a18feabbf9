"""The trainers that take a YAML config. profiles/tables/trainers.toml explains each key."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pinsmith.knowledge import toml


class Trainer(NamedTuple):
    """How to tell a trainer's config, and what reads it."""

    model: str
    marks: tuple[str, ...]
    imports: str
    call: str
    programs: tuple[str, ...]


@cache
def load() -> tuple[Trainer, ...]:
    """Read the shipped table."""
    return tuple(_trainer(row) for row in toml.table_named("trainers").rows("trainer"))


def _trainer(row: toml.Table) -> Trainer:
    row.allow(*Trainer._fields)
    return Trainer(
        model=row.required("model"),
        marks=row.texts("marks"),
        imports=row.required("imports"),
        call=row.required("call"),
        programs=row.texts("programs"),
    )
