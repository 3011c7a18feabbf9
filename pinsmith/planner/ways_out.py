"""Suggest how to get out of a conflict. Each suggestion is planned before it is made.

1. For each part of the conflict, lift the limits on its package, and resolve the whole request again.
   If uv then finds a version, the user could ask for that version.
2. Another shipped profile may accept the user's pins.
3. The user could leave a package out.
4. Plan the job with each of these changes. Suggest only those that give a plan.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.knowledge import stacks
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.requirement import COMMAND_LINE, OriginKind, Requirement
from pinsmith.knowledge.torch import TORCH

Part = Requirement | Held  # one thing that a request asks of uv
_MOST_TRIED = 6  # each costs a plan
_MOST_SHOWN = 3


class Way(NamedTuple):
    """Something that the user could do, and the goal that it would give."""

    text: str
    goal: Goal


def is_bare_name(part: Part) -> bool:
    """Whether the part asks for a package in any version."""
    return isinstance(part, Requirement) and not part.parsed.specifier and not part.parsed.url


def hint(ways: Iterable[Way], has_plan: Callable[[Goal], bool]) -> str:
    """Step 4. Return an empty text if none of the ways works."""
    working: list[str] = []
    for way in islice(_distinct(ways), _MOST_TRIED):
        if len(working) < _MOST_SHOWN and has_plan(way.goal):
            working.append(way.text)
    return f"Ways out: {'; or '.join(working)}." if working else ""


def _distinct(ways: Iterable[Way]) -> Iterator[Way]:
    seen = set()
    for way in ways:
        if way.text not in seen:
            seen.add(way.text)
            yield way


def of_conflict(
    case: Case, request: ResolveRequest, conflict: list[Part], resolver: Resolver
) -> Iterator[Way]:
    """Steps 1 to 3."""
    for part in conflict:
        is_models = isinstance(part, Requirement) and part.origin.kind is OriginKind.MODEL
        if is_bare_name(part) or is_models:  # with another version, the model would not load
            continue
        resolution = resolver.try_resolve(_relaxed(case, request, part))
        if resolution and part.name in resolution:
            yield from _how_to_ask(case, part, resolution[part.name])
    for profile in _other_profiles(case, conflict):
        goal = replace(case.goal, profile=profile, is_profile_guessed=False, unbound=frozenset())
        yield Way(f"try --profile {profile.name}", goal)
    if len(conflict) == 1 and conflict[0] not in case.asked:
        name = conflict[0].name
        yield Way(f"pass --omit {name}", replace(case.goal, omits=(*case.goal.omits, name)))


def _users_own(case: Case) -> list[Requirement]:
    return [*case.goal.asked, *case.goal.constraints]


def _relaxed(case: Case, request: ResolveRequest, part: Part) -> ResolveRequest:
    """Return the request as it would be if the user took this part out of the way."""
    names = {part.name}
    held = request.held
    if part.name == TORCH:  # its companions and its CUDA libraries change with it
        names.update(case.knowledge.torch.companions)
        held = tuple(package for package in held if package.is_checkout)
    staying = _limits_that_stay(case, request, part)

    def relax(requirement: Requirement) -> Requirement:
        if requirement.name in names and requirement not in staying:
            return Requirement(requirement.name, requirement.origin)
        return requirement

    return replace(
        request,
        requirements=tuple(map(relax, request.requirements)),
        constraints=tuple(map(relax, request.constraints)),
        held=tuple(package for package in held if package.name not in names),
    )


def _limits_that_stay(case: Case, request: ResolveRequest, part: Part) -> list[Requirement]:
    own = _users_own(case)
    others = [limit for limit in (*request.requirements, *request.constraints) if limit != part]
    if part in own:  # the user edits this one line
        return others
    if part.name == TORCH and isinstance(part, Requirement):
        return own + others
    return own  # an override beats every limit but the user's


def _how_to_ask(case: Case, part: Part, pin: Pin) -> Iterator[Way]:
    goal = case.goal
    public_version, _ = versions.split_label(pin.version)
    exact = Requirement(f"{part.name}=={public_version}", COMMAND_LINE)
    adding = replace(goal, requirements=(*goal.requirements, exact))
    overriding = replace(goal, overrides=(*goal.overrides, exact))
    if isinstance(part, Requirement) and part in _users_own(case):
        yield Way(f"change {part.text} in {part.origin} to {exact.text}", _replacing(goal, part, exact))
    elif isinstance(part, Requirement):
        yield Way(f"pass --override {exact.text}", overriding)
    elif part.name == TORCH:
        window = goal.windows.get(TORCH)
        if window and not versions.within(pin.version, window.versions):
            yield Way(f"let torch change by adding --override {exact.text}", overriding)
        else:
            yield Way(f"let torch change by adding {exact.text}", adding)
    elif part.is_checkout:
        yield Way(f"replace the checkout by adding {exact.text}", adding)


def _replacing(goal: Goal, old: Requirement, new: Requirement) -> Goal:
    def replaced(requirements: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        return tuple(new if requirement == old else requirement for requirement in requirements)

    return replace(
        goal,
        requirements=replaced(goal.requirements),
        overrides=replaced(goal.overrides),
        constraints=replaced(goal.constraints),
        implied=replaced(goal.implied),
    )


def _other_profiles(case: Case, conflict: list[Part]) -> Iterator[Profile]:
    """For each of the job's stacks, yield a profile that accepts the user's exact pins and floors."""
    current = case.goal.profile
    wanted = _pins_and_floors(case, conflict)
    if current is None or not any(name in current.windows for name, _ in wanted):
        return
    may_have_gpu = bool(current.gpu or case.snapshot.hardware.gpus)
    for stack in case.stacks:
        for profile in sorted(stacks.profiles_of([stack]), key=lambda profile: _distance(profile, current)):
            can_run = may_have_gpu or not profile.gpu
            if profile.name != current.name and can_run and _accepts(profile, wanted):
                yield profile
                break


def _distance(profile: Profile, current: Profile) -> tuple[bool, int]:
    """One for the same GPU comes first, and then one that adds the least."""
    return profile.gpu != current.gpu, len(profile.windows)


def _pins_and_floors(case: Case, conflict: list[Part]) -> list[tuple[str, str]]:
    """List the (name, version) pairs that the user's side of the conflict gives with `==` or `>=`."""
    pairs = []
    for requirement in case.goal.asked:
        if requirement not in conflict:
            continue
        for clause in requirement.parsed.specifier:
            if clause.operator in ("==", ">="):
                pairs.append((requirement.name, clause.version))
    return pairs


def _accepts(profile: Profile, wanted: list[tuple[str, str]]) -> bool:
    for name, version in wanted:
        window = profile.windows.get(name)
        if window is None or not versions.within(version, window.versions):
            return False
    return True
