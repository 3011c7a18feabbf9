"""Search for the smallest change that makes a command pass.

The idea is a best-first search:

1. Diagnose the failure. Put a task for each candidate into a queue, ordered by `costs`.
2. Take the cheapest task, and try it in the sandbox. A candidate either has a ready fix,
   or names a package, for which `bisection` finds the nearest release that helps.
3. If the command passes, that is a solution. Keep the smallest one.
4. If it fails in a new way, one fault may have hidden another. Diagnose the new failure,
   and queue its candidates, each on top of the moves so far.
5. Go back to 2. Stop at a small solution, a few trials after a large one,
   or when the queue is empty or the budget is spent.
6. Try the solution without each move that a later move may have made needless.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from pinsmith.base import versions
from pinsmith.explain.blame import Blame
from pinsmith.fix import costs
from pinsmith.fix.bisection import Bisection
from pinsmith.fix.candidates import Candidate, CandidateKind, Diagnosis, diagnose
from pinsmith.fix.moves import Attempt, Move, Task, combined
from pinsmith.fix.releases import Releases
from pinsmith.fix.runner import Run
from pinsmith.fix.sandbox import BudgetSpent, Sandbox, Trial
from pinsmith.knowledge.rules import Fix
from pinsmith.modules.file_index import FileModuleIndex
from pinsmith.planner.plan import Plan

_MOST_FAULTS = 8  # behind one another
_TRIALS_FOR_SMALLER = 12  # spent on looking for a smaller change, once a large one passes
_MOST_LIGHT_PACKAGES = 6
_MOST_LIGHT_BYTES = 300_000_000


class Search:
    """One search. After `run`, `spent` and `reached` say how far it got."""

    def __init__(self, sandbox: Sandbox, allowed: Sequence[str]) -> None:
        self.sandbox = sandbox
        self.allowed = allowed
        self.spent = ""  # the budget that ran out
        self.reached: list[tuple[Trial, Diagnosis]] = []  # failures that were hidden behind the first
        self.edits: list[str] = []  # what the user could change in their own pin, lock or torch
        self.releases = Releases(sandbox.index_session.resolver)
        self._best: Attempt | None = None
        self._queue: list[tuple[float, int, Task]] = []
        self._arrival = count()  # of two tasks with one cost, the earlier goes first
        self._enough_trials = sandbox.budget.trials

    def diagnose(self, run: Run, trial: Trial | None = None) -> Diagnosis:
        """Diagnose a failed run: in the image as it is, or as `trial` changed it."""
        case = self.sandbox.bench.case_after(trial) if trial else self.sandbox.first_case(run)
        return diagnose(run, FileModuleIndex(case, _inline_script(self.sandbox.words)), self.allowed)

    def run(self, start: Diagnosis) -> Attempt | None:
        """Return the smallest solution that was found, or None."""
        self._queue_candidates(start, moves=(), cost_so_far=0)
        try:
            while self._queue and not self._is_finished():
                _, _, task = heapq.heappop(self._queue)
                attempt = self._try(task)
                if attempt and _shows_next_failure(task, attempt.trial):
                    self._go_on_from(task, attempt)
            self._drop_needless_moves()
        except BudgetSpent as spent:
            self.spent = str(spent)
        return self._best

    def _is_finished(self) -> bool:
        if self._best is None:
            return False
        if self.sandbox.bench.is_real:
            return True
        return self._best.is_small or len(self.sandbox.trials) >= self._enough_trials

    def _push(self, task: Task) -> None:
        heapq.heappush(self._queue, (task.cost, next(self._arrival), task))

    def _queue_candidates(self, diagnosis: Diagnosis, moves: tuple[Move, ...], cost_so_far: float) -> None:
        for candidate in diagnosis.candidates:
            self._push(Task(cost_so_far + candidate.cost, moves, diagnosis, candidate))

    def _try(self, task: Task) -> Attempt | None:
        """Step 2. Return the attempt to go on from, or None if the task gave nothing or was put off."""
        kind = task.candidate.kind
        if kind is CandidateKind.KNOWN:
            return self._try_known_fix(task)
        if kind is CandidateKind.ADD:
            return self._try_addition(task)
        if kind is CandidateKind.REMOVE:
            return self._attempt(task, task.candidate.fix)
        return Bisection(task, self.releases, self._attempt, self._push).run()

    def _try_known_fix(self, task: Task) -> Attempt | None:
        """Try the nearest release that the fix allows, and then the fix as it is written."""
        fix = task.candidate.fix
        pins = tuple(self._nearest_pin(requirement, task.diagnosis) for requirement in fix.install)
        attempt = self._attempt(task, replace(fix, install=pins))
        if attempt and task.ends_differently(attempt.trial):
            return attempt
        return self._attempt(task, fix)

    def _nearest_pin(self, requirement: str, diagnosis: Diagnosis) -> str:
        """A resolver takes the newest release in a range. For `>=2.15` that is the largest change."""
        name = versions.name_in(requirement)
        parsed = versions.requirement(requirement)
        installed = diagnosis.installed_version(name)
        if parsed is None or installed is None or versions.satisfies(str(installed), parsed.specifier):
            return requirement
        nearest = self.releases.oldest(name, f">{installed}", str(parsed.specifier))
        if nearest is None or parsed.extras:
            return requirement
        return f"{name}=={nearest}"

    def _try_addition(self, task: Task) -> Attempt | None:
        fix = task.candidate.fix
        if not task.was_put_off:
            plan = self.sandbox.plan(combined(task.moves_with(fix)))
            if plan and not _is_light(plan, task.diagnosis):
                self._push(replace(task, cost=task.cost + costs.DELAY_HEAVY_ADD, was_put_off=True))
                return None
        return self._attempt(task, fix)

    def _attempt(self, task: Task, fix: Fix) -> Attempt | None:
        """Run the command with the task's moves and `fix`. Return None if the planner refuses them."""
        moves = task.moves_with(fix)
        trial = self.sandbox.attempt(combined(moves))
        if trial is None:
            return None
        attempt = Attempt(trial, moves)
        if trial.run.passed:
            self._keep_if_best(attempt)
        return attempt

    def _keep_if_best(self, solution: Attempt) -> None:
        """Step 3."""
        if self._best is None:
            self._enough_trials = min(self._enough_trials, len(self.sandbox.trials) + _TRIALS_FOR_SMALLER)
            self._best = solution
        elif _is_better(solution, self._best):
            self._best = solution

    def _go_on_from(self, task: Task, attempt: Attempt) -> None:
        """Step 4."""
        diagnosis = self.diagnose(attempt.trial.run, attempt.trial)
        self.reached.append((attempt.trial, diagnosis))
        cost = task.cost + _cost_of_going_on(task.candidate, diagnosis.blame)
        self._queue_candidates(diagnosis, attempt.moves, cost)

    def _drop_needless_moves(self) -> None:
        """Step 6. The last move is always needed: the command failed just before it."""
        if self._best is None:
            return
        for move in self._best.moves[:-1]:
            rest = tuple(other for other in self._best.moves if other is not move)
            if not _may_be_needless(move, rest):
                continue
            trial = self.sandbox.attempt(combined(rest))
            if trial and trial.run.passed:
                shorter = Attempt(trial, rest)
                if shorter.size < self._best.size:
                    self._best = shorter


