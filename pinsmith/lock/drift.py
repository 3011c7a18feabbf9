"""Load an image by a lock, and find where the two differ.

The lock's choices take the place of those that the image recorded.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from pinsmith.base import urls, versions
from pinsmith.base.advice import Command
from pinsmith.base.errors import BadInput
from pinsmith.base.text import counted, listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, LOCK_UNFIT, NOTE, Finding, Report, Skipped
from pinsmith.checks.windows import PYTHON_NOT_KNOWN
from pinsmith.image import live
from pinsmith.image.snapshot import Choices, Package
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.lock.model import OWN_NAME, Lock
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options

NOT_ON_AN_INDEX = "No index had it, so the image must supply it."


@dataclass(frozen=True)
class LockContext(Context):
    """A Context, and the lock that the image must follow."""

    lock: Lock

    def check(self) -> Report:
        """Check the image against the Goal, and report its drift from the lock."""
        return super().check().extended(check(self.case, self.lock), self.case.goal.ignores)


def load_locked(options: Options, lock: Lock) -> LockContext:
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


def check(case: Case, lock: Lock) -> Iterator[Finding | Skipped]:
    """Compare the image's Python, packages and GPU with the lock."""
    python = case.snapshot.python
    if python.version is None and lock.python:
        yield Skipped(LOCK_UNFIT, PYTHON_NOT_KNOWN)
    misfit = lock.misfit(python)
    if misfit:
        what = f"{lock.path} does not fit the image: {misfit}"
        fix = "use the kind of image that was locked, or lock again for this one"
        yield Finding(LOCK_UNFIT, ERROR, ("python",), what, fix=fix)
        return
    locked = lock.packages_for(python)
    yield from _check_locked(case, lock, locked)
    yield from _check_unlisted(case, lock, locked)
    yield from _check_gpu(case, lock)


def differing(case: Case, lock: Lock, locked: Mapping[str, Package]) -> list[str]:
    """Name the locked packages that the image lacks, or has in another version, build or source."""
    wheel_names = lock.wheel_names()
    names = []
    for name, package in locked.items():
        installed = case.snapshot.packages.get(name)
        if installed is None or not _matches(case, installed, package, wheel_names):
            names.append(name)
    return names


def describe(locked: Package, installed: Package | None) -> str:
    """Say how a package differs, in words that follow the name of the lock."""
    state = _spelled(installed, locked) if installed else "none"
    return f"has {_spelled(locked, installed)}, but the image has {state}"


def _check_locked(case: Case, lock: Lock, locked: Mapping[str, Package]) -> Iterator[Finding]:
    for name in differing(case, lock, locked):
        if case.snapshot.may_hold(name):
            continue
        what = f"{lock.path} {describe(locked[name], case.snapshot.packages.get(name))}"
        if name in lock.supplied:
            fix = "start from the image that was locked"
            yield Finding(LOCK_UNFIT, ERROR, (name,), what, NOT_ON_AN_INDEX, fix)
        else:
            yield _drift(lock, name, what)


def _check_unlisted(case: Case, lock: Lock, locked: Mapping[str, Package]) -> Iterator[Finding]:
    installed = case.snapshot.packages
    for name in sorted(installed.keys() & set(lock.remove)):
        yield _drift(lock, name, f"{lock.path} removes {name}, but the image has {installed[name]}")
    unlisted = sorted(installed.keys() - {OWN_NAME, *locked, *case.goal.overridden, *lock.remove})
    if unlisted:
        what = f"{lock.path} does not list {counted(len(unlisted), 'installed package')}: {listed(unlisted)}"
        yield Finding("not-in-lock", NOTE, tuple(unlisted), what)


def _check_gpu(case: Case, lock: Lock) -> Iterator[Finding]:
    """Only a note: the hardware check says whether the build runs here."""
    gpus = case.snapshot.hardware.gpus
    if not gpus or not lock.hardware.gpus:
        return
    locked_gpu = lock.hardware.gpus[0]
    if all(gpu.capability != locked_gpu.capability for gpu in gpus):
        what = f"{lock.path} was made for {locked_gpu.name}, and this is {gpus[0].name}"
        yield Finding("lock-other-gpu", NOTE, ("gpu",), what)


def _drift(lock: Lock, name: str, what: str) -> Finding:
    return Finding("lock-drift", ERROR, (name,), what, fix=Command("install", ("--lock", lock.path)))


def _matches(case: Case, installed: Package, locked: Package, wheel_names: Collection[str]) -> bool:
    if locked.url:
        if not _has_source(installed, locked.url, wheel_names):
            return False
        if not installed.version:  # a list may give only the URL
            return True
    if not locked.version:
        return True
    build = case.build_of(installed)
    if locked.build and build and build.label:
        # The default index calls its cu128 build `2.10.0`, and PyTorch's calls it `2.10.0+cu128`.
        same_release = versions.version(installed.public_version) == versions.version(locked.public_version)
        return same_release and build.label == locked.build.label
    if locked.parsed_version is None:
        return installed.version == locked.version
    return installed.parsed_version == locked.parsed_version


def _has_source(installed: Package, url: str, wheel_names: Collection[str]) -> bool:
    from_wheelhouse = urls.file_name(installed.url or "") in wheel_names
    return from_wheelhouse or urls.provides(installed.url, url, any_commit=False)


def _spelled(package: Package, other: Package | None) -> str:
    """A name and version, with the build or the source where that may be all that differs."""
    text = str(package)
    if package.build and package.build.label and not package.label:
        text += f"+{package.build.label}"
    if package.url and other and other.version == package.version:
        text += f" from {package.url}"
    return text
