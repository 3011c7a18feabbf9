"""The requirements of a file of any kind."""

from __future__ import annotations

import os

from pinsmith.requirements import kinds
from pinsmith.requirements import reader as lists
from pinsmith.requirements.model import RequirementSet


def read_file(path: str, into: RequirementSet, constraints: bool = False) -> None:
    """Add what a file lists or, if it holds commands, what they leave installed."""
    if kinds.kind_of(path) not in kinds.COMMANDS:
        lists.read_file(path, into, constraints)
        return
    from pinsmith.builds import loader  # here, since the gate seldom needs it

    start = len(into.required)
    loader.add_requirements(loader.of_file(path), into)
    into.files.add(os.path.realpath(path))
    if constraints:
        into.make_constraints(start)
