"""What a script needs, though it does not import it. profiles/tables/options.toml explains each key."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pinsmith.knowledge import toml


class Option(NamedTuple):
    """Calls or keywords that make a library load another package, or that need a newer release."""

    calls: tuple[str, ...]
    keywords: tuple[str, ...]
    values: tuple[str, ...]
    if_given: bool
    imports: str
    unless: tuple[str, ...]
    unless_passed: dict[str, tuple[str, ...]]
    falls_back: bool
    floors: tuple[str, ...]
    when: tuple[str, ...]
    instead: str


class OptionTable(NamedTuple):
    """The table in profiles/tables/options.toml."""

    options: tuple[Option, ...]
    runs_on: dict[str, tuple[str, ...]]  # a library -> packages that it uses if they are installed


@cache
def load() -> OptionTable:
    """Read the shipped table."""
    table = toml.table_named("options")
    runs_on = table.table("runs_on")
    return OptionTable(
        options=tuple(_option(row) for row in table.rows("option")),
        runs_on={name: runs_on.texts(name) for name in runs_on.data},
    )


def _option(row: toml.Table) -> Option:
    row.allow(*Option._fields)
    passed = row.table("unless_passed")
    return Option(
        calls=row.texts("calls"),
        keywords=row.texts("keywords"),
        values=row.texts("values"),
        if_given=row.flag("if_given"),
        imports=row.text("imports"),
        unless=row.texts("unless"),
        unless_passed={keyword: passed.texts(keyword) for keyword in passed.data},
        falls_back=row.flag("falls_back"),
        floors=row.requirements("floors"),
        when=row.requirements("when"),
        instead=row.text("instead"),
    )
