"""Explain why no plan exists: which requirements collide, where each came from, and how to get out.

A "part" is one thing that the request asks of uv: a requirement, a constraint or a held package.

1. Start with the parts whose packages uv's message names. If those resolve, start with all the parts.
2. Drop one part at a time. If the rest still fails, leave it out. What remains is the conflict.
3. Resolve the conflict alone, so that uv's own explanation is short.
4. Look for ways out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.advice import Prose, advice
from pinsmith.base.edit import Edit
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge import stacks
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.requirement import COMMAND_LINE, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH

_MAX_EXPLANATION = 500  # characters of uv's message
_MOST_FOR_A_FIX = 4  # ways out, so that there is time to try --ignore too
_NO_PLAN = "no plan exists: "
_STUB_URL = re.compile(r" @ file://\S+-py3-none-any\.whl")
Part = Requirement | Held  # one thing that a request asks of uv
_MOST_TRIED = 6  # each costs a plan
_MOST_SHOWN = 3


class Collision(NoPlan):
    """A request that uv cannot resolve. It is kept, to be explained if no other draft works."""

    def __init__(self, request: ResolveRequest, error: Unsatisfiable) -> None:
        super().__init__(error.message)
        self.request = request
        self.error = error


class Unfixable(NoPlan):
    """An error in the predicted image, and how each of its fixes failed."""

    def __init__(self, finding: Finding, failures: list[tuple[Fix, NoPlan]]) -> None:
        super().__init__(finding.message)
        self.finding = finding
        self.failures = failures


class _Explained(NamedTuple):
    lines: list[str]
    ways: Iterable[WayOut]  # none has been tried yet
    hint: Prose  # for when no way works


def explain(case: Case, failure: NoPlan, resolver: Resolver, has_plan: Callable[[Goal], bool]) -> NoPlan:
    """Return the error to show. This costs several plans, so call it only for the final failure."""
    if not isinstance(failure, Collision | Unfixable):
        return failure
    lines, ways, hint = _explained(case, failure, resolver)
    return NoPlan(_NO_PLAN + "\n".join(lines), _working_ways(ways, has_plan) or hint)


def _explained(case: Case, failure: NoPlan, resolver: Resolver) -> _Explained:
    if isinstance(failure, Collision):
        return _explain_collision(case, failure, resolver)
    if isinstance(failure, Unfixable):
        return _explain_unfixable(case, failure, resolver)
    return _Explained(failure.message.splitlines(), (), failure.advice)


def _explain_unfixable(case: Case, failure: Unfixable, resolver: Resolver) -> _Explained:
    finding = failure.finding
    causes = [(fix, _explained(case, cause, resolver)) for fix, cause in failure.failures]
    lines = [f"{finding.message.rstrip('.')}."]
    lines += [f"Cannot {fix}: {cause.lines[0]}" for fix, cause in causes]
    ignoring = replace(case.goal, ignores=(*case.goal.ignores, finding.id))
    accept = WayOut(f"pass --ignore {finding.id}, to accept the break", ignoring)
    if not causes:
        hint = advice("Fix it yourself: ", finding.fix, f". To accept the break, pass --ignore {finding.id}.")
        return _Explained(lines, (), hint)
    first = causes[0][1]
    is_refusal = not isinstance(failure.failures[0][1], Collision | Unfixable)
    if is_refusal:  # its hint says what only the user can do
        return _Explained(lines, (), advice(first.hint, f" To accept the break, pass --ignore {finding.id}."))
    return _Explained(lines, chain(islice(first.ways, _MOST_FOR_A_FIX), [accept]), first.hint)


def _explain_collision(case: Case, collision: Collision, resolver: Resolver) -> _Explained:
    request = collision.request
    conflict, error = smallest_conflict(request, collision.error, resolver)
    parts = listed([describe(part) for part in conflict], 8)
    verb = "collide" if len(conflict) > 1 else "cannot be met"
    lines = [f"{parts} {verb}.", f"uv says: {shortened(error.message)}"]
    hint = "No single change that pinsmith tried gives a plan. Ask for less, or use another Python or image."
    if len(conflict) == 1 and conflict[0] in case.asked:
        hint = f"Check the name and version of {conflict[0].name}, and your index settings."
    elif len(conflict) == 1:
        hint = f"Check that your index has a release of {conflict[0].name} for this Python."
    return _Explained(lines, _ways_out_of(case, request, conflict, resolver), hint)


def smallest_conflict(
    request: ResolveRequest, error: Unsatisfiable, resolver: Resolver, keeping: Part | None = None
) -> tuple[list[Part], Unsatisfiable]:
    """Steps 1 to 3. Return the conflict, and uv's explanation of it. `keeping` is known to be in it."""
    parts: list[Part] = list(dict.fromkeys((*request.constraints, *request.requirements, *request.held)))
    mentioned = error.mentions
    conflict = [part for part in parts if part.name in mentioned or part == keeping]
    if resolver.is_satisfiable(_with_only(request, conflict)):
        conflict = parts
    for part in list(conflict):
        rest = [other for other in conflict if other != part]
        if part != keeping and not resolver.is_satisfiable(_with_only(request, rest)):
            conflict = rest
    try:
        resolver.resolve(_with_only(request, conflict))
    except Unsatisfiable as shorter:
        error = shorter
    return _without_repeated_names(conflict), error