def _inline_script(words: Sequence[str]) -> str:
    """Return the code of `python -c CODE`. No file holds it, and blame reads the user's source."""
    if "-c" not in words[:-1]:
        return ""
    return words[words.index("-c") + 1]


def _is_better(solution: Attempt, best: Attempt) -> bool:
    if solution.moves[-1].candidate == best.moves[-1].candidate:
        # In one bisection, each release that passes is nearer than the last. It wins unless it costs much.
        return solution.is_small or solution.size <= best.size
    return solution.size < best.size


def _shows_next_failure(task: Task, trial: Trial) -> bool:
    """Return whether the trial failed in a new way, from which the search should go on."""
    if trial.run.passed or trial.run.timed_out or len(task.moves) >= _MOST_FAULTS:
        return False
    for move in task.moves[:-1]:
        if move.before.run.signature == trial.run.signature:
            return False  # it has gone in a circle
    blame = task.diagnosis.blame
    if task.candidate.kind is CandidateKind.ADD and blame and blame.missing_module is not None:
        return True  # the same words may mean that the package is there, in a version without the module
    return task.ends_differently(trial)


def _cost_of_going_on(candidate: Candidate, next_blame: Blame | None) -> float:
    """Judge whether the new failure is the next fault, or one that the move itself made."""
    if candidate.is_optional:
        return costs.AFTER_OPTIONAL_ADD
    if candidate.kind is CandidateKind.ADD:
        return costs.AFTER_PROGRESS
    if next_blame is None or candidate.name in next_blame.names:
        return costs.AFTER_DOUBTFUL_MOVE
    return costs.AFTER_PROGRESS


def _may_be_needless(move: Move, other_moves: Sequence[Move]) -> bool:
    """Return whether the move is optional, or another one changes a package that it was made for."""
    if move.candidate.is_optional:
        return True
    if move.before.blame is None:
        return False
    for other in other_moves:
        for requirement in (*other.fix.install, *other.fix.remove):
            if versions.name_in(requirement) in move.before.blame.callers:
                return True
    return False


def _is_light(plan: Plan, diagnosis: Diagnosis) -> bool:
    """Return whether adding a package moves no other, and brings little with it."""
    packages = diagnosis.case.snapshot.packages  # the earlier moves are already in these
    added = 0
    for change in plan.changes:
        if change.name not in packages:
            added += 1
        elif packages[change.name].version != change.after:
            return False
    return added <= _MOST_LIGHT_PACKAGES and plan.download_size < _MOST_LIGHT_BYTES
