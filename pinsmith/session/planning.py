"""From a probed image to a Plan."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pinsmith.base.progress import Progress
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed
from pinsmith.installer import staging
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context
from pinsmith.session.resolving import open_index_session

_NO_JOB = "No training stack is installed, and none was asked for. --profile auto chooses one."


@contextmanager
def index_session(context: Context, progress: Progress) -> Iterator[IndexSession]:
    """Keep these open from planning until the install is done."""
    with open_index_session(context.options, context.snapshot, context.requested, progress.tell) as opened:
        yield opened


def make(context: Context, opened: IndexSession, progress: Progress) -> Plan:
    with progress.working("Planning"):
        try:
            plan = planner.plan(context.case, opened)
        except BuildFailed:
            if not opened.no_build_isolation or context.snapshot.origin:
                raise
            plan = _after_staging_the_rest(context, opened)
    is_idle = not (context.case.has_job or plan.changes)
    return replace(plan, notes=(*context.notes, *plan.notes, *[_NO_JOB] * is_idle))


def _after_staging_the_rest(context: Context, opened: IndexSession) -> Plan:
    """A package such as flash-attn imports torch even to state its requirements."""
    case, resolver = context.case, opened.resolver
    goal = replace(case.goal, omits=(*case.goal.omits, *opened.no_build_isolation))
    rest = planner.plan(replace(case, goal=goal), opened)
    site = staging.stage(
        rest.steps, context.snapshot, resolver.uv, os.path.join(resolver.scratch, "build"), False
    )
    resolver = Resolver(staging.seeing(resolver.uv, site), context.snapshot, resolver.scratch)
    return planner.plan(case, replace(opened, resolver=resolver, metadata=opened.metadata.through(resolver)))
