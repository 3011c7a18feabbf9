"""Resolve the job of one draft. pinsmith chooses the builds of the torch family, and uv does the rest.

1. Choose torch, and each companion that is installed or known to be needed. uv must keep them as given.
2. If the image already meets the request, stop. No index is asked.
3. Let uv resolve, with as few changes as can be found (see `proven` and `bystanders`).
4. If uv brought in torch or a companion that step 1 did not know of, note it and go back to step 1.
5. If uv took a companion in a build that does not suit torch, choose its build and go back to step 1.
6. If PyTorch's index gives no such build, keep the installed one, and go back to step 1.

A package such as flash-attn gets its maker's wheel in step 1 (see `build_search`).

Each repeat adds to what is known about the family, which is small. So the loop ends.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Resolution, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed, Unsatisfiable
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import requests
from pinsmith.planner.build_search import Prebuilt, TorchChoice
from pinsmith.planner.bystanders import must_change
from pinsmith.planner.collision import Collision
from pinsmith.planner.fewest_changes import is_same
from pinsmith.planner.newest import Newest
from pinsmith.planner.proven import Preference
from pinsmith.planner.torch_family import TorchFamily


@dataclass(frozen=True)
class ResolvedJob:
    """The last request to uv, and its answer."""

    request: ResolveRequest
    torch_choices: dict[str, TorchChoice]
    resolution: Resolution  # empty if the image already meets the request
    notes: tuple[str, ...] = ()
    index_failure: OperationFailed | None = None  # of PyTorch's index, when it was asked for a companion


class JobResolver:
    """Resolves the job of one case, once for each draft."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._index_session = index_session
        self._family = TorchFamily(case, index_session)
        self._prebuilt = Prebuilt(case, index_session)
        self._newest = Newest(case, index_session)
        self._preference = Preference(case, index_session)

    def resolve(
        self, requirements: Sequence[Requirement], removed: frozenset[str], reinstall: frozenset[str]
    ) -> ResolvedJob:
        """Follow the steps at the top of this file. Raise NoPlan if there is no resolution."""
        case = self._case
        needed = {requirement.name for requirement in requirements}
        uv_torch: str | None = None  # the version that uv took, when it brought torch in
        other_builds: dict[str, TorchChoice] = {}
        while True:
            if self._prebuilt.among(needed):
                needed.add(TORCH)  # their source releases cannot say that they need it
            with ThreadPoolExecutor(1) as pool:  # both wait for an index
                pool.submit(self._newest.prefetch, requirements)
                choices = self._family.choose(needed, reinstall, uv_torch) | other_builds
            choices = self._with_prebuilt(choices, needed, requirements, removed)
            request = requests.build_request(case, requirements, choices, removed)

            replaced = {name for name, choice in choices.items() if choice.pin}
            wants_change = bool(reinstall) or self._preference.wants_newer
            if replaced <= removed and not wants_change and _is_met(case, request):
                return ResolvedJob(request, choices, {})

            # Bootstrap packages alone are no reason to change an image, so they are added only here.
            request = self._newest.prepared(request.plus(requirements=_bootstrap_requirements(case)))
            job = self._resolve_with_stubs(request, choices, removed | replaced)

            family = (case.knowledge.torch.family & job.resolution.keys()).union(self._to_build(job))
            unchosen = family - choices.keys()
            is_first_torch = TORCH in unchosen and not uv_torch
            if TORCH in unchosen:
                uv_torch = job.resolution[TORCH].version
            if is_first_torch or not unchosen <= needed:
                needed |= unchosen
                continue

            job, better_builds = self._better_builds(job, reinstall)
            better_builds = better_builds or self._installed_builds(job, requirements, removed, reinstall)
            if not better_builds:
                return self._with_build_notes(job)
            other_builds |= better_builds

    def _to_build(self, job: ResolvedJob) -> list[str]:
        """Name the packages that uv took as source, although their makers publish wheels."""
        return self._prebuilt.among([name for name, pin in job.resolution.items() if pin.needs_build])

    def _better_builds(
        self, job: ResolvedJob, reinstall: frozenset[str]
    ) -> tuple[ResolvedJob, dict[str, TorchChoice]]:
        """Step 5. If PyTorch's index fails, the job remembers that, since the plan may do without it."""
        try:
            return job, self._family.better_builds(job.resolution, job.torch_choices, reinstall)
        except OperationFailed as failure:
            return replace(job, index_failure=failure), {}

    def _with_prebuilt(
        self,
        choices: dict[str, TorchChoice],
        needed: set[str],
        requirements: Sequence[Requirement],
        removed: frozenset[str],
    ) -> dict[str, TorchChoice]:
        """Add the first of each maker's wheels with which the job still resolves."""
        for name in self._prebuilt.among(needed - removed) if TORCH in choices else ():
            for choice in self._prebuilt.choices(name, choices[TORCH], requirements):
                request = requests.build_request(self._case, requirements, choices | {name: choice}, removed)
                if self._index_session.resolver.is_satisfiable(request):
                    choices = choices | {name: choice}
                    break
        return choices

    def _with_build_notes(self, job: ResolvedJob) -> ResolvedJob:
        """Say which index failed, and why a package gets no wheel of its maker's."""
        torch, installed = job.torch_choices.get(TORCH), self._case.snapshot.packages
        notes = [f"{job.index_failure.message}."] if job.index_failure else []
        for name in self._to_build(job):
            if name not in job.request.held_names and not is_same(installed.get(name), job.resolution[name]):
                notes.append(self._prebuilt.why_none(name, torch.package if torch else None))
                failure = self._index_session.resolver.unreadable.get(str(job.resolution[name]))
                if failure and self._index_session.resolver.may_build:
                    raise BuildFailed(failure.message, f"{failure.hint} {notes[-1]}")
        return replace(job, notes=(*job.notes, *notes))

    def _installed_builds(
        self,
        job: ResolvedJob,
        requirements: Sequence[Requirement],
        removed: frozenset[str],
        reinstall: frozenset[str],
    ) -> dict[str, TorchChoice]:
        """Step 6. Return nothing if that would take a package that was asked for to an old release."""
        kept = self._family.installed_builds(job.resolution, job.torch_choices, reinstall)
        if not kept:
            return {}
        request = requests.build_request(self._case, requirements, job.torch_choices | kept, removed)
        trial = self._index_session.resolver.try_resolve(self._newest.prepared(request))
        if trial is None:
            return {}
        for name in self._newest.wanted(request).keys() & trial.keys() & job.resolution.keys():
            if self._newest.is_behind(name, trial[name].version, job.resolution[name].version):
                return {}
        return kept

    def _resolve_with_stubs(
        self, request: ResolveRequest, choices: dict[str, TorchChoice], leaving: frozenset[str]
    ) -> ResolvedJob:
        """Resolve, and again if uv passed over a listed version only because the index lacks it."""
        case, installed = self._case, self._case.snapshot.packages
        decided = must_change(case, request) | request.held_names
        while True:
            try:
                job = self._resolve_within_tested(request, choices, leaving)
            except Collision as collision:
                if _add_stubs(case, collision.error.mentions - decided, self._index_session):
                    continue
                raise
            changed = {name for name, pin in job.resolution.items() if not is_same(installed.get(name), pin)}
            if not _add_stubs(case, changed - decided, self._index_session):
                return job

    def _resolve_within_tested(
        self, request: ResolveRequest, choices: dict[str, TorchChoice], leaving: frozenset[str]
    ) -> ResolvedJob:
        """An installed version that was not tested may stay. If it moves, it goes to a tested one."""
        resolution, caps, notes = self._resolve_above_floors(request, leaving)
        taken_back = self._newest.taken_back(request, resolution)
        if taken_back:  # they must go back no further than they have to
            request = self._newest.prepared(replace(request, moving=(*request.moving, *taken_back)))
            return self._resolve_within_tested(request, choices, leaving)
        limits = requests.tested_limits_of_moved(self._case, request, resolution)
        if limits:
            with suppress(Collision):
                return self._resolve_within_tested(request.plus(constraints=limits), choices, leaving)
        for limit in requests.majors_of_fixed(self._case, request, resolution)[:1]:
            with suppress(Collision):
                nearer = self._resolve_within_tested(request.plus(constraints=[limit]), choices, leaving)
                if self._differs_only_in(limit.name, nearer.resolution, resolution):
                    return nearer
        return ResolvedJob(request.plus(constraints=caps), choices, resolution, notes)

    def _differs_only_in(self, name: str, ours: Resolution, other: Resolution) -> bool:
        """Whether each other package stays, or is as in the other resolution, or is new to both."""
        installed = self._case.snapshot.packages
        for pin in ours.values():
            if pin.name == name or is_same(installed.get(pin.name), pin):
                continue
            if pin.name in other and pin.version != other[pin.name].version:
                return False
            if pin.name in installed and pin.name not in other:
                return False
        return True

    def _resolve_above_floors(
        self, request: ResolveRequest, leaving: frozenset[str]
    ) -> tuple[Resolution, list[Requirement], tuple[str, ...]]:
        """Go below the floors of the shipped profiles only if nothing else resolves, and then say so."""
        case = self._case
        floors = requests.stack_floors(case)
        with suppress(Unsatisfiable):
            return *self._preference.resolve(request.plus(constraints=floors), leaving), ()

        try:
            self._index_session.resolver.resolve(request)  # if this fails, no other run of uv is needed
            resolution, caps = self._preference.resolve(request, leaving)
        except Unsatisfiable as error:
            raise Collision(request, error) from None
        too_old = []
        for floor in floors:
            pin = resolution.get(floor.name)
            if pin and not versions.satisfies(pin.version, floor.parsed.specifier):
                too_old.append(str(pin))
        if not too_old:
            return resolution, caps, ()
        return (
            resolution,
            caps,
            (f"{listed(too_old)}: older than any shipped profile accepts, but nothing newer fits.",),
        )


