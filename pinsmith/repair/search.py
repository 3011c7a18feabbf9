"""Search for the smallest change that cures a failure.

1. Put the failure's candidates into a queue, by rank.
2. Take the first. Plan a lead, and try it once no smaller lead of its rank waits.
   For a guess, try its far end, and then narrow by trials to the nearest release that helps.
3. Make a trial, by the rules of `judge`. If it passes, that is a solution.
4. If it fails in a new way, one fault may have hidden another. Queue the new failure's candidates,
   each on top of the moves so far.
5. If no trial can judge a change, only a start of the job can. Stop there, if the change deserves one.
6. Go back to 2. Stop at a small solution, a few trials after a large one, or when the budget is spent.
7. Try the solution without each move that a later one may have made needless.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.diagnosis.blame import Direction
from pinsmith.diagnosis.clues import unique
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair import source_tests
from pinsmith.repair.candidates import Candidate, Move, Rank, candidates, pinned, ready
from pinsmith.repair.diagnosis import Diagnosis, diagnose
from pinsmith.repair.judge import NOT_RUN, Judge, is_guarded
from pinsmith.repair.model import Trial
from pinsmith.repair.releases import Releases, nearest, series
from pinsmith.repair.trials import BudgetSpent, Size, Trials

_MOST_FAULTS = 8  # behind one another
_TRIALS_FOR_SMALLER = 6  # spent on looking for a smaller change, once a large one passes
_FEW_ADDED = 2
_MOST_WEIGHT_IN_TURN = 12  # a heavier lead waits for those of the next rank
_MOST_SHORTER_STEPS = 4  # from a far end that has no small plan
_MOST_LIGHT_PACKAGES, _MOST_LIGHT_BYTES = 6, 300_000_000


@dataclass(frozen=True)
class Attempt:
    """A trial, and the moves that it tried."""

    trial: Trial
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class _Task:
    """A candidate that waits in the queue."""

    rank: Rank  # at first the candidate's own; it grows when the task is put off
    moves: tuple[Move, ...]  # those that led to the diagnosis
    diagnosis: Diagnosis
    candidate: Candidate
    fix: Fix | None = None  # a lead's, once it is found
    is_planned: bool = False

    def moves_with(self, fix: Fix) -> tuple[Move, ...]:
        return (*self.moves, Move(self.candidate, fix, self.diagnosis))


class Search:
    """One search. After `run`, the public attributes say how far it got."""

    def __init__(self, trials: Trials, releases: Releases, allowed: Sequence[str]) -> None:
        self.spent = ""  # the budget that ran out
        self.reached: list[tuple[Trial, Diagnosis]] = []  # the failures that were hidden behind the first
        self.refused: list[Move] = []  # the leads that have no acceptable plan
        self._trials, self._releases, self._allowed = trials, releases, allowed
        self._evidence = trials.evidence
        self._best: Attempt | None = None
        self._queue: list[tuple[tuple[int, ...], _Task]] = []
        self._arrival = count()
        self._enough_trials = trials.budget.trials
        self._judge = Judge(trials)

    def run(self, start: Diagnosis, first_choices: Iterable[Fix]) -> Attempt | None:
        """Return the smallest solution, or else a change that only a start of the job can prove, or None."""
        # To meet a refuted repair again costs nothing, and the failure that it gave may be the next fault.
        for fix in (*(refuted.repair.fix for refuted in reversed(self._evidence.tried)), *first_choices):
            name = versions.name_in(fix.install[-1]) if fix.install else ""
            self._push(_Task(Rank.KNOWN, (), start, ready(Rank.KNOWN, fix, name)))
        self._queue_candidates(start, (), Rank.KNOWN)
        try:
            while self._queue and not self._is_finished():
                self._trials.check_time()
                _, task = heapq.heappop(self._queue)
                attempt = self._work_on(task)
                if attempt and not attempt.trial.run.passed:
                    self._go_on_from(task, attempt)
            self._drop_needless_moves()
        except BudgetSpent as spent:
            self.spent = str(spent)
        return self._best

    def _is_finished(self) -> bool:
        if self._best is None:
            return False
        trial = self._best.trial
        if not trial.run.passed or self._trials.size(trial.plan).is_small:
            return True
        return len(self._trials.made) >= self._enough_trials

    def _push(self, task: _Task, weight: int = 0) -> None:
        """Within a rank, the failure that was reached last goes first, and then the smaller change."""
        depth = len(task.moves) if task.rank is task.candidate.rank else 0  # one that was put off waits
        heapq.heappush(self._queue, ((task.rank, -depth, weight, next(self._arrival)), task))

    def _queue_candidates(self, diagnosis: Diagnosis, moves: tuple[Move, ...], earliest: Rank) -> None:
        """Step 1. With nothing to judge it, a guess would cost a start of the job, so it is left out."""
        for candidate in candidates(diagnosis, self._releases, self._allowed):
            if self._judge.can_decide_on(candidate, diagnosis, is_first_move=not moves):
                self._push(_Task(max(candidate.rank, earliest), moves, diagnosis, candidate))

    def _work_on(self, task: _Task) -> Attempt | None:
        """Step 2. Return the attempt to go on from, or None if the task gave nothing or was put off."""
        if task.fix and task.is_planned:
            return self._attempt(task.moves_with(task.fix))
        if task.candidate.find is None:
            return self._bisect(task)
        fix = task.fix or task.candidate.find()
        if fix is None or _turns_back(task, _version_in(fix, task.candidate.name)):
            return None
        moves = task.moves_with(fix)
        if task.fix is None and task.candidate.rank > Rank.MISSING and self._put_off(task, fix):
            return None
        plan = self._trials.plan(combined(moves))
        task = replace(task, fix=fix, is_planned=True)
        if plan is None:
            self.refused.append(moves[-1])
            return None
        size = self._trials.size(plan)
        if task.candidate.rank is Rank.MISSING and not _is_light(plan, task.diagnosis):
            self._push(replace(task, rank=Rank.LAST_RESORT))
        elif task.candidate.rank <= Rank.MISSING or (size.moved <= len(moves) and size.added <= _FEW_ADDED):
            return self._attempt(moves)  # no lead could be much smaller
        else:
            self._push(replace(task, rank=max(task.rank, _earliest_rank(size))), size.weight)
        return None

    def _put_off(self, task: _Task, fix: Fix) -> bool:
        """Queue a lead again, if metadata alone shows that others must move too. Such a plan is slow to make.

        If a third package holds one of those where it is, the lead waits for the next rank too.
        """
        name, case = task.candidate.name, task.diagnosis.case
        version = _version_in(fix, name)
        package = self._releases.package(name, version) if version else None
        if package is None:
            return False
        installed = case.snapshot.packages
        after = replace(case, snapshot=replace(case.snapshot, packages={**installed, name: package}))
        asking = [each for each in case.all_dependencies if each.name == name and case.graph.is_met(each)]
        asked = [each for each in after.graph.dependencies(name) if each.name in installed]
        unmet = [each for each in (*asking, *asked) if not after.graph.is_met(each)]
        if not unmet:
            return False
        is_held = any(
            not versions.overlap(each.versions, versions.specifier(_bounds(after, each.name)))
            for each in unmet
            if each.requirer == name
        )
        rank = max(task.rank, Rank.SECOND_BEST) if is_held else task.rank
        self._push(replace(task, rank=rank, fix=fix), Size(moved=2 + is_held, added=0).weight)
        return True

    def _attempt(self, moves: tuple[Move, ...]) -> Attempt | None:
        """Steps 3 and 5. Return None if the moves are not worth a trial, or if none can judge them."""
        fix = combined(moves)
        plan = self._trials.plan(fix)
        if plan is None or self._could_not_win(plan) or not self._judge.is_allowed(plan, moves):
            return None
        is_trusted = self._evidence.is_only_told and moves[0].candidate.rank is Rank.KNOWN
        trial = None if is_trusted else self._judge.trial(fix, plan, moves[-1].before)
        if trial is None:
            if self._best is None and self._judge.deserves_a_start(plan, moves):
                self._best = Attempt(Trial(fix, plan, NOT_RUN), moves)
            return None
        attempt = Attempt(trial, moves)
        if trial.run.passed:
            self._keep_if_best(attempt)
        return attempt

    def _could_not_win(self, plan: Plan) -> bool:
        if self._best is None:
            return False
        size = self._trials.size(plan)
        is_larger = size.weight > self._trials.size(self._best.trial.plan).weight
        return not self._best.trial.run.passed or (is_larger and not size.is_small)

    def _keep_if_best(self, solution: Attempt) -> None:
        best, size = self._best, self._trials.size
        if best is None:
            self._enough_trials = min(self._enough_trials, len(self._trials.made) + _TRIALS_FOR_SMALLER)
            self._best = solution
            return
        is_nearer = solution.moves[-1].candidate is best.moves[-1].candidate  # each pass of one guess is
        if is_nearer or size(solution.trial.plan).weight < size(best.trial.plan).weight:
            self._best = solution

    def _go_on_from(self, task: _Task, attempt: Attempt) -> None:
        """Step 4."""
        trial, moves = attempt.trial, attempt.moves
        if task.candidate.rank is Rank.FITTING and task.rank < Rank.SUSPECT:
            self._queue_one_further(task, moves[-1].fix)
        # After an addition, the same words may mean that the package is there, but without the module.
        is_addition = task.candidate.rank is Rank.MISSING
        is_new = _gets_past(trial, task.diagnosis) or (is_addition and trial.run.failure is not None)
        is_circle = any(move.before.run.signature == trial.run.signature for move in moves[:-1])
        is_known = any(trial.has_effect_of(each.fix, each.plan) for each, _ in self.reached)
        if not is_new or is_circle or is_known or len(moves) > _MOST_FAULTS:
            return
        case = self._trials.environment.case_with(trial.plan, dict(trial.fix.env))
        diagnosis = diagnose(trial.run, case, trial.code or self._evidence.script)
        if trial.code and task.diagnosis.proof:  # the same code showed both failures
            diagnosis = replace(
                diagnosis, proof=replace(task.diagnosis.proof, provider=None, is_known_to_fail=True)
            )
        elif diagnosis.proof:  # a start of the job gave this failure, and another will follow
            diagnosis = replace(diagnosis, proof=replace(diagnosis.proof, is_known_to_fail=True))
        self.reached.append((trial, diagnosis))
        is_doubtful = task.rank >= Rank.SUSPECT or _may_be_new_fault(moves[-1], diagnosis)
        self._queue_candidates(diagnosis, moves, max(task.rank, Rank.SUSPECT) if is_doubtful else Rank.KNOWN)

    def _queue_one_further(self, task: _Task, fix: Fix) -> None:
        """A release that has the name may be broken in another way. The next minor version gets a chance."""
        name = task.candidate.name
        installed, version = task.diagnosis.installed(name), _version_in(fix, name)
        if installed is None or version is None:
            return

        def find() -> Fix | None:
            direction = Direction.OLDER if version < installed else Direction.NEWER
            for further in self._releases.beyond(name, version, direction):
                if further.release[:2] != version.release[:2]:
                    is_unfit = source_tests.all_fail(task.diagnosis.tests_of(name), further, self._releases)
                    return None if is_unfit else pinned(name, further)
            return None

        self._push(_Task(Rank.SUSPECT, task.moves, task.diagnosis, replace(task.candidate, find=find)))

    def _bisect(self, task: _Task) -> Attempt | None:
        """Step 2, for a guess. Return the attempt with the nearest release that gets past the failure.

        The far end goes first. If that does not help, no nearer release is likely to.
        """
        name, installed = task.candidate.name, task.diagnosis.installed(task.candidate.name)
        stretch = self._stretch(task, installed) if installed else []
        is_strong = task.candidate.rank <= Rank.OF_ITS_TIME
        found: list[Attempt] = []

        def helps(version: Version) -> bool:
            if found and not is_strong and not found[-1].trial.run.passed:
                return False  # a weak guess that only changed the failure is not worth more trials
            attempt = self._attempt(task.moves_with(Fix((f"{name}=={version}",))))
            if attempt is None or not _gets_past(attempt.trial, task.diagnosis):
                return False
            if found and found[-1].trial.run.passed and not attempt.trial.run.passed:
                return False  # once a release passes, a nearer one has to pass too
            found.append(attempt)
            return True

        probes = stretch[-1:]
        if is_strong and installed and stretch and stretch[0] < installed:  # most breaks start a series
            probes[:0] = [version for version in stretch[:-1] if series(version) != series(installed)][:1]
        nearest(stretch, helps, probes)
        return found[-1] if found else None

    def _stretch(self, task: _Task, installed: Version) -> list[Version]:
        """Return the releases of a guess that are worth trials now. Any others are a last resort."""
        name, diagnosis = task.candidate.name, task.diagnosis
        far = task.candidate.far_end()
        if far is None or far == installed or _turns_back(task, far):
            return []
        direction = Direction.OLDER if far < installed else Direction.NEWER
        if direction is Direction.OLDER and is_guarded(name, task.candidate, diagnosis):
            return []
        whole = self._releases.beyond(name, installed, direction)
        whole = whole[: whole.index(far) + 1]
        if self._cannot_have_name(task, far):
            return []
        if task.rank is Rank.LAST_RESORT:
            return whole

        bounds = versions.specifier(_bounds(replace(diagnosis.case, goal=self._trials.case.goal), name))
        stretch = [version for version in whole if version in bounds]
        if stretch and self._is_unchanged(task, stretch[-1]):
            stretch = []
        for _ in range(_MOST_SHORTER_STEPS):
            if not stretch or self._has_small_plan(task, stretch[-1]):
                break
            stretch = stretch[: len(stretch) // 2]
        else:
            stretch = []
        if stretch[-1:] != whole[-1:]:
            self._push(replace(task, rank=Rank.LAST_RESORT))
        return stretch

    def _cannot_have_name(self, task: _Task, version: Version) -> bool:
        """A typing mistake is in no release, and should cost no trial."""
        blame, name = task.diagnosis.blame, task.candidate.name
        if blame is None or blame.provider != name or blame.is_override or not blame.request:
            return False
        wanted = blame.request.name or blame.missing_module or ""
        test = source_tests.may_have(name, wanted.rpartition(".")[2])
        return bool(source_tests.wanted_name(blame.request)) and test.passes(version, self._releases) is False

    def _is_unchanged(self, task: _Task, version: Version) -> bool:
        """Return whether the release still asks for the name that is missing."""
        tests = [test for test in task.diagnosis.tests_of(task.candidate.name) if test.is_of_asker]
        return source_tests.all_fail(tests, version, self._releases)

    def _has_small_plan(self, task: _Task, version: Version) -> bool:
        moves = task.moves_with(Fix((f"{task.candidate.name}=={version}",)))
        plan = self._trials.plan(combined(moves))
        if plan is None and task.candidate.rank <= Rank.OF_ITS_TIME:
            self.refused.append(moves[-1])
        return plan is not None and self._trials.size(plan).is_small

    def _drop_needless_moves(self) -> None:
        """Step 7. The last move is needed: it failed just before that one."""
        if self._best is None or not self._best.trial.run.passed:
            return
        for move in self._best.moves[:-1]:
            rest = tuple(other for other in self._best.moves if other is not move)
            fix = combined(rest)
            if not _may_be_needless(move, fix):
                continue
            trial = self._trials.attempt(fix, self._best.trial.code)
            if trial and trial.run.passed and len(trial.plan.changes) < len(self._best.trial.plan.changes):
                self._best = Attempt(trial, rest)


def combined(moves: Sequence[Move]) -> Fix:
    """Join the moves into one fix. A later requirement on a package replaces an earlier one."""
    install: dict[str, str] = {}
    remove: list[str] = []
    reinstall: list[str] = []
    env: list[tuple[str, str | None]] = []
    for move in moves:
        for requirement in move.fix.install:
            install[versions.name_in(requirement)] = requirement
        remove += move.fix.remove
        reinstall += move.fix.reinstall
        env += move.fix.env
    for name in remove:
        install.pop(name, None)
    return Fix(tuple(install.values()), unique(remove), tuple(reinstall), tuple(env))


def _version_in(fix: Fix, name: str) -> Version | None:
    """Return the version at which a fix pins the package."""
    for requirement in fix.install:
        if requirement.startswith(f"{name}=="):
            return versions.version(requirement.partition("==")[2])
    return None


def _earliest_rank(size: Size) -> Rank:
    """A lead that takes other packages along waits for less likely ones, which may be smaller."""
    if not size.is_small:
        return Rank.OF_ITS_TIME
    return Rank.SECOND_BEST if size.weight > _MOST_WEIGHT_IN_TURN else Rank.KNOWN


def _gets_past(trial: Trial, diagnosis: Diagnosis) -> bool:
    """Return whether the trial passed, or raised another error."""
    run = trial.run
    if run.passed:
        return True
    return run.failure is not None and not run.timed_out and run.signature != diagnosis.run.signature


def _turns_back(task: _Task, version: Version | None) -> bool:
    """Return whether an earlier move took the package the other way. Its failure would come back."""
    name = task.candidate.name
    near = task.diagnosis.installed(name)
    for move in task.moves:
        start = move.before.installed(name)
        if move.candidate.name == name and start and near and version and (start < near) != (near < version):
            return True
    return False


def _may_be_new_fault(move: Move, after: Diagnosis) -> bool:
    """Return whether the move may have made the next failure itself, or have only put the real one off."""
    before = move.before.blame
    if after.blame is None or before is None:
        return True
    if move.candidate.rank is Rank.MISSING:  # a package should load without what it lists as optional
        declared = move.before.module_index.declared([before.requirer or ""])
        return before.is_loading and move.candidate.name in declared
    if move.candidate.find is None:
        return move.candidate.name in after.blame.names
    return move.candidate.name == after.blame.requirer and move.candidate.name != before.requirer


def _may_be_needless(move: Move, rest: Fix) -> bool:
    """Return whether the move adds a package, or the other moves change one that it was made for."""
    names = {versions.name_in(requirement) for requirement in (*rest.install, *rest.remove)}
    blame = move.before.blame
    if blame is None or blame.by_user:
        return False
    is_optional = move.candidate.rank is Rank.MISSING and _may_be_new_fault(move, move.before)
    return is_optional or not names.isdisjoint(blame.callers)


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


def _bounds(case: Case, name: str) -> str:
    """Return the range that the installed packages, the user and the profile all accept."""
    ranges = []
    for dependency in case.all_dependencies:
        if dependency.name == name and case.graph.is_met(dependency):
            ranges.append(str(dependency.versions))
    for requirement in (*case.asked, *case.goal.constraints):
        if requirement.name == name:
            ranges.append(str(requirement.parsed.specifier))
    if name in case.goal.windows:
        ranges.append(case.goal.windows[name].versions)
    return ",".join(text for text in ranges if text)
