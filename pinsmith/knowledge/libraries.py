"""What scripts do with the training libraries: changed names, patches, and where results go."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.knowledge import toml
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.rules import SEVERITIES


@dataclass(frozen=True)
class Library:
    """What a library's source does not tell. Its module and its package have the same name."""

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
    values: tuple[str, ...]  # patterns of the text that is its first argument
    lacking: str  # the releases without it: `>=` or `<` a version
    instead: str

    def covers(self, name: str, keyword: str = "") -> bool:
        """Return whether this change is about the name or, if one is given, about that keyword of it."""
        if keyword:
            return keyword in self.keywords and matches(name, self.names)
        return not (self.keywords or self.values) and matches(name, self.names)

    def breaks(self, use: Use) -> bool:
        """Return whether a use fails with the releases that lack this."""
        if use.kind is UseKind.KEYWORD:
            return self.covers(use.name, use.word)
        if use.kind is UseKind.VALUE:
            return matches(use.word, self.values) and matches(use.name, self.names)
        # The same name may live on in another module, so it must be spelled as the table has it.
        is_spelled = any(fnmatchcase(use.name, name) for name in self.names)
        return use.kind in (UseKind.NAME, UseKind.MODULE) and is_spelled and self.covers(use.name)

    def advice(self, name: str) -> str:
        """Say what to write in place of a name, a keyword or a value."""
        return self.instead.replace("{name}", name)

    @property
    def pin(self) -> str:
        """The requirement for the releases that have it."""
        if self.lacking.startswith(">="):
            return f"{self.package}<{self.lacking[2:]}"
        return f"{self.package}>={self.lacking[1:]}"


@dataclass(frozen=True)
class Patch:
    """Keywords that a library accepts once a patcher has been imported."""

    versions: str  # of the patcher
    names: tuple[str, ...]
    accepts: tuple[str, ...]
    forwards: bool  # a trainer hands its config's keywords on to it
    drops: bool  # any other keyword is thrown away, where it would have raised
    needs: str = ""  # a keyword without which `forwards` and `drops` do not apply


@dataclass(frozen=True)
class Patcher:
    """A package that changes other libraries when it is imported, as unsloth does."""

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
    """How a training script saves its results, and how it sends them elsewhere."""

    configs: tuple[str, ...]  # patterns of the classes that take an output_dir
    train: str  # the method that starts a run
    saves: tuple[str, ...]  # patterns of the functions that write to a folder
    uploads: tuple[str, ...]  # and of those that send files elsewhere
    commands: str  # a regular expression for shell commands that do
    default_save_steps: int
    unsaved_ends: tuple[UnsavedEnd, ...]

    def copies_out(self, text: str) -> bool:
        """Return whether the text holds a shell command that sends files elsewhere."""
        return bool(re.search(self.commands, text))


@dataclass(frozen=True)
class Bf16:
    """How a script asks for bfloat16, and the compute capability that it needs."""

    capability: str
    flags: tuple[str, ...]
    dtypes: tuple[str, ...]  # keywords that take a dtype
    loaders: tuple[str, ...]  # patterns of the methods that take those


@dataclass(frozen=True)
class Libraries:
    """The table in profiles/tables/libraries.toml."""

    libraries: dict[str, Library]
    changes: tuple[ApiChange, ...]
    patchers: tuple[Patcher, ...]
    results: Results
    bf16: Bf16
    plain_decorators: tuple[str, ...]
    renaming_decorators: tuple[str, ...]
    lazy_makers: tuple[str, ...]

    def change_for(self, use: Use, installed: Mapping[str, str]) -> ApiChange | None:
        """Return the known change that breaks a use, given the version of each package."""
        for change in self.changes:
            if change.breaks(use) and versions.within(installed.get(change.package, ""), change.lacking):
                return change
        return None

    def takes_a_choice(self, call: str) -> bool:
        """Return whether the text that a call passes first chooses a feature which some releases lack."""
        return any(change.values and matches(call, change.names) for change in self.changes)

    def is_of_interest(self, call: str) -> bool:
        """Return whether any check looks at a call of this dotted name."""
        return matches(call, self._calls)

    @cached_property
    def _calls(self) -> tuple[str, ...]:
        modules = (*self.libraries, *(patcher.name for patcher in self.patchers))
        implying = [call for option in load_options().options for call in option.calls]
        return (*implying, *modules, *(f"{name}.*" for name in modules), *self._methods, self.results.train)

    @cached_property
    def _methods(self) -> tuple[str, ...]:
        return (*self.results.saves, *self.results.uploads, *self.bf16.loaders)


@cache
def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a dotted name matches one of the patterns.

    The pattern `trl.SFTTrainer` also matches `trl.trainer.SFTTrainer`, and `train` matches `anything.train`.
    """
    last = name.rpartition(".")[2]
    spellings = (name, f"{name.partition('.')[0]}.{last}", last)
    return any(fnmatchcase(spelling, pattern) for spelling, pattern in product(spellings, patterns))


def config_of(trainer: str) -> str:
    """Return the class that goes with a trainer: `trl.SFTConfig` for `trl.SFTTrainer`."""
    module, _, name = trainer.rpartition(".")
    if not name.endswith("Trainer"):
        return trainer
    return f"{module.replace('_trainer', '_config')}.{name.removesuffix('Trainer')}Config"


@cache
def load() -> Libraries:
    """Read the shipped table."""
    table = toml.table_named("libraries")
    results = table.table("results")
    unsaved_ends = tuple(row.record(UnsavedEnd) for row in results.rows("unsaved_end"))
    return table.record(
        Libraries,
        libraries={name: row.record(Library, name=name) for name, row in table.table("libraries").tables()},
        changes=tuple(_change(row) for row in table.rows("change")),
        patchers=tuple(_patcher(name, row) for name, row in table.table("patchers").tables()),
        results=results.record(Results, unsaved_ends=unsaved_ends),
        bf16=table.table("bf16").record(Bf16),
    )


def _change(row: toml.Table) -> ApiChange:
    row.allow("package", "names", "keywords", "values", "lacking", "instead")
    return row.record(ApiChange, lacking=row.range("lacking"))


def _patcher(name: str, table: toml.Table) -> Patcher:
    before = table.table("before")
    severities = {module: before.choice(module, SEVERITIES, "") for module in before.data}
    patches = tuple(row.record(Patch, versions=row.range("versions")) for row in table.rows("patch"))
    return Patcher(name, severities, table.required("breaks"), patches)


class Option(NamedTuple):
    """Calls or keywords that make a library load another package, or that need a newer release."""

    calls: tuple[str, ...]
    keywords: tuple[str, ...]
    values: tuple[str, ...]
    if_given: bool
    unless: tuple[str, ...]
    unless_passed: dict[str, tuple[str, ...]]
    falls_back: bool
    floors: tuple[str, ...]
    when: tuple[str, ...]
    imports: str = ""
    instead: str = ""


class OptionTable(NamedTuple):
    """The table in profiles/tables/options.toml."""

    options: tuple[Option, ...]
    runs_on: dict[str, tuple[str, ...]]  # a library -> packages that it uses if they are installed


@cache
def load_options() -> OptionTable:
    """Read the shipped table."""
    table = toml.table_named("options")
    return table.record(OptionTable, options=tuple(_option(row) for row in table.rows("option")))


def _option(row: toml.Table) -> Option:
    row.allow(*Option._fields)
    return row.record(Option, floors=row.requirements("floors"), when=row.requirements("when"))
