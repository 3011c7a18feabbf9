"""Settle the goal. The command line beats `[tool.pinsmith]`, which beats what `install` recorded."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable

from pinsmith.base import urls, versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.text import listed, normalise
from pinsmith.image.snapshot import Choices, Snapshot
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.requirement import COMMAND_LINE, RECORDED, Origin, OriginKind, Requirement
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.options import Options
from pinsmith.session.tool_settings import Settings

_LISTS = (".in", ".toml", ".py", ".ipynb")  # of requirements; a package's name may end like this too


def build_goal(
    options: Options, project: Settings | None, snapshot: Snapshot
) -> tuple[Goal, RequirementSet, list[str]]:
    recorded = Choices() if options.forget else snapshot.choices
    requested = _requested(options, snapshot)
    goal = _over(Goal(), recorded, RECORDED)
    notes = [f"Skipped {origin}: {what}." for origin, what in requested.skipped]
    floors = _model_floors(options.model, notes) if options.model else {}
    if project:
        goal = _over(goal, project.choices, Origin(OriginKind.FILE, project.path))
    given = Choices(overrides=options.overrides, omits=options.omits, ignores=options.ignores)
    for_model = [
        Requirement(f"{name}>={floor}", Origin(OriginKind.MODEL, f"the model {options.model}"))
        for name, floor in floors.items()
    ]
    goal = _over(goal, given, COMMAND_LINE, [*requested.required, *for_model])

    from_project = project.choices.profile if project else None
    reference = options.profile or from_project or recorded.profile
    remembered = [requirement.text for requirement in goal.requirements if requirement.origin == RECORDED]
    remembered += [
        f"--override {requirement.text}" for requirement in goal.overrides if requirement.origin == RECORDED
    ]
    remembered += [
        f"--omit {name}" for name in goal.omits if name in recorded.omits and name not in given.omits
    ]
    is_remembered = bool(reference and not options.profile and not from_project)
    if is_remembered:
        remembered.insert(0, f"--profile {reference}")
    elif project and from_project and not options.profile:
        notes.append(f"Using --profile {reference} from {project.path}.")
    if remembered:
        notes.append(f"Using {listed(remembered)} from the last install (--forget drops that).")
    try:
        profile = _profile(reference, snapshot, floors, notes)
    except BadInput as error:
        if is_remembered:
            raise BadInput(
                error.message, "The last install recorded it. Pass --profile, or --forget."
            ) from None
        raise
    constraints = tuple(requested.constraints)
    return (
        Goal(profile, goal.requirements, goal.overrides, constraints, goal.omits, goal.ignores),
        requested,
        notes,
    )


def choices_of(goal: Goal, persisted_env: dict[str, str | None]) -> Choices:
    """What `install` records."""

    def texts(requirements: Iterable[Requirement]) -> tuple[str, ...]:
        return tuple(sorted({strip_credentials(requirement.text) for requirement in requirements}))

    profile = goal.profile.reference if goal.profile else None
    omits, ignores = tuple(sorted(goal.omits)), tuple(sorted(goal.ignores))
    return Choices(profile, texts(goal.requirements), texts(goal.overrides), omits, ignores, persisted_env)


def _requested(options: Options, snapshot: Snapshot) -> RequirementSet:
    requested = RequirementSet()
    if not (options.requirement_files or options.constraint_files or options.requirements):
        return requested
    from pinsmith.requirements import argument, reader

    for path in options.requirement_files:
        reader.read_file(path, requested)
    for path in options.constraint_files:
        reader.read_file(path, requested, constraints=True)
    for text in options.requirements:
        if text.endswith(".txt") or (text.endswith(_LISTS) and os.path.isfile(text)):
            raise BadInput(f"{text} is a file, not a package", f"To read it, pass -r {shlex.quote(text)}")
        argument.add(text, COMMAND_LINE, requested)
    still_unnamed = []
    for url, origin in requested.unnamed:
        if name := _name_of(url, options, snapshot):
            requested.required.append(Requirement(f"{name} @ {url}", origin))
        else:
            still_unnamed.append((url, origin))
    requested.unnamed = still_unnamed
    return requested


def _name_of(url: str, options: Options, snapshot: Snapshot) -> str | None:
    """The package at a URL. Offline, it is None where only a build could tell."""
    for package in snapshot.packages.values():
        if package.url and urls.same_source(package.url, url):
            return package.name
    if options.offline:
        from pinsmith.requirements import static_name

        return static_name.of(url)
    from pinsmith.session.resolving import name_of

    return name_of(url, options, snapshot)


def _model_floors(name: str, notes: list[str]) -> dict[str, str]:
    from pinsmith.models import model_lookup

    if problem := model_lookup.find(name).problem:
        notes.append(f"What the model needs is not known: {problem}.")
    return model_lookup.floors(name)


def _over(goal: Goal, choices: Choices, origin: Origin, more: Iterable[Requirement] = ()) -> Goal:
    """A later word on a package replaces every earlier one."""
    wanted = (*(Requirement(text, origin) for text in choices.requirements), *more)
    overrides = tuple(Requirement(text, origin) for text in choices.overrides)
    omits = tuple(Requirement(name, origin).name for name in choices.omits)
    for name in choices.omits:
        if versions.name_in(name) != normalise(name):
            raise BadInput(f"--omit takes a name, not {name!r}", f"Write: --omit {versions.name_in(name)}")
    replaced = {*omits, *(requirement.name for requirement in overrides)}
    named = replaced | {requirement.name for requirement in wanted}
    return Goal(
        requirements=(
            *(requirement for requirement in goal.requirements if requirement.name not in named),
            *wanted,
        ),
        overrides=(
            *(requirement for requirement in goal.overrides if requirement.name not in replaced),
            *overrides,
        ),
        omits=(*(name for name in goal.omits if name not in named), *omits),
        ignores=tuple(dict.fromkeys((*goal.ignores, *choices.ignores))),
    )


def _profile(
    reference: str | None, snapshot: Snapshot, floors: dict[str, str], notes: list[str]
) -> Profile | None:
    if reference is None or reference.lower() == "none":
        return None
    if reference.lower() != "auto":
        return profiles.load(reference)
    from pinsmith.knowledge import auto

    profile, why = auto.choose(snapshot, floors)
    notes.append(f"Chose --profile {profile.name}, because {why}.")
    return profile
