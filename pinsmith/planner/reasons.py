"""Give each change of a plan its reason.

1. A decision carries its reason from the moment that it is made: a choice of torch has its `why`, a
   chosen fix has its cause, and a requirement has its origin. Take that reason.
2. uv alone decided the other changes. Find the dependency that rules out the old version. The package at
   its other end must be unchanged or already explained, so that two changes never explain each other.
3. A fix may be for a finding in an earlier draft, about a version that the user never had and will not
   get. Do not quote that finding. Add what the fix asks for to the reason.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.graph import Dependency, Graph
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import OriginKind, Requirement
from pinsmith.planner.bystanders import rules_out
from pinsmith.planner.draft import Draft
from pinsmith.planner.requests import ChosenFix, roots_of


@dataclass(frozen=True)
class _Cause:
    """A dependency that explains a change."""

    other: str  # the package at its other end
    text: str


def for_changes(case: Case, draft: Draft, index_session: IndexSession) -> dict[str, str]:
    """Return the reason for each package that the draft adds, replaces or removes."""
    changed = sorted(draft.pins.keys() | draft.removed)
    reasons = {}
    for name in changed:
        reason = _recorded_reason(case, draft, name)
        if reason:
            reasons[name] = [reason]

    unexplained = [name for name in changed if name not in reasons]
    causes = _dependency_causes(case, draft, unexplained, index_session)
    _follow_causes(causes, reasons)

    for name in changed:
        for request in _fix_requests(draft, name, reasons.get(name, [])):
            reasons.setdefault(name, []).append(request)
    _follow_causes(causes, reasons)  # a fix may have started a chain of changes

    for name in unexplained:
        reasons.setdefault(name, [_last_resort(case, draft, name, causes[name])])
    return {name: "; ".join(parts) for name, parts in reasons.items()}


def _recorded_reason(case: Case, draft: Draft, name: str) -> str | None:
    choice = draft.job.torch_choices.get(name)
    if choice and choice.pin:
        return choice.why

    old = case.snapshot.packages.get(name)
    for chosen_fix in draft.chosen_fixes:
        if _replaces(chosen_fix, name, old) and _is_about_real_versions(case, draft, chosen_fix):
            return chosen_fix.reason

    requirement = _deciding_requirement(draft, name, old)
    if requirement:
        return describe(requirement)
    if old and old.problem:
        return "its metadata is corrupt"
    return None


def _replaces(chosen_fix: ChosenFix, name: str, old: Package | None) -> bool:
    """Whether the fix changes this package by itself."""
    fix = chosen_fix.fix
    if name in fix.remove or name in fix.reinstall:
        return True
    for text in fix.install:
        requirement = Requirement(text, chosen_fix.origin)
        if requirement.name == name and _needs_change(requirement, old):
            return True
    return False


def _is_about_real_versions(case: Case, draft: Draft, chosen_fix: ChosenFix) -> bool:
    """Whether each package of the fix's finding has that version before the plan, or after it."""
    for subject in chosen_fix.subjects:
        old = case.snapshot.packages.get(subject.name)
        new = draft.predicted.snapshot.packages.get(subject.name)
        if not any(package and package.version == subject.version for package in (old, new)):
            return False
    return True


def _deciding_requirement(draft: Draft, name: str, old: Package | None) -> Requirement | None:
    request = draft.job.request
    candidates = list(request.requirements)
    if old:  # a constraint can replace a package, but it cannot add one
        candidates += [each for each in request.constraints if each.origin.kind is not OriginKind.PROVEN]
    for requirement in candidates:
        is_from_fix = requirement.origin.kind is OriginKind.FIX
        if requirement.name == name and not is_from_fix and _needs_change(requirement, old):
            return requirement
    return None


def _needs_change(requirement: Requirement, old: Package | None) -> bool:
    if old is None or not old.version:
        return True
    return rules_out(requirement, old)


def describe(requirement: Requirement) -> str:
    """Say who wants a requirement, as a clause."""
    if requirement.origin.kind in (OriginKind.TORCH, OriginKind.TESTED):  # these origins describe a version
        return f"{requirement.text} is {requirement.origin}"
    return f"{requirement.origin} asks for {requirement.text}"


def _fix_requests(draft: Draft, name: str, given: list[str]) -> list[str]:
    """Say what the fixes ask of this package, unless the `given` reasons cover it."""
    requests = []
    for chosen_fix in draft.chosen_fixes:
        fix, origin = chosen_fix.fix, chosen_fix.origin
        if chosen_fix.reason in given:
            continue
        if name in fix.remove:
            requests.append(f"{origin} removes it")
        if name in fix.reinstall and not given:
            requests.append(f"{origin} reinstalls it")
        for text in fix.install:
            if versions.name_in(text) == name:
                requests.append(f"{origin} asks for {text}")
    return requests


