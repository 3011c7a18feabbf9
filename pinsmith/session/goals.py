"""Build the Goal from three layers of choices. A later layer beats an earlier one.

1. The choices that the last `install` recorded in the image, unless `--forget` is given.
   A line that was deleted from its file since then is left out.
2. `[tool.pinsmith]` in the nearest pyproject.toml.
3. The command line, with its requirements files and what `--model` needs.

The profile is that of the last layer that names one. Ignores add up. For one package:

    a later layer's ...    drops the earlier layers' ...
    requirement            requirement and omission (an override stays, and still wins)
    override, omission     requirement, override and omission
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.text import listed, normalise
from pinsmith.image.snapshot import Choices, Snapshot
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.requirement import COMMAND_LINE, RECORDED, Origin, OriginKind, Requirement
from pinsmith.knowledge.stacks import Stack
from pinsmith.requirements.model import ALL, RequirementSet
from pinsmith.session import tool_settings
from pinsmith.session.options import Options
from pinsmith.session.tool_settings import ToolSettings

_FILE_ENDINGS = (
    ".in",
    ".toml",
    ".py",
    ".ipynb",
    ".lock",
    ".yml",
    ".yaml",
)  # a package's name may end like this too


def build_goal(
    options: Options, project: ToolSettings | None, snapshot: Snapshot
) -> tuple[Goal, RequirementSet, list[str]]:
    """Return the Goal, the command line's requirements, and notes on what was assumed.

    For `--profile auto` the Goal has no profile yet, since that choice depends on the project.
    """
    recorded = _recorded_choices(options, snapshot)
    requested, files_of = _read_requested(options, snapshot)
    notes = [f"Skipped {origin}: {what}." for origin, what in requested.skipped]
    floors = _model_floors(options.model, notes)

    goal = _layer(recorded, RECORDED)
    if project:
        goal = _merge(goal, _layer(project.choices, Origin(OriginKind.FILE, project.path)))
    goal = _merge(goal, _command_line_layer(options, requested, floors))

    remembered = _still_recorded(goal, recorded, options)
    is_profile_recorded = False
    reference = None
    if options.profile:
        reference = options.profile
    elif project and project.choices.profile:
        reference = project.choices.profile
        notes.append(f"Using --profile {reference} from {project.path}.")
    elif recorded.profile:
        reference = recorded.profile
        is_profile_recorded = True
        remembered.insert(0, f"--profile {reference}")
    if remembered:
        notes.append(f"Using {listed(remembered)} from the last install (--forget drops that).")

    goal = replace(goal, origins=_origins(goal, recorded, project, files_of))
    goal = replace(goal, constraints=tuple(requested.constraints))
    if reference is None or reference.lower() == "none":
        return goal, requested, notes
    if reference.lower() == "auto":
        return (
            replace(goal, is_profile_guessed=True, model_stack=_model_stack(options.model)),
            requested,
            notes,
        )
    try:
        profile = profiles.load(reference)
    except BadInput as error:
        if not is_profile_recorded:
            raise
        raise BadInput(error.message, "The last install recorded it. Pass --profile, or --forget.") from None
    return replace(goal, profile=profile), requested, notes


def _recorded_choices(options: Options, snapshot: Snapshot) -> Choices:
    if options.forget:
        return Choices()
    if snapshot.origin or not snapshot.choices.origins:  # a saved image's files are on another machine
        return snapshot.choices

    return _without_deleted_lines(snapshot.choices)


def _origins(
    goal: Goal, recorded: Choices, project: ToolSettings | None, files_of: dict[Requirement, str]
) -> dict[str, tuple[str, ...]]:
    """The files that ask for each requirement. One that the user also typed has none, and so it stays."""
    files_by_text: dict[str, set[str]] = {}
    lasting = set()
    for requirement in goal.requirements:
        text = strip_credentials(requirement.text)
        files: tuple[str, ...] = ()
        if requirement in files_of:
            files = (files_of[requirement], *recorded.origins.get(text, ()))
        elif requirement.origin.kind is OriginKind.RECORDED:
            files = recorded.origins.get(text, ())
        elif project and requirement.origin.text == project.path and os.path.isfile(project.path):
            files = (project.path,)
        files_by_text.setdefault(text, set()).update(files)
        if not files:
            lasting.add(text)
    return {text: tuple(sorted(paths)) for text, paths in files_by_text.items() if text not in lasting}


def choices_of(goal: Goal, persisted_env: dict[str, str | None]) -> Choices:
    """Turn a Goal into the choices that `install` records in the image."""
    return Choices(
        profile=goal.lasting_profile.reference if goal.lasting_profile else None,
        requirements=_texts(goal.requirements),
        overrides=_texts(goal.overrides),
        omits=tuple(sorted(goal.omits)),
        ignores=tuple(sorted(goal.ignores)),
        persisted_env=persisted_env,
        origins=goal.origins,
    )


def _texts(requirements: Iterable[Requirement]) -> tuple[str, ...]:
    return tuple(sorted({strip_credentials(requirement.text) for requirement in requirements}))


def _layer(choices: Choices, origin: Origin) -> Goal:
    """One layer's choices, checked, as a Goal without a profile."""
    requirements = tuple(Requirement(text, origin) for text in choices.requirements)
    overrides = tuple(Requirement(text, origin) for text in choices.overrides)
    omits = tuple(Requirement(text, origin).name for text in choices.omits)
    for text in choices.omits:
        name = versions.name_in(text)
        if name != normalise(text):
            raise BadInput(f"--omit takes a name, not {text!r}", f"Write: --omit {name}")
    return Goal(requirements=requirements, overrides=overrides, omits=omits, ignores=choices.ignores)


