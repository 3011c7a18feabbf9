"""What uv is asked: the goal, the torch family and the fixes, as requirements, limits and held packages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Interpreter, Package
from pinsmith.index.resolver import Held, Resolution, ResolveRequest
from pinsmith.knowledge.profiles import Window
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.planner.build_search import TorchChoice

_INSTALLED_STACK = Origin(OriginKind.INSTALLED, "the installed stack")
SOURCE_TREE = "an editable or VCS install, which is never replaced unasked"
_FLOOR = Origin(OriginKind.FLOOR, "the floor of the shipped profiles")


@dataclass(frozen=True)
class ChosenFix:
    """A fix that a plan must include, and what it is for."""

    cause: Finding | str  # the finding that it clears, or the caller's own reason in words
    fix: Fix
    # The packages that the finding is about. It was made in a predicted image, so the plan may have others.
    subjects: tuple[Package, ...] = ()

    @property
    def origin(self) -> Origin:
        """The origin of the requirements that the fix adds."""
        if isinstance(self.cause, Finding):
            return Origin(OriginKind.FIX, f"the fix for {self.cause.id}")
        return Origin(OriginKind.FIX, "the repair")

    @property
    def requirements(self) -> list[Requirement]:
        """What the fix asks to install."""
        return [Requirement(text, self.origin) for text in self.fix.install]

    @property
    def reason(self) -> str:
        """Why the fix was chosen."""
        if isinstance(self.cause, Finding):
            return f"{self.cause.what} [{self.cause.id}]"
        return self.cause


def job_requirements(case: Case, chosen_fixes: Sequence[ChosenFix]) -> list[Requirement]:
    """List what must be in the image, whichever torch it gets."""
    requirements = _stack_requirements(case)
    requirements += [_without_needless_url(requirement, case) for requirement in case.asked]
    for chosen_fix in chosen_fixes:
        requirements += chosen_fix.requirements
        for name in chosen_fix.fix.reinstall:
            requirements.append(Requirement(_same_version(case, name), chosen_fix.origin))
    return requirements


def build_request(
    case: Case,
    requirements: Sequence[Requirement],
    torch_choices: dict[str, TorchChoice],
    removed: frozenset[str],
) -> ResolveRequest:
    """Add to the requirements all else that uv must respect."""
    held = _held_packages(case, torch_choices)
    excludes = _excludes(case, requirements, removed)
    included = [requirement for requirement in requirements if requirement.name not in excludes]
    overrides = (*case.goal.overrides, *case.goal.stack_overrides)
    return ResolveRequest(
        requirements=tuple(_without_met_window(requirement, held) for requirement in included),
        constraints=tuple(_job_constraints(case, held)),
        overrides=tuple(_without_needless_url(override, case) for override in overrides),
        excludes=tuple(sorted(excludes)),
        held=tuple(held.values()),
    )


def roots_of(requirements: Iterable[Requirement]) -> list[tuple[str, str]]:
    """List the (package, extra) pairs that the requirements name, as `Graph.walk` takes them."""
    roots = []
    for requirement in requirements:
        for extra in ("", *sorted(requirement.parsed.extras)):
            roots.append((requirement.name, normalise(extra)))
    return roots


def _stack_requirements(case: Case) -> list[Requirement]:
    """Require the profile's packages or, with no profile, those of the stack that are installed."""
    goal = case.goal
    asked = {requirement.name for requirement in case.asked}
    requirements = []
    for name, extra in case.roots:
        text = f"{name}[{extra}]" if extra else name
        window = goal.windows.get(name)
        if window:
            # torch's window is applied where its build is chosen.
            if name != TORCH and name not in goal.overridden:
                text += window.versions
            requirements.append(Requirement(text, goal.profile_origin))
        elif name not in asked:
            requirements.append(Requirement(text, _INSTALLED_STACK))
    return requirements


def _same_version(case: Case, name: str) -> str:
    """Pin the installed version, if an ordinary index can have it."""
    package = case.snapshot.packages.get(name)
    if package and package.parsed_version and not package.label:
        return f"{name}=={package.version}"
    return name


def _excludes(case: Case, requirements: Sequence[Requirement], removed: frozenset[str]) -> frozenset[str]:
    asked = {requirement.name for requirement in case.asked}
    omitted = case.omitted
    if not case.goal.profile and not asked <= case.knowledge.stack:
        # With no profile, the usual omissions are a guess about the stack. Another job may need them.
        omitted = case.goal.omitted

    # A list may give a name without a version. uv could only replace such a package.
    unversioned = set()
    for name, package in case.snapshot.packages.items():
        if not package.version and not package.problem:
            unversioned.add(name)

    required = {requirement.name for requirement in requirements}
    return (omitted | removed | (unversioned - asked)) - (omitted & required)


def _without_needless_url(requirement: Requirement, case: Case) -> Requirement:
    """Drop a URL that is already installed, so that nothing is fetched. torch's is fetched elsewhere."""
    if not requirement.parsed.url:
        return requirement
    package = case.snapshot.packages.get(requirement.name)
    if requirement.name == TORCH or (package and windows.is_met(requirement, package, case)):
        return _by_name(requirement)
    return requirement


