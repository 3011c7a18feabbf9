"""List the changes that might fix a failure, the likeliest first. `costs` gives the order, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from itertools import pairwise

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.diagnosis import causes
from pinsmith.diagnosis.blame import Blame, BlameKind, Direction
from pinsmith.diagnosis.clues import imported_nearby, unique
from pinsmith.diagnosis.confirmation import package_to_add
from pinsmith.diagnosis.known_causes import Cause
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.repair import costs
from pinsmith.repair.looks.building import looks_for
from pinsmith.repair.looks.look import Look, LookKind
from pinsmith.repair.releases import Releases
from pinsmith.repair.runner import Run
from pinsmith.source.module_index import ModuleIndex

_MOST_REQUIREMENTS = 25  # of one package, to keep the queue short


class CandidateKind(Enum):
    """What a candidate does."""

    # These come with a `Fix`.
    KNOWN = auto()  # the fix of a rule, or of one of the gate's findings
    ADD = auto()
    REMOVE = auto()
    # For these, `leads` finds one release, without any trial.
    STATED = auto()  # the nearest release in the range that the error states
    FITTING_NEWER = auto()  # the nearest release that passes a look
    FITTING_OLDER = auto()
    PREVIOUS = auto()  # the release before the newest
    # For these, `bisection` finds a release by trials.
    DATED = auto()  # the package as it was when the requirer was released
    NEWER = auto()
    OLDER = auto()


LEAD_KINDS = (
    CandidateKind.STATED,
    CandidateKind.FITTING_NEWER,
    CandidateKind.FITTING_OLDER,
    CandidateKind.PREVIOUS,
)


@dataclass(frozen=True)
class Candidate:
    """One change that is worth trying."""

    cost: float
    kind: CandidateKind
    name: str = ""
    requirer: str = ""  # for DATED
    fix: Fix = field(default_factory=Fix)  # for KNOWN, ADD and REMOVE
    specifier: str = ""  # for STATED
    is_optional: bool = False  # an ADD that the requirer should work without, so the fault may be elsewhere


@dataclass(frozen=True)
class Diagnosis:
    """One failed run, and what might fix it."""

    module_index: ModuleIndex  # of the image in which it failed; its files last until the next trial
    run: Run
    blame: Blame | None
    candidates: tuple[Candidate, ...]
    looks: tuple[Look, ...] = ()

    @property
    def case(self) -> Case:
        """The image in which it failed."""
        return self.module_index.case

    def installed_version(self, name: str) -> Version | None:
        """Return a package's version in that image, without its build label."""
        package = self.case.snapshot.packages.get(name)
        return versions.version(package.public_version) if package else None

    def release_date(self, name: str, releases: Releases) -> datetime | None:
        """Return when the installed release of a package came out, if the index says."""
        version = self.installed_version(name)
        return releases.date(name, version) if version else None

    def looks_of(self, name: str, *kinds: LookKind) -> list[Look]:
        """Return the looks of these kinds at one package."""
        return [look for look in self.looks if look.package == name and look.kind in kinds]

    def request_looks(self, name: str) -> list[Look]:
        """Return the looks at one package that test for the very name in the error."""
        return [look for look in self.looks if look.package == name and look.is_about_request]


def diagnose(run: Run, module_index: ModuleIndex, allowed: Sequence[str]) -> Diagnosis:
    """Explain a failed run, and list its candidates. `allowed` holds the values of `--allow`."""
    case = module_index.case
    explanation = causes.explain_failure(run.failure, run.log, module_index, gate.check(case))
    blame = explanation.blame if run.failure else None
    if run.timed_out and not (blame and blame.is_loading):
        return Diagnosis(module_index, run, None, ())  # it may only be slow

    candidates = list(_known_fixes(explanation.causes))
    looks: tuple[Look, ...] = ()
    if blame and blame.is_about_packages:
        looks = looks_for(blame, module_index)
        for lead in _leads(blame, looks):
            # torch never moves, but the user should hear which torch would help.
            if _may_move(lead.name, case) or (lead.name == TORCH and lead.kind is not CandidateKind.PREVIOUS):
                candidates.append(lead)
        additions = list(_additions(blame, module_index, allowed))
        candidates += additions
        for guess in _guesses(blame, module_index, can_add=bool(additions)):
            if _may_move(guess.name, case):
                candidates.append(guess)
    return Diagnosis(module_index, run, blame, _cheapest_first(candidates), looks)


