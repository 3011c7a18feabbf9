"""Turn the goal, the torch family and the fixes chosen so far into a question for uv."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.resolver import Held, Question
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Demand
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH, is_official

INSTALLED, FLOOR = "the installed stack", "the floor of the shipped profiles"
SOURCE_TREE = "an editable or VCS install, which is never replaced unasked"


@dataclass(frozen=True)
class Remedy:
    """A fix that the planner chose, and the finding that it is for."""

    finding: Finding
    fix: Fix

    @property
    def origin(self) -> str:
        return f"the fix for {self.finding.id}"


def wanted(case: Case, remedies: Sequence[Remedy]) -> list[Demand]:
    """What must be in the image, whatever torch it gets."""
    installed, goal = case.snapshot.packages, case.goal
    demands = []
    for name, extra in case.roots:
        window = goal.windows.get(name)
        # torch's window is applied where its build is chosen.
        is_bound = window and name != TORCH and name not in goal.overridden
        text = name + (f"[{extra}]" if extra else "") + (window.versions if window and is_bound else "")
        if window or not any(demand.name == name for demand in case.asked):
            demands.append(Demand(text, str(goal.profile) if window else INSTALLED))
    demands += [_unless_met(demand, case) for demand in case.asked]
    for remedy in remedies:
        again = [
            f"{name}=={installed[name].version}" if _is_whole(installed.get(name)) else name
            for name in remedy.fix.reinstall
        ]
        demands += [Demand(text, remedy.origin) for text in (*remedy.fix.install, *again)]
    return demands


def _is_whole(package: Package | None) -> bool:
    return bool(package and versions.version(package.version) and "+" not in package.version)


def _unless_met(demand: Demand, case: Case) -> Demand:
    """A URL that is already installed is asked for by name, so that nothing is fetched."""
    package, requirement = case.snapshot.packages.get(demand.name), demand.requirement
    if requirement.url and (demand.name == TORCH or (package and windows.is_met(demand, package, case))):
        return Demand(f"{demand.name}[{','.join(sorted(requirement.extras))}]", demand.origin)
    return demand


def question(
    case: Case, demands: Sequence[Demand], family: Sequence[Held], removed: frozenset[str]
) -> Question:
    held = {each.package.name: each for each in (*_immovable(case), *_torchs_own(case, family), *family)}
    nameless = [name for name, p in case.snapshot.packages.items() if not p.version and not p.problem]
    asked = {demand.name for demand in case.asked}
    # With no profile, an omission is only a guess about the stack, so it yields to anything foreign.
    omitted = case.omitted if case.goal.profile or asked <= case.knowledge.stack else case.goal.omitted
    excluded = (omitted | removed | (set(nameless) - asked)) - {
        demand.name for demand in demands if demand.name in omitted
    }

    def loosened(demand: Demand) -> Demand:
        """A vendor's `2.8.0a0` is inside the profile's `>=2.8`, though not to uv."""
        each = held.get(demand.name)
        is_window = demand.origin == str(case.goal.profile)
        if each and is_window and versions.within(each.package.version, demand.requirement.specifier):
            return Demand(f"{demand.name}[{','.join(sorted(demand.requirement.extras))}]", demand.origin)
        return demand

    limits = [*_limits(case), *_pairings(case, held)]
    limits = [limit for limit in limits if limit.name not in case.goal.overridden]
    return Question(
        wanted=tuple(loosened(demand) for demand in demands if demand.name not in excluded),
        limits=tuple(limit for limit in limits if limit.name not in held or limit in case.goal.constraints),
        held=tuple(held.values()),
        overrides=tuple(_unless_met(demand, case) for demand in case.goal.overrides),
        excluded=tuple(sorted(excluded)),
    )


def _limits(case: Case) -> Iterator[Demand]:
    goal = case.goal
    for name, window in goal.windows.items():
        if window.versions and name != TORCH:
            yield Demand(name + window.versions, str(goal.profile))
        if window.tested and not any(
            demand.name == name and demand.requirement.specifier for demand in case.asked
        ):
            installed = case.snapshot.packages.get(name)
            if (
                installed
                and versions.within(installed.version, window.versions)
                and not versions.within(installed.version, window.tested)
            ):
                yield Demand(f"{name}<={installed.version.partition('+')[0]}", "what is installed")
            else:
                yield Demand(name + window.tested, f"what {goal.profile} was tested with")
    yield from goal.constraints


def _pairings(case: Case, held: dict[str, Held]) -> Iterator[Demand]:
    torch = held[TORCH].package if TORCH in held else None
    for name in case.knowledge.torch.companions if torch and is_official(torch) else ():
        if torch and (pairing := case.knowledge.torch.pairing(name, torch.version)):
            yield Demand(name + pairing, f"the release that is built for {torch}")


def floors(case: Case) -> list[Demand]:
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
        d.name for d in (*case.asked, *case.goal.constraints) if d.requirement.specifier or d.requirement.url
    }
    installed = case.snapshot.packages
    return [
        Demand(f"{name}>={floor}", FLOOR)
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
        asked = [demand for demand in case.asked if demand.name == package.name]
        if _outranks_target(snapshot, package):
            yield Held(
                package, f"the copy in {package.location}, which would hide any that pinsmith installs"
            )
        elif any(not windows.is_met(demand, package, case) for demand in asked):
            continue
        elif package.from_source_tree:
            yield Held(package, SOURCE_TREE)
        elif any(demand.requirement.url for demand in asked):
            yield Held(package, asked[0].origin)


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
        for need in case.graph.walk([(TORCH, "")]):
            package = case.snapshot.packages.get(need.name)
            is_exact = any(clause.operator == "==" for clause in need.versions)
            is_asked = any(demand.name == need.name for demand in case.asked)
            if package and is_exact and not is_asked and case.graph.is_met(need) and _is_sound(package):
                yield Held(package, f"what {case.snapshot.packages[need.asker]} pins")


def _is_sound(package: Package) -> bool:
    return package.requires is not None and versions.version(package.version) is not None
