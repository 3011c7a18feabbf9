"""Choose the proven sets that apply to a plan, and say where the plan differs from them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge import proven, stacks
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.proven import ProvenSet
from pinsmith.knowledge.stacks import Stack
from pinsmith.knowledge.torch import TORCH

_OLD_AFTER_DAYS = 90
_MOST_NAMED = 8  # packages in one note


@dataclass(frozen=True)
class Proven:
    """The proven version of one package. It has no build label, since the build follows torch."""

    version: Version
    source: ProvenSet


def proven_versions(case: Case, index_session: IndexSession) -> dict[str, Proven]:
    """Return the versions that a plan prefers. Where two stacks have a package, the first leads."""
    if index_session.upgrade:
        return {}
    preferred: dict[str, Proven] = {}
    for profile in _profiles(case):
        nearest = _nearest_set(case, profile, index_session.as_of)
        if nearest is None:
            continue
        for name, text in nearest.packages.items():
            preferred.setdefault(name, Proven(public(text), nearest))
    return {name: each for name, each in preferred.items() if name not in index_session.upgrade_packages}


def public(version: str) -> Version:
    """Parse a version without its build label. One that is not valid counts as the oldest."""
    return versions.version(versions.split_label(version)[0]) or Version("0")


def _profiles(case: Case) -> list[Profile]:
    """Return the goal's profile or, if it has none, the shipped profile of each stack that is asked for."""
    if case.goal.profile:
        return [case.goal.profile]
    return [profile for stack in case.asked_stacks for profile in _best_of_stack(case, stack)]


def _best_of_stack(case: Case, stack: Stack) -> list[Profile]:
    """Take the profile that fits the most installed packages; in a tie, the one named as the stack."""

    def misfit(profile: Profile) -> tuple[int, bool]:
        installed = [window for window in profile.windows.values() if window.name in case.snapshot.packages]
        outside = [window for window in installed if not case.matches(window.name + window.versions)]
        return len(outside), profile.name != stack.name

    return sorted(stacks.profiles_of([stack]), key=misfit)[:1]


def _nearest_set(case: Case, profile: Profile, as_of: date | None) -> ProvenSet | None:
    """Prefer a set with the image's torch, and then one with its Python."""
    installed = case.snapshot.packages.get(TORCH)
    torch = installed.version if installed else profile.torch_install
    sets = [each for each in proven.usable_sets(profile) if as_of is None or each.day <= as_of]
    python = case.snapshot.python.version
    return max(sets, key=lambda each: (each.has_torch(torch), each.has_python(python)), default=None)


def notes(
    case: Case, pins: Mapping[str, Pin], decided: Collection[str], index_session: IndexSession
) -> list[str]:
    """Name the sets that these changes follow, and each difference. No set bears on `decided` packages."""
    if not pins:
        return []
    preferred = proven_versions(case, index_session)
    preferred = {name: each for name, each in preferred.items() if name in pins and name not in decided}
    differing = {name: each for name, each in preferred.items() if public(pins[name].version) != each.version}
    unavailable = _unavailable(differing, index_session)

    sources = {each.source.profile: each.source for each in preferred.values()}
    lines = [_following(source) for source in sources.values()]
    for name, why in sorted(unavailable.items()):
        lines.append(
            f"The proven {name} {differing[name].version} {why}, so the plan has {pins[name].version}."
        )
    available = {name: each for name, each in differing.items() if name not in unavailable}
    return lines + _differences(available, pins)


def _differences(differing: Mapping[str, Proven], pins: Mapping[str, Pin]) -> list[str]:
    newer: list[str] = []
    older: list[str] = []
    for name, each in sorted(differing.items()):
        side = newer if public(pins[name].version) > each.version else older
        side.append(f"{name} {pins[name].version} (proven: {each.version})")
    titles = {
        "Newer than proven, because the request, torch or Python needs it": newer,
        "Older than proven, to suit the request or what is installed": older,
    }
    return [f"{title}: {listed(named, _MOST_NAMED)}." for title, named in titles.items() if named]


def _following(source: ProvenSet) -> str:
    """Say which set is followed, how little it shows if it ran no real step, and its age if it is old."""
    scope = "" if source.jobs else " (imports only)"
    age = (date.today() - source.day).days
    if age > _OLD_AFTER_DAYS:
        return f"Versions follow {source}{scope}. It is {age} days old; --upgrade takes newer releases."
    return f"Versions follow {source}{scope}."


def _unavailable(wanted: Mapping[str, Proven], index_session: IndexSession) -> dict[str, str]:
    """Find the proven versions that are yanked or absent. uv names one absent version at a time."""
    exact = {name: f"{name}=={each.version}" for name, each in wanted.items()}
    why = {}
    with suppress(OperationFailed):  # a note is not worth a failed plan
        while exact:
            try:
                index_session.resolver.alone(exact.values())
                break
            except Unsatisfiable as error:
                absent = [name for name in exact if name in error.mentions]
            if not absent:
                break
            for name in absent:
                why[name] = "is not on the index for this Python"
                del exact[name]
    for name, text in exact.items():
        if text in index_session.uv.indexes.yanked:
            why[name] = "was yanked"
    return why
