"""What the logs of installers say: profiles/tables/build_logs.toml."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from pinsmith.knowledge import toml


@dataclass(frozen=True)
class Tool:
    """A program or a header that a build from source needs from the system."""

    id: str  # of its finding
    name: str  # as people write it
    subject: str
    symptom: tuple[str, ...]
    apt: str  # its packages on Debian and Ubuntu
    fix: str  # for a tool that apt does not give


@dataclass(frozen=True)
class KnownError:
    """An error of a build from source, or of the installer itself."""

    id: str
    symptom: tuple[str, ...]
    what: str
    fix: str
    subject: str
    apt: str  # if the fix is to install these
    hides_releases: bool  # it is a warning, which counts only if the installer then finds no release


@dataclass(frozen=True)
class BuildLogTable:
    """The table in profiles/tables/build_logs.toml."""

    space_signs: tuple[str, ...]
    space_sdks: tuple[str, ...]
    only_on: dict[str, str]  # a package -> the marker of the one system that has it
    tools: tuple[Tool, ...]
    builds: tuple[KnownError, ...]
    stops: tuple[KnownError, ...]


@cache
def load() -> BuildLogTable:
    """Read the shipped table."""
    table = toml.table_named("build_logs")
    return BuildLogTable(
        space_signs=table.texts("space_signs"),
        space_sdks=table.texts("space_sdks"),
        only_on=table.table("only_on").data,
        tools=tuple(map(_tool, table.rows("tool"))),
        builds=tuple(map(_known_error, table.rows("build"))),
        stops=tuple(map(_known_error, table.rows("stop"))),
    )


def _tool(row: toml.Table) -> Tool:
    return Tool(
        id=row.text("id") or "missing-build-tool",
        name=row.required("name"),
        subject=row.text("subject") or row.required("name").lower(),
        symptom=row.texts("symptom"),
        apt=row.text("apt"),
        fix=row.text("fix"),
    )


def _known_error(row: toml.Table) -> KnownError:
    return KnownError(
        id=row.required("id"),
        symptom=row.texts("symptom"),
        what=row.required("what"),
        fix=row.text("fix"),
        subject=row.text("subject"),
        apt=row.text("apt"),
        hides_releases=row.flag("hides_releases"),
    )
