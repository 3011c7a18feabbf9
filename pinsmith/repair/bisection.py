"""Find the release of one package that gets past a failure and is nearest to the installed one.

`near` is a release that has the failure, and `far` is one that may not. `far` can be older or newer.

    installed                                    far end
        near ---- fails ----|---- gets past ---- far
                             ^ the answer

1. Choose the far end from the candidate's kind. Keep it within what other packages accept.
2. Look at its source. If that shows no change that matters, put the task off, or drop it.
3. If its plan is refused or large, bring it nearer, to the furthest release with a small plan.
4. With a strong clue, first try the last release before the installed series. Most breaks start a series.
5. Try the far end. If the failure stays, give up.
6. Try a release between the two, and move `near` or `far` to it, until they are neighbours.

A task that looks unlikely on the way goes back into the queue, at a higher cost.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.knowledge.rules import Fix
from pinsmith.repair import costs
from pinsmith.repair.candidates import CandidateKind
from pinsmith.repair.looks import finding, offers
from pinsmith.repair.looks.building import wanted_name
from pinsmith.repair.looks.look import LookKind
from pinsmith.repair.moves import Attempt, Task, combined
from pinsmith.repair.releases import Releases, series
from pinsmith.repair.sandbox import Sandbox
from pinsmith.repair.sizes import Size

_MOST_SHORTER_STEPS = 4
_MOST_REAL_NARROWINGS = 2  # on a real bench, each is a restart of the job


@dataclass(frozen=True)
class Bisection:
    """The search through one package's releases, for one task."""

    task: Task
    releases: Releases
    sandbox: Sandbox
    attempt: Callable[[Task, Fix], Attempt | None]  # gives None if the planner refuses the fix
    requeue: Callable[[Task], None]

    def run(self) -> Attempt | None:
        """Return the attempt with the nearest release that gets past the failure, or None."""
        task = self.task
        near = task.diagnosis.installed_version(self._name)
        if near is None:
            return None
        far = self._choose_far_end(near)
        if far is None or task.turns_back(far) or not self._is_worth_trying(far):
            return None
        far = self._within_reach(near, far)
        if far is None:
            return None

        if self._has_strong_clue:
            near, far = self._split_at_series(near, far)

        at_far = self._try(far)
        if at_far is None or not self._gets_past(at_far):
            return None
        if not at_far.trial.run.passed and not self._has_strong_clue and not task.is_retry:
            self.requeue(replace(task, cost=task.cost + costs.DELAY_WEAK_GUESS, is_retry=True))
            return None

        return self._narrow(near, far, at_far)

    @property
    def _name(self) -> str:
        return self.task.candidate.name

    @property
    def _has_strong_clue(self) -> bool:
        return self.task.candidate.cost <= costs.LAST_STRONG_CLUE

    def _size(self, version: Version) -> Size | None:
        return self.sandbox.size(combined(self.task.moves_with(self.task.fix_for(version))))

    def _is_in_reach(self, version: Version) -> bool:
        size = self._size(version)
        return size is not None and (size.is_small or not self.task.stays_small)

    def _try(self, version: Version) -> Attempt | None:
        """Return None if the release is not worth a trial."""
        if self._seems_to_lack_it(version) or not self._is_in_reach(version):
            return None
        return self.attempt(self.task, self.task.fix_for(version))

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
        if is_mere_suspect and not task.was_put_off and series(far) == series(near):
            self.requeue(replace(task, cost=task.cost + costs.DELAY_SAME_SERIES, was_put_off=True))
            return None
        return far

    def _furthest(self, near: Version) -> Version | None:
        candidate = self.task.candidate
        if candidate.kind is CandidateKind.DATED:
            date = self.task.diagnosis.release_date(candidate.requirer, self.releases)
            if date:
                # Releases of that time may have no wheel for this Python. Then take the oldest that has one.
                dated = self.releases.newest(self._name, before=date)
                return dated or self.releases.oldest(self._name, f"<{near}")
        return finding.far_end(self._name, near, candidate.kind is CandidateKind.NEWER, self.releases)

    def _within_bounds(self, near: Version, far: Version) -> Version | None:
        """Return the furthest release that other packages accept. The whole way is tried later."""
        task = self.task
        bounds = _bounds(replace(task.diagnosis.case, goal=self.sandbox.case.goal), self._name)
        if versions.satisfies(str(far), versions.specifier(bounds)):
            return far
        self.requeue(replace(task, cost=task.cost + costs.DELAY_OUT_OF_BOUNDS, keeps_bounds=False))
        if far < near:
            return self.releases.oldest(self._name, f">={far}", f"<{near}", bounds)
        return self.releases.newest(self._name, f">{near}", f"<={far}", bounds)

    def _is_worth_trying(self, far: Version) -> bool:
        """Step 2."""
        task = self.task
        if not task.heeds_looks:
            return True
        looks = task.diagnosis.request_looks(self._name)
        looks = looks or task.diagnosis.looks_of(self._name, LookKind.OTHER_PATH)
        if not finding.all_fail(looks, far, self.releases):
            return True
        if not self._cannot_have_it(far):
            self.requeue(replace(task, cost=task.cost + costs.DELAY_LOOKS_THE_SAME, heeds_looks=False))
        return False

    def _seems_to_lack_it(self, version: Version) -> bool:
        looks = self.task.diagnosis.looks_of(self._name, LookKind.OFFERS)
        return self.task.heeds_looks and finding.all_fail(looks, version, self.releases)

    def _cannot_have_it(self, version: Version) -> bool:
        """Return whether the release had to offer a name, and nothing in its wheel has that name."""
        diagnosis = self.task.diagnosis
        blame = diagnosis.blame
        if (
            blame is None
            or blame.provider != self._name
            or not diagnosis.looks_of(self._name, LookKind.OFFERS)
        ):
            return False
        contents = self.releases.contents(self._name, version)
        with suppress(OSError):
            if contents and not contents.is_large:
                return not offers.could_have(wanted_name(blame.request), contents)
        return False

    def _within_reach(self, near: Version, far: Version) -> Version | None:
        """Step 3. A large change is tried later."""
        task = self.task
        if self._is_in_reach(far):
            return far
        if self._size(far):
            self.requeue(replace(task, cost=task.cost + costs.DELAY_LARGE_GUESS, stays_small=False))
        elif self._has_strong_clue:
            self.sandbox.note_edit(self._name, far, is_seen=False)

        furthest = None
        for _ in range(_MOST_SHORTER_STEPS):
            middle = self.releases.between(self._name, near, far)
            if middle is None:
                break
            if self._is_in_reach(middle):
                near = furthest = middle
            else:
                far = middle
        return furthest

    def _split_at_series(self, near: Version, far: Version) -> tuple[Version, Version]:
        """Step 4. Return the new `near` and `far`."""
        previous = self.releases.before_series(self._name, near, far)
        if previous is None:
            return near, far
        attempt = self._try(previous)
        if attempt and self._gets_past(attempt):
            return near, previous
        return previous, far

    def _narrow(self, near: Version, far: Version, at_far: Attempt) -> Attempt:
        """Step 6."""
        trials_before = len(self.sandbox.trials)
        while not self._is_near_enough(at_far, len(self.sandbox.trials) - trials_before):
            middle = self.releases.between(self._name, near, far)
            if middle is None:
                break
            at_middle = self._try(middle)
            if at_middle and self._is_as_good(at_middle, at_far):
                far, at_far = middle, at_middle
            else:
                near = middle
        return at_far

    def _is_near_enough(self, at_far: Attempt, narrowings: int) -> bool:
        """On a real bench, a start that passes is the user's real run."""
        if not self.sandbox.bench.is_real:
            return False
        return at_far.trial.run.passed or narrowings >= _MOST_REAL_NARROWINGS

    def _is_as_good(self, attempt: Attempt, at_far: Attempt) -> bool:
        """Once a release passes, a nearer one has to pass too. Until then, getting past is enough."""
        if attempt.trial.run.passed:
            return True
        return not at_far.trial.run.passed and self._gets_past(attempt)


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
