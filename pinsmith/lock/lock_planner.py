"""Make a Plan from a Lock. Nothing is resolved: the image gets what it lacks of the lock, or is refused.

1. Refuse an image with another Python or platform, or without a package that it must supply.
2. Find the locked packages that are missing, different or damaged.
3. Find their files on this machine, and read their metadata.
4. Predict the image, and check it. Fix each error with a variable, or by removing an unlocked package.
5. Put the changes in the lock's order.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

from pinsmith.base import credentials
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, OperationFailed, Unfit
from pinsmith.base.text import listed
from pinsmith.base.urls import file_name, local_path
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, Report
from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.indexes import IndexedUv
from pinsmith.index.pins import File, Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Uv
from pinsmith.lock import drift, locked_files
from pinsmith.lock.drift import LockContext
from pinsmith.lock.model import Lock
from pinsmith.planner.draft import predict
from pinsmith.planner.plan import Plan, changes_in, steps_ordered_by
from pinsmith.planner.planner import on_planned_hardware


@dataclass(frozen=True)
class _Prediction:
    """An image that follows the lock and passes the check."""

    snapshot: Snapshot
    report: Report
    env: dict[str, str | None]
    removals: dict[str, str]  # name -> reason


def plan(context: LockContext, index_session: IndexSession, wheelhouse: str | None) -> tuple[Plan, Uv]:
    """Return the plan that makes the image follow the lock, and the uv that finds the locked files."""
    lock = context.lock
    case, hardware_notes = on_planned_hardware(context.case)
    locked = lock.packages_for(case.snapshot.python)
    differing = drift.differing(case, lock, locked)
    _refuse_misfit(case, lock, locked, differing)
    stale = _stale_pins(case, lock, differing)

    family = case.knowledge.torch.family
    pins, uv = _supply(lock, stale, index_session, wheelhouse, family)
    metadata = index_session.metadata.through(Resolver(uv, case.snapshot, index_session.resolver.scratch))
    added = [replace(package, build=locked[package.name].build) for package in metadata.of(pins)]
    # A lock has no version for a folder, but its metadata has.
    pins = [replace(pin, version=package.version) for pin, package in zip(pins, added, strict=True)]

    prediction = _predict(case, lock, added, locked)
    removals, report = prediction.removals, prediction.report
    ordered = steps_ordered_by(
        pins, removals, first=lock.first, last=lock.last, family=family, unisolated=lock.unisolated
    )
    lock_plan = Plan(
        before=context.snapshot,
        predicted=prediction.snapshot,
        goal=case.goal,
        changes=changes_in(case, ordered, lambda name: removals.get(name, f"as in {lock.path}")),
        steps=ordered,
        env=prediction.env,
        side_effects=_side_effects(case, report),
        report=report,
        skipped=report.skipped,
        notes=(*context.notes, *hardware_notes, *index_session.notes(pins)),
    )
    return lock_plan, uv


def _refuse_misfit(case: Case, lock: Lock, locked: Mapping[str, Package], differing: Sequence[str]) -> None:
    misfit = lock.misfit(case.snapshot.python)
    if misfit:
        raise _unfit(lock, misfit, "Use the kind of image that was locked, or lock again for this one.")
    for name in differing:
        if name in lock.supplied:
            difference = drift.describe(locked[name], case.snapshot.packages.get(name))
            why = f"it {difference}. {drift.NOT_ON_AN_INDEX}"
            raise _unfit(lock, why, "Start from the image that was locked, or lock again for this one.")


def _stale_pins(case: Case, lock: Lock, differing: Collection[str]) -> list[Pin]:
    """The pins to install. An editable install is somebody's work, and is never replaced unasked."""
    stale = []
    for name, pin in lock.pins_for(case.snapshot.python).items():
        installed = case.snapshot.packages.get(name)
        is_damaged = installed and (installed.problem or installed.damage)
        if name not in differing and not is_damaged:
            continue
        if installed and installed.editable and not pin.editable:
            why = f"it would replace {installed}, which is an editable install"
            raise _unfit(lock, why, f"Keep that with --override {name}, or uninstall it first.")
        stale.append(pin)
    return stale


