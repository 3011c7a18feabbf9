"""What a log says without a rule: symptoms.toml for a job's, and build_logs.toml for an installer's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from pinsmith.knowledge import toml


@dataclass(frozen=True)
class Trouble:
    """A fault of the machine, of torch's build or of the script, which no version shows."""

    id: str
    symptom: tuple[str, ...]
    findings: tuple[str, ...]  # the ids of the gate's findings that confirm it
    subjects: tuple[str, ...]
    what: str
    fix: str
    through: tuple[str, ...]  # it counts only where one of these packages is in the traceback
    without_gpu: bool  # it is what a machine with no GPU prints
    command: tuple[str, ...] = ()  # the pinsmith command that `{command}` in `fix` stands for


@dataclass(frozen=True)
class SystemLibrary:
    """A library or a program that comes from the system's package manager."""

    name: str  # as people write it
    files: tuple[str, ...]  # how the names of its shared objects start
    symptom: tuple[str, ...]  # what wrappers say in place of the loader's message
    apt: str  # its packages on Debian and Ubuntu

    def is_missing_in(self, message: str) -> bool:
        """Return whether an error says that it is missing."""
        from_loader = [f"{file}...cannot open shared object" for file in self.files]
        return shows(message, [*from_loader, *self.symptom])


@dataclass(frozen=True)
class Symptoms:
    """The table in profiles/tables/symptoms.toml."""

    troubles: tuple[Trouble, ...]
    unrelated: tuple[str, ...]  # errors that no change of packages fixes
    relayed: tuple[str, ...]  # errors that only report another process's
    names: dict[str, tuple[str, ...]]  # package -> patterns of its classes, functions and symbols
    folders: dict[str, str]  # a folder of generated code -> the package that wrote it
    spellings: dict[str, str]  # how prose writes a package, in lower case -> its module
    system_libraries: tuple[SystemLibrary, ...] = ()
    loaders: tuple[str, ...] = ()  # packages that load shared objects for other packages
    inherited: tuple[str, ...] = ()  # variables that are safe to unset

    def system_library_in(self, message: str) -> SystemLibrary | None:
        """Return the system library that an error says is missing."""
        for library in self.system_libraries:
            if library.is_missing_in(message):
                return library
        return None

    def home_of(self, name: str) -> list[str]:
        """Return the packages that a class, function or compiled symbol may belong to, likeliest first."""
        packages = []
        for package, patterns in self.names.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                packages.append(package)
        return packages


def shows(text: str, symptoms: Iterable[str]) -> bool:
    """Return whether a line of the text holds one of the symptoms. In a symptom, `...` means any text."""
    for symptom in symptoms:
        parts = [part for part in symptom.split("...") if part]
        if parts and _some_line_holds(text, parts):
            return True
    return False


def _some_line_holds(text: str, parts: list[str]) -> bool:
    """Each line is tried once, so the time is linear. A regex could take far longer on a long log."""
    start = text.find(parts[0])
    while start >= 0:
        line_end = text.find("\n", start)
        if line_end < 0:
            line_end = len(text)
        if _holds_in_order(text[start:line_end], parts):
            return True
        start = text.find(parts[0], line_end + 1)
    return False


def _holds_in_order(line: str, parts: list[str]) -> bool:
    position = 0
    for part in parts:
        position = line.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


@cache
def load() -> Symptoms:
    """Read the shipped table."""
    table = toml.table_named("symptoms")
    troubles = tuple(row.record(Trouble) for row in table.rows("trouble"))
    libraries = tuple(row.record(SystemLibrary) for row in table.rows("system_library"))
    return table.record(Symptoms, troubles=troubles, system_libraries=libraries)


@dataclass(frozen=True)
class Tool:
    """A program or a header that a build from source needs from the system."""

    name: str  # as people write it
    subject: str
    symptom: tuple[str, ...]
    id: str = "missing-build-tool"  # of its finding
    apt: str = ""  # its packages on Debian and Ubuntu
    fix: str = ""  # for a tool that apt does not give


@dataclass(frozen=True)
class KnownError:
    """An error of a build from source, or of the installer itself."""

    id: str
    symptom: tuple[str, ...]
    what: str
    hides_releases: bool  # it is a warning, which counts only if the installer then finds no release
    fix: str = ""
    subject: str = ""
    apt: str = ""  # if the fix is to install these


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
def load_build_logs() -> BuildLogTable:
    """Read the shipped table of what installers say."""
    table = toml.table_named("build_logs")
    return table.record(
        BuildLogTable,
        tools=tuple(map(_tool, table.rows("tool"))),
        builds=tuple(row.record(KnownError) for row in table.rows("build")),
        stops=tuple(row.record(KnownError) for row in table.rows("stop")),
    )


def _tool(row: toml.Table) -> Tool:
    return row.record(Tool, subject=row.text("subject") or row.required("name").lower())
