"""Going by a lock: the goal that it stands for, the image's drift from it, and the plan that applies it."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.base.text import read_text
from pinsmith.checks.finding import ERROR, Finding, Report, Skipped
from pinsmith.checks.windows import PYTHON_NOT_KNOWN
from pinsmith.image import live
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.lock import drift, reader
from pinsmith.lock.model import OWN_NAME, Lock
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.index.session import IndexSession
    from pinsmith.index.uv import Uv
    from pinsmith.planner.plan import Plan

_parse = lru_cache(1)(reader.parse)


def _read(path: str, options: Options) -> Lock:
    """The user has the last word: what they omit or override now is not locked."""
    return _parse(read_text(path), path).without(
        {*map(versions.name_in, (*options.omits, *options.overrides))}
    )


def load(options: Options, lock: str) -> Context:
    found, notes = _read(lock, options), []
    if found.choices is None:  # another tool's, which says nothing of the job
        return load_context(options)
    reference = options.profile or found.choices.profile
    if reference and not options.profile:
        try:
            profiles.load(reference)
        except BadInput as error:
            notes.append(f"Going by {lock} alone, without its profile: {error.message}.")
            reference = None
    context = load_context(replace(options, profile=reference or "none", forget=True))
    case, snapshot = context.case, context.snapshot
    profile = case.goal.profile
    if profile:
        profile = replace(profile, env=profile.env | found.env)
    elif found.env:
        profile = found.stand_in(case.knowledge.stack)
    if snapshot.origin is None:
        snapshot = replace(
            snapshot, env=snapshot.env | live.variables(found.env, snapshot.choices.persisted_env)
        )
    goal, choices = case.goal, found.choices
    spoken_for = {*goal.omits, *goal.overridden}
    asked = {requirement.name for requirement in goal.asked}

    def demands(texts: tuple[str, ...]) -> tuple[Requirement, ...]:
        return tuple(
            Requirement(text, Origin(OriginKind.LOCK, lock))
            for text in texts
            if versions.name_in(text) not in spoken_for
        )

    # What the profile omits is its own doing, and not a choice for the image to remember.
    omits = (name for name in choices.omits if name not in asked and name not in Goal(profile).omitted)
    goal = Goal(
        profile,
        (*demands(choices.requirements), *goal.requirements),
        (*demands(choices.overrides), *goal.overrides),
        goal.constraints,
        tuple(dict.fromkeys((*omits, *goal.omits))),
        tuple(dict.fromkeys((*choices.ignores, *goal.ignores))),
    )
    case = replace(case, snapshot=snapshot, goal=goal)
    return replace(context, case=case, notes=(*notes, *context.notes))


def check(context: Context, lock: str) -> Report:
    found, case = _read(lock, context.options), context.case
    python = case.snapshot.python
    results: list[Finding | Skipped] = []
    if python.version is None and found.python:
        results.append(Skipped(drift.UNFIT, PYTHON_NOT_KNOWN))
    if why := found.misfit(python):
        fix = "use the kind of image that was locked, or lock again for this one"
        results.append(
            Finding(drift.UNFIT, ERROR, ("python",), f"{lock} does not fit the image: {why}", fix=fix)
        )
    else:
        wanted = found.packages_for(python)
        results += drift.check(case, lock, wanted, found.supplied, found.wheel_names())
        results += drift.unwanted(case, lock, found.remove, {OWN_NAME, *wanted, *case.goal.overridden})
        results += drift.hardware(case, lock, found.hardware)
    return context.check().extended(results, case.goal.ignores)


def plan(
    context: Context, index_session: IndexSession, lock: str, wheelhouse: str | None, progress: Progress
) -> tuple[Plan, Uv]:
    from pinsmith.lock import lock_planner

    with progress.working(f"Comparing the image with {lock}"):
        made, uv = lock_planner.plan(context.case, _read(lock, context.options), index_session, wheelhouse)
    return replace(made, notes=(*context.notes, *made.notes)), uv