def _with_only(request: ResolveRequest, parts: list[Part]) -> ResolveRequest:
    return replace(
        request,
        requirements=tuple(part for part in request.requirements if part in parts),
        constraints=tuple(part for part in request.constraints if part in parts),
        held=tuple(part for part in request.held if part in parts),
    )


def _without_repeated_names(conflict: list[Part]) -> list[Part]:
    """A bare name only brings a package in. Do not show it beside a limit on the same package."""
    limited = {part.name for part in conflict if not _is_bare_name(part)}
    return [part for part in conflict if not _is_bare_name(part) or part.name not in limited]


def describe(part: Part) -> str:
    """Write a part with where it came from."""
    if isinstance(part, Held):
        return f"{part.package} ({part.why})"
    return str(part)


def shortened(explanation: str) -> str:
    """Cut the middle out of a long explanation of uv's."""
    explanation = _STUB_URL.sub("", explanation)
    if len(explanation) <= _MAX_EXPLANATION:
        return explanation
    half = _MAX_EXPLANATION // 2
    return f"{explanation[:half]} [...] {explanation[-half:]}"


# Suggest how to get out of a conflict. Each suggestion is planned before it is made.
#
# 1. For each part of the conflict, lift the limits on its package, and resolve the whole request again.
#    If uv then finds a version, the user could ask for that version.
# 2. Another shipped profile may accept the user's pins.
# 3. The user could leave a package out.
# 4. Plan the job with each of these changes. Suggest only those that give a plan.


class WayOut(NamedTuple):
    """Something that the user could do, and the goal that it would give."""

    text: str
    goal: Goal


def _is_bare_name(part: Part) -> bool:
    """Whether the part asks for a package in any version."""
    return isinstance(part, Requirement) and not part.parsed.specifier and not part.parsed.url


def _working_ways(ways: Iterable[WayOut], has_plan: Callable[[Goal], bool]) -> str:
    """Step 4. Return an empty text if none of the ways works."""
    working: list[str] = []
    for way in islice(_distinct(ways), _MOST_TRIED):
        if len(working) < _MOST_SHOWN and has_plan(way.goal):
            working.append(way.text)
    return f"Ways out: {'; or '.join(working)}." if working else ""


def _distinct(ways: Iterable[WayOut]) -> Iterator[WayOut]:
    seen = set()
    for way in ways:
        if way.text not in seen:
            seen.add(way.text)
            yield way


def _ways_out_of(
    case: Case, request: ResolveRequest, conflict: list[Part], resolver: Resolver
) -> Iterator[WayOut]:
    """Steps 1 to 3."""
    for part in conflict:
        is_models = isinstance(part, Requirement) and part.origin.kind is OriginKind.MODEL
        if _is_bare_name(part) or is_models:  # with another version, the model would not load
            continue
        resolution = resolver.try_resolve(_relaxed(case, request, part))
        if resolution and part.name in resolution:
            yield from _how_to_ask(case, part, resolution[part.name])
    for profile in _other_profiles(case, conflict):
        goal = replace(case.goal, profile=profile, is_profile_guessed=False, unbound=frozenset())
        yield WayOut(f"try --profile {profile.name}", goal)
    if len(conflict) == 1 and conflict[0] not in case.asked:
        name = conflict[0].name
        yield WayOut(f"pass --omit {name}", replace(case.goal, omits=(*case.goal.omits, name)))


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


def _how_to_ask(case: Case, part: Part, pin: Pin) -> Iterator[WayOut]:
    goal = case.goal
    public_version, _ = versions.split_label(pin.version)
    exact = Requirement(f"{part.name}=={public_version}", COMMAND_LINE)
    adding = replace(goal, requirements=(*goal.requirements, exact))
    overriding = replace(goal, overrides=(*goal.overrides, exact))
    if isinstance(part, Requirement) and part in _users_own(case):
        yield WayOut(str(Edit(str(part.origin), part.text, exact.text)), _replacing(goal, part, exact))
    elif isinstance(part, Requirement):
        yield WayOut(f"pass --override {exact.text}", overriding)
    elif part.name == TORCH:
        window = goal.windows.get(TORCH)
        if window and not versions.within(pin.version, window.versions):
            yield WayOut(f"let torch change by adding --override {exact.text}", overriding)
        else:
            yield WayOut(f"let torch change by adding {exact.text}", adding)
    elif part.is_checkout:
        yield WayOut(f"replace the checkout by adding {exact.text}", adding)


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
