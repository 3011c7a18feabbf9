"""A Plan from a Lock. Nothing is resolved: the image gets what it lacks of the lock, or is refused."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pinsmith.base.errors import Unfit
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Uv
from pinsmith.knowledge.goal import Goal
from pinsmith.lock import drift, supply
from pinsmith.lock.model import Lock
from pinsmith.planner import steps
from pinsmith.planner.plan import Plan
from pinsmith.planner.planner import on_planned_hardware
from pinsmith.planner.prediction import predict


def plan(given: Case, lock: Lock, index_session: IndexSession, wheelhouse: str | None) -> tuple[Plan, Uv]:
    case, notes = on_planned_hardware(given)
    wanted, installed = lock.packages_for(case.snapshot.python), case.snapshot.packages
    _refuse_misfit(case, lock, wanted)
    stale = [
        pin
        for name, pin in lock.pins_for(case.snapshot.python).items()
        if not drift.is_followed(case, installed.get(name), wanted[name], lock.wheel_names())
        or installed[name].problem
        or installed[name].damage
    ]
    _refuse_to_replace_checkouts(case, lock, stale)
    pins, uv = supply.supply(lock, stale, index_session, wheelhouse, case.knowledge.torch.family)
    resolver = Resolver(uv, case.snapshot, index_session.resolver.scratch)
    added = [
        replace(p, build=wanted[p.name].build) for p in index_session.metadata.through(resolver).of(pins)
    ]
    pins = [replace(pin, version=package.version) for pin, package in zip(pins, added, strict=True)]

    reasons = dict.fromkeys(installed.keys() & set(lock.remove), f"{lock.path} removes it")
    env = case.goal.env
    while True:
        predicted = replace(case, snapshot=predict(case, added, frozenset(reasons), env))
        report = check(predicted)
        if not report.errors:
            break
        error = report.errors[0]
        spare = _removal(error, predicted, wanted, reasons)
        settings = next(
            (dict(fix.env) for fix in error.fixes if fix.env and env.keys().isdisjoint(dict(fix.env))), {}
        )
        if not spare and not settings:
            hint = f"Lock again for this image, or waive that with --ignore {error.id}."
            raise _unfit(lock, f"with it installed, {error.message}", hint)
        env |= settings
        reasons |= {} if settings else dict.fromkeys(spare, f"{error.what} [{error.id}]")

    in_order = replace(case, goal=Goal(lock.stand_in(())))
    ordered = steps.ordered(in_order, pins, reasons, lock.unisolated)
    changes = steps.changes(case, ordered, lambda name: reasons.get(name, f"as in {lock.path}"))
    known = {finding.key for finding in check(case).findings}
    side_effects = tuple(each for each in report.warnings if each.bystander and each.key not in known)
    made = Plan(
        given.snapshot,
        predicted.snapshot,
        case.goal,
        changes,
        ordered,
        env,
        side_effects,
        report,
        report.skipped,
        (*notes, *index_session.notes(pins)),
    )
    return made, uv


def _unfit(lock: Lock, why: str, hint: str) -> Unfit:
    return Unfit(f"{lock.path} does not fit the image: {why}", hint)


def _refuse_misfit(case: Case, lock: Lock, wanted: Mapping[str, Package]) -> None:
    if why := lock.misfit(case.snapshot.python):
        raise _unfit(lock, why, "Use the kind of image that was locked, or lock again for this one.")
    for finding in drift.check(case, "it", wanted, lock.supplied, lock.wheel_names()):
        if finding.id == drift.UNFIT:
            raise _unfit(
                lock, finding.message, "Start from the image that was locked, or lock again for this one."
            )


def _refuse_to_replace_checkouts(case: Case, lock: Lock, stale: Iterable[Pin]) -> None:
    for pin in stale:
        if (package := case.snapshot.packages.get(pin.name)) and package.editable and not pin.editable:
            why = f"it would replace {package}, which is an editable install"
            raise _unfit(lock, why, f"Keep that with --override {pin.name}, or uninstall it first.")


def _removal(
    error: Finding, case: Case, wanted: Mapping[str, Package], tried: Mapping[str, str]
) -> tuple[str, ...]:
    """A fix that only takes away packages which the lock does not list."""
    packages, removable = case.snapshot.packages, case.snapshot.python.removable

    def is_spare(name: str) -> bool:
        package = packages.get(name)
        is_free = package and package.location in removable and not package.from_source_tree
        return bool(is_free) and name not in wanted and name not in tried

    fixes = (fix for fix in error.fixes if fix.remove and not fix.install and not fix.reinstall)
    return next((fix.remove for fix in fixes if all(map(is_spare, fix.remove))), ())
