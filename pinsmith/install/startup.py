"""The startup gate: check or repair, and work out the variables. Offline on a healthy image."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pinsmith.base.progress import Progress
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.install import installing
from pinsmith.lock import entry
from pinsmith.session.context import Context
from pinsmith.session.image_lock import lock_image
from pinsmith.session.options import InstallOptions, Options

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report
    from pinsmith.planner.plan import Change, Plan
    from pinsmith.session.apply import Outcome


@dataclass(frozen=True)
class Verdict:
    context: Context
    env: dict[str, str | None]  # None unsets
    report: Report  # with those variables set
    changes: tuple[Change, ...] = ()

    @property
    def needs_install(self) -> bool:
        """A line that is still without a name matched no installed package."""
        return not self.report.ok or bool(self.context.requested.unnamed)


def judge(options: Options, lock: str | None = None) -> Verdict:
    """The variables are the profile's, and any that are all it takes to clear a finding."""
    context = entry.load(replace(options, offline=True), lock)
    env = context.case.goal.env
    while True:
        snapshot = replace(context.snapshot, env=context.snapshot.env | env)
        report = entry.gate(replace(context, case=replace(context.case, snapshot=snapshot)), lock)
        fixes = (fix for finding in (*report.errors, *report.warnings) for fix in finding.fixes)
        settings = (dict(fix.env) for fix in fixes if fix.only_sets)
        if not (more := next((each for each in settings if env.keys().isdisjoint(each)), None)):
            return Verdict(context, env, report)
        env |= more


def judge_or_repair(
    options: Options, install_options: InstallOptions, progress: Progress, show: Callable[[Plan], None]
) -> Verdict:
    """Check the image offline, and install only if it needs that."""
    # While pinsmith's own environment is half changed, not even the check can be trusted to load.
    if not first_holding(sys.path, OPEN_JOURNAL):
        verdict = judge(options, install_options.lock)
        if not verdict.needs_install:
            return verdict
    with lock_image(options.python, progress) as image_lock:
        verdict = judge(options, install_options.lock)
        if not verdict.needs_install:  # another process repaired it while this one waited
            return verdict
        context = entry.load(options, install_options.lock)  # this one may build a package to learn its name
        outcome = installing.repair(context, image_lock.state, install_options, progress, show)
        verdict = judge(options, install_options.lock)
        report = _with_failed_steps(verdict.report, outcome)
        return replace(verdict, report=report, changes=outcome.plan.changes)


def _with_failed_steps(report: Report, outcome: Outcome) -> Report:
    """Add the warnings from the install's imports and operators, which the gate cannot see."""
    known = {finding.key for finding in (*report.findings, *outcome.plan.report.findings)}
    return report.extended(warning for warning in outcome.report.warnings if warning.key not in known)
