"""What the text of an error says without a rule: profiles/tables/symptoms.toml."""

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
    findings: tuple[str, ...]  # the ids of the gate's findings that bear it out
    subjects: tuple[str, ...]
    what: str
    fix: str
    through: tuple[str, ...]  # it counts only where one of these packages is in the traceback
    without_gpu: bool  # it is what a machine with no GPU prints
    command: tuple[str, ...] = ()  # the pinsmith command that `{command}` in `fix` stands for


@dataclass(frozen=True)
class Symptoms:
    troubles: tuple[Trouble, ...]
    unrelated: tuple[str, ...]  # errors that no change of packages mends
    relayed: tuple[str, ...]  # errors that only report another process's
    names: dict[str, tuple[str, ...]]  # package -> patterns of its classes, functions and symbols
    folders: dict[str, str]  # a folder of generated code -> the package that wrote it
    spellings: dict[str, str]  # how prose writes a package, in lower case -> its module

    def home_of(self, name: str) -> list[str]:
        """The packages that a class, a function or a compiled symbol may belong to, likeliest first."""
        rows = self.names.items()
        return [package for package, patterns in rows if any(fnmatchcase(name, each) for each in patterns)]


def shows(text: str, symptoms: Iterable[str]) -> bool:
    """Whether a line of the text holds one of the symptoms. It takes linear time, as no regex would."""
    return any(_shows(text, [part for part in symptom.split("...") if part]) for symptom in symptoms)


def _shows(text: str, parts: list[str]) -> bool:
    start = 0
    while parts and (start := text.find(parts[0], start)) >= 0:
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        for part in parts:
            if (start := text.find(part, start, end)) < 0:
                break
            start += len(part)
        else:
            return True
        start = end + 1
    return False


@cache
def load() -> Symptoms:
    table = toml.table_named("symptoms")
    troubles = (
        Trouble(
            row.required("id"),
            row.texts("symptom"),
            row.texts("findings"),
            row.texts("subjects"),
            row.required("what"),
            row.required("fix"),
            row.texts("through"),
            row.flag("without_gpu"),
            row.texts("command"),
        )
        for row in table.rows("trouble")
    )
    names = table.table("names")
    return Symptoms(
        tuple(troubles),
        table.texts("unrelated"),
        table.texts("relayed"),
        {package: names.texts(package) for package in names.data},
        table.table("folders").data,
        table.table("spellings").data,
    )
