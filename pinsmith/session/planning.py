"""From a probed image to a Plan."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pinsmith.base.progress import Progress
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import Sources
from pinsmith.index.uv import BuildFailed
from pinsmith.installer import staging
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.session.context import Context
from pinsmith.session.resolving import sources_for

_NO_JOB = "No training stack is installed, and none was asked for. --profile auto chooses one."


@contextmanager
def sources(loaded: Context, progress: Progress) -> Iterator[Sources]:
    """Keep these open from planning until the install is done."""
    with sources_for(loaded.options, loaded.snapshot, loaded.requested, progress.tell) as opened:
        yield opened


def make(loaded: Context, opened: Sources, progress: Progress) -> Plan:
    with progress.working("Planning"):
        try:
            plan = planner.plan(loaded.case, opened)
        except BuildFailed:
            if not opened.no_build_isolation or loaded.snapshot.origin:
                raise
            plan = _after_staging_the_rest(loaded, opened)
    is_idle = not (loaded.case.has_job or plan.changes)
    return replace(plan, remarks=(*loaded.remarks, *plan.remarks, *[_NO_JOB] * is_idle))


def _after_staging_the_rest(loaded: Context, opened: Sources) -> Plan:
    """A package such as flash-attn imports torch even to state its requirements."""
    case, resolver = loaded.case, opened.resolver
    goal = replace(case.goal, omits=(*case.goal.omits, *opened.no_build_isolation))
    rest = planner.plan(replace(case, goal=goal), opened)
    site = staging.stage(
        rest.steps, loaded.snapshot, resolver.uv, os.path.join(resolver.scratch, "build"), False
    )
    resolver = Resolver(staging.seeing(resolver.uv, site), loaded.snapshot, resolver.scratch)
    return planner.plan(case, replace(opened, resolver=resolver, metadata=opened.metadata.through(resolver)))
