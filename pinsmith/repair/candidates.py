"""The changes that might cure a failure, the likeliest first.

A *lead* is one exact change, found with no trial. A *guess* is a stretch of releases, which trials narrow.
"Of its time" means the release that was the newest on the day that the package which uses it came out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import partial
from itertools import pairwise

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.diagnosis.blame import Blame, BlameKind, Direction
from pinsmith.diagnosis.clues import imported_nearby, unique
from pinsmith.diagnosis.confirmation import package_to_add
from pinsmith.diagnosis.known_causes import Support
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.repair import source_tests
from pinsmith.repair.diagnosis import Diagnosis
from pinsmith.repair.releases import Releases, series

_MOST_REQUIREMENTS = 25  # of one package, to keep the queue short


class Rank(IntEnum):
    """The order in which changes are tried. Up to FITTING, each is evidence of a version fight."""

    KNOWN = auto()  # a rule, a finding of the gate, or the repair of the last time
    MISSING = auto()  # add the package that is missing
    STATED = auto()  # the version that the error or a saved file states
    FITTING = auto()  # the nearest release whose source has the name, or does not ask for it
    SECOND_BEST = auto()  # the same, the less likely way; the release before a broken newest one
    OF_ITS_TIME = auto()  # the provider that the requirer's authors most likely tested with; a large lead
    SUSPECT = auto()  # other releases of the packages near the error
    FAR_SUSPECT = auto()  # remove an optional package; other releases of packages further away
    LAST_RESORT = auto()  # a guess that its source or its size speaks against; a heavy addition


@dataclass(frozen=True)
class Candidate:
    """A lead if it has `find`, and otherwise a guess."""

    rank: Rank
    name: str = ""
    find: Callable[[], Fix | None] | None = None
    far_end: Callable[[], Version | None] = lambda: None
    is_evidence: bool = False  # a start of the job may be spent on it, even if it goes back
    is_hint: bool = False  # a newer release that only source or dates point at


@dataclass(frozen=True)
class Move:
    """One change, and the failure that it was made for."""

    candidate: Candidate
    fix: Fix
    before: Diagnosis


def candidates(diagnosis: Diagnosis, releases: Releases, allowed: Sequence[str]) -> list[Candidate]:
    """List the candidates. The index is asked about one only when its turn comes."""
    found = list(_known(diagnosis, releases))
    blame = diagnosis.blame
    if blame is None or not blame.is_about_packages:
        return found
    lister = _Lister(diagnosis, blame, releases)
    found += lister.additions(allowed)
    for candidate in (*lister.leads(), *lister.guesses(), *lister.hints()):
        if may_move(candidate.name, diagnosis):
            found.append(candidate)
    return found


def may_move(name: str, diagnosis: Diagnosis) -> bool:
    """Return whether a repair may put another release in the place of this package."""
    package = diagnosis.case.snapshot.packages.get(name)
    if package is None or name == TORCH or package.from_source_tree:
        return False
    return package.parsed_version is not None


def ready(rank: Rank, fix: Fix, name: str = "") -> Candidate:
    """Return the lead for a fix that is there already."""
    return Candidate(rank, name, lambda: fix, is_evidence=rank <= Rank.FITTING)


def pinned(name: str, version: Version | None) -> Fix | None:
    """Return the fix that puts a package at a version."""
    return Fix(install=(f"{name}=={version}",)) if version else None


def fitting_release(
    name: str, direction: Direction, diagnosis: Diagnosis, releases: Releases
) -> Version | None:
    """Return the nearest release that passes a source test. A name is sought in every wheel."""
    tests, installed = diagnosis.tests_of(name), diagnosis.installed(name)
    if not tests or installed is None:
        return None
    listing = releases.recent if tests[0].is_of_asker else releases.beyond
    return source_tests.nearest(tests, listing(name, installed, direction), releases)


def _known(diagnosis: Diagnosis, releases: Releases) -> Iterator[Candidate]:
    """Yield the fixes of the causes. A variable has to stay set for ever, so a package goes first."""
    touched = diagnosis.blame.touched if diagnosis.blame else set()
    for cause in diagnosis.causes:
        finding = cause.finding
        fits = cause.support is Support.NEARBY and not cause.blame and touched.issuperset(finding.subjects)
        if cause.is_certain or (fits and not diagnosis.is_of_input):
            for fix in sorted(finding.fixes, key=lambda fix: bool(fix.env)):
                yield Candidate(
                    Rank.KNOWN, find=partial(_nearest, fix, diagnosis, releases), is_evidence=True
                )
                yield ready(Rank.KNOWN, fix)


def _nearest(fix: Fix, diagnosis: Diagnosis, releases: Releases) -> Fix:
    """Pin each range. A resolver takes its newest release, and for `>=2.15` that is the largest change."""
    pins = []
    for requirement in fix.install:
        name, parsed = versions.name_in(requirement), versions.requirement(requirement)
        version = None
        if parsed and not parsed.extras and not parsed.url:
            version = _nearest_in(name, str(parsed.specifier), diagnosis, releases)
        pins.append(f"{name}=={version}" if version else requirement)
    return replace(fix, install=tuple(pins))


def _nearest_in(name: str, wanted: str, diagnosis: Diagnosis, releases: Releases) -> Version | None:
    installed, specifier = diagnosis.installed(name), versions.specifier(wanted)
    if installed is None or installed in specifier:
        return None
    for direction in (Direction.NEWER, Direction.OLDER):
        for version in releases.beyond(name, installed, direction):
            if version in specifier:
                return version
    return None


class _Lister:
    """Lists the candidates that blame suggests."""

    def __init__(self, diagnosis: Diagnosis, blame: Blame, releases: Releases) -> None:
        self._diagnosis, self._blame, self._releases = diagnosis, blame, releases
        self._index = diagnosis.module_index
        self._requirer, self._provider = blame.requirer or "", blame.provider or ""

    def additions(self, allowed: Sequence[str]) -> Iterator[Candidate]:
        """Add only what is declared, well known or allowed: a guess could install a stranger's code."""
        blame, case = self._blame, self._index.case
        sibling = case.knowledge.siblings.supplying(str(blame.request), case.snapshot.packages)
        if sibling:
            yield ready(Rank.KNOWN, sibling)
        is_missing = blame.kind is BlameKind.MISSING_MODULE or blame.missing_module is not None
        for name in unique([*(allowed if is_missing else ()), package_to_add(blame, self._index)]):
            if versions.name_in(name) not in self._index.packages:
                yield ready(Rank.MISSING, Fix(install=(self._as_declared(name),)), name)

    def leads(self) -> Iterator[Candidate]:
        """Yield the releases that the error, a saved file or the source of wheels give exactly."""
        blame, way = self._blame, self._blame.way
        if way and way.specifier:
            find = partial(_nearest_in, self._provider, way.specifier, self._diagnosis, self._releases)
            is_stated = way.is_sure or bool(self._diagnosis.tests)
            yield self._lead(Rank.STATED, self._provider, find, is_evidence=is_stated)
        for cause in self._diagnosis.causes:
            if cause.support is Support.SAVED_FILE:
                find_fix = partial(_nearest, cause.finding.fixes[0], self._diagnosis, self._releases)
                yield Candidate(Rank.STATED, cause.finding.subjects[0], find_fix, is_evidence=True)

        tested = unique(test.package for test in self._diagnosis.tests)
        for name in sorted(tested, key=lambda name: name != self._provider):
            yield from self._fitting(name)
        if not blame.by_user:
            for name in unique([*blame.callers[:1], self._provider, *blame.others[:2]]):
                yield self._lead(Rank.SECOND_BEST, name, partial(self._before_newest, name))

    def guesses(self) -> Iterator[Candidate]:
        """Yield the other releases of the suspects."""
        blame, requirer, provider = self._blame, self._requirer, self._provider
        if blame.by_user or not blame.callers:
            for direction in Direction:
                yield self._to_the_end(Rank.OF_ITS_TIME, provider, direction)
            return
        for name in unique([provider, *blame.others]):
            yield self._dated(Rank.OF_ITS_TIME, name, requirer)
        yield self._to_the_end(Rank.SUSPECT, requirer, Direction.NEWER)
        can_only_go_back = not may_move(provider, self._diagnosis) and not blame.missing_module
        yield self._to_the_end(
            Rank.SUSPECT if can_only_go_back else Rank.FAR_SUSPECT, requirer, Direction.OLDER
        )
        for callee, caller in pairwise(blame.callers):
            yield self._dated(Rank.SUSPECT, callee, caller)
        for direction in Direction:
            yield self._to_the_end(Rank.SUSPECT, provider, direction)

        # What the requirer only imports or requires. Those with a breaking release since go first.
        for name in unique([*imported_nearby(blame.raised, self._index), *self._required_by(requirer)]):
            yield Candidate(Rank.SUSPECT, name, far_end=partial(self._of_other_series, name, requirer))
            yield self._dated(Rank.FAR_SUSPECT, name, requirer)
        yield from self._removals()
        for caller in blame.callers:
            yield self._to_the_end(Rank.FAR_SUSPECT, caller, Direction.NEWER)
            for name in unique([provider, *self._required_by(caller)]):
                yield self._dated(Rank.FAR_SUSPECT, name, caller)

    def hints(self) -> Iterator[Candidate]:
        """Yield the newer releases that dates or source point at. They need no evidence of a fight."""
        blame = self._blame
        if self._diagnosis.is_of_input:
            return
        pairs = [(self._provider, self._requirer), *pairwise(blame.callers)]
        pairs += [(name, blame.callers[0]) for name in blame.others]
        for name, user in pairs:
            yield self._hint(name, partial(self._newer_of_its_time, name, user))
        for name in reversed(blame.callers):
            yield self._hint(name, partial(self._for_saved_files, name))
        for name in blame.callers:
            yield self._hint(name, partial(self._with_other_statement, name))

    def _lead(
        self, rank: Rank, name: str, find: Callable[[], Version | None], is_evidence: bool = False
    ) -> Candidate:
        return Candidate(rank, name, lambda: pinned(name, find()), is_evidence=is_evidence)

    def _hint(self, name: str, find: Callable[[], Version | None]) -> Candidate:
        return replace(self._lead(Rank.SUSPECT, name, find), is_hint=True)

    def _dated(self, rank: Rank, name: str, user: str) -> Candidate:
        return Candidate(rank, name, far_end=partial(self._of_its_time, name, user))

    def _to_the_end(self, rank: Rank, name: str, direction: Direction) -> Candidate:
        def far_end() -> Version | None:
            ordered = self._releases.recent(name, self._installed(name), direction)
            return ordered[-1] if ordered else None

        return Candidate(rank, name, far_end=far_end)

    def _fitting(self, name: str) -> Iterator[Candidate]:
        """The provider goes the likelier way first. Any other goes forward first: it may have caught up."""
        blame, is_provider = self._blame, name == self._provider
        # An object that lacks a name may be a wrong argument, which an older release does not notice.
        is_of_object = blame.kind is BlameKind.MISSING_NAME and not (blame.request and blame.request.module)

        def find(is_likelier: bool) -> Version | None:
            direction = self._likelier_direction() if is_provider else Direction.NEWER
            direction = direction if is_likelier else direction.opposite
            return fitting_release(name, direction, self._diagnosis, self._releases)

        yield self._lead(Rank.FITTING, name, partial(find, True), is_evidence=True)
        yield self._lead(
            Rank.SECOND_BEST, name, partial(find, False), is_evidence=is_provider or not is_of_object
        )

    def _likelier_direction(self) -> Direction:
        """A requirer that is younger than its provider most likely wants a newer one."""
        if self._blame.way:
            return self._blame.way.direction
        asked = self._diagnosis.date_of(self._requirer, self._releases)
        provided = self._diagnosis.date_of(self._provider, self._releases)
        return Direction.NEWER if asked and provided and asked > provided else Direction.OLDER

    def _removals(self) -> Iterator[Candidate]:
        """Remove a package that nothing requires, and that another imports only because it is there."""
        *inner_callers, called_by_user = self._blame.callers
        for name in unique([*inner_callers, self._provider]):
            is_needed = name == called_by_user or name in self._index.case.closure
            if self._blame.is_loading and not is_needed and not self._index.dependants(name):
                yield ready(Rank.FAR_SUSPECT, Fix(remove=(name,)), name)

    def _as_declared(self, name: str) -> str:
        """Return the requirement, with the range that the requirer declares for it."""
        requirer = self._index.packages.get(self._requirer)
        lines = [line for line in (requirer and requirer.requires) or () if versions.name_in(line) == name]
        declared = versions.requirement(lines[0]) if len(lines) == 1 else None
        return f"{name}{declared.specifier}" if declared else name

    def _required_by(self, name: str) -> list[str]:
        return self._index.requirements(name)[:_MOST_REQUIREMENTS]

    def _installed(self, name: str) -> Version:
        installed = self._diagnosis.installed(name)
        assert installed is not None  # `may_move` has let it through
        return installed

    def _before_newest(self, name: str) -> Version | None:
        """Return the release before the newest, if the newest is installed and may simply be broken."""
        releases, installed = self._releases, self._installed(name)
        older = releases.beyond(name, installed, Direction.OLDER)
        if not older or releases.beyond(name, installed, Direction.NEWER):
            return None
        spots = [spot for spot in self._diagnosis.spots[:1] if spot.package == name]
        if spots and source_tests.lacks_statement(spots).passes(older[0], releases):
            return older[0]
        if source_tests.all_fail(self._diagnosis.tests_of(name), older[0], releases):
            return None
        own_date = releases.date(name, installed)
        for caller in self._blame.callers:
            date = self._diagnosis.date_of(caller, releases)
            if own_date and date and date > own_date:
                return None  # that one was tested with it
        return older[0]

    def _of_its_time(self, name: str, user: str) -> Version | None:
        day = self._diagnosis.date_of(user, self._releases)
        if name == user:
            return None
        older = self._releases.recent(name, self._installed(name), Direction.OLDER)
        # With no date, or no wheel of that time for this Python, go as far back as a guess may.
        return (self._releases.of_day(name, day) if day else None) or (older[-1] if older else None)

    def _of_other_series(self, name: str, user: str) -> Version | None:
        version = self._of_its_time(name, user)
        return version if version and series(version) != series(self._installed(name)) else None

    def _newer_of_its_time(self, name: str, user: str) -> Version | None:
        """Return it only if its code in the traceback is different too."""
        version, spots = self._of_its_time(name, user), self._diagnosis.spots_of(name)
        if version is None or version <= self._installed(name):
            return None
        if spots and source_tests.lacks_statement(spots).passes(version, self._releases) is False:
            return None
        return version

    def _for_saved_files(self, name: str) -> Version | None:
        """A file may have come from any release up to its own day. Stay within the major version."""
        installed, files = self._installed(name), self._diagnosis.saved_files
        if not files or any(name in file.writers for file in files):
            return None
        newest = self._releases.of_day(name, max(file.modified for file in files)) or installed
        newer = self._releases.beyond(name, installed, Direction.NEWER)
        same_major = [version for version in newer if version <= newest and version.major == installed.major]
        return same_major[-1] if same_major else None

    def _with_other_statement(self, name: str) -> Version | None:
        spots = self._diagnosis.spots_of(name)[:1]
        if not spots:
            return None
        newer = self._releases.beyond(name, self._installed(name), Direction.NEWER)
        return source_tests.nearest([source_tests.lacks_statement(spots)], newer, self._releases)
