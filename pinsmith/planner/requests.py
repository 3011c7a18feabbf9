"""Turn the goal, the torch family and the chosen fixes into a request for uv."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Held, ResolveRequest
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.build_search import TorchChoice
from pinsmith.planner.constraints import job_constraints
from pinsmith.planner.held import held_packages

_INSTALLED_STACK = Origin(OriginKind.INSTALLED, "the installed stack")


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
        return Origin(OriginKind.FIX, "the fix that is tried")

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
    held = held_packages(case, torch_choices)
    excludes = _excludes(case, requirements, removed)
    included = [requirement for requirement in requirements if requirement.name not in excludes]
    overrides = (*case.goal.overrides, *case.goal.stack_overrides)
    return ResolveRequest(
        requirements=tuple(_without_met_window(requirement, held) for requirement in included),
        constraints=tuple(job_constraints(case, held)),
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
