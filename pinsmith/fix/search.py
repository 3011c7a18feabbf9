"""The search of `fix`: best first through the candidates, following on where one fault hid another."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.explain.blame import Blame
from pinsmith.explain.messages import MODULE
from pinsmith.fix.candidates import ADD, DATED, KNOWN, NEWER, Candidate, Diagnosis, diagnose
from pinsmith.fix.releases import Releases
from pinsmith.fix.runner import Run
from pinsmith.fix.sandbox import BudgetSpent, Sandbox, Trial
from pinsmith.knowledge.rules import Fix
from pinsmith.modules.file_index import FileModuleIndex
from pinsmith.planner.plan import Plan

_MOST_FAULTS = 8
_FURTHEST_BACK = timedelta(days=3 * 365)  # where no release of an asker gives a date
_SUSPECT = 7  # the rank from which nothing but an import or a requirement points at a package
_LAST_RESORT = 20
_SECOND_THOUGHTS = 12  # trials spent on looking for a smaller change than a large one that passes


@dataclass(frozen=True)
class Move:
    """One change, and the failure that it got past."""

    candidate: Candidate
    fix: Fix
    before: Diagnosis


@dataclass(frozen=True)
class Solution:
    trial: Trial
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class _Task:
    moves: tuple[Move, ...]  # those that led to the diagnosis
    diagnosis: Diagnosis
    candidate: Candidate
    is_put_off: bool = False  # once, as being large or unlikely
    is_retry: bool = False  # its far end gave another failure
    is_bound: bool = True  # within what the other installed packages accept


class Search:
    def __init__(self, sandbox: Sandbox, allowed: Sequence[str]) -> None:
        self.sandbox, self.allowed = sandbox, allowed
        self.releases = Releases(sandbox.index_session.resolver)
        self.best: Solution | None = None
        self.spent = ""  # the budget that ran out
        self.reached: list[tuple[Trial, Diagnosis]] = []  # failures that lay behind the first
        self._queue: list[tuple[float, int, _Task]] = []
        self._order = count()
        self._enough = sandbox.budget.trials

    def diagnose(self, run: Run, trial: Trial | None = None) -> Diagnosis:
        words = list(self.sandbox.words)
        script = words[words.index("-c") + 1] if "-c" in words[:-1] else ""
        case = self.sandbox.case_after(trial) if trial else self.sandbox.context.case
        return diagnose(run, FileModuleIndex(case, script), self.allowed)

    def run(self, start: Diagnosis) -> Solution | None:
        self._expand((), start, 0)
        try:
            while self._queue and not self._is_settled():
                cost, _, task = heapq.heappop(self._queue)
                self._work_on(task, cost)
            self._drop_needless()
        except BudgetSpent as spent:
            self.spent = str(spent)
        return self.best

    def _is_settled(self) -> bool:
        return self.best is not None and (
            _is_small(self.best.trial.plan) or len(self.sandbox.trials) >= self._enough
        )

    def _push(self, cost: float, task: _Task) -> None:
        heapq.heappush(self._queue, (cost, next(self._order), task))

    def _expand(self, moves: tuple[Move, ...], diagnosis: Diagnosis, cost: float) -> None:
        for candidate in diagnosis.candidates:
            self._push(cost + candidate.rank, _Task(moves, diagnosis, candidate))

    def _work_on(self, task: _Task, cost: float) -> None:
        candidate = task.candidate
        result = self._try_fix(task, cost) if candidate.fix != Fix() else self._try_versions(task, cost)
        if result is None or result[1].run.passed or result[1].run.code is None:
            return
        fix, trial = result
        # A package that was missing may be there now, in a version that lacks the module.
        ask = task.diagnosis.blame.ask if task.diagnosis.blame else None
        is_present = candidate.kind == ADD and ask and ask.kind == MODULE
        is_new = is_present or trial.run.signature != task.diagnosis.run.signature
        is_circle = any(move.before.run.signature == trial.run.signature for move in task.moves[:-1])
        if is_new and not is_circle and len(task.moves) < _MOST_FAULTS:
            diagnosis = self.diagnose(trial.run, trial)
            self.reached.append((trial, diagnosis))
            # The next fault, or one of the change's own making?
            doubt = 2.5 if _involves(diagnosis.blame, candidate.name) and candidate.kind != ADD else -1
            doubt = _SUSPECT if candidate.is_optional else doubt
            self._expand((*task.moves, Move(candidate, fix, task.diagnosis)), diagnosis, cost + doubt)

    def _attempt(self, task: _Task, fix: Fix) -> Trial | None:
        moves = (*task.moves, Move(task.candidate, fix, task.diagnosis))
        trial = self.sandbox.attempt(_combined(moves))
        if trial and trial.run.passed:
            self._offer(Solution(trial, moves))
        return trial

    def _offer(self, solution: Solution) -> None:
        """In a bisection, each release that passes is nearer than the last."""
        best, plan = self.best, solution.trial.plan
        if best is None:
            self._enough = min(self._enough, len(self.sandbox.trials) + _SECOND_THOUGHTS)
        elif best.moves[-1].candidate == solution.moves[-1].candidate:
            if _size(plan) > _size(best.trial.plan) and not _is_small(plan):
                return
        elif _size(plan) >= _size(best.trial.plan):
            return
        self.best = solution

    def _try_fix(self, task: _Task, cost: float) -> tuple[Fix, Trial] | None:
        fix = task.candidate.fix
        if task.candidate.kind == KNOWN:
            nearest = replace(fix, install=tuple(self._nearest(task, each) for each in fix.install))
            trial = self._attempt(task, nearest)
            if trial and trial.run.signature != task.diagnosis.run.signature:
                return nearest, trial
        elif task.candidate.kind == ADD and not task.is_put_off:
            plan = self.sandbox.plan(_combined([*task.moves, Move(task.candidate, fix, task.diagnosis)]))
            if plan and not _is_light(plan, task.diagnosis):
                self._push(cost + _LAST_RESORT, replace(task, is_put_off=True))
                return None
        trial = self._attempt(task, fix)
        return (fix, trial) if trial else None

    def _nearest(self, task: _Task, requirement: str) -> str:
        """A resolver takes the newest in a range, which for `>=2.15` is the furthest."""
        name, parsed = versions.name_in(requirement), versions.requirement(requirement)
        installed = _version(task.diagnosis, name)
        if parsed is None or installed is None or versions.satisfies(str(installed), parsed.specifier):
            return requirement
        above = self.releases.oldest(name, f">{installed}", str(parsed.specifier))
        return f"{name}=={above}" if above and not parsed.extras else requirement

    def _try_versions(self, task: _Task, cost: float) -> tuple[Fix, Trial] | None:
        """Try the far end; if that gets rid of the failure, bisect to the nearest release that does."""
        name, failing = task.candidate.name, task.diagnosis.run.signature
        near = _version(task.diagnosis, name)
        far = self._far_end(task, near, cost) if near else None
        if near is None or far is None or self._turns_back(task, near, far):
            return None

        def attempt(version: Version) -> Trial | None:
            return self._attempt(task, Fix(install=(f"{name}=={version}",)))

        def is_past(trial: Trial | None) -> bool:
            return trial is not None and trial.run.code is not None and trial.run.signature != failing

        is_prime = task.candidate.rank <= 4
        if is_prime and (recent := self.releases.just_before(name, near, far)):
            near, far = (near, recent) if is_past(attempt(recent)) else (recent, far)
        trial = attempt(far)
        for _ in range(4):  # the planner may accept a shorter step
            if trial is None and (shorter := self.releases.between(name, near, far)):
                far, trial = shorter, attempt(shorter)
        if trial is None or not is_past(trial):
            return None
        if not trial.run.passed and not is_prime and not task.is_retry:
            self._push(cost + 3, replace(task, is_retry=True))  # a far guess can break anything
            return None
        while middle := self.releases.between(name, near, far):
            other = attempt(middle)
            if other and (other.run.passed or (is_past(other) and not trial.run.passed)):
                far, trial = middle, other
            else:
                near = middle
        return Fix(install=(f"{name}=={far}",)), trial

    def _far_end(self, task: _Task, near: Version, cost: float) -> Version | None:
        candidate, releases = task.candidate, self.releases
        name = candidate.name
        requirer = _version(task.diagnosis, candidate.requirer)
        if candidate.kind == NEWER:
            far = releases.newest(name, f">{near}")
        elif candidate.kind == DATED and requirer and (date := releases.date(candidate.requirer, requirer)):
            # Releases of that time may have no wheel for this Python.
            far = releases.newest(name, before=date) or releases.oldest(name, f"<{near}")
        else:
            date = releases.date(name, near)
            far = releases.newest(name, f"<{near}", before=date - _FURTHEST_BACK) if date else None
            far = far or releases.oldest(name, f"<{near}")
        if far is None or far == near:
            return None
        bounds = _bounds(task.diagnosis, name)
        if task.is_bound and not versions.satisfies(str(far), versions.specifier(bounds)):
            self._push(cost + 6, replace(task, is_bound=False))  # which moves those that bind it
            if far < near:
                far = releases.oldest(name, f">={far}", f"<{near}", bounds)
            else:
                far = releases.newest(name, f">{near}", f"<={far}", bounds)
        if far and candidate.rank >= _SUSPECT and not task.is_put_off and _series(far) == _series(near):
            # Among mere suspects, those that have had a breaking release since go first.
            self._push(cost + 1.5, replace(task, is_put_off=True))
            return None
        return far

    def _turns_back(self, task: _Task, near: Version, far: Version) -> bool:
        """An earlier move took the package to the nearest release that gets past an earlier failure."""
        name = task.candidate.name
        starts = (_version(move.before, name) for move in task.moves if move.candidate.name == name)
        return any(start and (start < near) != (near < far) for start in starts)

    def _drop_needless(self) -> None:
        """A later move may have replaced the package that an earlier one was made for."""
        for move in self.best.moves[:-1] if self.best else ():
            assert self.best
            rest = tuple(each for each in self.best.moves if each is not move)
            touched = {
                versions.name_in(text) for each in rest for text in (*each.fix.install, *each.fix.remove)
            }
            is_superseded = move.before.blame and touched.intersection(move.before.blame.callers)
            trial = (
                self.sandbox.attempt(_combined(rest)) if is_superseded or move.candidate.is_optional else None
            )
            if trial and trial.run.passed and _size(trial.plan) < _size(self.best.trial.plan):
                self.best = Solution(trial, rest)


def _combined(moves: Sequence[Move]) -> Fix:
    """A later word on a package replaces an earlier one."""
    install: dict[str, str] = {}
    remove = tuple(dict.fromkeys(name for move in moves for name in move.fix.remove))
    for move in moves:
        install.update((versions.name_in(requirement), requirement) for requirement in move.fix.install)
    return Fix(
        tuple(requirement for name, requirement in install.items() if name not in remove),
        remove,
        tuple(name for move in moves for name in move.fix.reinstall),
        tuple(pair for move in moves for pair in move.fix.env),
    )


def _version(diagnosis: Diagnosis, name: str) -> Version | None:
    package = diagnosis.case.snapshot.packages.get(name)
    return versions.version(package.version.partition("+")[0]) if package else None


def _series(version: Version) -> tuple[int, ...]:
    return version.release[: 1 if version.major else 2]


def _bounds(diagnosis: Diagnosis, name: str) -> str:
    case = diagnosis.case
    ranges = [
        str(dependency.versions)
        for dependency in case.all_dependencies
        if dependency.name == name and case.graph.is_met(dependency)
    ]
    ranges += [
        str(each.parsed.specifier) for each in (*case.asked, *case.goal.constraints) if each.name == name
    ]
    ranges += [case.goal.windows[name].versions] if name in case.goal.windows else []
    return ",".join(filter(None, ranges))


def _involves(found: Blame | None, name: str) -> bool:
    return found is None or name in found.names


def _size(plan: Plan) -> int:
    """Moving a package risks more than adding one."""
    moved = sum(change.before is not None for change in plan.changes)
    return 3 * moved + len(plan.changes) - moved


def _is_small(plan: Plan) -> bool:
    return _size(plan) <= 9


def _is_light(plan: Plan, diagnosis: Diagnosis) -> bool:
    """Whether adding a package moves no other, and brings little with it."""
    packages = diagnosis.case.snapshot.packages
    news = [c for c in plan.changes if c.name not in packages or packages[c.name].version != c.after]
    return len(news) <= 6 and not any(change.name in packages for change in news) and plan.download_size < 3e8