def _bootstrap_requirements(case: Case) -> list[Requirement]:
    """Require the packages that the profile installs first, unless the image has them."""
    requirements = []
    for window in case.goal.windows.values():
        text = window.name + window.versions
        if window.first and window.name not in case.omitted and not case.matches(text):
            requirements.append(Requirement(text, case.goal.profile_origin))
    return requirements


def _is_met(case: Case, request: ResolveRequest) -> bool:
    """Whether the installed packages already satisfy the request."""
    requirements = [
        requirement for requirement in request.requirements if case.graph.applies(requirement.parsed)
    ]
    if not all(_is_installed(case, requirement) for requirement in requirements):
        return False
    return _dependencies_are_met(case, requirements, request.excludes) and _windows_are_met(case, request)


def _is_installed(case: Case, requirement: Requirement) -> bool:
    package = case.snapshot.packages.get(requirement.name)
    if package is None or package.problem:
        return False
    # A URL that is installed was replaced by its name, so one that is left must be fetched.
    return not requirement.parsed.url and windows.is_met(requirement, package, case)


def _dependencies_are_met(case: Case, requirements: Sequence[Requirement], excludes: Sequence[str]) -> bool:
    for dependency in case.graph.walk(requests.roots_of(requirements), avoid=excludes):
        if dependency.name in excludes or dependency.name in case.goal.overridden:
            continue
        if not case.graph.is_met(dependency) or case.snapshot.packages[dependency.name].problem:
            return False
    return True


