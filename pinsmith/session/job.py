"""Make the user's project part of the job. Without a project, nothing of `project/` is imported."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.goal import Goal, Knowledge
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.knowledge.job import Program
    from pinsmith.project.facts import Project

_README = "README.md"
_SUFFIXES = (".yml", ".yaml")


def read_project(options: Options, snapshot: Snapshot, knowledge: Knowledge) -> Project | None:
    """Read the paths that the user named, and the code that the command starts.

    With neither, the project of a Space is the app that its README names.
    """
    programs: list[tuple[Program, bool]] = []
    if options.program:
        from pinsmith.builds import program

        programs = program.find_all(options.program, snapshot.python.executable)
    paths = options.project
    if not paths and not programs:
        config = _config_in(options.program, snapshot.python.executable)
        with suppress(BadInput):  # the trainer will say what is wrong with it
            if config:
                return read_project(replace(options, project=config, program=()), snapshot, knowledge)
        paths = _space_readme(snapshot, knowledge)
    if not paths and not programs:
        return None

    from pinsmith.project import loader

    wishes = loader.Wishes(options.extras, options.groups, options.expects_install)
    project = loader.read(paths, snapshot, knowledge, programs, wishes)
    if programs and program.find(options.program, snapshot.python.executable) is None:
        loader.add_shell(project, options.program)
    project.allowed = options.allow
    for file in project.requirements_files if options.has_upgraded else ():
        file.requirements.upgraded.clear()
    if not options.project and not project.entries:
        return None  # the code could not be read, so nothing is known of the job
    return project


def refuse_unknown_extras(options: Options, project: Project | None, requested: RequirementSet) -> None:
    """Raise BadInput for an `--extra` or a `--group` that none of the user's files has."""
    if not (options.extras or options.groups):
        return
    from pinsmith.builds import reader
    from pinsmith.requirements import kinds, toml_formats

    read = [requested, *(file.requirements for file in (project.requirements_files if project else ()))]
    if options.source and kinds.kind_of(options.source) in kinds.LOCKS:
        read.append(RequirementSet())
        reader.read_file(options.source, read[-1])
    toml_formats.refuse_unknown(
        options.extras, options.groups, {key for each in read for key in each.offered}
    )


def complete_goal(case: Case, project: Project | None, requested: RequirementSet, notes: list[str]) -> Goal:
    """Add what the project implies, and the profile that `auto` chooses. It adds to `notes`."""
    goal, wanted = case.goal, None
    if project:
        from pinsmith.project import implied

        goal, more_notes = implied.of(case, project, requested)
        wanted = goal.job.possible_packages if goal.job else None
        notes += more_notes
    if goal.is_profile_guessed:
        from pinsmith.session import auto_profile

        goal, note = auto_profile.with_guessed_profile(replace(case, goal=goal), wanted)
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


def _config_in(command: Sequence[str], python: str | None) -> tuple[str, ...]:
    """Return the config of a command such as `axolotl train sft.yml`, if the image has that program.

    A command with further arguments has none, since those may replace any key of the file.
    """
    words = [word.removeprefix("--config=") for word in command if word != "--config"]
    if len(words) != 3 or not words[2].lower().endswith(_SUFFIXES) or not os.path.isfile(words[2]):
        return ()
    from pinsmith.knowledge.models import load_trainers

    if not any(words[0] in trainer.programs for trainer in load_trainers()):
        return ()
    if not python or not os.path.isfile(os.path.join(os.path.dirname(python), words[0])):
        return ()
    return (words[2],)


def model_of(project: Project, is_offline: bool, notes: list[str]) -> str | None:
    """Return the model that the project's config names, if its type can be told. It adds to `notes`."""
    paths = {project.scripts[path].model: path for path in project.entries if project.scripts[path].model}
    if len(paths) != 1:
        return None
    from pinsmith.project import model_config

    ((name, path),) = paths.items()
    with suppress(BadInput, ValueError):  # the trainer may find it in a place of its own
        if not is_offline or os.path.isdir(name) or model_config.from_cache(name, "config.json"):
            model_config.find(name)
            notes.append(f"Using --model {name} from {path}.")
            return name
    notes.append(
        f"The model {shortened(name, 80)} of {path} was not checked. Name it with --model to have it checked."
    )
    return None
