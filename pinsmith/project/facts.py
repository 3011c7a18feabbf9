"""Everything that was read from a project: what the checks are given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from pinsmith.base.advice import Prose
from pinsmith.knowledge.job import Program, Use
from pinsmith.project.script import Call, Import, Reach, Script
from pinsmith.requirements import kinds
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.space import Space
from pinsmith.source.reader import Lookup, SourceReader


@dataclass(frozen=True, eq=False)
class RequirementsFile:
    """What one file asks for, with the files that it includes."""

    path: str
    kind: str
    requirements: RequirementSet
    is_main: bool  # named by the user, or a project's usual file at its top

    @property
    def is_binding(self) -> bool:
        """Whether the image must meet it already. The other kinds install what they ask for."""
        return self.is_main and self.kind in kinds.LISTS


class Unreadable(NamedTuple):
    """A file or a folder that could not be read, and why."""

    path: str
    message: str
    hint: Prose
    is_main: bool


@dataclass
class Project:
    """The user's files, and what a live image has of the things that they use."""

    root: str = "."  # the folder that holds its requirements
    programs: list[Program] = field(default_factory=list)  # what the command starts
    starts: dict[str, Reach] = field(default_factory=dict)  # how sure it is that their scripts run
    has_shell: bool = False  # a shell starts them, and may go on after one of them fails
    allowed: tuple[str, ...] = ()  # the packages of `--allow`
    expects_install: bool = False  # no script is judged by a release that the project's own files replace
    # The scripts that may be started. True for one that was named, False for one found in a folder.
    entries: dict[str, bool] = field(default_factory=dict)
    # Requirements that nobody named, but that lie with the code. They are not checked.
    nearby_files: list[RequirementsFile] = field(default_factory=list)
    requirements_files: list[RequirementsFile] = field(default_factory=list)
    scripts: dict[str, Script] = field(default_factory=dict)
    # For a script's path and one of its imports: the project's own scripts that the import runs.
    local: dict[tuple[str, Import], tuple[str, ...]] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)  # names that its own code might be imported by
    space: Space | None = None
    copies_out: bool = False  # one of its shell scripts moves files elsewhere
    unreadable: list[Unreadable] = field(default_factory=list)
    reader: SourceReader | None = None  # of the wheels that the project will get, in place of the image
    providers: dict[str, str] = field(default_factory=dict)  # imported module -> the one of those that has it
    # From a live image only.
    absent: frozenset[str] | None = None  # imported modules that it lacks
    answers: dict[Use, Lookup] = field(default_factory=dict)  # of the real objects, where they were sure
    was_asked: bool = False  # the real objects were
    has_questions: bool = False  # a check met a use that only they can judge, and that they never did
    real_paths: dict[str, str] = field(default_factory=dict)  # output folders, with links resolved

    @property
    def has_more_modules(self) -> bool:
        """Whether the command gives a program modules that the image does not show."""
        return any(program.has_more_modules for program in self.programs)

    @property
    def calls(self) -> list[Call]:
        """The calls of all the scripts."""
        calls = []
        for script in self.scripts.values():
            calls += script.calls
        return calls