def _windows_are_met(case: Case, request: ResolveRequest) -> bool:
    for constraint in request.constraints:
        package = case.snapshot.packages.get(constraint.name)
        if package is None or constraint.name not in case.goal.windows:
            continue
        if constraint.parsed.url or not windows.is_met(constraint, package, case):
            return False
    return True


# Plan for a list, such as `pip freeze` writes. A list does not say what its packages require.
#
# uv looks for the listed versions on the index. It may skip one only because the index lacks it, or has
# no wheel of it for this image. That version is installed all the same, so it gets a stub.
#
# A plan can spare a bystander only if it knows what that requires. The index is asked about the listed
# packages that pinsmith's own rules and profiles name. The others may be private, and there are hundreds.


def with_known_bystanders(case: Case, index_session: IndexSession) -> Case:
    """Return the case with the requirements of the well-known bystanders of a list."""
    if not index_session.resolver.without_stubs:
        return case
    names = (_well_known(case) & index_session.resolver.without_stubs) - case.closure
    packages = case.snapshot.packages
    with suppress(OperationFailed):  # the plan then says that requirements were not checked
        packages = packages | _with_requires(case, names, index_session)
    return replace(case, snapshot=replace(case.snapshot, packages=packages))


def _add_stubs(case: Case, names: Collection[str], index_session: IndexSession) -> bool:
    """Give a stub to these packages, which uv did not keep. Return whether uv can now keep any of them."""
    resolver = index_session.resolver
    names = resolver.without_stubs.intersection(names)
    on_index = _with_requires(case, names, index_session)
    absent = [case.snapshot.packages[name] for name in sorted(names - on_index.keys())]
    resolver.add_stubs([*on_index.values(), *absent])
    # With several indexes, uv may also skip a version that the first of them has only for another Python.
    may_be_kept = bool(absent) or (bool(on_index) and len(index_session.uv.indexes.as_uv_asks()) > 1)
    if may_be_kept:
        resolver.forget()
    return may_be_kept


def _well_known(case: Case) -> set[str]:
    """Name the packages of the rules and the profiles. The torch family has checks of its own."""
    names = {name for rule in case.knowledge.rules for name in rule.subjects[:1]}
    for profile in case.knowledge.shipped_profiles:
        names.update(profile.windows)
    torch = case.knowledge.torch
    return names - torch.family - torch.companions.keys()


def _with_requires(case: Case, names: Collection[str], index_session: IndexSession) -> dict[str, Package]:
    """Return those of the listed packages that the index has a wheel of, with what they require."""
    installed = case.snapshot.packages
    pins = index_session.resolver.available([f"{name}=={installed[name].version}" for name in sorted(names)])
    packages = {}
    for pin, package in index_session.metadata.of_wheels(pins.values()).items():
        packages[pin.name] = replace(installed[pin.name], requires=package.requires)
    return packages
