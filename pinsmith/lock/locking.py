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
from pinsmith.session import context, planning
from pinsmith.session.context import Context
from pinsmith.session.options import Options


def make(options: Options, path: str, folder: str | None, progress: Progress) -> tuple[Lock, Plan]:
    """`folder` is the wheelhouse to fill, if one is wanted."""
    loaded = context.load(options)
    with planning.sources(loaded, progress) as sources:
        made = _as_it_is(loaded) or planning.make(loaded, sources, progress)
        made = replace(made, env=loaded.snapshot.choices.persisted_env | made.env)
        with progress.working(f"Finding the files of {counted(len(made.predicted.packages), 'package')}"):
            lock, remarks = maker.make(path, made, loaded.case, sources, _removed_earlier(loaded))
        remarks = [*made.remarks, *remarks, *sources.notes(lock.pins)]
        made = replace(made, remarks=tuple(dict.fromkeys(remarks)))
        for remark in made.remarks:
            progress.tell(remark)
        if folder:
            lock = wheelhouse.collect(lock, folder, sources, progress)
    return lock, made


def _as_it_is(loaded: Context) -> Plan | None:
    """A plan would also clear warnings, and so lock something other than what was seen to work."""
    options, env = loaded.options, loaded.case.goal.env
    is_asked = options.profile or options.model or options.overrides or options.omits
    requested = loaded.requested
    if is_asked or requested.demands or requested.constraints or not loaded.snapshot.python.version:
        return None
    case, remarks = on_planned_hardware(loaded.case)
    snapshot = replace(case.snapshot, env=case.snapshot.env | env)
    report = check(replace(case, snapshot=snapshot))
    made = Plan(
        loaded.snapshot, snapshot, case.goal, env=env, report=report, remarks=(*loaded.remarks, *remarks)
    )
    return made if report.ok else None


def _removed_earlier(loaded: Context) -> list[str]:
    """What the last install took away, which another copy of the unrepaired image still has."""
    target = loaded.snapshot.python.target
    if loaded.snapshot.origin or not target or not State(target).has_last:
        return []
    return [each.name for each in journal.read(State(target).last).packages if each.after is None]
