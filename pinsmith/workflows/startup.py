"""The startup gate: check or repair, and work out the variables. Offline on a healthy image."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.workflows import check, install
from pinsmith.workflows.context import Context
from pinsmith.workflows.exclusive import exclusive
from pinsmith.workflows.options import Manner, Options
from pinsmith.workflows.progress import Progress

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report
    from pinsmith.planner.plan import Change, Plan


@dataclass(frozen=True)
class Verdict:
    loaded: Context
    env: dict[str, str | None]  # None unsets
    report: Report  # with those variables set
    changes: tuple[Change, ...] = ()


def judge(options: Options, lock: str | None = None) -> Verdict:
    """The variables are the profile's, and any that are all it takes to clear a finding."""
    loaded = check.load(options, lock)
    env = loaded.case.goal.env
    while True:
        snapshot = replace(loaded.snapshot, env=loaded.snapshot.env | env)
        report = check.gate(replace(loaded, case=replace(loaded.case, snapshot=snapshot)), lock)
        fixes = (fix for finding in (*report.errors, *report.warnings) for fix in finding.fixes)
        settings = (dict(fix.env) for fix in fixes if fix.only_sets)
        if not (more := next((each for each in settings if env.keys().isdisjoint(each)), None)):
            return Verdict(loaded, env, report)
        env |= more


def judge_or_repair(
    options: Options, manner: Manner, progress: Progress, show: Callable[[Plan], None]
) -> Verdict:
    # While pinsmith's own environment is half changed, not even the check can be trusted to load.
    if not first_holding(sys.path, OPEN_JOURNAL) and (verdict := judge(options, manner.lock)).report.ok:
        return verdict
    with exclusive(options.python, progress) as hold:
        verdict = judge(options, manner.lock)
        if verdict.report.ok:  # another process repaired it while this one waited
            return verdict
        outcome = install.repair(verdict.loaded, hold.state, manner, progress, show)
        return replace(judge(options, manner.lock), changes=outcome.plan.changes)
