"""Turn the goal, the torch family and the fixes chosen so far into a question for uv."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.resolver import Held, ResolveRequest
from pinsmith.knowledge import profiles
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH, is_official

INSTALLED = Origin(OriginKind.INSTALLED, "the installed stack")
FLOOR = Origin(OriginKind.FLOOR, "the floor of the shipped profiles")
SOURCE_TREE = "an editable or VCS install, which is never replaced unasked"


@dataclass(frozen=True)
class ChosenFix:
    """A fix that a plan must include, and what it is for."""

    cause: Finding | str  # the finding that it clears, or the caller's own reason in words
    fix: Fix

    @property
    def origin(self) -> Origin:
        """The origin of the requirements that the fix adds."""
        if isinstance(self.cause, Finding):
            return Origin(OriginKind.FIX, f"the fix for {self.cause.id}")
        return Origin(OriginKind.FIX, "the fix that is tried")


def wanted(case: Case, chosen_fixes: Sequence[ChosenFix]) -> list[Requirement]:
    """What must be in the image, whatever torch it gets."""
    installed, goal = case.snapshot.packages, case.goal
    requirements = []
    for name, extra in case.roots:
        window = goal.windows.get(name)
        # torch's window is applied where its build is chosen.
        is_bound = window and name != TORCH and name not in goal.overridden
        text = name + (f"[{extra}]" if extra else "") + (window.versions if window and is_bound else "")
        if window or not any(requirement.name == name for requirement in case.asked):
            requirements.append(Requirement(text, goal.profile_origin if window else INSTALLED))
    requirements += [_unless_met(requirement, case) for requirement in case.asked]
    for chosen_fix in chosen_fixes:
        again = [
            f"{name}=={installed[name].version}" if _is_whole(installed.get(name)) else name
            for name in chosen_fix.fix.reinstall
        ]
        requirements += [Requirement(text, chosen_fix.origin) for text in (*chosen_fix.fix.install, *again)]
    return requirements


def _is_whole(package: Package | None) -> bool:
    return bool(package and versions.version(package.version) and "+" not in package.version)


def _unless_met(demand: Requirement, case: Case) -> Requirement:
    """A URL that is already installed is asked for by name, so that nothing is fetched."""
    package, requirement = case.snapshot.packages.get(demand.name), demand.parsed
    if requirement.url and (demand.name == TORCH or (package and windows.is_met(demand, package, case))):
        return Requirement(f"{demand.name}[{','.join(sorted(requirement.extras))}]", demand.origin)
    return demand


def question(
    case: Case, requirements: Sequence[Requirement], family: Sequence[Held], removed: frozenset[str]
) -> ResolveRequest:
    held = {each.package.name: each for each in (*_immovable(case), *_torchs_own(case, family), *family)}
    nameless = [name for name, p in case.snapshot.packages.items() if not p.version and not p.problem]
    asked = {requirement.name for requirement in case.asked}
    # With no profile, an omission is only a guess about the stack, so it yields to anything foreign.
    omitted = case.omitted if case.goal.profile or asked <= case.knowledge.stack else case.goal.omitted
    excluded = (omitted | removed | (set(nameless) - asked)) - {
        requirement.name for requirement in requirements if requirement.name in omitted
    }

    def loosened(requirement: Requirement) -> Requirement:
        """A vendor's `2.8.0a0` is inside the profile's `>=2.8`, though not to uv."""
        each = held.get(requirement.name)
        is_window = requirement.origin.kind is OriginKind.PROFILE
        if each and is_window and versions.within(each.package.version, requirement.parsed.specifier):
            return Requirement(
                f"{requirement.name}[{','.join(sorted(requirement.parsed.extras))}]", requirement.origin
            )
        return requirement

    limits = [*_limits(case), *_pairings(case, held)]
    limits = [limit for limit in limits if limit.name not in case.goal.overridden]
    return ResolveRequest(
        wanted=tuple(
            loosened(requirement) for requirement in requirements if requirement.name not in excluded
        ),
        limits=tuple(limit for limit in limits if limit.name not in held or limit in case.goal.constraints),
        held=tuple(held.values()),
        overrides=tuple(_unless_met(requirement, case) for requirement in case.goal.overrides),
        excluded=tuple(sorted(excluded)),
    )


def _limits(case: Case) -> Iterator[Requirement]:
    goal = case.goal
    for name, window in goal.windows.items():
        if window.versions and name != TORCH:
            yield Requirement(name + window.versions, goal.profile_origin)
        if window.tested and not any(
            requirement.name == name and requirement.parsed.specifier for requirement in case.asked
        ):
            installed = case.snapshot.packages.get(name)
            if (
                installed
                and versions.within(installed.version, window.versions)
                and not versions.within(installed.version, window.tested)
            ):
                yield Requirement(
                    f"{name}<={installed.version.partition('+')[0]}",
                    Origin(OriginKind.TESTED, "what is installed"),
                )
            else:
                yield Requirement(
                    name + window.tested, Origin(OriginKind.TESTED, f"what {goal.profile} was tested with")
                )
    yield from goal.constraints


def _pairings(case: Case, held: dict[str, Held]) -> Iterator[Requirement]:
    torch = held[TORCH].package if TORCH in held else None
    for name in case.knowledge.torch.companions if torch and is_official(torch) else ():
        if torch and (pairing := case.knowledge.torch.pairing(name, torch.version)):
            yield Requirement(
                name + pairing, Origin(OriginKind.TORCH, f"the release that is built for {torch}")
            )


def floors(case: Case) -> list[Requirement]:
    """For stack packages that no window covers, which uv would otherwise take back by years."""
    lowest: dict[str, str] = {}
    for window in (window for profile in profiles.shipped() for window in profile.windows.values()):
        for clause in versions.specifier(window.versions):
            if clause.operator == ">=":
                lowest[window.name] = min(
                    clause.version, lowest.get(window.name, clause.version), key=versions.numbers
                )
    spoken_for = {*case.goal.windows, *case.knowledge.torch.companions}
    spoken_for |= {
        d.name for d in (*case.asked, *case.goal.constraints) if d.parsed.specifier or d.parsed.url
    }
    installed = case.snapshot.packages
    return [
        Requirement(f"{name}>={floor}", FLOOR)
        for name, floor in lowest.items()
        if name not in spoken_for
        and (
            name not in installed
            or versions.satisfies(installed[name].version, versions.specifier(f">={floor}"))
        )
    ]


def _immovable(case: Case) -> Iterator[Held]:
    snapshot = case.snapshot
    for package in snapshot.packages.values():
        if versions.version(package.version) is None:
            continue
        asked = [requirement for requirement in case.asked if requirement.name == package.name]
        if _outranks_target(snapshot, package):
            yield Held(
                package, f"the copy in {package.location}, which would hide any that pinsmith installs"
            )
        elif any(not windows.is_met(requirement, package, case) for requirement in asked):
            continue
        elif package.from_source_tree:
            yield Held(package, SOURCE_TREE)
        elif any(requirement.parsed.url for requirement in asked):
            yield Held(package, str(asked[0].origin))


def _outranks_target(snapshot: Snapshot, package: Package) -> bool:
    python = snapshot.python
    if (
        package.location in python.removable
        or package.location not in python.path
        or python.target not in python.path
    ):
        return False
    return python.path.index(package.location or "") < python.path.index(python.target or "")


def _torchs_own(case: Case, family: Sequence[Held]) -> Iterator[Held]:
    """The CUDA libraries that a kept torch pins exactly cannot change, so no index is asked about them."""
    torch = case.snapshot.packages.get(TORCH)
    if torch and any(
        each.package.requires is torch.requires and each.package.name == TORCH for each in family
    ):
        for dependency in case.graph.walk([(TORCH, "")]):
            package = case.snapshot.packages.get(dependency.name)
            is_exact = any(clause.operator == "==" for clause in dependency.versions)
            is_asked = any(requirement.name == dependency.name for requirement in case.asked)
            if package and is_exact and not is_asked and case.graph.is_met(dependency) and _is_sound(package):
                yield Held(package, f"what {case.snapshot.packages[dependency.requirer]} pins")


def _is_sound(package: Package) -> bool:
    return package.requires is not None and versions.version(package.version) is not None