def _cheapest_first(candidates: list[Candidate]) -> tuple[Candidate, ...]:
    """Sort the candidates. One that was listed for two reasons keeps its lower cost."""
    distinct: dict[tuple[object, ...], Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.cost):
        distinct.setdefault((candidate.kind, candidate.name, candidate.requirer, candidate.fix), candidate)
    return tuple(distinct.values())


def _may_move(name: str, case: Case) -> bool:
    package = case.snapshot.packages.get(name)
    if package is None or name == TORCH or package.from_source_tree:
        return False
    return package.parsed_version is not None


def _known_fixes(known_causes: Sequence[Cause]) -> Iterator[Candidate]:
    for cause in known_causes:
        if cause.is_certain:
            for fix in cause.finding.fixes:
                cost = costs.KNOWN_FIX_WITH_VARIABLE if fix.env else costs.KNOWN_FIX
                yield Candidate(cost, CandidateKind.KNOWN, fix=fix)


def _additions(blame: Blame, module_index: ModuleIndex, allowed: Sequence[str]) -> Iterator[Candidate]:
    """Add only what is declared, well known or allowed: a guess could install a stranger's code."""
    names: list[str] = []
    if blame.kind is BlameKind.MISSING_MODULE or blame.missing_module is not None:
        names += allowed
    trusted = package_to_add(blame, module_index)
    if trusted:
        names.append(trusted)
    for name in names:
        if versions.name_in(name) not in module_index.packages:
            yield _addition(name, blame, module_index)


def _addition(name: str, blame: Blame, module_index: ModuleIndex) -> Candidate:
    """Add the package, within the range that the requirer declares for it."""
    requirer = module_index.packages.get(blame.requirer or "")
    lines = []
    if requirer and requirer.requires:
        lines = [line for line in requirer.requires if versions.name_in(line) == name]
    declared = versions.requirement(lines[0]) if len(lines) == 1 else None
    requirement = f"{name}{declared.specifier}" if declared else name
    is_extra = bool(lines) and all("extra" in line.partition(";")[2] for line in lines)
    fix = Fix(install=(requirement,))
    return Candidate(
        costs.ADD_MISSING, CandidateKind.ADD, name, fix=fix, is_optional=is_extra and blame.is_loading
    )


def _leads(blame: Blame, looks: Sequence[Look]) -> Iterator[Candidate]:
    """Yield the changes for which the error, or a look into a wheel, can give the exact release."""
    way = blame.way
    if way and way.specifier and blame.provider:
        cost = costs.STATED_VERSION if way.is_sure else costs.SUGGESTED_VERSION
        yield Candidate(cost, CandidateKind.STATED, blame.provider, specifier=way.specifier)

    for name in unique(look.package for look in looks if look.is_about_request):
        older, newer = _costs_of_fitting(name, blame)
        yield Candidate(older, CandidateKind.FITTING_OLDER, name)
        yield Candidate(newer, CandidateKind.FITTING_NEWER, name)
    if not blame.by_user:
        yield from _previous_releases(blame, looks)


def _costs_of_fitting(name: str, blame: Blame) -> tuple[float, float]:
    """Return the cost of an older release that fits, and that of a newer one."""
    if name == blame.provider:
        cost = costs.PROVIDER_THAT_FITS
        if blame.way is None:
            return cost, cost
        if blame.way.direction is Direction.OLDER:
            return cost, cost + costs.AGAINST_THE_WAY
        return cost + costs.AGAINST_THE_WAY, cost
    if name == blame.requirer or name in blame.callers:
        return costs.OLDER_REQUIRER_THAT_FITS, costs.NEWER_REQUIRER_THAT_FITS
    return costs.OTHER_THAT_FITS, costs.OTHER_THAT_FITS


