"""From evidence to a repair, and from a repair to a changed image."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.diagnosis import causes, wording
from pinsmith.diagnosis.attribution import blame_failure
from pinsmith.diagnosis.failure import Failure
from pinsmith.diagnosis.known_causes import Cause
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair import triage
from pinsmith.repair.candidates import diagnose
from pinsmith.repair.import_repair import repair_imports
from pinsmith.repair.model import Evidence, NoRepair, Refuted, Repair
from pinsmith.repair.runner import Run
from pinsmith.repair.sandbox import Sandbox
from pinsmith.repair.search import Search
from pinsmith.repair.trial import Budget, Trial, describe
from pinsmith.session.apply import apply
from pinsmith.session.context import Context, probe_again
from pinsmith.session.options import InstallOptions
from pinsmith.source.module_index import FileModuleIndex
from pinsmith.transaction import recovery
from pinsmith.transaction.state import State

__all__ = [
    *("Budget", "Evidence", "NoRepair", "Refuted", "Repair"),
    *("apply_repair", "cause_of", "find_repair", "take_back"),
]


class _Untried(Exception):
    def __init__(self, plan: Plan, fix: Fix) -> None:
        self.plan, self.fix = plan, fix


class _Replay:
    is_real = True
    _plan: Plan

    def __init__(self, tried: tuple[Refuted, ...], first: Run) -> None:
        self._tried, self._first = tried, first

    def arrange(self, plan: Plan) -> None:
        self._plan = plan

    def run(self, fix: Fix) -> Run:
        if any(refuted.repair.description == describe(fix, self._plan) for refuted in self._tried):
            return self._first
        raise _Untried(self._plan, fix)

    def case_after(self, trial: Trial) -> Case:
        raise _Untried(trial.plan, trial.fix)


def find_repair(
    context: Context, index_session: IndexSession, evidence: Evidence, budget: Budget, progress: Progress
) -> Repair | NoRepair:
    """Search for the smallest change that cures the failure. The image stays as it is."""
    hint = advice("To try other versions: ", Command("fix", program=context.options.program or ("COMMAND",)))
    failure = evidence.failure
    run = Run(1, failure.text if failure else "", failure)
    words = ("python", "-c", evidence.script)
    sandbox = Sandbox(context, index_session, words, budget, progress, bench=_Replay(evidence.tried, run))
    search = Search(sandbox, context.options.allow)
    code, cause = evidence.code, "the imports fail"
    if failure:
        module_index = FileModuleIndex(context.case, evidence.script)
        diagnosis = diagnose(run, module_index, context.options.allow)
        if not triage.is_version_fight(diagnosis, search.releases):
            return NoRepair(wording.why_unblamed(diagnosis.blame), hint)
        known = cause_of(failure, context.case, evidence.script)
        cause = known.finding.what if known else str(failure.root)
        code = code or triage.failing_import(diagnosis) or ""
    if code and not evidence.tried:
        found = repair_imports(
            context, index_session, code, context.options.allow, budget, progress, evidence.base_plan
        )
        if found.attempt and found.case:
            trial = found.attempt.trial
            return Repair(trial.plan, trial.fix, found.case, cause, trial.description, is_proven=True)
        if found.reproduced:
            return NoRepair("no other versions cure the failure", " ".join(found.edits) or hint)
    if failure is None:
        return NoRepair("the imports pass", passes=True)
    try:
        search.run(diagnosis)
    except _Untried as untried:
        description = describe(untried.fix, untried.plan)
        return Repair(untried.plan, untried.fix, sandbox.case, cause, description, is_proven=False)
    return NoRepair("no other versions cure the failure", " ".join(search.edits) or hint)


def cause_of(failure: Failure, case: Case, script: str = "") -> Cause | None:
    """Return the likeliest cause of a failure, if that is a matter of versions. No index is asked."""
    module_index = FileModuleIndex(case, script)
    blame = blame_failure(failure, module_index)
    for cause in causes.causes_of(failure, blame, module_index, gate.check(case)):
        if cause.is_certain or cause.blame:
            return cause
    return None


def apply_repair(
    context: Context,
    index_session: IndexSession,
    repair: Repair,
    state: State,
    install_options: InstallOptions,
    progress: Progress,
) -> str | None:
    """Change the image, in one transaction, and return its id. Call it inside `hold_image`.

    To stack repairs, set `state.stacking` first: one `undo` takes back all that were joined.
    """
    if probe_again(context).packages != context.snapshot.packages:
        raise OperationFailed("something else changed the image's packages", "Run it again.")
    # The pins are not recorded as choices, which would hold them for ever. A variable has to be recorded.
    choices = context.snapshot.choices
    choices = replace(choices, persisted_env=choices.persisted_env | dict(repair.fix.env))
    planned_for = replace(context, case=repair.case)
    apply(planned_for, repair.plan, index_session.resolver.uv, state, install_options, choices, progress)
    return state.last_id


def take_back(state: State, transaction: str | None) -> None:
    """Take back the newest repair, and leave those that it was joined to. Call it inside `hold_image`."""
    if state.last_id != transaction:
        raise OperationFailed("another install changed the image", "Run it again.")
    state.reopen()
    recovery.roll_back(state)
