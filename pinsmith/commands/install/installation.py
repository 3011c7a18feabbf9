"""Take a plan into a locked image: ask, apply, verify, and repair what the verification finds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pinsmith.base.credentials import without_secrets
from pinsmith.base.progress import Progress
from pinsmith.deep import selection
from pinsmith.image.snapshot import Choices, Snapshot
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Uv
from pinsmith.planner.plan import Plan
from pinsmith.session import goals
from pinsmith.session.apply import (
    Outcome,
    Rejected,
    apply,
    ask_before_applying,
    refuse_if_protected,
    verify_unchanged,
)
from pinsmith.session.context import Context
from pinsmith.session.options import InstallOptions
from pinsmith.transaction.state import State

if TYPE_CHECKING:
    from pinsmith.repair.model import Repair


@dataclass(frozen=True)
class Installation:
    """One install, from the moment that it has a plan."""

    context: Context
    index_session: IndexSession
    uv: Uv
    state: State
    options: InstallOptions
    progress: Progress
    show: Callable[[Plan], None]

    def run(self, plan: Plan, of_uses: Repair | None = None) -> Outcome:
        """Apply the plan, which may be that of a repair. If its verification fails, add another repair."""
        try:
            return self._apply_repair(of_uses) if of_uses else self._apply(plan)
        except Rejected as rejected:
            if self.options.lock:  # a lock says exactly what to install
                raise
            return self._apply_with_repair(plan, rejected)

    def _apply_with_repair(self, plan: Plan, rejected: Rejected) -> Outcome:
        from pinsmith.commands.install import amendment  # here, since a sound install needs no search

        refuse_if_protected(self.context.snapshot, self.options)
        repair = amendment.find(self.context, plan, rejected, self.index_session, self.progress)
        self.show(repair.plan)
        return self._apply_repair(repair)

    def _apply_repair(self, repair: Repair) -> Outcome:
        from pinsmith.repair import kept_lines

        outcome = self._apply(repair.plan, repair)
        kept = kept_lines.show_or_save(
            repair.plan, repair.fix, self.context, self.options.save, self.progress
        )
        return replace(outcome, repair_notes=tuple(repair.note.splitlines()), lines_to_keep=kept.lines)

    def _apply(self, plan: Plan, repair: Repair | None = None) -> Outcome:
        """A variable that a repair needs is stored in the image, since no profile or rule will set it."""
        context, snapshot = self.context, self.context.snapshot
        persisted_env = snapshot.choices.persisted_env
        if self.options.persist_env:
            persisted_env = without_secrets(plan.env)
        choices = goals.choices_of(context.case.goal, persisted_env | dict(repair.fix.env if repair else ()))

        if plan.changes:
            refuse_if_protected(snapshot, self.options)  # before the question, which would be in vain
            ask_before_applying(self.options, self.progress)
            return self._transact(plan, choices, repair)

        report = plan.report
        if self.options.verify and self._has_job_to_verify(choices):
            with self.progress.working("Running the imports"):
                report = verify_unchanged(context, plan)
        is_recorded = _should_record(choices, snapshot)
        if is_recorded:
            self._transact(plan, choices, repair)
        return Outcome(plan, applied=is_recorded, report=report)

    def _transact(self, plan: Plan, choices: Choices, repair: Repair | None) -> Outcome:
        context, state, options, progress = self.context, self.state, self.options, self.progress
        if repair is None:
            return apply(context, plan, self.uv, state, options, choices, progress, job_must_import=True)
        from pinsmith.repair.repair import apply_repair

        return apply_repair(context, self.index_session, repair, state, options, progress, choices)

    def _has_job_to_verify(self, choices: Choices) -> bool:
        """A profile alone is verified by the first install that names it, so that the next one is quick."""
        case = self.context.case
        if case.job.imports or selection.named_packages(case):
            return True
        return choices.profile not in (None, case.snapshot.choices.profile)


def _should_record(choices: Choices, snapshot: Snapshot) -> bool:
    """Return whether a plan that changes no package still has something to write."""
    if choices.persisted_env != snapshot.choices.persisted_env:
        return True
    # Only the choices are left to record. That is no reason to refuse a healthy image that is protected.
    can_record = snapshot.python.writable and not snapshot.python.externally_managed
    return can_record and replace(choices, repairs=snapshot.choices.repairs) != snapshot.choices
