"""`fix --good`: the command passed in an earlier image, or on an earlier day. Find what has broken it.

No failure is read, so any counts: an assert of the user's, a crash or a hang.

1. Run the command. It must fail.
2. List the differences from the good image, but for torch's. With all of them taken back, it must pass.
   First come the likely ones. If those are not enough, add the rest.
3. Run it once more as it is. If it passes now, no version is to blame.
4. Halve the differences, down to those that matter.
5. For each of those, halve the releases between the good one and the installed one.
"""

from __future__ import annotations

import os
import re
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from pinsmith.base import versions
from pinsmith.base.advice import Prose
from pinsmith.base.bisection import fewest, most
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.catalog import Catalog
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.repair.model import Budget, Evidence, NoRepair, Repair
from pinsmith.repair.trials import BudgetSpent, Trial, Trials
from pinsmith.session.context import Context, read_saved
from pinsmith.session.options import Options

_MOST_OTHERS = 40  # packages to add or remove; with more, the good list is of another kind of image


@dataclass(frozen=True)
class _Difference:
    """How to take one package back."""

    name: str
    versions: str | None  # None removes it


def read_good(text: str, options: Options) -> Snapshot | date:
    """Read the value of `--good`: a day, or any file that `--from` takes."""
    if not text:
        raise BadInput("--good needs a day or a file", "Write a day as 2026-04-25.")
    if os.path.exists(text) or not re.fullmatch(r"[\d/.-]+", text):
        return read_saved(text, options)
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise BadInput(f"--good {text} is no day and no file", "Write a day as 2026-04-25.") from None


def find_last_good(
    context: Context,
    index_session: IndexSession,
    evidence: Evidence,
    budget: Budget,
    progress: Progress,
    good: Snapshot | date,
) -> Repair | NoRepair:
    """Follow the steps at the top of this file. The image stays as it is."""
    trials = Trials(context, index_session, evidence, budget, progress)
    with progress.working("Running the command"):
        first = trials.run_unchanged()
    if first.passed:
        return NoRepair("the command passes already", passes=True)
    progress.tell(f"It {first}")

    search = _GoodSearch(trials, index_session.catalog, good, progress)
    note = ""
    try:
        given_up = search.run(hangs=first.timed_out)
    except BudgetSpent as spent:
        note = f"The budget of {spent} ran out, so a smaller change may work too."
        given_up = None
        if search.best is None:
            given_up = search.no_repair(f"the budget of {spent} ran out", "Raise --max-trials or --max-time.")
    if given_up:
        return given_up
    assert search.best
    repair = trials.as_repair(search.best, f"the command {first}")
    return replace(repair, note=note or " ".join(search.first_bad))


