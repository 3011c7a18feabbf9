"""`profiles validate` and `audit`: is a profile well formed, does it resolve, and what is newer?"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.knowledge import machines, profiles, rules, toml
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.session import plans
from pinsmith.session.context import load_context
from pinsmith.session.options import Options

_USUAL_PYTHON = "3.12"


@dataclass(frozen=True)
class Moved:
    """A package whose newest release is outside the profile."""

    name: str
    window: str  # the range, or the tested bound, that the newest release is outside of
    newest: str


@dataclass(frozen=True)
class Audit:
    """What the audit of one profile found."""

    profile: Profile
    python: str
    failure: str | None  # why it does not resolve
    resolved: dict[str, str]  # the versions of the profile's own packages
    moved: tuple[Moved, ...]


def audit(reference: str, options: Options, progress: Progress) -> Audit:
    """Resolve a profile for an empty image, and compare its windows with the newest releases."""
    python = options.python_version or _USUAL_PYTHON
    options = replace(options, source="empty", profile=reference, python_version=python, upgrade=True)
    context = load_context(options)
    profile, windows = context.case.goal.profile, context.case.goal.windows
    assert profile
    progress.tell(f"Auditing {profile.name} for Python {python}.")
    with plans.index_session(context, progress) as index_session:
        try:
            packages = plans.make(context, index_session, progress).predicted.packages
        except NoPlan as error:
            return Audit(profile, python, failure=error.message, resolved={}, moved=())
        resolved = {name: packages[name].version for name in windows if name in packages}
        bounded = [name for name in resolved if _bounds(windows[name])]
        newest = index_session.resolver.alone(bounded)
    moved = []
    for name, pin in newest.items():
        for bound in _bounds(windows[name]):
            if not versions.within(pin.version, bound):
                moved.append(Moved(name, bound, pin.version))
                break
    return Audit(profile, python, failure=None, resolved=resolved, moved=tuple(moved))


def _bounds(window: Window) -> list[str]:
    """Return the ranges that a window states: the allowed one first, then the tested one."""
    return [bound for bound in (window.versions, window.tested) if bound]


def all_shipped() -> list[str]:
    """Return the name of each shipped profile, and the folder of the shipped rules."""
    return [*profiles.shipped_names(), os.path.join(toml.SHIPPED, "rules")]


def validate(name: str) -> str:
    """Load a profile, a rules file or a folder of rules, and say what it holds. A fault raises `BadInput`."""
    if _holds_rules(name):
        return counted(len(rules.load(name)), "rule")
    profile = profiles.load(name)
    machines.load().gpus_named(profile.gpu or "none")  # this refuses an unknown GPU
    return f"a profile of {counted(len(profile.windows), 'window')}"


def _holds_rules(name: str) -> bool:
    if os.path.isdir(name):
        return True
    return profiles.is_path(name) and toml.load(name).data.keys() == {"format", "rule"}
