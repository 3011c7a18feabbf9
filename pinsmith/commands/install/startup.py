"""The gate of `run`: check or repair the image, and work out the job's variables.

A healthy image needs no network.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import NotRestored, PinsmithError
from pinsmith.base.progress import Progress
from pinsmith.commands.install import installing
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.lock import entry
from pinsmith.session.context import Context
from pinsmith.session.holding import hold_image
from pinsmith.session.options import InstallOptions, Options

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report
    from pinsmith.lock.model import Lock
    from pinsmith.planner.plan import Change, Plan
    from pinsmith.session.apply import Outcome
    from pinsmith.transaction.state import State


@dataclass(frozen=True)
class Verdict:
    """Whether the job can start, and with which variables."""

    context: Context
    env: dict[str, str | None]  # None unsets
    report: Report  # with those variables set
    changes: tuple[Change, ...] = ()

    @property
    def needs_install(self) -> bool:
        """Whether the job must wait for an install, or a requested URL matched no installed package."""
        return not (self.report.ok or self.has_only_errors_in_code) or bool(self.context.requested.unnamed)

    @property
    def would_gain_by_install(self) -> bool:
        """Whether a plan would add what the job probably needs, though its absence stops nothing."""
        from pinsmith.checks.finding import FindingKind

        kinds = (FindingKind.GUESSED, FindingKind.IMPLIED)
        return any(warning.kind in kinds and not warning.bystander for warning in self.report.warnings)

    @property
    def has_only_errors_in_code(self) -> bool:
        """Whether there are errors, and no plan repairs any of them. A search on the real job may."""
        from pinsmith.checks.finding import FindingKind

        errors = self.report.errors
        return bool(errors) and all(error.kind is FindingKind.IN_CODE for error in errors)


def judge(options: Options, lock_path: str | None = None) -> Verdict:
    """Check the image offline, and change nothing."""
    return _judge(options, entry.read_lock(lock_path, options))


def judge_or_repair(
    options: Options, install_options: InstallOptions, progress: Progress, show: Callable[[Plan], None]
) -> Verdict:
    """Check the image offline, and install only if it needs that."""
    if first_holding(sys.path, OPEN_JOURNAL):
        # pinsmith's own environment is half changed. Nothing can be trusted to load until it is restored.
        with hold_image(options.python, progress) as held:
            lock = entry.read_lock(install_options.lock, options)
            return _repair_if_needed(options, lock, held.state, install_options, progress, show)

    lock = entry.read_lock(install_options.lock, options)
    verdict = _judge(options, lock)
    if not (verdict.needs_install or verdict.would_gain_by_install):
        return verdict
    with hold_image(options.python, progress) as held:
        return _repair_if_needed(options, lock, held.state, install_options, progress, show)


def _judge(options: Options, lock: Lock | None) -> Verdict:
    """Start with the profile's variables. Add those that alone fix a finding, and check again."""
    context = entry.load_with(replace(options, offline=True), lock)
    env = context.case.goal.env
    while True:
        snapshot = replace(context.snapshot, env=context.snapshot.env | env)
        report = entry.gate(replace(context, case=replace(context.case, snapshot=snapshot)))
        more = _variables_that_fix(report, env)
        if not more:
            return Verdict(context, env, _with_unsure_errors_as_warnings(report))
        env |= more


def _with_unsure_errors_as_warnings(report: Report) -> Report:
    """A job is stopped only by what is known to stop it."""
    from pinsmith.checks.finding import ERROR, WARNING

    findings = []
    for finding in report.findings:
        if finding.severity == ERROR and finding.may_still_run:
            finding = replace(finding, severity=WARNING)
        findings.append(finding)
    return replace(report, findings=()).extended(findings)


def _variables_that_fix(report: Report, env: Mapping[str, str | None]) -> dict[str, str | None]:
    """The first fix that only sets variables, and none that has a value already."""
    for finding in (*report.errors, *report.warnings):
        for fix in finding.fixes:
            variables = dict(fix.env)
            if fix.only_sets and env.keys().isdisjoint(variables):
                return variables
    return {}


def _repair_if_needed(
    options: Options,
    lock: Lock | None,
    state: State,
    install_options: InstallOptions,
    progress: Progress,
    show: Callable[[Plan], None],
) -> Verdict:
    verdict = _judge(options, lock)
    if not (verdict.needs_install or verdict.would_gain_by_install):
        return verdict  # another process repaired it while this one waited
    context = entry.load_with(options, lock)  # online: it may build a package to learn its name
    try:
        outcome = installing.repair(context, state, install_options, progress, show)
    except PinsmithError as error:
        if verdict.needs_install or isinstance(error, NotRestored):
            raise
        progress.tell(f"The job starts on the image as it is, since the install failed: {error.message}")
        return verdict
    verdict = _judge(options, lock)
    return replace(verdict, report=_with_failed_steps(verdict.report, outcome), changes=outcome.plan.changes)


def _with_failed_steps(report: Report, outcome: Outcome) -> Report:
    """Add the warnings from the install's imports and operators, which the gate cannot see."""
    known = {finding.key for finding in (*report.findings, *outcome.plan.report.findings)}
    return report.extended(warning for warning in outcome.report.warnings if warning.key not in known)
