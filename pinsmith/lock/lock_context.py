"""Load and check an image by a lock. The lock's choices take the place of those that the image recorded."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.checks.finding import Report
from pinsmith.image import live
from pinsmith.image.snapshot import Choices
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.lock import drift
from pinsmith.lock.model import Lock
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options


@dataclass(frozen=True)
class LockContext(Context):
    """A Context, and the lock that the image must follow."""

    lock: Lock

    def check(self) -> Report:
        """Check the image against the Goal, and report its drift from the lock."""
        return super().check().extended(drift.check(self.case, self.lock), self.case.goal.ignores)


def load(options: Options, lock: Lock) -> LockContext:
    """Load the image, with the lock's profile, choices and variables in its Goal."""
    if lock.choices is None:  # another tool's lock says nothing of the job
        context = load_context(options)
        return _with_lock(context, lock)

    notes = []
    reference = options.profile or lock.choices.profile
    if reference and not options.profile:
        try:
            profiles.load(reference)
        except BadInput as error:
            notes.append(f"Going by {lock.path} alone, without its profile: {error.message}.")
            reference = None
    context = load_context(replace(options, profile=reference or "none", forget=True))

    profile = context.case.goal.profile
    if profile:
        profile = replace(profile, env=profile.env | lock.env)
    elif lock.env:
        profile = lock.as_profile(context.case.knowledge.stack)
    goal = _with_choices(replace(context.case.goal, profile=profile), lock.choices, lock.path)

    snapshot = context.snapshot
    if snapshot.origin is None:  # a live image: the probe did not know to record the lock's variables
        variables = live.variables(lock.env, snapshot.choices.persisted_env)
        snapshot = replace(snapshot, env=snapshot.env | variables)
    case = replace(context.case, snapshot=snapshot, goal=goal)
    return _with_lock(replace(context, case=case, notes=(*notes, *context.notes)), lock)


def _with_lock(context: Context, lock: Lock) -> LockContext:
    options, case = context.options, context.case
    return LockContext(options, case, context.requested, context.notes, lock, project=context.project)


def _with_choices(goal: Goal, locked: Choices, lock_path: str) -> Goal:
    """Add the lock's choices to the user's. The user's overrides and omissions win."""
    origin = Origin(OriginKind.LOCK, lock_path)
    overruled = {*goal.omits, *goal.overridden}

    def still_wanted(texts: tuple[str, ...]) -> list[Requirement]:
        return [Requirement(text, origin) for text in texts if versions.name_in(text) not in overruled]

    asked = {requirement.name for requirement in goal.asked}
    # The lock lists the profile's omissions too. The image must not record those as the user's choices.
    omitted_by_profile = Goal(goal.profile).omitted
    omits = [name for name in locked.omits if name not in asked and name not in omitted_by_profile]
    return replace(
        goal,
        requirements=(*still_wanted(locked.requirements), *goal.requirements),
        overrides=(*still_wanted(locked.overrides), *goal.overrides),
        omits=tuple(dict.fromkeys((*omits, *goal.omits))),
        ignores=tuple(dict.fromkeys((*locked.ignores, *goal.ignores))),
    )