def _without_met_window(requirement: Requirement, held: dict[str, Held]) -> Requirement:
    """Drop a window that a held package meets. A vendor's `2.8.0a0` is inside `>=2.8`, but not for uv."""
    if requirement.origin.kind is not OriginKind.PROFILE or requirement.name not in held:
        return requirement
    if versions.within(held[requirement.name].package.version, requirement.parsed.specifier):
        return _by_name(requirement)
    return requirement


def _by_name(requirement: Requirement) -> Requirement:
    """Keep only the name and the extras."""
    extras = ",".join(sorted(requirement.parsed.extras))
    text = f"{requirement.name}[{extras}]" if extras else requirement.name
    return Requirement(text, requirement.origin)


def _held_packages(case: Case, torch_choices: dict[str, TorchChoice]) -> dict[str, Held]:
    """Hold what pinsmith may not replace, the libraries of a kept torch, and the torch family."""
    held = {}
    for name, package in case.snapshot.packages.items():
        unreplaceable = _hold_if_unreplaceable(case, package)
        if unreplaceable:
            held[name] = unreplaceable
    if TORCH in torch_choices and torch_choices[TORCH].pin is None:
        held |= _torch_libraries(case)
    for name, choice in torch_choices.items():
        package = with_build_label(case, choice.package)
        if name == TORCH and package.requires is None:
            package = _with_listed_pins(case, package)
        held[name] = Held(package, choice.why)
    return held


def with_build_label(case: Case, package: Package) -> Package:
    """Put the build into the version, so that PyPI's `2.10.0` meets `torch==2.10.0+cu128`."""
    build = case.build_of(package)
    if build is None or not build.label:
        return package
    labelled = f"{package.version}+{build.label}"
    if versions.version(labelled) is None:  # as when it has a label already
        return package
    return replace(package, version=labelled)


def _with_listed_pins(case: Case, torch: Package) -> Package:
    """A list does not say what torch requires. Assume that it pins the compilers that are listed."""
    pins = []
    for name in case.knowledge.torch.need_compiler:
        package = case.snapshot.packages.get(name)
        if package and package.version:
            pins.append(f"{package.name}=={package.version}")
    return replace(torch, requires=tuple(pins))


def _hold_if_unreplaceable(case: Case, package: Package) -> Held | None:
    if package.parsed_version is None:
        return None
    if _hides_new_installs(case.snapshot.python, package):
        return Held(package, f"the copy in {package.location}, which would hide any that pinsmith installs")

    asked = [requirement for requirement in case.asked if requirement.name == package.name]
    if not all(windows.is_met(requirement, package, case) for requirement in asked):
        return None  # the user asks for another version
    if package.from_source_tree:
        return Held(package, SOURCE_TREE, is_checkout=True)
    if any(requirement.parsed.url for requirement in asked):
        return Held(package, str(asked[0].origin))
    return None


def _hides_new_installs(python: Interpreter, package: Package) -> bool:
    """Whether the package cannot be removed, and comes before the target folder on sys.path."""
    if package.location in python.removable:
        return False
    if package.location not in python.path or python.target not in python.path:
        return False
    return python.path.index(package.location) < python.path.index(python.target)


def _torch_libraries(case: Case) -> dict[str, Held]:
    """Hold the CUDA libraries that the installed torch pins exactly, so that no index is asked for them."""
    installed = case.snapshot.packages
    asked = {requirement.name for requirement in case.asked}
    held = {}
    for dependency in case.graph.walk([(TORCH, "")]):
        is_exact = any(clause.operator == "==" for clause in dependency.versions)
        if not is_exact or dependency.name in asked or not case.graph.is_met(dependency):
            continue
        package = installed[dependency.name]
        if package.requires is not None and package.parsed_version:
            held[package.name] = Held(package, f"what {installed[dependency.requirer]} pins")
    return held


def _job_constraints(case: Case, held: dict[str, Held]) -> list[Requirement]:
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


def stack_floors(case: Case) -> list[Requirement]:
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
        has_moved = not pin.is_version_of(case.snapshot.packages.get(pin.name))
        if has_moved and not versions.within(pin.version, window.tested):
            limits.append(_as_tested(case, window))
    return [limit for limit in limits if limit not in request.constraints]


def majors_of_fixed(case: Case, request: ResolveRequest, resolution: Resolution) -> list[Requirement]:
    """Limit each installed package that a fix takes into a later major release than it has to."""
    limits = []
    for requirement in request.requirements:
        name, package = requirement.name, case.snapshot.packages.get(requirement.name)
        if requirement.origin.kind is not OriginKind.FIX or not package or name in request.upgrades:
            continue
        floors = [clause.version for clause in requirement.parsed.specifier if clause.operator == ">="]
        needed = [each.major for each in map(versions.version, [package.version, *floors]) if each]
        pin = resolution.get(name)
        if floors and needed and pin and not pin.url and versions.within(pin.version, f">={max(needed) + 1}"):
            limits.append(Requirement(f"{name}<{max(needed) + 1}", requirement.origin))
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