class _GoodSearch:
    def __init__(self, trials: Trials, catalog: Catalog, good: Snapshot | date, progress: Progress) -> None:
        self._trials = trials
        self._case = trials.case
        self._catalog = catalog
        self._good = good
        self._title = good.isoformat() if isinstance(good, date) else good.origin
        self._progress = progress
        self.best: Trial | None = None  # the last trial that passed, which is the smallest
        self.first_bad: list[str] = []  # a sentence for each release that broke the command

    def run(self, hangs: bool) -> NoRepair | None:
        """Steps 2 to 5. Return None if `best` is the repair."""
        differences: list[_Difference] = []
        for is_likely in (True, False):
            more = self._differences(is_likely)
            differences = self._with_a_plan(differences, more)
            began = time.monotonic()
            if more and differences and self._passes(differences):
                break
        else:
            return self._fails_there_too(differences)
        if hangs:  # a run that takes many times as long as the good one will not end
            timeout = min(self._trials.budget.timeout, int(5 * (time.monotonic() - began)) + 10)
            self._trials.budget = replace(self._trials.budget, timeout=timeout)

        with self._progress.working("Running the command once more as it is"):
            if self._trials.run_unchanged().passed:
                reason = "the command passed the second time with no change, so no version is to blame"
                return self.no_repair(reason, "Look for a cause in its input, the network or chance.")

        needed = fewest(differences, self._passes)
        needed = self._without_followers(needed, differences)
        for number in range(len(needed)):
            needed[number] = self._last_good(needed, number)
        self._passes(needed)
        return None

    def no_repair(self, reason: str, hint: Prose) -> NoRepair:
        """Give up, with the trials that were made."""
        trials = self._trials
        return NoRepair(reason, hint, trials=tuple(trials.made), refusals=tuple(trials.refusals.items()))

    def _passes(self, differences: Sequence[_Difference]) -> bool:
        trial = self._trials.attempt(_as_fix(differences))
        if trial is None or not trial.run.passed:
            return False
        self.best = trial
        return True

    def _differences(self, is_likely: bool) -> list[_Difference]:
        case = self._case
        movable = _movable(case)
        if isinstance(self._good, date):
            of_job = [package for package in movable if (package.name in case.closure) == is_likely]
            return _released_since(self._good, of_job, self._catalog)
        if is_likely:
            return _other_versions(self._good, movable)
        return _other_packages(self._good, movable, case)

    def _with_a_plan(self, taken: list[_Difference], more: list[_Difference]) -> list[_Difference]:
        """Add as many as can be installed together. The kept torch or the user's pins may rule some out."""
        reasons: dict[_Difference, str] = {}  # the last refusal that ends in one is about that one alone

        def has_plan(chosen: list[_Difference]) -> bool:
            if self._trials.plan(_as_fix(chosen)):
                return True
            reasons[chosen[-1]] = self._trials.refusals[_as_fix(chosen)]
            return False

        taken = most(taken, more, has_plan)
        for difference in more:
            if difference not in taken:
                self._progress.tell(f"Leaving {difference.name} as it is: {reasons[difference]}")
        return taken

    def _without_followers(
        self, needed: list[_Difference], differences: list[_Difference]
    ) -> list[_Difference]:
        """A package may seem to matter only because the real cause has to move with it."""
        plan = self._trials.plan(_as_fix(needed))
        assert plan
        moved = {change.name for change in plan.changes}
        for other in differences:
            if other.name not in moved or other in needed:
                continue
            alone = self._trials.plan(_as_fix([other]))
            if alone and len(alone.changes) < len(plan.changes) and self._passes([other]):
                return self._without_followers([other], differences)
        return needed

    def _last_good(self, needed: list[_Difference], number: int) -> _Difference:
        """Step 5, for one of the differences."""
        name = needed[number].name
        plan = self._trials.plan(_as_fix(needed))
        assert plan
        good, bad = plan.predicted.packages.get(name), plan.before.packages.get(name)
        if not (good and good.parsed_version and bad and bad.parsed_version):
            return needed[number]
        low, high = sorted([good.parsed_version, bad.parsed_version])
        between = [str(each.version) for each in self._catalog.installable(name) if low < each.version < high]
        if good.parsed_version > bad.parsed_version:
            between.reverse()

        def with_release(version: str) -> list[_Difference]:
            return [*needed[:number], _Difference(name, f"=={version}"), *needed[number + 1 :]]

        count = bisect_left(between, True, key=lambda version: not self._passes(with_release(version)))
        releases = [good.public_version, *between, bad.public_version]
        if count == len(between) or self._trials.plan(_as_fix(with_release(between[count]))):
            self.first_bad.append(
                f"It passes with {name} {releases[count]}, and fails with {releases[count + 1]}."
            )
        return _Difference(name, f"=={releases[count]}")

    def _fails_there_too(self, differences: list[_Difference]) -> NoRepair:
        hint = "Give an earlier day or list. If none passes, look at your code, its input and the machine."
        good, torch = self._good, self._case.snapshot.packages.get(TORCH)
        old_torch = None if isinstance(good, date) else good.packages.get(TORCH)
        if torch and old_torch and old_torch.public_version != torch.public_version:
            hint = f"It had {old_torch}, and pinsmith keeps {torch}. Try that torch in a new environment."
        if not differences:
            return self.no_repair(f"no package that may change differs from {self._title}", hint)
        names = listed([difference.name for difference in differences])
        count = counted(len(differences), "package")
        return self.no_repair(f"the command also fails with {count} as of {self._title} ({names})", hint)


def _as_fix(differences: Sequence[_Difference]) -> Fix:
    install = sorted(each.name + each.versions for each in differences if each.versions is not None)
    return Fix(tuple(install), tuple(sorted(each.name for each in differences if each.versions is None)))


def _movable(case: Case) -> list[Package]:
    """The installed packages that may go back: first what the job asks for, then what that needs."""
    kept = {*case.graph.pinned_by(TORCH), *case.knowledge.torch.family}
    roots = {name for name, _ in case.roots}
    packages = [each for each in case.snapshot.packages.values() if each.name not in kept]
    packages.sort(key=lambda each: (each.name not in roots, each.name not in case.closure))
    return [each for each in packages if each.parsed_version and not each.from_source_tree]


def _released_since(day: date, packages: list[Package], catalog: Catalog) -> list[_Difference]:
    """A cap and not a pin, since the newest releases of one day need not fit together."""
    catalog.fetch(package.name for package in packages)
    differences = []
    for package in packages:
        then = [each.version for each in catalog.installable(package.name) if each.day and each.day <= day]
        since = [each.version for each in catalog.releases(package.name) or () if each.day and each.day > day]
        older = [version for version in then if versions.within(package.version, f">{version}")]
        is_new = versions.version(package.public_version) in since or older == then
        if older and is_new:
            differences.append(_Difference(package.name, f"<={older[-1]}"))
    return differences


def _other_versions(good: Snapshot, packages: list[Package]) -> list[_Difference]:
    differences = []
    for package in packages:
        old = good.packages.get(package.name)
        if old and old.parsed_version and not versions.within(package.version, f"=={old.public_version}"):
            differences.append(_Difference(package.name, f"=={old.public_version}"))
    return differences


def _other_packages(good: Snapshot, packages: list[Package], case: Case) -> list[_Difference]:
    """The packages that have gone since, and those that have come, if the list is whole enough to tell."""
    installed = case.snapshot.packages
    gone = []
    for name, old in good.packages.items():
        if (
            name not in installed
            and name not in case.knowledge.torch.family
            and old.parsed_version
            and not old.url
        ):
            gone.append(_Difference(name, f"=={old.public_version}"))
    new = [
        _Difference(each.name, None) for each in packages if each.name not in {*good.packages, *case.closure}
    ]
    if good.is_partial or len(new) > min(_MOST_OTHERS, len(good.packages)):
        new = []
    if len(gone) > _MOST_OTHERS:
        gone = []
    return [*gone, *new]
