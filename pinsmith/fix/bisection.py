"""Find the release of one package that gets past a failure and is nearest to the installed one.

`near` is a release that has the failure, and `far` is one that may not. `far` can be older or newer.

    installed                                    far end
        near ---- fails ----|---- gets past ---- far
                             ^ the answer

1. Choose the far end from the candidate's kind. Keep it within what other packages accept.
2. With a strong clue, first try the last release before the installed series. Most breaks start a series.
3. Try the far end. If the planner refuses it, try a shorter step. If the failure stays, give up.
4. Try a release between the two, and move `near` or `far` to it, until they are neighbours.

A task that looks unlikely on the way goes back into the queue, at a higher cost.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.fix import costs
from pinsmith.fix.candidates import CandidateKind
from pinsmith.fix.moves import Attempt, Task
from pinsmith.fix.releases import Releases
from pinsmith.knowledge.rules import Fix

_FURTHEST_BACK = timedelta(days=3 * 365)  # where no release of a requirer gives a date
_MOST_SHORTER_STEPS = 4


@dataclass(frozen=True)
class Bisection:
    """The search through one package's releases, for one task."""

    task: Task
    releases: Releases
    attempt: Callable[[Task, Fix], Attempt | None]  # gives None if the planner refuses the fix
    requeue: Callable[[Task], None]

    def run(self) -> Attempt | None:
        """Return the attempt with the nearest release that gets past the failure, or None."""
        task = self.task
        near = task.diagnosis.installed_version(self._name)
        if near is None:
            return None
        far = self._choose_far_end(near)
        if far is None or self._turns_back(near, far):
            return None

        has_strong_clue = task.candidate.cost <= costs.LAST_STRONG_CLUE
        if has_strong_clue:
            near, far = self._split_at_series(near, far)

        far, at_far = self._try_far_end(near, far)
        if at_far is None or not self._gets_past(at_far):
            return None
        if not at_far.trial.run.passed and not has_strong_clue and not task.is_retry:
            self.requeue(replace(task, cost=task.cost + costs.DELAY_WEAK_GUESS, is_retry=True))
            return None

        return self._narrow(near, far, at_far)

    @property
    def _name(self) -> str:
        return self.task.candidate.name

    def _try(self, version: Version) -> Attempt | None:
        return self.attempt(self.task, Fix(install=(f"{self._name}=={version}",)))

    def _gets_past(self, attempt: Attempt) -> bool:
        """Return whether the command passed, or failed in another way."""
        return not attempt.trial.run.timed_out and self.task.ends_differently(attempt.trial)

    def _choose_far_end(self, near: Version) -> Version | None:
        """Step 1."""
        task = self.task
        far = self._furthest(near)
        if far is None or far == near:
            return None
        if task.keeps_bounds:
            far = self._within_bounds(near, far)
        if far is None:
            return None
        is_mere_suspect = task.candidate.cost >= costs.FIRST_MERE_SUSPECT
        if is_mere_suspect and not task.was_put_off and _series(far) == _series(near):
            self.requeue(replace(task, cost=task.cost + costs.DELAY_SAME_SERIES, was_put_off=True))
            return None
        return far

    def _furthest(self, near: Version) -> Version | None:
        if self.task.candidate.kind is CandidateKind.NEWER:
            return self.releases.newest(self._name, f">{near}")
        # Releases of that time may have no wheel for this Python. Then take the oldest that has one.
        return self._of_an_earlier_time(near) or self.releases.oldest(self._name, f"<{near}")

    def _of_an_earlier_time(self, near: Version) -> Version | None:
        """Return the newest release on the requirer's date, or else some years before the installed one."""
        candidate = self.task.candidate
        requirer_version = self.task.diagnosis.installed_version(candidate.requirer)
        if candidate.kind is CandidateKind.DATED and requirer_version:
            date = self.releases.date(candidate.requirer, requirer_version)
            if date:
                return self.releases.newest(self._name, before=date)
        date = self.releases.date(self._name, near)
        if date is None:
            return None
        return self.releases.newest(self._name, f"<{near}", before=date - _FURTHEST_BACK)

    def _within_bounds(self, near: Version, far: Version) -> Version | None:
        """Return the furthest release that other packages accept. The whole way is tried later."""
        task = self.task
        bounds = _bounds(task.diagnosis.case, self._name)
        if versions.satisfies(str(far), versions.specifier(bounds)):
            return far
        self.requeue(replace(task, cost=task.cost + costs.DELAY_OUT_OF_BOUNDS, keeps_bounds=False))
        if far < near:
            return self.releases.oldest(self._name, f">={far}", f"<{near}", bounds)
        return self.releases.newest(self._name, f">{near}", f"<={far}", bounds)

    def _turns_back(self, near: Version, far: Version) -> bool:
        """Return whether an earlier move took the package the other way. Its failure would come back."""
        goes_up = near < far
        for move in self.task.moves:
            if move.candidate.name != self._name:
                continue
            start = move.before.installed_version(self._name)
            if start is None:
                continue
            went_up = start < near
            if went_up != goes_up:
                return True
        return False

    def _split_at_series(self, near: Version, far: Version) -> tuple[Version, Version]:
        """Step 2. Return the new `near` and `far`."""
        previous = self.releases.before_series(self._name, near, far)
        if previous is None:
            return near, far
        attempt = self._try(previous)
        if attempt and self._gets_past(attempt):
            return near, previous
        return previous, far

    def _try_far_end(self, near: Version, far: Version) -> tuple[Version, Attempt | None]:
        """Step 3. Return the release that was tried last, and its attempt."""
        attempt = self._try(far)
        for _ in range(_MOST_SHORTER_STEPS):
            if attempt:
                break
            shorter = self.releases.between(self._name, near, far)
            if shorter is None:
                break
            far = shorter
            attempt = self._try(far)
        return far, attempt

    def _narrow(self, near: Version, far: Version, at_far: Attempt) -> Attempt:
        """Step 4."""
        while True:
            middle = self.releases.between(self._name, near, far)
            if middle is None:
                return at_far
            at_middle = self._try(middle)
            if at_middle and self._is_as_good(at_middle, at_far):
                far, at_far = middle, at_middle
            else:
                near = middle

    def _is_as_good(self, attempt: Attempt, at_far: Attempt) -> bool:
        """Once a release passes, a nearer one has to pass too. Until then, getting past is enough."""
        if attempt.trial.run.passed:
            return True
        return not at_far.trial.run.passed and self._gets_past(attempt)


def _series(version: Version) -> tuple[int, ...]:
    """Return the digits that change in a breaking release: 2 of 2.3.1, but 0.18 of 0.18.2."""
    if version.major == 0:
        return version.release[:2]
    return version.release[:1]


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
