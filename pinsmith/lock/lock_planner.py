"""Make a Plan from a Lock. Nothing is resolved: the image gets what it lacks of the lock, or is refused.

1. Refuse an image with another Python or platform, or without a package that it must supply.
2. Find the locked packages that are missing, different or damaged.
3. Find their files on this machine (supply.py), and read their metadata.
4. Predict the image, and check it. Fix each error with a variable, or by removing an unlocked package.
5. Put the changes in the lock's order.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pinsmith.base.errors import Unfit
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, Report
from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Uv
from pinsmith.lock import drift, supply
from pinsmith.lock.lock_context import LockContext
from pinsmith.lock.model import Lock
from pinsmith.planner import steps
from pinsmith.planner.plan import Plan
from pinsmith.planner.planner import on_planned_hardware
from pinsmith.planner.prediction import predict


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
    pins, uv = supply.supply(lock, stale, index_session, wheelhouse, family)
    metadata = index_session.metadata.through(Resolver(uv, case.snapshot, index_session.resolver.scratch))
    added = [replace(package, build=locked[package.name].build) for package in metadata.of(pins)]
    # A lock has no version for a folder, but its metadata has.
    pins = [replace(pin, version=package.version) for pin, package in zip(pins, added, strict=True)]

    prediction = _predict(case, lock, added, locked)
    removals, report = prediction.removals, prediction.report
    ordered = steps.ordered_by(
        pins, removals, first=lock.first, last=lock.last, family=family, unisolated=lock.unisolated
    )
    lock_plan = Plan(
        before=context.snapshot,
        predicted=prediction.snapshot,
        goal=case.goal,
        changes=steps.changes(case, ordered, lambda name: removals.get(name, f"as in {lock.path}")),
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
