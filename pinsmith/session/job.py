"""Make the user's project part of the job. Without a project, nothing of `project/` is imported."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.goal import Goal, Knowledge
from pinsmith.requirements.model import RequirementSet
from pinsmith.session import trainer_job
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
        from pinsmith.builds import program as programs

        program = programs.find(options.program, snapshot.python.executable)
    paths = options.project
    if not paths and program is None:
        config = trainer_job.config_in(options.program, snapshot.python.executable)
        with suppress(BadInput):  # the trainer will say what is wrong with it
            if config:
                return read_project(replace(options, project=config, program=()), snapshot, knowledge)
        paths = _space_readme(snapshot, knowledge)
    if not paths and program is None:
        return None

    from pinsmith.project import reading

    wishes = reading.Wishes(options.extras, options.groups, options.expects_install)
    project = reading.read(paths, snapshot, knowledge, program, wishes)
    project.allowed = options.allow
    if not options.project and not project.entries:
        return None  # the code could not be read, so nothing is known of the job
    return project


def refuse_unknown_extras(options: Options, project: Project | None, requested: RequirementSet) -> None:
    """Raise BadInput for an `--extra` or a `--group` that none of the user's files has."""
    if not (options.extras or options.groups):
        return
    from pinsmith.requirements import kinds, optional, reader

    read = [requested, *(file.requirements for file in (project.requirements_files if project else ()))]
    if options.source and kinds.kind_of(options.source) in kinds.LOCKS:
        read.append(RequirementSet())
        reader.read_file(options.source, read[-1])
    optional.refuse_unknown(options.extras, options.groups, {key for each in read for key in each.offered})


def complete_goal(case: Case, project: Project | None, requested: RequirementSet, notes: list[str]) -> Goal:
    """Add what the project implies, and the profile that `auto` chooses. It adds to `notes`."""
    goal, wanted = case.goal, None
    if project:
        from pinsmith.project import implied

        goal, more_notes = implied.of(case, project, requested)
        wanted = goal.job.possible_packages if goal.job else None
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
    from pinsmith.requirements import kinds, space

    try:
        front_matter = space.parse(kinds.read(_README), _README)
        space.add_requirements(front_matter, RequirementSet())
    except BadInput:  # nobody named this file, so it must not stop the command
        return ()
    return (_README,) if front_matter else ()
