"""What scripts do with the training libraries: changed names, patches, and where results go."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import NamedTuple

from pinsmith.knowledge import toml
from pinsmith.knowledge.rules import SEVERITIES


@dataclass(frozen=True)
class Library:
    """One whose names and keywords are checked. Its module and its package have the same name."""

    name: str
    homes: tuple[str, ...]  # where to look, and one level below, for a name that has moved
    gathers: tuple[str, ...]  # packages of packages, whose modules' exports it offers at its top
    unlisted: tuple[str, ...]  # patterns of names that it makes up at run time


@dataclass(frozen=True)
class ApiChange:
    """A name, or a keyword of one, that some releases lack."""

    package: str
    names: tuple[str, ...]  # patterns, such as `trl.*Config`
    keywords: tuple[str, ...]  # empty if the name itself is meant
    lacking: str  # the releases without it
    instead: str

    def covers(self, name: str, keyword: str = "") -> bool:
        return (keyword in self.keywords if keyword else not self.keywords) and matches(name, self.names)


@dataclass(frozen=True)
class Patch:
    """Keywords that a library accepts once a patcher has been imported."""

    versions: str  # of the patcher
    names: tuple[str, ...]
    accepts: tuple[str, ...]
    needs: str  # a keyword without which the next two do not apply
    forwards: bool  # a trainer hands its config's keywords on to it
    drops: bool  # any other keyword is thrown away, where it would have raised


@dataclass(frozen=True)
class Patcher:
    name: str
    before: dict[str, str]  # module -> the severity of importing that first
    breaks: str
    patches: tuple[Patch, ...]


class UnsavedEnd(NamedTuple):
    """Trainers that do not save at their last step."""

    configs: tuple[str, ...]
    when: tuple[str, ...]


@dataclass(frozen=True)
class Results:
    configs: tuple[str, ...]  # patterns of the classes that take an output_dir
    train: str  # the method that starts a run
    saves: tuple[str, ...]  # patterns of the functions that write to a folder
    uploads: tuple[str, ...]  # and of those that send files elsewhere
    commands: str  # a regular expression for shell commands that do
    default_save_steps: int
    unsaved_ends: tuple[UnsavedEnd, ...]

    def copies_out(self, text: str) -> bool:
        return bool(re.search(self.commands, text))


@dataclass(frozen=True)
class Bf16:
    capability: str
    flags: tuple[str, ...]
    dtypes: tuple[str, ...]  # keywords that take a dtype
    loaders: tuple[str, ...]  # patterns of the methods that take those


@dataclass(frozen=True)
class Libraries:
    libraries: dict[str, Library]
    changes: tuple[ApiChange, ...]
    patchers: tuple[Patcher, ...]
    results: Results
    bf16: Bf16
    plain_decorators: tuple[str, ...]
    renaming_decorators: tuple[str, ...]

    @cached_property
    def words(self) -> tuple[str, ...]:
        """A file that has none of these makes no call of interest."""
        methods = (pattern.strip("*") for pattern in self._methods)
        return (*self.libraries, *(patcher.name for patcher in self.patchers), *methods)

    def is_of_interest(self, call: str) -> bool:
        return matches(call, self._calls)

    @cached_property
    def _calls(self) -> tuple[str, ...]:
        modules = (*self.libraries, *(patcher.name for patcher in self.patchers))
        return (*modules, *(f"{name}.*" for name in modules), *self._methods, self.results.train)

    @cached_property
    def _methods(self) -> tuple[str, ...]:
        return (*self.results.saves, *self.results.uploads, *self.bf16.loaders)


@cache
def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """`trl.SFTTrainer` also stands for `trl.trainer.SFTTrainer`, and a bare `train` for anything's."""
    last = name.rpartition(".")[2]
    spellings = (name, f"{name.partition('.')[0]}.{last}", last)
    return any(fnmatchcase(each, pattern) for pattern in patterns for each in spellings)


@cache
def load() -> Libraries:
    table = toml.table_named("libraries")
    results, bf16 = table.table("results"), table.table("bf16")
    return Libraries(
        {
            name: Library(name, row.texts("homes"), row.texts("gathers"), row.texts("unlisted"))
            for name, row in table.table("libraries").tables()
        },
        tuple(map(_change, table.rows("change"))),
        tuple(_patcher(name, row) for name, row in table.table("patchers").tables()),
        Results(
            results.texts("configs"),
            results.required("train"),
            results.texts("saves"),
            results.texts("uploads"),
            results.required("commands"),
            results.get("default_save_steps", int, 0),
            tuple(UnsavedEnd(row.texts("configs"), row.texts("when")) for row in results.rows("unsaved_end")),
        ),
        Bf16(bf16.required("capability"), bf16.texts("flags"), bf16.texts("dtypes"), bf16.texts("loaders")),
        table.texts("plain_decorators"),
        table.texts("renaming_decorators"),
    )


def _change(row: toml.Table) -> ApiChange:
    row.allow("package", "names", "keywords", "lacking", "instead")
    names, keywords = row.texts("names"), row.texts("keywords")
    return ApiChange(row.required("package"), names, keywords, row.range("lacking"), row.required("instead"))


def _patcher(name: str, table: toml.Table) -> Patcher:
    before = table.table("before")
    patches = tuple(
        Patch(
            row.range("versions"),
            row.texts("names"),
            row.texts("accepts"),
            row.text("needs"),
            row.flag("forwards"),
            row.flag("drops"),
        )
        for row in table.rows("patch")
    )
    severities = {module: before.choice(module, SEVERITIES, "") for module in before.data}
    return Patcher(name, severities, table.required("breaks"), patches)