def _previous_releases(blame: Blame, looks: Sequence[Look]) -> Iterator[Candidate]:
    is_refusing_user = len(blame.callers) == 1 and blame.is_deliberate and not blame.is_loading
    cost = costs.NEWER_REQUIRER if is_refusing_user else costs.BEFORE_NEWEST
    redefined = [look.package for look in looks if look.kind is LookKind.OTHER_DEFINITION]
    for name in unique([*blame.callers[:1], blame.provider, *redefined]):
        yield Candidate(cost, CandidateKind.PREVIOUS, name)


def _guesses(blame: Blame, module_index: ModuleIndex, can_add: bool) -> Iterator[Candidate]:
    """Yield the changes to installed packages that the blame suggests."""
    requirer, provider = blame.requirer or "", blame.provider or ""
    if blame.by_user or not blame.callers:
        yield Candidate(costs.ANY_PROVIDER_FOR_USER, CandidateKind.OLDER, provider)
        yield Candidate(costs.ANY_PROVIDER_FOR_USER, CandidateKind.NEWER, provider)
        return

    yield from _of_their_time(blame, module_index)
    if blame.kind is BlameKind.UNCLEAR and len(blame.callers) == 1 and blame.is_deliberate:
        return  # a lone package that raises on purpose is most likely refusing the user's input

    yield Candidate(costs.NEWER_REQUIRER, CandidateKind.NEWER, requirer)
    yield Candidate(costs.ANY_PROVIDER, CandidateKind.NEWER, provider)
    yield from _removals(blame, module_index)
    yield from _for_outer_callers(blame, module_index)
    if blame.kind is BlameKind.UNCLEAR:
        return  # an older release might only lack the check that is right to fail

    yield Candidate(costs.ANY_PROVIDER, CandidateKind.OLDER, provider)
    if can_add or _may_move(provider, module_index.case):
        yield Candidate(costs.OLDER_REQUIRER, CandidateKind.OLDER, requirer)
    else:
        yield Candidate(costs.OLDER_REQUIRER_AS_ONLY_WAY, CandidateKind.OLDER, requirer)


def _of_their_time(blame: Blame, module_index: ModuleIndex) -> Iterator[Candidate]:
    """Take each suspect back, or forward, to the day on which the package that uses it was released."""
    requirer, provider = blame.requirer or "", blame.provider or ""
    yield Candidate(costs.PROVIDER_OF_ITS_TIME, CandidateKind.DATED, provider, requirer)
    for name in blame.others:
        yield Candidate(costs.OTHER_PROVIDER_OF_ITS_TIME, CandidateKind.DATED, name, requirer)
    for callee, caller in pairwise(blame.callers):
        yield Candidate(costs.CALLEE_OF_ITS_TIME, CandidateKind.DATED, callee, caller)
    imported = imported_nearby(blame.raised, module_index)
    required = module_index.requirements(requirer)[:_MOST_REQUIREMENTS]
    for name in unique([*imported, *required]):
        if name not in (requirer, provider):
            yield Candidate(costs.DEPENDENCY_OF_ITS_TIME, CandidateKind.DATED, name, requirer)


def _for_outer_callers(blame: Blame, module_index: ModuleIndex) -> Iterator[Candidate]:
    provider = blame.provider or ""
    for caller in blame.callers:
        if caller not in blame.names:
            yield Candidate(costs.PROVIDER_OF_OUTER_CALLERS_TIME, CandidateKind.DATED, provider, caller)
            yield Candidate(costs.NEWER_OUTER_CALLER, CandidateKind.NEWER, caller)
        for name in module_index.requirements(caller)[:_MOST_REQUIREMENTS]:
            yield Candidate(costs.OUTER_DEPENDENCY_OF_ITS_TIME, CandidateKind.DATED, name, caller)


def _removals(blame: Blame, module_index: ModuleIndex) -> Iterator[Candidate]:
    """Remove a package that nothing requires, and that another imports only because it is there."""
    *inner_callers, called_by_user = blame.callers
    for name in unique([*inner_callers, blame.provider]):
        if name == called_by_user or name in module_index.case.closure or module_index.dependants(name):
            continue
        yield Candidate(costs.REMOVE_OPTIONAL, CandidateKind.REMOVE, name, fix=Fix(remove=(name,)))