def _command_line_layer(options: Options, requested: RequirementSet, floors: dict[str, str]) -> Goal:
    requirements = list(requested.required)
    model = Origin(OriginKind.MODEL, f"the model {options.model}")
    for name, floor in floors.items():
        requirements.append(Requirement(f"{name}>={floor}", model))
    flags = Choices(overrides=options.overrides, omits=options.omits, ignores=options.ignores)
    return replace(_layer(flags, COMMAND_LINE), requirements=tuple(requirements))


def _merge(earlier: Goal, later: Goal) -> Goal:
    """Put one layer over the others, by the table at the top of this file."""
    overruled = {*later.omits, *later.overridden}
    named = overruled | {requirement.name for requirement in later.requirements}
    requirements = [requirement for requirement in earlier.requirements if requirement.name not in named]
    overrides = [override for override in earlier.overrides if override.name not in overruled]
    omits = [name for name in earlier.omits if name not in named]
    return Goal(
        requirements=(*requirements, *later.requirements),
        overrides=(*overrides, *later.overrides),
        omits=(*omits, *later.omits),
        ignores=tuple(dict.fromkeys((*earlier.ignores, *later.ignores))),
    )


def _still_recorded(goal: Goal, recorded: Choices, options: Options) -> list[str]:
    """The recorded choices that no later layer dropped, as a user would type them."""
    typed = []
    for requirement in goal.requirements:
        if requirement.origin.kind is OriginKind.RECORDED:
            typed.append(requirement.text)
    for override in goal.overrides:
        if override.origin.kind is OriginKind.RECORDED:
            typed.append(f"--override {override.text}")
    for name in goal.omits:
        if name in recorded.omits and name not in options.omits:
            typed.append(f"--omit {name}")
    return typed


def _model_floors(model: str | None, notes: list[str]) -> dict[str, str]:
    """The oldest version of each package that can load the model."""
    if not model:
        return {}
    from pinsmith.project import model_config  # here, since the gate seldom needs it

    problem = model_config.find(model).problem
    if problem:
        notes.append(f"What the model needs is not known: {problem}.")
    return model_config.floors(model)


def _model_stack(model: str | None) -> Stack | None:
    if not model:
        return None
    from pinsmith.project import model_config  # here, since the gate seldom needs it

    return model_config.find(model).stack


# Forget a recorded requirement whose line was deleted from its file.
#
# A file that is gone, as after `docker build`, or that cannot be read, keeps its lines.


