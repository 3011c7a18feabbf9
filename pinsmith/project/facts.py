"""Everything that was read from a project: what the checks are given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from pinsmith.modules.api import SymbolInfo
from pinsmith.project.script import Import, Script
from pinsmith.requirements import kinds
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.space import Space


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
        return self.is_main and self.kind in (kinds.PIP, kinds.PYPROJECT)


class Unreadable(NamedTuple):
    path: str
    message: str
    hint: str
    is_main: bool


@dataclass
class Project:
    requirements_files: list[RequirementsFile] = field(default_factory=list)
    scripts: dict[str, Script] = field(default_factory=dict)
    local: dict[tuple[str, Import], tuple[str, ...]] = field(default_factory=dict)  # -> the scripts it runs
    modules: set[str] = field(default_factory=set)  # names that its own code might be imported by
    space: Space | None = None
    copies_out: bool = False  # one of its shell scripts moves files elsewhere
    unreadable: list[Unreadable] = field(default_factory=list)
    # From a live image only.
    absent: frozenset[str] | None = None  # imported modules that it lacks
    offers: dict[str, SymbolInfo] | None = None  # what its libraries say to each name that is used
    real_paths: dict[str, str] = field(default_factory=dict)  # where the folders that are written to lie
