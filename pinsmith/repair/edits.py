"""Say what the user would have to change, for a repair that their own pin, lock or torch rules out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.checks.case import Case
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.knowledge.requirement import OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import planner
from pinsmith.planner.requests import ChosenFix


def for_refused(name: str, version: str, is_seen: bool, case: Case, session: IndexSession) -> str | None:
    """Return the edit that would let this release in. Return None if nothing of the user's is in its way.

    `is_seen` says that the error or the release's source speaks for it.
    """
    promise = f"{name} {version} {'should' if is_seen else 'may'} fix this"
    if name in case.knowledge.torch.family and TORCH in case.snapshot.packages:
        return (
            f"{promise}, but a repair keeps the image's {case.snapshot.packages[TORCH]}. "
            f"Start from an image that has {name} {version}."
        )

    pins = _users_pins(case, session)
    in_the_way = _broken(pins, {name: version})
    if pins and not in_the_way:
        in_the_way = _broken(pins, _versions_without_pins(f"{name}=={version}", case, session))
    if not in_the_way:
        return None
    steps = [_step(pin, needed) for pin, needed in in_the_way]
    return f"{promise}. {' '.join(steps)}"


def _users_pins(case: Case, session: IndexSession) -> list[Requirement]:
    requirements = (*case.asked, *case.goal.constraints, *session.settings.constraints)
    return [requirement for requirement in dict.fromkeys(requirements) if requirement.parsed.specifier]


def _broken(pins: Sequence[Requirement], needed: Mapping[str, str]) -> list[tuple[Requirement, str]]:
    """Return each pin that rules out a needed version, with that version."""
    broken = []
    for pin in pins:
        if pin.name in needed and not versions.satisfies(needed[pin.name], pin.parsed.specifier):
            broken.append((pin, needed[pin.name]))
    return broken


def _versions_without_pins(requirement: str, case: Case, session: IndexSession) -> dict[str, str]:
    """Plan as if the user had pinned nothing, and return the versions that would be installed."""
    unpinned = tuple(Requirement(asked.name, asked.origin) for asked in case.asked if asked.parsed.specifier)
    others = tuple(asked for asked in case.asked if not asked.parsed.specifier)
    goal = replace(case.goal, requirements=(*others, *unpinned), constraints=(), overrides=())
    try:
        plan = planner.plan(replace(case, goal=goal), session, (ChosenFix("", Fix((requirement,))),))
    except (NoPlan, BuildFailed):
        return {}
    return {change.name: change.after for change in plan.changes if change.after}


def _step(pin: Requirement, needed: str) -> str:
    wanted = f"{pin.name}=={needed}"
    if pin.origin.kind is OriginKind.LOCK:
        return f"{pin.origin} locks {pin.text}: make the lock again, with {wanted}."
    if pin.origin.kind is OriginKind.RECORDED:
        return f"An earlier install asked for {pin.text}: install {wanted} instead."
    return f"Change {pin.text} to {wanted} in {pin.origin}."