def _predict(case: Case, lock: Lock, added: list[Package], locked: Mapping[str, Package]) -> _Prediction:
    """Each round sets a new variable or removes another package, so the loop ends."""
    removals = dict.fromkeys(case.snapshot.packages.keys() & set(lock.remove), f"{lock.path} removes it")
    env = case.goal.env
    while True:
        snapshot = predict(case, added, frozenset(removals), env)
        report = check(replace(case, snapshot=snapshot))
        if not report.errors:
            return _Prediction(snapshot, report, env, removals)
        error = report.errors[0]
        variables = _variables_that_fix(error, env)
        spare = _removals_that_fix(error, snapshot, keep={*locked, *removals})
        if variables:
            env |= variables
        elif spare:
            removals |= dict.fromkeys(spare, f"{error.what} [{error.id}]")
        else:
            hint = f"Lock again for this image, or waive that with --ignore {error.id}."
            raise _unfit(lock, f"with it installed, {error.message}", hint)


def _variables_that_fix(error: Finding, env: Mapping[str, str | None]) -> dict[str, str | None]:
    for fix in error.fixes:
        variables = dict(fix.env)
        if variables and env.keys().isdisjoint(variables):
            return variables
    return {}


def _removals_that_fix(error: Finding, snapshot: Snapshot, keep: Collection[str]) -> tuple[str, ...]:
    """The packages of the first fix that installs nothing, and removes only what may go."""
    for fix in error.fixes:
        if not fix.remove or fix.install or fix.reinstall:
            continue
        if all(name not in keep and _is_removable(name, snapshot) for name in fix.remove):
            return fix.remove
    return ()


def _is_removable(name: str, snapshot: Snapshot) -> bool:
    package = snapshot.packages.get(name)
    if package is None or package.from_source_tree:
        return False
    return package.location in snapshot.python.removable


def _side_effects(before: Case, after: Report) -> tuple[Finding, ...]:
    """The new warnings about bystanders."""
    known = {finding.key for finding in check(before).findings}
    return tuple(warning for warning in after.warnings if warning.bystander and warning.key not in known)


def _unfit(lock: Lock, why: str, hint: str) -> Unfit:
    return Unfit(f"{lock.path} does not fit the image: {why}", hint)


# Decide where the locked files come from on this machine.
#
# 1. With a wheelhouse, every file comes from there, and no index is asked.
# 2. Without one, a package comes from the user's index if that has the very same files.
# 3. Any other package comes from the URLs in the lock. uv is given those as a page of links.


def _supply(
    lock: Lock, pins: Collection[Pin], index_session: IndexSession, wheelhouse: str | None, family: set[str]
) -> tuple[list[Pin], Uv]:
    """Return the pins with the files that suit the image, and a uv that finds those and no others."""
    unisolated = [f"--no-build-isolation-package={name}" for name in lock.unisolated]
    uv = replace(index_session.uv, flags=(*index_session.uv.flags, *unisolated))
    scratch = index_session.resolver.scratch

    if wheelhouse:
        pins = _from_wheelhouse(lock, pins, wheelhouse)
        from_index = None
    else:
        from_index = _from_index(pins, index_session, family)
    indexed = from_index or {}

    direct = [pin for pin in pins if pin.url]
    linked = [pin for pin in pins if not pin.url and pin.name not in indexed]
    for pin in (*indexed.values(), *direct, *linked):
        _refuse_unset_variables(lock, pin)
        locked_files.verify_local_files(pin, index_session.web)

    link_flags = []
    if linked:
        link_flags.append(f"--find-links={_write_links(linked, Path(scratch, 'locked.html'))}")
        only_the_lock = Resolver(uv.without_indexes(*link_flags), index_session.resolver.snapshot, scratch)
        linked = _with_suitable_files(lock, linked, only_the_lock)
    ready = [*indexed.values(), *direct, *linked]

    if from_index is None:  # no index may be asked, or none answers
        return ready, _without_indexes(uv, link_flags)
    # An index may stop listing a version between the plan and the install.
    as_locked = [pin for pin in pins if pin.name in indexed]
    fallback = _write_links(as_locked, Path(scratch, "fallback.html"))
    return ready, replace(uv, flags=(*link_flags, *uv.flags), fallback=fallback)


def _without_indexes(uv: IndexedUv, link_flags: list[str]) -> Uv:
    flags = [flag for flag in uv.flags if flag != "--no-index"]  # `without_indexes` adds its own
    return uv.without_indexes(*link_flags, *flags)


