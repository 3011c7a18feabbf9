"""The constraints of a job. A constraint limits a package only if something else brings it in."""

from __future__ import annotations

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.private_packages import is_installed
from pinsmith.index.resolver import Held, Resolution, ResolveRequest
from pinsmith.knowledge.profiles import Window
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.torch import TORCH, is_official

_FLOOR = Origin(OriginKind.FLOOR, "the floor of the shipped profiles")


def job_constraints(case: Case, held: dict[str, Held]) -> list[Requirement]:
    """List the constraints of the profile, of the user, and of the chosen torch."""
    goal = case.goal
    candidates = [*_from_profile(case), *goal.constraints]
    if TORCH in held:
        candidates += _from_torch(case, held[TORCH].package)

    constraints = []
    for constraint in candidates:
        if constraint.name in goal.overridden:
            continue
        # A held package is already decided. Only the user's own constraint may still object to it.
        if constraint.name not in held or constraint in goal.constraints:
            constraints.append(constraint)
    return constraints


def floors(case: Case) -> list[Requirement]:
    """Give a floor to each stack package that nothing else limits. uv could take it back by years."""
    limited = {*case.goal.windows, *case.knowledge.torch.companions}
    for requirement in (*case.asked, *case.goal.constraints):
        if requirement.parsed.specifier or requirement.parsed.url:
            limited.add(requirement.name)

    constraints = []
    for name, version in _lowest_shipped_floors(case).items():
        floor = Requirement(f"{name}>={version}", _FLOOR)
        package = case.snapshot.packages.get(name)
        if package and not versions.satisfies(package.version, floor.parsed.specifier):
            continue  # a floor is no reason to upgrade
        if name not in limited:
            constraints.append(floor)
    return constraints


def _lowest_shipped_floors(case: Case) -> dict[str, str]:
    floors_of: dict[str, list[str]] = {}
    for profile in case.knowledge.shipped_profiles:
        for window in profile.windows.values():
            for clause in versions.specifier(window.versions):
                if clause.operator == ">=":
                    floors_of.setdefault(window.name, []).append(clause.version)
    return {name: min(candidates, key=versions.numbers) for name, candidates in floors_of.items()}


def _from_profile(case: Case) -> list[Requirement]:
    with_user_range = {requirement.name for requirement in case.asked if requirement.parsed.specifier}
    constraints = []
    for name, window in case.goal.windows.items():
        if window.versions and name != TORCH:
            constraints.append(Requirement(name + window.versions, case.goal.profile_origin))
        if window.tested and name not in with_user_range:
            constraints.append(_tested_limit(case, name, window))
    return constraints


def _tested_limit(case: Case, name: str, window: Window) -> Requirement:
    """Add nothing newer than was tested. A newer version that is installed and accepted may stay."""
    package = case.snapshot.packages.get(name)
    if package and versions.within(package.version, window.versions):
        is_tested = versions.within(package.version, window.tested)
        if not is_tested:
            origin = Origin(OriginKind.TESTED, "what is installed")
            return Requirement(f"{name}<={package.public_version}", origin)
    return _as_tested(case, window)


def _as_tested(case: Case, window: Window) -> Requirement:
    origin = Origin(OriginKind.TESTED, f"what {case.goal.profile} was tested with")
    return Requirement(window.name + window.tested, origin)


def tested_limits_of_moved(case: Case, request: ResolveRequest, resolution: Resolution) -> list[Requirement]:
    """Limit each package that leaves its installed version for another one that was not tested either."""
    limits = []
    for constraint in request.constraints:
        pin = resolution.get(constraint.name)
        if constraint.origin.kind is not OriginKind.TESTED or pin is None or pin.url:
            continue
        window = case.goal.windows[pin.name]
        if not is_installed(case.snapshot, pin) and not versions.within(pin.version, window.tested):
            limits.append(_as_tested(case, window))
    return [limit for limit in limits if limit not in request.constraints]


def _from_torch(case: Case, torch: Package) -> list[Requirement]:
    """Limit each companion to the release that is built for this torch."""
    if not is_official(torch):
        return []
    origin = Origin(OriginKind.TORCH, f"the release that is built for {torch}")
    constraints = []
    for name in case.knowledge.torch.companions:
        pairing = case.knowledge.torch.pairing(name, torch.version)
        if pairing:
            constraints.append(Requirement(name + pairing, origin))
    return constraints
