"""Search for the smallest change that makes a command pass.

The idea is a best-first search:

1. Diagnose the failure. Put a task for each candidate into a queue, ordered by `costs`.
2. Take the cheapest task. There are three sorts:
   a. It has a ready fix. Try that in the sandbox.
   b. `leads` can find its release without a trial. Plan that release, and queue it again,
      at a cost that grows with the plan. So of several leads, the smallest is tried first.
   c. It is a guess. `bisection` finds the nearest release that helps, by trials.
3. If the command passes, that is a solution. Keep the smallest one.
4. If it fails in a new way, one fault may have hidden another. Diagnose the new failure,
   and queue its candidates, each on top of the moves so far.
5. Go back to 2. Stop at a small solution, a few trials after a large one,
   or when the queue is empty or the budget is spent. On a real bench, stop at the first solution.
6. Try the solution without each move that a later move may have made needless.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from pinsmith.base import versions
from pinsmith.diagnosis.blame import Blame
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.repair import costs, leads
from pinsmith.repair.bisection import Bisection
from pinsmith.repair.candidates import LEAD_KINDS, Candidate, CandidateKind, Diagnosis, diagnose
from pinsmith.repair.leads import Lead
from pinsmith.repair.moves import Attempt, Move, Task, combined
from pinsmith.repair.releases import Releases
from pinsmith.repair.runner import Run
from pinsmith.repair.sandbox import Sandbox
from pinsmith.repair.sizes import Size
from pinsmith.repair.trial import BudgetSpent, Trial
from pinsmith.source.module_index import FileModuleIndex

_MOST_FAULTS = 8  # behind one another
_TRIALS_FOR_SMALLER = 6  # spent on looking for a smaller change, once a large one passes
_MOST_LIGHT_PACKAGES = 6
_MOST_LIGHT_BYTES = 300_000_000


class Search:
    """One search. After `run`, `spent` and `reached` say how far it got."""

    def __init__(self, sandbox: Sandbox, allowed: Sequence[str]) -> None:
        self.sandbox = sandbox
        self.allowed = allowed
        self.spent = ""  # the budget that ran out
        self.reached: list[tuple[Trial, Diagnosis]] = []  # failures that were hidden behind the first
        self.releases = Releases(sandbox.index_session.resolver, sandbox.index_session.web)
        self._best: Attempt | None = None
        self._queue: list[tuple[float, int, Task]] = []
        self._arrival = count()  # of two tasks with one cost, the earlier goes first
        self._enough_trials = sandbox.budget.trials

    @property
    def edits(self) -> list[str]:
        """What the user could change in their own pin, lock or torch."""
        return self.sandbox.edits

    def diagnose(self, run: Run, trial: Trial | None = None) -> Diagnosis:
        """Diagnose a failed run: in the image as it is, or as `trial` changed it."""
        case = self.sandbox.bench.case_after(trial) if trial else self.sandbox.first_case(run)
        return diagnose(run, FileModuleIndex(case, _inline_script(self.sandbox.words)), self.allowed)

    def run(self, start: Diagnosis) -> Attempt | None:
        """Return the smallest solution that was found, or None."""
        self._queue_candidates(start, moves=(), cost_so_far=0)
        try:
            while self._queue and not self._is_finished():
                self.sandbox.check_time()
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
        return self._best.size.is_small or len(self.sandbox.trials) >= self._enough_trials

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
        if task.lead:
            return self._attempt(task, task.fix_for(task.lead))
        if kind in LEAD_KINDS:
            self._queue_lead(task)
            return None
        return Bisection(task, self.releases, self.sandbox, self._attempt, self._push).run()

    def _queue_lead(self, task: Task) -> None:
        """Step 2b."""
        name = task.candidate.name
        if name == TORCH and self._queue and not task.was_put_off:  # it only gives an edit, so it can wait
            self._push(replace(task, cost=task.cost + costs.FIRST_MERE_SUSPECT, was_put_off=True))
            return
        lead = leads.find(task.candidate, task.diagnosis, self.releases, self.sandbox.check_time)
        if lead is None or task.turns_back(lead.version):
            return
        size = None
        if name != TORCH:
            size = self.sandbox.size(combined(task.moves_with(task.fix_for(lead.version))))
        if size:
            self._push(replace(task, cost=task.cost + _cost_of_lead(lead, size), lead=lead.version))
        elif lead.is_seen:
            self.sandbox.note_edit(name, lead.version, is_seen=True)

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
        """Run the command with the task's moves and `fix`. Return None if they are not worth a trial."""
        attempt = self._attempt_moves(task.moves_with(fix))
        if attempt and attempt.trial.run.passed:
            self._keep_if_best(attempt)
        return attempt

    def _attempt_moves(self, moves: tuple[Move, ...]) -> Attempt | None:
        fix = combined(moves)
        size = self.sandbox.size(fix)
        if size is None:
            return None
        if self._best and not size.is_small and size.weight > self._best.size.weight:
            return None  # it could not win
        trial = self.sandbox.attempt(fix)
        return Attempt(trial, moves, size) if trial else None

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
        if self._best is None or self.sandbox.bench.is_real:
            return
        for move in self._best.moves[:-1]:
            rest = tuple(other for other in self._best.moves if other is not move)
            if not _may_be_needless(move, rest):
                continue
            shorter = self._attempt_moves(rest)
            if shorter and shorter.trial.run.passed and shorter.size.weight < self._best.size.weight:
                self._best = shorter


def _inline_script(words: Sequence[str]) -> str:
    """Return the code of `python -c CODE`. No file holds it, and blame reads the user's source."""
    if "-c" not in words[:-1]:
        return ""
    return words[words.index("-c") + 1]


def _is_better(solution: Attempt, best: Attempt) -> bool:
    if solution.moves[-1].candidate == best.moves[-1].candidate:
        # In one bisection, each release that passes is nearer than the last. It wins unless it costs much.
        return solution.size.is_small or solution.size.weight <= best.size.weight
    return solution.size.weight < best.size.weight


def _cost_of_lead(lead: Lead, size: Size) -> float:
    cost = costs.PER_FURTHER_MOVED * max(size.moved - 1, 0) + costs.PER_ADDED * size.added
    if not size.is_small:
        cost += costs.FOR_LARGE_LEAD
    if not lead.is_seen:
        cost += costs.FOR_UNSEEN_LEAD
    return cost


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
