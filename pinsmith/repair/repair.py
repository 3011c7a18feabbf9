"""From evidence to a repair, and from a repair to a changed image. Every command that repairs comes here.

1. Get the failure: the job's own, or that of a first run of the command or the code.
2. Diagnose it (`repair/diagnosis.py`).
3. Search for the smallest change that cures it (`search`). The repair of the last time goes first.
4. Before a command's pass is believed, run it once more without the change.
5. Return the repair, or say why there is none (`dead_ends`).
"""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.diagnosis import causes, tracebacks
from pinsmith.diagnosis.failure import Failure
from pinsmith.diagnosis.known_causes import Cause, Support
from pinsmith.image.snapshot import Choices
from pinsmith.index.session import IndexSession
from pinsmith.repair.candidates import Move
from pinsmith.repair.dead_ends import DeadEnd
from pinsmith.repair.diagnosis import Diagnosis, diagnose
from pinsmith.repair.memory import Memory, learned
from pinsmith.repair.model import Budget, Evidence, NoRepair, Refuted, Repair, Trial
from pinsmith.repair.proof import Proof
from pinsmith.repair.releases import Releases
from pinsmith.repair.runner import Run
from pinsmith.repair.search import Attempt, Search, combined
from pinsmith.repair.trials import Trials
from pinsmith.session.apply import Outcome, apply
from pinsmith.session.context import Context, probe_again
from pinsmith.session.options import InstallOptions
from pinsmith.source.module_index import FileModuleIndex
from pinsmith.transaction import recovery
from pinsmith.transaction.state import State

__all__ = [
    "Budget",
    "Evidence",
    "NoRepair",
    "Refuted",
    "Repair",
    "apply_repair",
    "cause_of",
    "find_repair",
    "take_back",
]


def find_repair(
    context: Context, index_session: IndexSession, evidence: Evidence, budget: Budget, progress: Progress
) -> Repair | NoRepair:
    """Follow the steps at the top of this file. The image stays as it is."""
    trials = Trials(context, index_session, evidence, budget, progress)
    run = _first_run(trials, progress)
    if run.passed:
        return NoRepair("the command passes already", passes=True)
    start = _diagnosed(run, context, trials)

    memory = Memory(context, evidence, run.signature)
    first_choices = memory.recall()
    if evidence.first_choice and not start.is_refusal:
        first_choices.insert(0, evidence.first_choice)
    releases = Releases(index_session)
    search = Search(trials, releases, context.options.allow)
    may_search = start.blame is not None and start.blame.is_about_packages
    with progress.working("Searching for a repair") if may_search else nullcontext():
        solution = search.run(start, first_choices)
        if solution is None:
            memory.remember(None)
            return DeadEnd(start, search, trials, releases, context.options).explained()
    if evidence.command:
        with progress.working("Running the command once more without the change"):
            solution = _controlled(solution, trials)
        if solution is None:
            reason = "the command passes now without any change, so its failure comes and goes"
            return NoRepair(reason, passes=True, trials=tuple(trials.made))

    memory.remember(solution.trial.fix)
    return replace(
        trials.as_repair(solution.trial, _cause(solution.moves[0])),
        reasons=_reasons(solution),
        rules=learned(solution, releases) if evidence.command else (),
        note=search.spent and f"The budget of {search.spent} ran out, so a nearer release may work too.",
    )


def cause_of(failure: Failure, case: Case, script: str = "") -> Cause | None:
    """Return the likeliest cause of a failure, if that is a matter of versions. No index is asked."""
    module_index = FileModuleIndex(case, script)
    explanation = causes.explain_failure(tracebacks.unwrapped(failure), "", module_index, gate.check(case))
    for cause in explanation.causes:
        if cause.is_certain or cause.support in (Support.SAVED_FILE, Support.TRACEBACK):
            return cause
    return None


def _first_run(trials: Trials, progress: Progress) -> Run:
    """Step 1. A failure that is given needs no run."""
    evidence = trials.evidence
    if evidence.failure:
        return Run(1, "", tracebacks.unwrapped(evidence.failure))
    with progress.working("Running the command" if evidence.command else "Running the imports in a copy"):
        run = trials.run_unchanged(evidence.code)
    if not run.passed:
        trials.tell_of("It" if evidence.command else "", run)
    return run


def _diagnosed(run: Run, context: Context, trials: Trials) -> Diagnosis:
    """Step 2."""
    evidence, case = trials.evidence, context.case
    if trials.start.changes:
        case = trials.environment.case_with(trials.start, {})
    if evidence.code and not evidence.failure:
        return replace(diagnose(run, case, evidence.code), proof=Proof(evidence.code, is_known_to_fail=True))
    return diagnose(run, case, evidence.script)


def _controlled(solution: Attempt, trials: Trials) -> Attempt | None:
    """Step 4. A server may have come up meanwhile, or a cache be warm. Return None if no move is needed."""
    while True:
        moves = solution.moves[:-1]
        fix = combined(moves)
        plan = trials.plan(fix) if moves else trials.start
        if plan is None:
            return solution
        run = trials.run(fix, plan)
        if not run.passed:
            return solution
        if not moves:
            return None
        solution = Attempt(Trial(fix, plan, run), moves)


def _cause(move: Move) -> str:
    """Of the causes of the failure that a move was made for, prefer one about a package that it changes."""
    diagnosis = move.before
    names = {versions.name_in(text) for text in (*move.fix.install, *move.fix.remove, *move.fix.reinstall)}
    likely = [cause.finding for cause in diagnosis.causes if cause.support < Support.NEARBY]
    likely.sort(key=lambda finding: move.fix not in finding.fixes and names.isdisjoint(finding.subjects))
    if likely:
        return likely[0].as_cause
    callers = diagnosis.blame.callers if diagnosis.blame else ()
    if callers:
        return f"it failed in {diagnosis.case.snapshot.packages.get(callers[0], callers[0])}"
    return f"the command {diagnosis.run}"


def _reasons(solution: Attempt) -> dict[str, str]:
    reasons = {}
    for move in solution.moves:
        for requirement in (*move.fix.install, *move.fix.remove):
            reasons[versions.name_in(requirement)] = _cause(move)
    return reasons


def apply_repair(
    context: Context,
    index_session: IndexSession,
    repair: Repair,
    state: State,
    install_options: InstallOptions,
    progress: Progress,
    of_install: Choices | None = None,
) -> Outcome:
    """Change the image, in one transaction. Call it inside `hold_image`.

    `install` gives the choices that it records. It has held the image since its probe.
    To stack repairs, set `state.stacking` first: one `undo` takes back all that were joined.
    """
    if of_install is None and probe_again(context).packages != context.snapshot.packages:
        raise OperationFailed("something else changed the image's packages", "Run it again.")
    # The pins are not recorded as choices, which would hold them for ever. A variable has to be recorded.
    choices = of_install or context.snapshot.choices
    choices = replace(choices, persisted_env=choices.persisted_env | dict(repair.fix.env))
    planned_for, uv = replace(context, case=repair.case), index_session.resolver.uv
    job_must_import = of_install is not None
    outcome = apply(planned_for, repair.plan, uv, state, install_options, choices, progress, job_must_import)
    if repair.tried_in and not os.environ.get("PYTHONDONTWRITEBYTECODE"):
        repair.tried_in.hand_over_bytecode()
    return outcome


def take_back(state: State, transaction: str | None) -> None:
    """Take back the newest repair, and leave those that it was joined to. Call it inside `hold_image`."""
    if state.last_id != transaction:
        raise OperationFailed("another install changed the image", "Run it again.")
    state.reopen()
    recovery.roll_back(state)
