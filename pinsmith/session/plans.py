"""From a Case to a Plan. This is what `plan` does after `context.py` has loaded the Case.

1. Open an index session: uv, the user's indexes and a scratch folder.
2. Ask the planner for a Plan.
3. If a `--no-build-isolation` package could not be built, stage the other packages and plan again.
4. Add the notes on what was assumed.
"""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from dataclasses import replace

from pinsmith.base.progress import Progress
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context
from pinsmith.session.indexes import open_index_session
from pinsmith.transaction import staging_area

_PARTIAL = "The file tells of only some packages. The plan lists the others as new, though they may be there."
_NO_JOB = "No training stack is installed, and none was asked for. --profile auto chooses one."


def index_session(
    context: Context, progress: Progress, may_build: bool = True
) -> AbstractContextManager[IndexSession]:
    """Open uv and the indexes. Keep them open from planning until the install is done.

    A command that installs nothing passes `may_build=False`, and then no source release is built.
    """
    return open_index_session(context.options, context.snapshot, context.requested, progress.tell, may_build)


def make(context: Context, session: IndexSession, progress: Progress) -> Plan:
    """Plan the repair of the image. Nothing in the image changes."""
    if context.snapshot.is_partial:
        case = replace(context.case, snapshot=replace(context.snapshot, is_partial=False))
        context = replace(context, case=case, notes=(*context.notes, _PARTIAL))
    with progress.working("Planning"):
        try:
            plan = planner.plan(context.case, session)
        except BuildFailed:
            is_saved_image = context.snapshot.origin
            if is_saved_image or not session.no_build_isolation:
                raise
            plan = _plan_with_the_rest_staged(context, session)
    notes = [*context.notes, *plan.notes]
    if not context.case.has_job and not plan.changes:
        notes.append(_NO_JOB)
    return replace(plan, notes=tuple(notes))


def _plan_with_the_rest_staged(context: Context, session: IndexSession) -> Plan:
    """A package such as flash-attn imports torch even to state its requirements."""
    case, uv, scratch = context.case, session.resolver.uv, session.resolver.scratch
    goal = replace(case.goal, omits=(*case.goal.omits, *session.no_build_isolation))
    rest = planner.plan(replace(case, goal=goal), session)
    site = staging_area.stage(rest.steps, context.snapshot, uv, os.path.join(scratch, "build"), False)

    resolver = Resolver(staging_area.seeing(uv, site), context.snapshot, scratch)
    session = replace(session, resolver=resolver, metadata=session.metadata.through(resolver))
    return planner.plan(case, session)
