"""`pinsmith lock`: lock the image as it is if it works, and otherwise as it is planned."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.checks.gate import check
from pinsmith.lock import maker, wheelhouse
from pinsmith.lock.model import Lock
from pinsmith.planner.plan import Plan
from pinsmith.planner.planner import on_planned_hardware
from pinsmith.session import planning
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options
from pinsmith.transaction import journal
from pinsmith.transaction.state import State


def make(options: Options, path: str, folder: str | None, progress: Progress) -> tuple[Lock, Plan]:
    """Return the lock to write at `path`, and the plan that it locks. `folder` is a wheelhouse to fill."""
    context = load_context(options)
    with planning.index_session(context, progress) as index_session:
        plan = _plan_without_changes(context)
        if plan is None:
            plan = planning.make(context, index_session, progress)
        plan = replace(plan, env=context.snapshot.choices.persisted_env | plan.env)

        with progress.working(f"Finding the files of {counted(len(plan.predicted.packages), 'package')}"):
            lock, lock_notes = maker.make(path, plan, context.case, index_session, _removed_earlier(context))
        notes = [*plan.notes, *lock_notes, *index_session.notes(lock.pins)]
        plan = replace(plan, notes=tuple(dict.fromkeys(notes)))
        for note in plan.notes:
            progress.tell(note)

        if folder:
            lock = wheelhouse.collect(lock, folder, index_session, progress)
    return lock, plan


def _plan_without_changes(context: Context) -> Plan | None:
    """The image as it is, if it passes the check and the user asks for nothing new.

    A real plan would also fix warnings, and so lock something other than what was seen to work.
    """
    if _asks_for_something(context) or not context.snapshot.python.version:
        return None
    env = context.case.goal.env
    case, hardware_notes = on_planned_hardware(context.case)
    snapshot = replace(case.snapshot, env=case.snapshot.env | env)
    report = check(replace(case, snapshot=snapshot))
    if not report.ok:
        return None
    notes = (*context.notes, *hardware_notes)
    return Plan(context.snapshot, snapshot, case.goal, env=env, report=report, notes=notes)


def _asks_for_something(context: Context) -> bool:
    options, requested = context.options, context.requested
    by_flags = (options.profile, options.model, options.overrides, options.omits)
    return any((*by_flags, requested.required, requested.constraints))


def _removed_earlier(context: Context) -> list[str]:
    """What the last install removed. Another copy of the unrepaired image still has it."""
    target = context.snapshot.python.target
    if context.snapshot.origin or not target:
        return []
    state = State(target)
    if not state.has_last:
        return []
    return [package.name for package in journal.read(state.last).packages if package.after is None]
