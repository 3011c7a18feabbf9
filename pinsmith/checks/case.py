"""The Case: all that a check is given."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.checks.graph import Dependency, Graph
from pinsmith.image.snapshot import BuildFacts, Package, Snapshot
from pinsmith.knowledge import stacks
from pinsmith.knowledge.goal import Goal, Knowledge
from pinsmith.knowledge.job import Job
from pinsmith.knowledge.machines import Platform
from pinsmith.knowledge.profiles import Profile, omissions
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.stacks import Stack


@dataclass(frozen=True)
class Case:
    """One image, the goal that it must meet, and the knowledge to judge it by."""

    snapshot: Snapshot
    goal: Goal
    knowledge: Knowledge
    is_predicted: bool = False  # the snapshot is what a plan would give

    @property
    def job(self) -> Job:
        """What the user's code does. Without a project, that is nothing."""
        return self.goal.job or Job()

    @cached_property
    def graph(self) -> Graph:
        """The dependencies between the installed packages."""
        return Graph(self.snapshot)

    @cached_property
    def platform(self) -> Platform | None:
        """The hosted platform that the image runs on."""
        return self.knowledge.machines.platform(self.snapshot.platform)

    @cached_property
    def other_device(self) -> str | None:
        """What torch is built for, such as "ROCm", if that is neither CUDA nor the CPU."""
        return self.knowledge.torch.other_device(self.snapshot)

    @cached_property
    def with_attached_gpu(self) -> Snapshot:
        """The image as the job will see it, on a platform that attaches its card on demand."""
        snapshot, profile = self.snapshot, self.goal.profile
        if snapshot.hardware.gpus or not self.platform or not self.platform.gpu:
            return snapshot
        if profile and not profile.gpu:
            return snapshot
        gpus = self.knowledge.machines.gpus_named(self.platform.gpu)
        return replace(snapshot, hardware=replace(snapshot.hardware, gpus=gpus, detail=None))

    @cached_property
    def asked(self) -> list[Requirement]:
        """The user's requirements whose markers hold here."""
        return [requirement for requirement in self.goal.asked if self.graph.applies(requirement.parsed)]

    @cached_property
    def asked_stacks(self) -> tuple[Stack, ...]:
        """The stacks that the user's requirements or the project's imports point to. The first leads."""
        if not stacks.marked_by(self._asked_names):
            return ()
        return stacks.of_job(self._asked_names, () if self.goal.has_project else self.snapshot.packages)

    @cached_property
    def stacks(self) -> tuple[Stack, ...]:
        """The job's stacks: the profile's, else `asked_stacks`, else the installed ones. The first leads."""
        of_profile = stacks.of_profile(self.goal.profile) if self.goal.profile else ()
        return of_profile or self.asked_stacks or stacks.of_job(self._asked_names, self.snapshot.packages)

    @cached_property
    def stack_profiles(self) -> tuple[Profile, ...]:
        """The shipped profiles that speak for this job: those of its stacks, or else of the usual ones."""
        return stacks.profiles_of(self.stacks or stacks.usual())

    @cached_property
    def _asked_names(self) -> frozenset[str]:
        return frozenset(requirement.name for requirement in self.asked).union(self.job.packages)

    @cached_property
    def omitted(self) -> frozenset[str]:
        """The packages that the job leaves out.

        Unless the user named a profile, an omission holds only where the stack that makes it is installed or
        asked for, and only for that stack's packages.
        """
        goal = self.goal
        omitted = set(goal.omitted)
        if goal.named_profile is None:
            omitted = set(goal.omits)
            present = stacks.marked_by(self._asked_names.union(self.snapshot.packages))
            profiles = [goal.profile] if goal.profile else stacks.profiles_of(present)
            for name, do_without in omissions(profiles).items():
                if not self._needs_after_all(name, do_without):
                    omitted.add(name)
        return frozenset(omitted)

    def _needs_after_all(self, name: str, do_without: set[str]) -> bool:
        """Return whether an omitted package is needed by another than those known to do without it."""
        requested = {root for root, _ in self._requests}
        to_install = (requested - self.snapshot.packages.keys()) & self.knowledge.stack
        if name in requested or to_install - do_without:
            return True
        in_job = {each.requirer for each in self.graph.walk(self._requests, [name]) if each.name == name}
        if in_job:
            return not in_job <= do_without
        installed = [(package, "") for package in self.snapshot.packages]
        return any(
            each.name == name and each.requirer not in do_without for each in self.graph.walk(installed)
        )

    @cached_property
    def roots(self) -> list[tuple[str, str]]:
        """The (package, extra) pairs that the job asks for by name. The extra "" is the package itself."""
        return [(name, extra) for name, extra in self._requests if name not in self.omitted]

    @cached_property
    def _requests(self) -> list[tuple[str, str]]:
        requests = self._profile_requests()
        for requirement in self.asked:
            requests.append((requirement.name, requirement.parsed.extras))
        for name in sorted(self.job.packages):
            requests.append((name, ()))
        pairs = []
        for name, extras in requests:
            for extra in ("", *extras):
                pairs.append((name, normalise(extra)))
        return list(dict.fromkeys(pairs))

    def _profile_requests(self) -> list[tuple[str, Iterable[str]]]:
        """Return the packages that the profile asks for, each with its extras."""
        installed = self.snapshot.packages
        if self.goal.has_project and self.goal.named_profile is None:
            return []
        if self.goal.profile is None:
            # With no profile or project, the job is what is installed of the usual stacks and of its own.
            stack = self.knowledge.usual_packages.union(*(each.marks for each in self.stacks))
            return [(name, ()) for name in sorted(stack & installed.keys())]
        requests: list[tuple[str, Iterable[str]]] = []
        for window in self.goal.windows.values():
            if window.required or (window.only_if_installed and window.name in installed):
                requests.append((window.name, window.extras))
        return requests

    @property
    def has_job(self) -> bool:
        """Whether there is more to check than torch: a profile, a request, a project or a stack."""
        if self.goal.profile or self.asked or self.goal.has_project:
            return True
        return any(name not in self.knowledge.torch.family for name, _ in self.roots)

    @cached_property
    def job_dependencies(self) -> list[Dependency]:
        """The dependencies of the roots, direct and indirect."""
        return self.graph.walk(self.roots, avoid=self.omitted)

    @cached_property
    def all_dependencies(self) -> list[Dependency]:
        """The dependencies of the job, and those of every other installed package."""
        installed = [(name, "") for name in self.snapshot.packages]
        return self.graph.walk(self.roots + installed)

    @cached_property
    def closure(self) -> frozenset[str]:
        """The names of the job's packages: the roots, and all that they depend on."""
        names = {name for name, _ in self.roots}
        names.update(dependency.name for dependency in self.job_dependencies)
        return frozenset(names - self.omitted)

    def matches(self, requirement: str) -> bool:
        """Return whether a package in this range is installed."""
        package = self.snapshot.packages.get(versions.name_in(requirement))
        if package is None:
            return False
        parsed = versions.requirement(requirement)
        if parsed is None:
            return False
        return not parsed.specifier or versions.within(package.version, parsed.specifier)

    def job_uses(self, name: str, importers: Iterable[str] = ()) -> bool:
        """Return whether the job needs this package, or one of those that import it if it is installed."""
        if name in self.closure:
            return True
        for importer in importers:
            own = versions.name_in(importer)
            if own in self.closure and (self.matches(importer) or self.snapshot.may_hold(own)):
                return True
        return False

    def build_of(self, package: Package) -> BuildFacts | None:
        """Return what a compiled package was built for, or None if that is not known."""
        return self.knowledge.torch.build_of(package, self.snapshot.python)
