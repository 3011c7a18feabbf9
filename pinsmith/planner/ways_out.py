"""Suggest how to get out of a conflict.

1. For each part of the conflict, lift the limits on its package, and resolve the whole request again.
2. If uv then finds a version, tell the user how to ask for that version.
3. Also name a shipped profile that accepts the user's pins, if there is one.
"""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH

Part = Requirement | Held  # one thing that a request asks of uv


def is_bare_name(part: Part) -> bool:
    """Whether the part asks for a package in any version."""
    return isinstance(part, Requirement) and not part.parsed.specifier and not part.parsed.url


def hint(case: Case, request: ResolveRequest, conflict: list[Part], resolver: Resolver) -> str:
    """Say what the user can change, so that the request resolves."""
    ways = []
    for part in conflict:
        if is_bare_name(part):
            continue
        resolution = resolver.try_resolve(_relaxed(case, request, part))
        if resolution is None or part.name not in resolution:
            continue
        way = _how_to_ask(case, part, resolution[part.name])
        if way and way not in ways:
            ways.append(way)

    profile = _other_profile(case, conflict)
    if profile:
        ways.append(f"try --profile {profile.name}")
    if ways:
        return f"Ways out: {'; or '.join(ways)}."
    name = conflict[0].name
    return f"Check the name and version of {name}, and your index settings; or pass --omit {name}."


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


def _how_to_ask(case: Case, part: Part, pin: Pin) -> str | None:
    public_version, _ = versions.split_label(pin.version)
    exact = f"{part.name}=={public_version}"
    if isinstance(part, Requirement):
        if part in _users_own(case):
            return f"change {part.text} in {part.origin} to {exact}"
        return f"pass --override {exact}"
    if part.name == TORCH:
        window = case.goal.windows.get(TORCH)
        if window and not versions.within(pin.version, window.versions):
            return f"let torch change by adding --override {exact}"
        return f"let torch change by adding {exact}"
    if part.is_checkout:
        return f"replace the checkout by adding {exact}"
    return None


def _other_profile(case: Case, conflict: list[Part]) -> Profile | None:
    """Find a shipped profile for the same stack, whose windows accept the user's exact pins and floors."""
    current = case.goal.profile
    wanted = _pins_and_floors(case, conflict)
    if current is None or not any(name in current.windows for name, _ in wanted):
        return None
    stack = {name for name, window in current.windows.items() if window.no_deps}
    for profile in case.knowledge.shipped_profiles:
        if profile.name != current.name and stack <= profile.windows.keys() and _accepts(profile, wanted):
            return profile
    return None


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
