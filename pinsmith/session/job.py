"""Make the user's project part of the job. Without a project, nothing of `project/` is imported."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.goal import Goal, Knowledge
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.project.facts import Project

_README = "README.md"


def read_project(options: Options, snapshot: Snapshot, knowledge: Knowledge) -> Project | None:
    """Read the paths that the user named, and the code that the command starts.

    With neither, the project of a Space is the app that its README names.
    """
    program = None
    if options.program:
        from pinsmith.session import program as programs

        program = programs.find(options.program, snapshot.python.executable)
    paths = options.project
    if not paths and program is None:
        paths = _space_readme(snapshot, knowledge)
    if not paths and program is None:
        return None

    from pinsmith.project import reading

    project = reading.read(paths, snapshot, knowledge, program)
    project.allowed = options.allow
    if not options.project and not project.entries:
        return None  # the code could not be read, so nothing is known of the job
    return project


def complete_goal(case: Case, project: Project | None, requested: RequirementSet, notes: list[str]) -> Goal:
    """Add what the project implies, and the profile that `auto` chooses. It adds to `notes`."""
    goal, wanted = case.goal, None
    if project:
        from pinsmith.project import implied

        goal, wanted, more_notes = implied.of(case, project, requested)
        notes += more_notes
    if goal.is_profile_guessed:
        from pinsmith.session import guessing

        goal, note = guessing.with_guessed_profile(replace(case, goal=goal), wanted)
        notes.append(note)
    return goal


def _space_readme(snapshot: Snapshot, knowledge: Knowledge) -> tuple[str, ...]:
    platform = knowledge.machines.platform(snapshot.platform)
    if snapshot.origin or platform is None or not platform.is_space or not os.path.isfile(_README):
        return ()
    from pinsmith.base.errors import BadInput
    from pinsmith.requirements import kinds, space

    try:
        front_matter = space.parse(kinds.read(_README), _README)
        space.add_requirements(front_matter, RequirementSet())
    except BadInput:  # nobody named this file, so it must not stop the command
        return ()
    return (_README,) if front_matter else ()
