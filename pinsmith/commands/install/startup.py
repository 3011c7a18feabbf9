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
from pinsmith.commands.install import procedure
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.lock import entry
from pinsmith.session.context import Context
from pinsmith.session.mutex import hold_image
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
    has_broken_uses: bool = False  # even if the job may not reach them, so that they are only warnings

    @property
    def needs_install(self) -> bool:
        """Whether the job must wait for an install, or a requested URL matched no installed package."""
        return not (self.report.ok or self.has_only_errors_in_code) or bool(self.context.requested.unnamed)

    @property
    def would_gain_by_install(self) -> bool:
        """Whether a plan would add what the job probably needs, though its absence stops nothing."""
        from pinsmith.checks.finding import FindingKind

        kinds = (FindingKind.GUESSED, FindingKind.IMPLIED)
        for warning in self.report.warnings:
            is_unproven_rule = warning.kind is FindingKind.RULE and warning.may_still_run
            if (warning.kind in kinds or is_unproven_rule) and not warning.bystander:
                return True
        return False

    @property
    def needs_an_edit(self) -> bool:
        """Whether an install line of the job's script cannot work with the torch that any plan keeps."""
        from pinsmith.checks.finding import REPLACES_TORCH, FindingKind

        errors = self.report.errors
        keeps_torch = all(error.kind is not FindingKind.TORCH_BUILD for error in errors)
        return keeps_torch and any(error.id == REPLACES_TORCH for error in errors)

    @property
    def wants_repair(self) -> bool:
        """Whether there is any reason to plan."""
        return self.needs_install or self.would_gain_by_install or self.has_broken_uses

    @property
    def has_only_errors_in_code(self) -> bool:
        """Whether there are errors, and no plan repairs any of them. A search on the real job may."""
        from pinsmith.checks.finding import FindingKind

        errors = self.report.errors
        return bool(errors) and all(error.kind in (FindingKind.IN_CODE, FindingKind.USE) for error in errors)


def judge(options: Options, lock_path: str | None = None, progress: Progress | None = None) -> Verdict:
    """Check the image offline, and change nothing.

    A caller that stops the job for an error gives `progress`. The real objects then confirm a broken use.
    """
    verdict = _judge(options, entry.read_lock(lock_path, options))
    if progress and verdict.has_broken_uses and verdict.has_only_errors_in_code:
        return _with_real_objects(verdict, progress)
    return verdict


def judge_or_repair(
    options: Options, install_options: InstallOptions, progress: Progress, show: Callable[[Plan], None]
) -> Verdict:
    """Check the image offline, and install only if it needs that."""
    if first_holding(sys.path, OPEN_JOURNAL):
        # pinsmith's own environment is half changed. Nothing can be trusted to load until it is restored.
        with hold_image(options.python, progress) as held:
            lock = entry.read_lock(install_options.lock, options)
            return _repair_if_needed(None, options, lock, held.state, install_options, progress, show)

    lock = entry.read_lock(install_options.lock, options)
    verdict = _judge(options, lock)
    if verdict.needs_an_edit:
        return verdict
    project = verdict.context.project
    if project and (project.has_questions or verdict.has_broken_uses) and not verdict.needs_install:
        verdict = _with_real_objects(verdict, progress)
    if not verdict.wants_repair:
        return verdict
    with hold_image(options.python, progress) as held:
        return _repair_if_needed(verdict, options, lock, held.state, install_options, progress, show)


def _judge(options: Options, lock: Lock | None) -> Verdict:
    return _verdict_on(entry.load_with(replace(options, offline=True), lock))


def _with_real_objects(verdict: Verdict, progress: Progress) -> Verdict:
    from pinsmith.session import real_objects

    real_objects.ask(verdict.context, progress)
    return _verdict_on(verdict.context)


def _verdict_on(context: Context) -> Verdict:
    """Start with the profile's variables. Add those that alone fix a finding, and check again."""
    from pinsmith.checks.finding import FindingKind

    env = context.case.goal.env
    while True:
        snapshot = replace(context.snapshot, env=context.snapshot.env | env)
        report = entry.gate(replace(context, case=replace(context.case, snapshot=snapshot)))
        more = _variables_that_fix(report, env)
        if not more:
            has_broken_uses = any(error.kind is FindingKind.USE for error in report.errors)
            return Verdict(context, env, _with_unsure_errors_as_warnings(report), (), has_broken_uses)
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
    earlier: Verdict | None,
    options: Options,
    lock: Lock | None,
    state: State,
    install_options: InstallOptions,
    progress: Progress,
    show: Callable[[Plan], None],
) -> Verdict:
    verdict = _judge(options, lock)
    if earlier and earlier.context.snapshot.packages == verdict.context.snapshot.packages:
        verdict = earlier  # it may have the answers of the real objects
    if not verdict.wants_repair:
        return verdict  # another process repaired it while this one waited
    context = entry.load_with(options, lock)  # online: it may build a package to learn its name
    asked = verdict.context.project
    if context.project and asked and asked.was_asked:
        context.project.answers, context.project.was_asked = asked.answers, True
    try:
        outcome = procedure.repair(context, state, install_options, progress, show, with_uses=True)
    except PinsmithError as error:
        if verdict.needs_install or not verdict.report.ok or isinstance(error, NotRestored):
            raise
        progress.tell(f"The job starts on the image as it is, since the install failed: {error.message}")
        return verdict
    for note in outcome.repair_notes:
        progress.tell(note)
    verdict = _judge(options, lock) if outcome.applied else _verdict_on(context)
    return replace(verdict, report=_with_failed_steps(verdict.report, outcome), changes=outcome.plan.changes)


def _with_failed_steps(report: Report, outcome: Outcome) -> Report:
    """Add the warnings from the install's imports and operators, which the gate cannot see."""
    known = {finding.key for finding in (*report.findings, *outcome.plan.report.findings)}
    return report.extended(warning for warning in outcome.report.warnings if warning.key not in known)
