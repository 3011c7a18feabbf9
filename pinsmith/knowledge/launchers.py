"""Programs that start the user's script. profiles/tables/launchers.toml explains each key."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from pinsmith.knowledge import toml

SCRIPT, COMMAND, APP = "script", "command", "app"


class Launcher(NamedTuple):
    """How one launcher's command line is laid out."""

    programs: tuple[str, ...]
    modules: tuple[str, ...]
    subcommands: tuple[str, ...]
    starts: str
    library: str
    with_value: tuple[str, ...]
    switches: tuple[str, ...]
    operands: int
    as_module: tuple[str, ...]
    as_command: tuple[str, ...]
    folder: tuple[str, ...]
    unreadable: tuple[str, ...]
    with_two_values: tuple[str, ...]
    adds_arguments: bool
    manager: str
    environment: tuple[str, ...]
    app_options: tuple[str, ...]
    variables: tuple[str, ...]
    usual: tuple[str, ...]


@cache
def load() -> tuple[Launcher, ...]:
    """Read the shipped table."""
    return tuple(_launcher(row) for row in toml.table_named("launchers").rows("launcher"))


def _launcher(row: toml.Table) -> Launcher:
    return Launcher(
        programs=row.texts("programs"),
        modules=row.texts("modules"),
        subcommands=row.texts("subcommand"),
        starts=row.choice("starts", (SCRIPT, COMMAND, APP), ""),
        library=row.text("library"),
        with_value=row.texts("with_value"),
        switches=row.texts("switches"),
        operands=row.get("operands", int, 0),
        as_module=row.texts("as_module"),
        as_command=row.texts("as_command"),
        folder=row.texts("folder"),
        unreadable=row.texts("unreadable"),
        with_two_values=row.texts("with_two_values"),
        adds_arguments=row.flag("adds_arguments"),
        manager=row.text("manager"),
        environment=row.texts("environment"),
        app_options=row.texts("app_options"),
        variables=row.texts("variables"),
        usual=row.texts("usual"),
    )
