"""What every check is given."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.checks.graph import Dependency, Graph
from pinsmith.image.snapshot import Build, Package, Snapshot
from pinsmith.knowledge.goal import Goal, Knowledge
from pinsmith.knowledge.machines import Platform
from pinsmith.knowledge.profiles import omitted_by_any, required_by_any
from pinsmith.knowledge.requirement import Requirement


@dataclass(frozen=True)
class Case:
    """One image, held against one goal."""

    snapshot: Snapshot
    goal: Goal
    knowledge: Knowledge

    @cached_property
    def graph(self) -> Graph:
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
    def omitted(self) -> frozenset[str]:
        """With no profile, what any shipped profile omits."""
        if self.goal.profile:
            return self.goal.omitted
        return self.goal.omitted | (
            omitted_by_any(self.knowledge.shipped_profiles) - {requirement.name for requirement in self.asked}
        )

    @cached_property
    def roots(self) -> list[tuple[str, str]]:
        """The (package, extra) pairs that the job asks for by name."""
        installed = self.snapshot.packages
        if self.goal.profile:
            windows = self.goal.windows.values()
            wanted = [w for w in windows if w.required or (w.only_if_installed and w.name in installed)]
            pairs = [(window.name, extra) for window in wanted for extra in ("", *window.extras)]
        else:
            pairs = [
                (name, "")
                for name in sorted(required_by_any(self.knowledge.shipped_profiles) & installed.keys())
            ]
        pairs += [
            (requirement.name, extra)
            for requirement in self.asked
            for extra in ("", *requirement.parsed.extras)
        ]
        return [(name, normalise(extra)) for name, extra in pairs if name not in self.omitted]

    @property
    def has_job(self) -> bool:
        """Whether anything is asked for, or installed of the stack, besides torch itself."""
        return bool(self.goal.profile or self.asked) or any(
            name not in self.knowledge.torch.family for name, _ in self.roots
        )

    @cached_property
    def job_dependencies(self) -> list[Dependency]:
        return self.graph.walk(self.roots, avoid=self.omitted)

    @cached_property
    def all_dependencies(self) -> list[Dependency]:
        return self.graph.walk([*self.roots, *((name, "") for name in self.snapshot.packages)])

    @cached_property
    def closure(self) -> frozenset[str]:
        """The job: its roots, and all that they need."""
        names = {
            *(name for name, _ in self.roots),
            *(dependency.name for dependency in self.job_dependencies),
        }
        return frozenset(names - self.omitted)

    def matches(self, requirement: str) -> bool:
        """Whether a package in this range is installed."""
        package = self.snapshot.packages.get(versions.name_in(requirement))
        if package is None:
            return False
        parsed = versions.requirement(requirement)
        return parsed is not None and (
            not parsed.specifier or versions.within(package.version, parsed.specifier)
        )

    def job_uses(self, name: str, importers: Iterable[str] = ()) -> bool:
        """Whether the job needs this package, or one that imports it whenever it is there."""
        return name in self.closure or any(
            versions.name_in(importer) in self.closure and self.matches(importer) for importer in importers
        )

    def build_of(self, package: Package) -> Build | None:
        return self.knowledge.torch.build_of(package, self.snapshot.python)