def _follow_causes(causes: dict[str, list[_Cause]], reasons: dict[str, list[str]]) -> None:
    """Add to `reasons` in rounds. Each round uses only packages that were explained before it."""
    while True:
        unexplained = causes.keys() - reasons.keys()
        explained = {}
        for name in unexplained:
            usable = [cause for cause in causes[name] if cause.other not in unexplained]
            if usable:
                explained[name] = [usable[0].text]
        if not explained:
            return
        reasons |= explained


def _last_resort(case: Case, draft: Draft, name: str, causes: list[_Cause]) -> str:
    if causes:
        return causes[0].text
    old = case.snapshot.packages.get(name)
    if old is None:
        return "uv added it, for a package whose requirements are not known"
    for dependency in draft.predicted.graph.walk((each, "") for each in draft.pins):
        requirer = draft.pins.get(dependency.requirer)
        if dependency.name == name and requirer and requirer.needs_build:  # its ranges may not be known
            return f"{requirer.name} {requirer.version}, which comes as source, needs it"
    return f"uv chose this version, although no known requirement rules out {old}"


def _dependency_causes(
    case: Case, draft: Draft, names: list[str], index_session: IndexSession
) -> dict[str, list[_Cause]]:
    """Find every dependency that could explain each of these changes."""
    if not names:
        return {}
    old = _with_packages(case.snapshot, index_session.resolver.added_stubs)
    new = draft.predicted.snapshot
    causes = _Dependencies(draft, old, new).causes(names)
    if all(causes.values()):
        return causes

    # A list does not say what its packages require. Ask the index, only now that it matters.
    kept = []
    for name, pin in draft.job.resolution.items():
        if pin.wheels and name in new.packages and new.packages[name].requires is None:
            kept.append(pin)
    with suppress(OperationFailed):  # a better reason is not worth a failed plan
        new = _with_packages(new, index_session.metadata.of(kept))
    return _Dependencies(draft, old, new).causes(names)


def _with_packages(snapshot: Snapshot, packages: list[Package]) -> Snapshot:
    return replace(snapshot, packages=snapshot.packages | {package.name: package for package in packages})


class _Dependencies:
    """The dependencies of one resolution, and those of the versions that it replaces."""

    def __init__(self, draft: Draft, old: Snapshot, new: Snapshot) -> None:
        self._old, self._new = Graph(old), Graph(new)
        request = draft.job.request
        self._roots = roots_of(request.requirements) + [(name, "") for name in draft.job.resolution]
        self._resolved = self._new.walk(self._roots, avoid=request.excludes)
        # uv ignores what a package declares about these.
        self._ignored = {*request.excludes, *(override.name for override in request.overrides)}

    def causes(self, names: list[str]) -> dict[str, list[_Cause]]:
        causes = {}
        for name in names:
            if name in self._old.packages:
                causes[name] = [*self._needs_of_others(name), *self._needs_of_old_version(name)]
            else:
                causes[name] = self._requirers(name)
        return causes

    def _on(self, name: str) -> list[Dependency]:
        return [dependency for dependency in self._resolved if dependency.name == name]

    def _requirers(self, name: str) -> list[_Cause]:
        """A new package is there because others need it."""
        requirers = sorted({dependency.requirer for dependency in self._on(name)} - {name})
        return [_Cause(requirer, f"needed by {listed(requirers, 3)}") for requirer in requirers]

    def _needs_of_others(self, name: str) -> Iterator[_Cause]:
        """A package of the plan accepts the new version, and not the old one."""
        for dependency in self._on(name):
            if self._new.is_met(dependency) and not self._old.is_met(dependency):
                requirer = self._new.packages[dependency.requirer]
                yield _Cause(requirer.name, f"{requirer} needs {dependency}")

    def _needs_of_old_version(self, name: str) -> list[_Cause]:
        """The old version needs something that the plan does not have."""
        conflicts, missing = [], []
        for extra in self._extras(name):
            for dependency in self._old.dependencies(name, extra):
                if dependency.name in self._ignored or self._new.is_met(dependency):
                    continue
                need = f"{self._old.packages[name]} needs {dependency}"
                other = self._new.packages.get(dependency.name)
                if other:
                    conflicts.append(_Cause(other.name, f"{need}, but the plan has {other}"))
                else:
                    missing.append(_Cause(dependency.name, f"{need}, which the plan does not have"))
        # What is missing could often have been added, so a conflict is the better explanation.
        return conflicts or missing

    def _extras(self, name: str) -> list[str]:
        extras = {extra for root, extra in self._roots if root == name}
        for dependency in self._on(name):
            extras |= dependency.extras
        return sorted(extras | {""})
