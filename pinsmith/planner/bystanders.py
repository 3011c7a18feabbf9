"""Bystanders stay, and their requirements bind; failing that they move; failing that they break."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta

from packaging.specifiers import Specifier

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.graph import Need
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Answer, Held, Question, Resolver
from pinsmith.knowledge.goal import Demand

# To spare an installed package, one with no floor may be taken back this far, and no further.
_MOST_STALE = timedelta(days=365)


def is_same(package: Package | None, pin: Pin) -> bool:
    """Whether the pin leaves this installed package in place."""
    if package is None or package.problem:
        return False
    if pin.url:
        return package.url == pin.url and pin.url.startswith("git+")
    return versions.version(package.version) == versions.version(pin.version)


def settle(case: Case, question: Question, resolver: Resolver, leaving: Collection[str]) -> Answer:
    """Resolve with as little disturbance as can be found. `leaving` names packages known to change or go."""
    forced = {*leaving, *forced_by(case, question)}
    bonds = _bonds(case, forced)
    held = {each.package.name for each in question.held}
    while (answer := resolver.attempt(question.plus(limits=_all(bonds)))) is None:
        # uv does not say whose constraint it was, so see which of them a free resolution breaks.
        free = resolver.resolve(question)
        doubtful = [owner for owner, limits in bonds.items() if not _respects(free, limits)] or list(bonds)
        trying = {owner: bonds.pop(owner) for owner in doubtful}
        for owner, limits in trying.items():
            if (
                len(trying) > 1
                and resolver.attempt(question.plus(limits=[*_all(bonds), *limits])) is not None
            ):
                bonds[owner] = limits
            elif owner not in free and owner not in held and owner not in question.excluded:
                moves = (question.plus(wanted=[move]) for move in _moves(case.snapshot.packages[owner]))
                question = next((each for each in moves if resolver.attempt(each) is not None), question)
            if owner not in bonds:
                forced.add(owner)
        if forced.isdisjoint(trying):
            return free
    return _minimise(case, question.plus(limits=_all(bonds)), answer, resolver, forced | held)


def forced_by(case: Case, question: Question) -> set[str]:
    """The installed packages that the question itself tells to change."""
    installed = case.snapshot.packages
    return {
        demand.name
        for demand in (*question.wanted, *question.limits)
        if (package := installed.get(demand.name))
        and (demand.requirement.url or not versions.satisfies(package.version, demand.requirement.specifier))
        and (demand in question.wanted or demand.name in case.closure)
    }


def _bonds(case: Case, forced: Collection[str]) -> dict[str, list[Demand]]:
    """Each installed package's requirements as limits. One that is already broken binds nothing."""
    bonds = defaultdict(list)
    packages = case.snapshot.packages
    for need in case.all_needs:
        if (
            need.versions
            and need.asker not in forced
            and need.name not in case.goal.overridden
            and case.graph.is_met(need)
        ):
            bonds[need.asker].append(
                Demand(_final(need, packages[need.name]), f"{packages[need.asker]}, which is installed")
            )
    return dict(sorted(bonds.items()))


def _final(need: Need, installed: Package) -> str:
    """A limit such as `<6.0dev` would be uv's leave to pick a pre-release."""

    def spelled(clause: Specifier) -> str:
        bound = versions.version(clause.version)
        if bound is None or not bound.is_prerelease:
            return str(clause)
        final = {"<": "<", "<=": "<", ">": ">=", ">=": ">="}.get(
            clause.operator, clause.operator
        ) + bound.base_version
        return final if versions.satisfies(installed.version, versions.specifier(final)) else str(clause)

    return need.name + ",".join(sorted(map(spelled, need.versions)))


def _all(bonds: dict[str, list[Demand]]) -> list[Demand]:
    return [limit for limits in bonds.values() for limit in limits]


def _respects(answer: Answer, limits: Iterable[Demand]) -> bool:
    pinned = (limit for limit in limits if limit.name in answer)
    return all(
        versions.satisfies(answer[limit.name].version, limit.requirement.specifier) for limit in pinned
    )


def _moves(package: Package) -> list[Demand]:
    """Its own major release first. Further back than one, an old release fits only by declaring less."""
    version = versions.version(package.version)
    if version is None:
        return []
    ranges = [f"=={version.major}.*", f">={max(version.major - 1, 0)}"]
    return [Demand(package.name + each, "a bystander that has to move") for each in ranges]


def _minimise(case: Case, question: Question, answer: Answer, resolver: Resolver, fixed: set[str]) -> Answer:
    """uv's preferences are not minimal, so try holding each package that moved without being told to."""
    installed, first = case.snapshot.packages, answer
    floored = {
        d.name
        for d in (*question.wanted, *question.limits)
        if any(c.operator[0] in ">=~" for c in d.requirement.specifier)
    }

    def moved(pins: Answer) -> list[str]:
        return [name for name, pin in pins.items() if name in installed and not is_same(installed[name], pin)]

    for name in moved(first):
        if name in fixed or name not in moved(answer) or installed[name].problem:
            continue
        staying = [each for each in answer if each in installed and each not in moved(answer)]
        trial = resolver.attempt(_holding(question, [installed[each] for each in (*staying, name)]))
        if trial is not None and len(moved(trial)) < len(moved(answer)):
            fresh = (pin for pin in trial.values() if not is_same(installed.get(pin.name), pin))
            if not any(_is_worse(pin, first.get(pin.name), pin.name in floored) for pin in fresh if pin.file):
                answer = trial
    return answer


def _holding(question: Question, packages: Iterable[Package]) -> Question:
    taken = {each.package.name for each in question.held} | {demand.name for demand in question.overrides}
    taken |= {demand.name for demand in question.wanted if demand.requirement.url}
    free = [
        package for package in packages if package.name not in taken and versions.version(package.version)
    ]
    why = "what is installed"
    return question.plus(
        limits=[Demand(f"{p.name}=={p.version}", why) for p in free if p.requires is None],
        held=[Held(p, why) for p in free if p.requires is not None],
    )


def _is_worse(pin: Pin, first: Pin | None, has_floor: bool) -> bool:
    if pin.needs_build and not (first and first.needs_build):
        return True
    if has_floor or not (first and first.file and first.file.uploaded and pin.file and pin.file.uploaded):
        return False
    return first.file.uploaded - pin.file.uploaded > _MOST_STALE
