"""Say what keeps a named package of the plan from its newest release. The first answer counts.

1. A limit on the package itself, or the image's Python, rules out every newer release.
2. The next release needs something that the request rules out, such as another torch.
3. Another named package of the plan accepts no newer release.
4. uv finds no resolution with a newer release. Name the parts of the request that are in the way.
5. uv finds one. Name what it would break or change.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.base.versions import public
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Skipped
from pinsmith.checks.graph import Dependency, Graph
from pinsmith.index.catalog import Release
from pinsmith.index.resolver import Resolution
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.requirement import OriginKind, Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import collision, newest, reasons
from pinsmith.planner.draft import Draft
from pinsmith.planner.fewest_changes import is_same
from pinsmith.planner.plan import HeldBack


def find(case: Case, draft: Draft, index_session: IndexSession) -> tuple[list[HeldBack], list[Skipped]]:
    """Return the named packages that the draft holds back, and a note if an index gave no list for some."""
    names = _changed_named(case, draft)
    index_session.catalog.fetch(names)
    held_back, unknown = [], []
    for name in names:
        releases = index_session.catalog.releases(name)
        if releases is None:
            unknown.append(name)
            continue
        version = draft.pins[name].version
        newer = [release for release in releases if release.version > public(version)]
        if newer:
            held_back.append(_Question(case, draft, index_session, newer).answer())
    if not unknown:
        return held_back, []
    reason = f"the index gave no list of releases for {listed(unknown)}, so there may be newer ones"
    return held_back, [Skipped("held-back", reason)]


def _changed_named(case: Case, draft: Draft) -> list[str]:
    request = draft.job.request
    by_url = {requirement.name for requirement in case.asked if requirement.parsed.url}
    names = []
    for requirement in newest.named(request.requirements):
        name = requirement.name
        follows_torch = name in case.knowledge.torch.family and not newest.is_by_user(requirement)
        if name in draft.pins and name not in by_url and not follows_torch:
            names.append(name)
    return list(dict.fromkeys(names))


class _Question:
    """Why does the draft have none of these newer releases of one package?"""

    def __init__(self, case: Case, draft: Draft, index_session: IndexSession, newer: list[Release]) -> None:
        self._case = case
        self._draft = draft
        self._request = draft.job.request
        self._index_session = index_session
        self._newer = newer
        self._name = newer[0].name

    def answer(self) -> HeldBack:
        """Follow the steps at the top of this file."""
        name, releases = self._name, self._newer
        held = HeldBack(name, self._draft.pins[name].version, str(releases[-1].version), "")
        causes, limits = [], []
        for limit in sorted(newest.limits_on(name, self._request), key=self._how_many_allowed):
            allowed = [release for release in releases if newest.allows(limit, release)]
            if allowed != releases:
                causes.append(reasons.describe(limit))
                limits.append(limit)
            releases = allowed
        if not releases:
            is_by_user = all(limit in self._case.goal.asked and newest.is_by_user(limit) for limit in limits)
            causes = [*self._beside_proven(limits), *causes]
            return replace(held, reason="; ".join(causes), is_users_choice=is_by_user)

        reason = "the index failed when pinsmith asked why"
        with suppress(OperationFailed):  # a reason is not worth a failed plan
            reason = self._why_none_of(releases)
        return replace(held, reason="; ".join([reason, *causes]))

    def _beside_proven(self, limits: list[Requirement]) -> list[str]:
        """If only a proven set is in the way, say what else would stop `--upgrade`."""
        if any(limit.origin.kind is not OriginKind.PROVEN for limit in limits):
            return []
        with suppress(OperationFailed):
            return list(filter(None, [self._by_metadata(self._newer)]))
        return []

    def _how_many_allowed(self, limit: Requirement) -> int:
        return sum(newest.allows(limit, release) for release in self._newer)

    def _why_none_of(self, releases: list[Release]) -> str:
        for_python = [release for release in releases if self._suits_python(release)]
        if not for_python:
            first, python = releases[0], self._case.snapshot.python.version
            return f"{first.name} {first.version} needs Python {first.requires_python}, and this is {python}"
        choice = self._draft.job.torch_choices.get(self._name)
        if choice and self._name == TORCH:
            return "this is the build that pinsmith takes for this profile, GPU and driver"
        if choice:
            return f"this is {choice.why}"
        reason = self._by_metadata(for_python) or self._by_named_requirer(for_python)
        return reason or self._by_resolving(for_python[0])

    def _by_named_requirer(self, releases: list[Release]) -> str | None:
        """Step 3. That package has its own entry, if it is held back too."""
        if self._name in self._case.goal.overridden:
            return None
        predicted = self._draft.predicted
        for name in _changed_named(self._case, self._draft):
            for dependency in predicted.graph.dependencies(name):
                allowed = (versions.satisfies(str(each.version), dependency.versions) for each in releases)
                if dependency.name == self._name and not any(allowed):
                    return f"{predicted.snapshot.packages[name]} needs {dependency}"
        return None

    def _suits_python(self, release: Release) -> bool:
        """Only a floor counts, since uv ignores caps on Python."""
        python = self._case.snapshot.python.version or ""
        with suppress(ValueError):
            floors = [each for each in versions.specifier(release.requires_python) if ">" in each.operator]
            return all(versions.within(python, str(clause)) for clause in floors)
        return True

    def _by_metadata(self, releases: list[Release]) -> str | None:
        """Step 2. If the last release is blocked by another package than the next one, say that too."""
        first, last = releases[0], releases[-1]
        self._index_session.metadata.of_wheels({first.pin, last.pin})  # both at the same time
        of_first, of_last = dict(self._conflicts(first)), dict(self._conflicts(last))
        if not of_first:
            return None
        shared = [name for name in of_first if name in of_last]
        if shared:
            return of_first[TORCH if TORCH in shared else shared[0]]
        return "; ".join([*list(of_first.values())[:1], *list(of_last.values())[:1]])

    def _conflicts(self, release: Release) -> Iterator[tuple[str, str]]:
        """Yield each package that the release needs in a version that is ruled out, with that in words."""
        for package in self._index_session.metadata.of_wheels([release.pin]).values():
            graph = Graph(replace(self._case.snapshot, packages={package.name: package}))
            for dependency in graph.dependencies(package.name):
                obstacle = self._obstacle(dependency)
                if obstacle:
                    yield dependency.name, f"{package} needs {dependency}, and {obstacle}"

    def _obstacle(self, dependency: Dependency) -> str | None:
        request = self._request
        if dependency.name in request.excludes or dependency.name in self._case.goal.overridden:
            return None
        for held in request.held:
            if held.name == dependency.name and not versions.satisfies(
                held.package.version, dependency.versions
            ):
                owner = "the plan" if held.name in self._draft.pins else "the image"
                return f"{owner} has {held.package}"
        for limit in newest.limits_on(dependency.name, request):
            is_lifted_too = limit.origin.kind is OriginKind.PROVEN
            if not is_lifted_too and not versions.overlap(limit.parsed.specifier, dependency.versions):
                return reasons.describe(limit)
        return None

    def _by_resolving(self, release: Release) -> str:
        """Steps 4 and 5."""
        resolver = self._index_session.resolver
        wish = newest.floor(self._name, release.version)
        request = self._request.plus(requirements=[wish])
        try:
            return self._what_it_would_cost(resolver.resolve(request))
        except Unsatisfiable as error:
            conflict, error = collision.smallest_conflict(request, error, resolver, keeping=wish)
            others = [part for part in conflict if part.name != self._name]
            if others:
                return f"every newer release collides with {listed(map(collision.describe, others), 4)}"
            return f"no newer release can be installed here. uv says: {collision.shortened(error.message)}"

    def _what_it_would_cost(self, trial: Resolution) -> str:
        case = self._case
        installed, planned = case.snapshot.packages, self._draft.predicted.snapshot.packages
        newer = f"{self._name} {trial[self._name].version}"
        for dependency in case.all_dependencies:
            pin = trial.get(dependency.name)
            is_safe = dependency.requirer in trial or not self._draft.predicted.graph.is_met(dependency)
            if pin and not is_safe and not versions.satisfies(pin.version, dependency.versions):
                needs = f"the installed {installed[dependency.requirer]} needs {dependency}"
                return f"{newer} would bring {pin.name} {pin.version}, and {needs}"
        changes = []
        for name, pin in trial.items():
            is_other = name != self._name and name not in self._request.held_names
            if is_other and name in planned and not is_same(planned[name], pin):
                changes.append(f"{name} to {pin.version}")
        if changes:
            return f"{newer} would change {listed(changes, 4)}"
        return f"{newer} would need a source build, or other packages"
