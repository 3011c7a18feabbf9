"""Programs that start the user's script. profiles/tables/launchers.toml explains each key."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pinsmith.knowledge import toml


class Launcher(NamedTuple):
    """How one launcher's command line is laid out."""

    programs: tuple[str, ...]
    modules: tuple[str, ...]
    subcommand: str
    starts_script: bool
    library: str
    with_value: tuple[str, ...]
    switches: tuple[str, ...]
    operands: int
    as_module: tuple[str, ...]
    as_command: tuple[str, ...]
    folder: tuple[str, ...]
    unreadable: tuple[str, ...]


@cache
def load() -> tuple[Launcher, ...]:
    """Read the shipped table."""
    return tuple(_launcher(row) for row in toml.table_named("launchers").rows("launcher"))


def _launcher(row: toml.Table) -> Launcher:
    return Launcher(
        programs=row.texts("programs"),
        modules=row.texts("modules"),
        subcommand=row.text("subcommand"),
        starts_script=row.choice("starts", ("script", "command"), "") == "script",
        library=row.text("library"),
        with_value=row.texts("with_value"),
        switches=row.texts("switches"),
        operands=row.get("operands", int, 0),
        as_module=row.texts("as_module"),
        as_command=row.texts("as_command"),
        folder=row.texts("folder"),
        unreadable=row.texts("unreadable"),
    )
