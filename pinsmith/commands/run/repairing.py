"""What `run --fix` does after its command has failed.

1. Diagnose the failure. If it is no version fight, stop: that start was the real run.
2. If an import alone shows the failure, search in a copy of the image. Apply the repair, and start again.
3. Otherwise only the job can show it. Each trial of the search changes the image and starts the job.
   The first start that gets past the failure is the real run.
4. If that start fails too, go back to 1.
5. If nothing works, put the image back as it was before the search.

A job that must not be started again only gets its repair printed. One rank of many applies it, and exits.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import NotRestored, PinsmithError
from pinsmith.base.progress import Progress
from pinsmith.commands.run import marks
from pinsmith.commands.run.benches import FirstChoice, NoBench, RealBench
from pinsmith.commands.run.changes import Changes
from pinsmith.commands.run.job import Job
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.lock import entry
from pinsmith.planner.plan import Plan
from pinsmith.repair import keeping, runner, triage
from pinsmith.repair.candidates import Diagnosis
from pinsmith.repair.import_repair import repair_imports
from pinsmith.repair.runner import Run
from pinsmith.repair.sandbox import Sandbox
from pinsmith.repair.search import Search
from pinsmith.repair.trial import Budget, Trial
from pinsmith.session import planning, uv_project
from pinsmith.session.context import Context, probe_again
from pinsmith.session.options import InstallOptions

_IMPORT_TRIALS = 40  # in a copy, where a trial is no restart
_IMPORT_TIMEOUT = 300
_RANK_PATIENCE = 3.0  # seconds for the rank that met the real fault to lock the image


class _Next(Enum):
    """How one round ended."""

    RESTARTED = auto()  # the job has run again, with a repair
    OVER = auto()  # the last start stands, and so do the repairs before it
    GAVE_UP = auto()  # the repairs are taken back


class _EndOfSearch(Exception):
    """Ends a search from inside one of its trials."""

    def __init__(self, outcome: _Next) -> None:
        self.outcome = outcome


class Repairer:
    """Repairs the image for one job. `context` is the image as the job's first start had it."""

    def __init__(
        self,
        job: Job,
        context: Context,
        install_options: InstallOptions,
        changes: Changes,
        save: bool,
        progress: Progress,
        warn: Callable[[Prose], None],
    ) -> None:
        self._job, self._changes, self._save = job, changes, save
        self._first_context = self._context = context
        self._install_options = install_options
        self._progress, self._warn = progress, warn
        self._deadline = time.monotonic() + job.limits.seconds
        self._seen: set[tuple[str, ...]] = set()  # the failures so far
        self._kept = 0  # how many repairs are final, and were printed or saved

    def run(self) -> None:
        """Go on until the job has had its real run, or nothing more can be done."""
        outcome = _Next.GAVE_UP
        try:
            outcome = self._as_one_rank() if marks.is_one_rank_of_many() else self._rounds()
        except NotRestored:
            raise
        except PinsmithError as error:
            self._warn(advice(f"The repair failed: {error.message.rstrip('.')}. ", error.advice))
        finally:
            if outcome is _Next.OVER:
                self._keep()
            else:
                self._take_back()
            self._changes.finish()

    def _rounds(self) -> _Next:
        outcome = _Next.RESTARTED
        while outcome is _Next.RESTARTED:
            outcome = self._round() if self._job.may_be_repairable else _Next.OVER
        return outcome

    def _as_one_rank(self) -> _Next:
        """A launcher stops every rank as soon as one exits. So none exits while another repairs."""
        with self._changes.locked():
            if probe_again(self._context).packages != self._context.snapshot.packages:
                self._warn("Another rank has repaired the image. Start the job again.")
                return _Next.OVER
            outcome = self._round()
        if not self._seen:  # this rank may have failed only because another did
            time.sleep(_RANK_PATIENCE)
            with self._changes.locked():
                pass
        return outcome

    def _round(self) -> _Next:
        """Steps 1 to 3."""
        run = self._last_run()
        if run.failure is None:
            return _Next.OVER
        self._context = entry.load(self._first_context.options, self._install_options.lock)
        with planning.index_session(self._context, self._progress) as index_session:
            search = self._search(index_session, NoBench())
            diagnosis = search.diagnose(run)
            if not triage.is_version_fight(diagnosis, search.releases):
                return _Next.OVER
            self._progress.tell(f"pinsmith: the command {run}")
            if run.signature in self._seen or self._restarts_left < 1:
                return self._give_up(f"none of {self._job.restarts} restarts helped")
            self._seen.add(run.signature)
            return self._repair(diagnosis, search, index_session)

    def _repair(self, diagnosis: Diagnosis, search: Search, index_session: IndexSession) -> _Next:
        obstacle = self._job.why_not_again()
        code = triage.failing_import(diagnosis)
        if code:
            budget = Budget(_IMPORT_TIMEOUT, _IMPORT_TRIALS, self._seconds_left)
            allowed = self._context.options.allow
            repair = repair_imports(self._context, index_session, code, allowed, budget, self._progress)
            if repair.attempt:
                trial = repair.attempt.trial
                return self._use(trial.plan, trial.fix, obstacle, search.sandbox)
            if repair.reproduced:
                return self._give_up(_why_none(repair.spent), *repair.edits)
        if obstacle or marks.is_one_rank_of_many():
            try:
                search.run(diagnosis)
            except FirstChoice as choice:
                self._progress.tell("Only the command itself can show whether this repair is the right one.")
                return self._use(choice.plan, choice.fix, obstacle, search.sandbox)
            return self._give_up(_why_none(search.spent), *search.edits)
        return self._try_by_restarting(diagnosis, search, index_session)

    def _use(self, plan: Plan, fix: Fix, obstacle: str | None, sandbox: Sandbox) -> _Next:
        """Step 2: apply a repair and start the job again, as far as each of those is allowed."""
        description = Trial(fix, plan, self._last_run()).description
        if obstacle:
            self._warn(f"The repair is {description}. The command is not started again: {obstacle}.")
            lines = keeping.lines_to_keep(plan, fix)
            if lines:
                self._warn(advice("To make the repair: ", Command("install", tuple(lines))))
            return _Next.OVER
        self._job.end_leftovers()
        context = replace(self._context, case=sandbox.case)
        self._changes.push(context, plan, fix, sandbox.index_session.resolver.uv)
        if marks.is_one_rank_of_many():
            self._warn(f"Repaired the image with {description}. The launcher can start the job again.")
            return _Next.OVER
        self._restart()
        return _Next.RESTARTED

    def _try_by_restarting(self, diagnosis: Diagnosis, first: Search, index_session: IndexSession) -> _Next:
        """Step 3."""
        self._job.end_leftovers()
        context = replace(self._context, case=first.sandbox.case)

        def restart() -> Run:
            self._restart()
            run = self._last_run()
            self._end_search_if_final(run, diagnosis, search)
            self._job.end_leftovers()
            return run

        bench = RealBench(context, self._changes, index_session.resolver.uv, restart)
        search = self._search(index_session, bench)
        try:
            search.run(diagnosis)
        except _EndOfSearch as end:
            return end.outcome
        return self._give_up(_why_none(search.spent), *search.edits)

    def _end_search_if_final(self, run: Run, first: Diagnosis, search: Search) -> None:
        """Raise _EndOfSearch if this start was the real run, or if no other may follow it."""
        is_same = run.signature == first.run.signature
        if not self._job.may_be_repairable or (run.failure is None and not is_same):
            raise _EndOfSearch(_Next.OVER)
        obstacle = self._job.why_not_again()
        if obstacle and is_same:
            raise _EndOfSearch(self._give_up(f"the command is not started again: {obstacle}"))
        if obstacle:
            raise _EndOfSearch(_Next.RESTARTED)  # the next round prints the repair of the new failure
        if not is_same and not self._blames_a_package(run, search):
            raise _EndOfSearch(_Next.OVER)

    def _blames_a_package(self, run: Run, search: Search) -> bool:
        """Whether a trial's new failure is a fight, or lies inside a package that the trial changed."""
        plan, fix = self._changes.repairs[-1]
        diagnosis = search.diagnose(run, Trial(fix, plan, run))
        if triage.is_version_fight(diagnosis, search.releases):
            return True
        blame = diagnosis.blame
        if blame is None or not blame.is_about_packages or blame.is_deliberate:
            return False
        return any(change.name in blame.callers for change in plan.changes)

    def _restart(self) -> None:
        plan, fix = self._changes.repairs[-1]
        description = Trial(fix, plan, self._last_run()).description
        self._warn(f"Starting the command again, with {description}.")
        python = self._context.snapshot.python.executable
        variables = uv_project.restart_variables(self._job.command, python) | self._changes.variables
        # A server never ends. Once it is too late for another restart, the repair is final.
        timer = threading.Timer(self._job.limits.restart_within, self._keep)
        timer.daemon = True
        timer.start()
        try:
            self._job.restart(variables)
        finally:
            timer.cancel()
            timer.join()

    def _search(self, index_session: IndexSession, bench: NoBench | RealBench) -> Search:
        budget = Budget(_IMPORT_TIMEOUT, max(self._restarts_left, 1), self._seconds_left)
        sandbox = Sandbox(
            self._context, index_session, self._job.command, budget, self._progress, bench=bench
        )
        return Search(sandbox, self._context.options.allow)

    def _last_run(self) -> Run:
        ended = self._job.ended
        return runner.run_of(ended.code, ended.output.decode(errors="replace"))

    @property
    def _restarts_left(self) -> int:
        return self._job.limits.restarts - self._job.restarts

    @property
    def _seconds_left(self) -> int:
        return max(int(self._deadline - time.monotonic()), 1)

    def _give_up(self, reason: str, *edits: str) -> _Next:
        self._warn(f"No repair was made: {reason}.")
        for edit in edits:
            self._warn(edit)
        return _Next.GAVE_UP

    def _keep(self) -> None:
        """Print or save the lines for the repairs that are in the image."""
        for plan, fix in self._changes.repairs[self._kept :]:
            self._kept += 1
            keeping.keep(plan, fix, self._context, self._save, self._progress)

    def _take_back(self) -> None:
        """Step 5. A repair with which the job ran for longer than --restart-within stays."""
        if len(self._changes.repairs) <= self._kept:
            return
        try:
            while len(self._changes.repairs) > self._kept:
                self._changes.pop()
        except NotRestored:
            raise
        except PinsmithError as error:
            hint = advice("`", Command("undo"), "` takes it back.")
            self._warn(advice(f"The last trial is still in the image, because {error.message}. ", hint))
        else:
            self._progress.tell("The image is as it was before the search.")


def _why_none(spent: str) -> str:
    if spent:
        return f"the budget of {spent} ran out"
    return "no other versions cure the failure"
