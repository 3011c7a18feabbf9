"""`profiles audit`: does each profile still resolve, and where has upstream moved past it?"""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.base.progress import Progress
from pinsmith.knowledge.profiles import Profile
from pinsmith.session import planning
from pinsmith.session.context import load_context
from pinsmith.session.options import Options

_USUAL_PYTHON = "3.12"


@dataclass(frozen=True)
class Moved:
    name: str
    window: str  # the range, or the tested bound, that the newest release lies outside
    newest: str


@dataclass(frozen=True)
class Audit:
    profile: Profile
    python: str
    failure: str | None  # why it does not resolve
    resolved: dict[str, str]  # the profile's own packages
    moved: tuple[Moved, ...]


def audit(reference: str, options: Options, progress: Progress) -> Audit:
    python = options.python_version or _USUAL_PYTHON
    context = load_context(replace(options, source="empty", profile=reference, python_version=python))
    profile, windows = context.case.goal.profile, context.case.goal.windows
    assert profile
    progress.tell(f"Auditing {profile.name} for Python {python}.")
    with planning.index_session(context, progress) as index_session:
        try:
            packages = planning.make(context, index_session, progress).predicted.packages
        except NoPlan as error:
            return Audit(profile, python, error.message, {}, ())
        resolved = {name: packages[name].version for name in windows if name in packages}
        newest = index_session.resolver.alone(
            [name for name in resolved if windows[name].versions or windows[name].tested]
        )
    moved = []
    for name, pin in newest.items():
        bounds = (windows[name].versions, windows[name].tested)
        if passed := next((bound for bound in bounds if not versions.within(pin.version, bound)), None):
            moved.append(Moved(name, passed, pin.version))
    return Audit(profile, python, None, resolved, tuple(moved))