def _refuse_unset_variables(lock: Lock, pin: Pin) -> None:
    urls = [pin.url or "", *(file.url for file in pin.files)]
    names = sorted(set(credentials.references(" ".join(urls))))
    if names:
        raise BadInput(
            f"{lock.path} needs the variable {listed(names)} to fetch {pin.name}", "Set it, and try again."
        )


def _from_index(
    pins: Collection[Pin], index_session: IndexSession, family: set[str]
) -> dict[str, Pin] | None:
    """The pins for which the user's index has the locked files. None if the index fails.

    The index is preferred, so that a mirror, a login and uv's cache all work.
    """
    locked = {pin.name: pin for pin in pins if not pin.url}
    wanted = {name: pin.version for name, pin in locked.items()}
    try:
        offered = locked_files.on_indexes(index_session, wanted, family, must_answer=False)
    except OperationFailed:  # the lock's own URLs need no index
        return None
    same = {}
    for name, pin in offered.items():
        if pin.wheels:
            pin = replace(pin, sdist=None)
        locked_hashes = {file.sha256 for file in locked[name].files}
        if all(file.sha256 in locked_hashes for file in pin.files):
            same[name] = pin
    return same


def _from_wheelhouse(lock: Lock, pins: Collection[Pin], folder: str) -> list[Pin]:
    if not os.path.isdir(folder):
        raise BadInput(f"the wheelhouse {folder} is not a folder", "Check the path.")
    local_pins, missing = [], []
    for pin in pins:
        wheels = _wheels_in(folder, lock, pin)
        if wheels:
            url = wheels[0].url if pin.url else None
            local_pins.append(Pin(pin.name, pin.version, url, wheels=wheels))
        elif pin.editable:
            local_pins.append(pin)
        else:
            missing.append(f"{pin.name} {pin.version}".strip())
    if missing:
        collect = Command("lock", ("--wheelhouse", "DIR"))
        hint = advice("Collect it with `", collect, "`, and keep it with the lock of that run.")
        raise OperationFailed(f"{folder} has no wheel of {listed(missing)}. Nothing was changed.", hint)
    return local_pins


def _wheels_in(folder: str, lock: Lock, pin: Pin) -> tuple[File, ...]:
    locked = [lock.built[pin.name]] if pin.name in lock.built else pin.wheels
    wheels = []
    for wheel in dict.fromkeys(locked):
        path = Path(folder, file_name(wheel.url)).absolute()
        if path.is_file():
            wheels.append(replace(wheel, url=path.as_uri(), size=None))
    return tuple(wheels)


def _write_links(pins: Collection[Pin], page: Path) -> str:
    """Write a page that links to the pins' files, and return its URL.

    If uv were given each file's URL instead, `pip freeze` would show that URL ever after.
    """
    links = []
    for pin in pins:
        for file in pin.files:
            if not _is_gone(file):
                name = escape(file_name(file.url))
                links.append(f'<a href="{escape(file.url)}#sha256={file.sha256}">{name}</a>\n')
    page.write_text(f"<!DOCTYPE html>\n<html><body>\n{''.join(links)}</body></html>\n", encoding="utf-8")
    return page.as_uri()


def _is_gone(file: File) -> bool:
    path = local_path(file.url)
    if not path:
        return False
    return not os.path.exists(path)


def _with_suitable_files(lock: Lock, pins: Collection[Pin], resolver: Resolver) -> list[Pin]:
    """Keep only the files that the interpreter can install. uv knows which those are."""
    available = locked_files.available(resolver, {pin.name: pin.version for pin in pins})
    lacking = [pin for pin in pins if pin.name not in available]
    if lacking:
        raise _no_suitable_file(lock, lacking)
    suitable = []
    for pin in pins:
        names = {file_name(wheel.url) for wheel in available[pin.name].wheels}
        wheels = tuple(wheel for wheel in pin.wheels if file_name(wheel.url) in names)
        suitable.append(replace(pin, wheels=wheels, sdist=None if wheels else pin.sdist))
    return suitable


def _no_suitable_file(lock: Lock, pins: Collection[Pin]) -> OperationFailed | Unfit:
    for pin in pins:
        for file in pin.files:
            if _is_gone(file):
                message = f"{lock.path} needs {local_path(file.url)}, which is not there"
                return OperationFailed(message, "Use --wheelhouse DIR.")
    return Unfit(
        f"{lock.path} does not fit the image: it has no file of {listed(map(str, pins))} "
        "for this Python, C library and machine",
        "Lock again for this image.",
    )
