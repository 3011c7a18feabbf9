"""`--profile auto`. A guessed profile is no part of the job, so it must not change a stack that works.

1. Choose the stack by what is asked for, by the project's imports and by the model. Within the usual stacks,
   choose the profile by the GPU, and by the floors of the model and the options.
2. With no project, a plan installs all of the profile.
3. With a project, a plan installs all of it only if the project needs one of its packages that is missing.
4. A window does not bind against the user's own range. If the stack has no error, it does not bind against
   what is installed either.
"""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.knowledge import auto
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.requirement import OriginKind


def with_guessed_profile(case: Case, wanted: frozenset[str] | None) -> tuple[Goal, str]:
    """Return the Goal with the profile that suits it, and a note that says why.

    `wanted` holds the packages that the project's code may need. It is None if there is no project.
    """
    asked = frozenset(requirement.name for requirement in case.asked)
    other = auto.of_other_stack(asked, wanted or frozenset(), case.goal.model_stack)
    profile, why = other or auto.choose(case.snapshot, _floors(case.goal), wanted)
    note = f"Chose --profile {profile.name}, because {why}."
    goal = replace(case.goal, profile=profile)
    if wanted is None:
        return goal, note

    required = {name for name, window in goal.windows.items() if window.required}
    missing = required - case.snapshot.packages.keys() - goal.omitted
    unbound = _against_users_ranges(goal)
    if missing & wanted:
        goal = replace(goal, job=replace(case.job, packages=case.job.packages | missing))
    else:
        unbound |= _outside_in_sound_stack(replace(case, goal=goal))
    return replace(goal, unbound=frozenset(unbound)), note


def _floors(goal: Goal) -> dict[str, str]:
    floors: dict[str, str] = {}
    for requirement in goal.asked:
        if requirement.origin.kind not in (OriginKind.MODEL, OriginKind.PROJECT):
            continue
        for clause in requirement.parsed.specifier:
            known = floors.get(requirement.name, "0")
            floors[requirement.name] = max(known, clause.version, key=versions.numbers)
    return floors


def _against_users_ranges(goal: Goal) -> set[str]:
    names = set()
    for requirement in (*goal.asked, *goal.constraints):
        window = goal.windows.get(requirement.name)
        if window and not versions.overlap(requirement.parsed.specifier, versions.specifier(window.versions)):
            names.add(requirement.name)
    return names


def _outside_in_sound_stack(case: Case) -> set[str]:
    """The installed packages that are outside their windows, unless one of the profile's has an error."""
    windows = case.goal.windows
    outside = set()
    for name in windows.keys() & case.snapshot.packages.keys():
        if not versions.within(case.snapshot.packages[name].version, windows[name].versions):
            outside.add(name)
    if outside and any(windows.keys() & error.subjects for error in gate.check(case).errors):
        return set()
    return outside
