"""When no plan exists: which demands collide, where each came from, and the nearest way out."""

from __future__ import annotations

import re
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.advice import advice
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge import profiles
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.requests import SOURCE_TREE

Part = Requirement | Held
_LONGEST_EXPLANATION = 500
_NO_PLAN = "no plan exists: "


class Collision(NoPlan):
    """A question with no answer, kept so that it can be explained if nothing else works."""

    def __init__(self, request: ResolveRequest, error: Unsatisfiable) -> None:
        super().__init__(error.message)
        self.question, self.error = request, error


class Unfixable(NoPlan):
    """An error in the predicted image, and how each of its fixes failed."""

    def __init__(self, finding: Finding, failures: list[tuple[Fix, NoPlan]]) -> None:
        super().__init__(finding.message)
        self.finding, self.failures = finding, failures


def explain(case: Case, failure: NoPlan, resolver: Resolver) -> NoPlan:
    """This costs several more resolutions, so it is done only for the failure that the user sees."""
    if isinstance(failure, Collision):
        return _explain_collision(case, failure.question, resolver, failure.error)
    if not isinstance(failure, Unfixable):
        return failure
    finding = failure.finding
    causes = [(fix, explain(case, cause, resolver)) for fix, cause in failure.failures]
    lines = [f"{_NO_PLAN}{finding.message.rstrip('.')}."]
    lines += [
        f"Cannot {fix}: {cause.message.removeprefix(_NO_PLAN).splitlines()[0]}" for fix, cause in causes
    ]
    hint = causes[0][1].advice if causes else advice("Fix it yourself: ", finding.fix, ".")
    return NoPlan(
        "\n".join(lines), advice(hint, f" To accept the break instead, pass --ignore {finding.id}.")
    )


def _explain_collision(
    case: Case, request: ResolveRequest, resolver: Resolver, error: Unsatisfiable
) -> NoPlan:
    core = _core(request, resolver, error)
    try:
        resolver.resolve(_only(request, core))
    except Unsatisfiable as smaller:
        error = smaller
    because = re.sub(r" @ file://\S+-py3-none-any\.whl", "", error.message)
    if len(because) > _LONGEST_EXPLANATION:
        because = because[: _LONGEST_EXPLANATION // 2] + " [...] " + because[-_LONGEST_EXPLANATION // 2 :]
    # A bare name only brings a package in; beside a limit on that package it is no party of its own.
    limited = {_name(part) for part in core if not _is_bare(part)}
    core = [part for part in core if not (_is_bare(part) and _name(part) in limited)]
    names = listed(list(map(_describe, core)), 8)
    headline = f"{_NO_PLAN}{names} " + ("collide" if len(core) > 1 else "cannot be met")
    return NoPlan(f"{headline}.\nuv says: {because}", _way_out(case, request, core, resolver))


def _name(part: Part) -> str:
    return part.package.name if isinstance(part, Held) else part.name


def _is_bare(part: Part) -> bool:
    return isinstance(part, Requirement) and not part.parsed.specifier and not part.parsed.url


def _describe(part: Part) -> str:
    if isinstance(part, Held):
        return f"{part.package} ({part.why})"
    return f"{part.text.replace('[]', '')} (from {part.origin})"


def _only(request: ResolveRequest, parts: list[Part]) -> ResolveRequest:
    return replace(
        request,
        wanted=tuple(each for each in request.wanted if each in parts),
        limits=tuple(each for each in request.limits if each in parts),
        held=tuple(each for each in request.held if each in parts),
    )


def _core(request: ResolveRequest, resolver: Resolver, error: Unsatisfiable) -> list[Part]:
    """Drop each demand that the failure does not need, starting from those that uv mentions."""
    parts: list[Part] = list(dict.fromkeys((*request.limits, *request.wanted, *request.held)))
    core = [part for part in parts if _name(part) in error.mentions]
    if resolver.attempt(_only(request, core)) is not None:
        core = parts
    for part in list(core):
        rest = [each for each in core if each != part]
        if rest and resolver.attempt(_only(request, rest)) is None:
            core = rest
    return core


def _freed(request: ResolveRequest, name: str, case: Case, keep: list[Part]) -> ResolveRequest:
    """The question with every demand on one package reduced to its name, but for those in `keep`."""
    names = {name, *(case.knowledge.torch.companions if name == TORCH else ())}
    held = tuple(each for each in request.held if each.package.name not in names)
    if name == TORCH:  # its CUDA libraries go with it
        held = tuple(each for each in held if each.why == SOURCE_TREE)

    def bare(requirement: Requirement) -> Requirement:
        return (
            requirement
            if requirement.name not in names or requirement in keep
            else Requirement(requirement.name, requirement.origin)
        )

    return replace(
        request,
        wanted=tuple(map(bare, request.wanted)),
        limits=tuple(map(bare, request.limits)),
        held=held,
    )


def _way_out(case: Case, request: ResolveRequest, core: list[Part], resolver: Resolver) -> str:
    own = [*case.goal.asked, *case.goal.constraints]
    ways = []
    for part in (part for part in core if not _is_bare(part)):
        name = _name(part)
        others: list[Part] = [each for each in (*request.wanted, *request.limits) if each != part]
        is_own = part in own
        keep = (
            others if is_own else [*own, *(others if name == TORCH and isinstance(part, Requirement) else [])]
        )
        resolution = resolver.attempt(_freed(request, name, case, keep))
        if resolution is None or name not in resolution:
            continue
        pin = f"{name}=={resolution[name].version.partition('+')[0]}"
        if isinstance(part, Requirement) and is_own:
            ways.append(f"change {part.text} in {part.origin} to {pin}")
        elif isinstance(part, Requirement):
            ways.append(f"pass --override {pin}")
        elif name == TORCH:
            window = case.goal.windows.get(TORCH)
            is_accepted = window is None or versions.within(resolution[name].version, window.versions)
            ways.append(f"let torch change by adding {'' if is_accepted else '--override '}{pin}")
        elif part.why == SOURCE_TREE:
            ways.append(f"replace the checkout by adding {pin}")
    ways += _other_profiles(case, core)
    if not ways:
        name = _name(core[0])
        return f"Check the name and version of {name}, and your index settings; or pass --omit {name}."
    return "Ways out: " + "; or ".join(dict.fromkeys(ways)) + "."


def _other_profiles(case: Case, core: list[Part]) -> list[str]:
    """A shipped profile for the same stack, whose windows take the user's exact pins and floors."""
    profile = case.goal.profile
    asked = [part for part in core if isinstance(part, Requirement) and part in case.goal.asked]
    bounds = [(d.name, c.version) for d in asked for c in d.parsed.specifier if c.operator in ("==", ">=")]
    if profile is None or not any(name in profile.windows for name, _ in bounds):
        return []
    stack = {name for name, window in profile.windows.items() if window.no_deps}
    return [
        f"try --profile {other.name}"
        for other in profiles.shipped()
        if other.name != profile.name
        and stack <= other.windows.keys()
        and all(
            name in other.windows and versions.within(bound, other.windows[name].versions)
            for name, bound in bounds
        )
    ][:1]