def _without_deleted_lines(recorded: Choices) -> Choices:
    """Return the choices without the requirements that none of their files asks for any more."""
    read = cache(_lines_of_file)
    kept = []
    for text in recorded.requirements:
        files = recorded.origins.get(text)
        if not files or any(_may_hold(read(path), text) for path in files):
            kept.append(text)
    return replace(recorded, requirements=tuple(kept))


def _lines_of_file(path: str) -> tuple[set[str], bool] | None:
    """A file's requirements, and whether it has a line that cannot be compared. None if it is not known."""
    if not os.path.isfile(path):
        return None
    from pinsmith.builds import reader  # here, since the gate seldom needs it

    asked = RequirementSet(extras=(ALL,), groups=(ALL,))
    try:
        reader.read_file(path, asked)
        texts = {strip_credentials(requirement.text) for requirement in asked.required}
        if os.path.basename(path) == "pyproject.toml":
            settings = tool_settings.find(os.path.dirname(path))
            texts.update(map(strip_credentials, settings.choices.requirements if settings else ()))
    except BadInput:
        return None
    return texts, bool(asked.unnamed)


def _may_hold(content: tuple[set[str], bool] | None, text: str) -> bool:
    if content is None:
        return True
    texts, has_unnamed = content
    if text in texts:
        return True
    if not _is_url(text):
        return False
    # A path may be spelled from another working folder, and a bare URL got its name from a build.
    name = versions.name_in(text)
    return has_unnamed or any(_is_url(other) and versions.name_in(other) == name for other in texts)


def _is_url(text: str) -> bool:
    parsed = versions.requirement(text)
    return bool(parsed and parsed.url)


def _read_requested(options: Options, snapshot: Snapshot) -> tuple[RequirementSet, dict[Requirement, str]]:
    """Read the requirements, and give each bare URL the name of its package if that can be known.

    Also return, for each requirement from a file that can be read again, the file that `-r` named.
    """
    requested = RequirementSet(extras=options.extras, groups=options.groups)
    if not (options.requirement_files or options.constraint_files or options.requirements):
        return requested, {}
    from pinsmith.builds import reader  # here, since the gate seldom needs these
    from pinsmith.requirements import argument

    files: dict[Origin, str] = {}
    for path in options.requirement_files:
        reader.read_file(path, requested)
        origins = [line.origin for line in requested.required] + [origin for _, origin in requested.unnamed]
        for origin in origins:
            files.setdefault(origin, _lasting_path(path))
    for path in options.constraint_files:
        reader.read_file(path, requested, constraints=True)
    for text in options.requirements:
        if _is_file(text):
            raise BadInput(f"{text} is a file, not a package", f"To read it, pass -r {shlex.quote(text)}")
        argument.add(text, COMMAND_LINE, requested)

    still_unnamed = []
    for url, origin in requested.unnamed:
        name = _name_of(url, origin, options, snapshot)
        if name:
            requested.required.append(Requirement(f"{name} @ {url}", origin))
        else:
            still_unnamed.append((url, origin))
    requested.unnamed = still_unnamed
    return requested, {line: files[line.origin] for line in requested.required if files.get(line.origin)}


def _lasting_path(path: str) -> str:
    """The absolute path of a file. It is empty for a pipe, or for standard input."""
    path = os.path.abspath(path)
    if not os.path.isfile(path) or path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return ""
    return path


def _is_file(argument: str) -> bool:
    if argument.endswith(".txt"):
        return True
    return argument.endswith(_FILE_ENDINGS) and os.path.isfile(argument)


def _name_of(url: str, origin: Origin, options: Options, snapshot: Snapshot) -> str | None:
    """The name of the package at a URL. Offline, it is None if only a build could tell."""
    installed = snapshot.package_from(url)
    if installed:
        return installed.name
    if options.offline:
        from pinsmith.requirements import setup_files

        return setup_files.name_at(url)
    from pinsmith.session.indexes import name_of

    return name_of(url, origin, options, snapshot)
