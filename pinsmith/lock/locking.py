"""`pinsmith lock`: lock the image as it is if it works, and otherwise as it is planned."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.checks.gate import check
from pinsmith.installer import journal
from pinsmith.installer.state import State
from pinsmith.lock import maker, wheelhouse
from pinsmith.lock.model import Lock
from pinsmith.planner.plan import Plan
from pinsmith.planner.planner import on_planned_hardware
from pinsmith.session import planning
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options


def make(options: Options, path: str, folder: str | None, progress: Progress) -> tuple[Lock, Plan]:
    """`folder` is the wheelhouse to fill, if one is wanted."""
    context = load_context(options)
    with planning.index_session(context, progress) as index_session:
        made = _as_it_is(context) or planning.make(context, index_session, progress)
        made = replace(made, env=context.snapshot.choices.persisted_env | made.env)
        with progress.working(f"Finding the files of {counted(len(made.predicted.packages), 'package')}"):
            lock, notes = maker.make(path, made, context.case, index_session, _removed_earlier(context))
        notes = [*made.notes, *notes, *index_session.notes(lock.pins)]
        made = replace(made, notes=tuple(dict.fromkeys(notes)))
        for note in made.notes:
            progress.tell(note)
        if folder:
            lock = wheelhouse.collect(lock, folder, index_session, progress)
    return lock, made


def _as_it_is(context: Context) -> Plan | None:
    """A plan would also clear warnings, and so lock something other than what was seen to work."""
    options, env = context.options, context.case.goal.env
    is_asked = options.profile or options.model or options.overrides or options.omits
    requested = context.requested
    if is_asked or requested.required or requested.constraints or not context.snapshot.python.version:
        return None
    case, notes = on_planned_hardware(context.case)
    snapshot = replace(case.snapshot, env=case.snapshot.env | env)
    report = check(replace(case, snapshot=snapshot))
    made = Plan(context.snapshot, snapshot, case.goal, env=env, report=report, notes=(*context.notes, *notes))
    return made if report.ok else None


def _removed_earlier(context: Context) -> list[str]:
    """What the last install took away, which another copy of the unrepaired image still has."""
    target = context.snapshot.python.target
    if context.snapshot.origin or not target or not State(target).has_last:
        return []
    return [each.name for each in journal.read(State(target).last).packages if each.after is None]
