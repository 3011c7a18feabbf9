"""Torch first: keep the image's build or choose another, and find companions of the same build."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from pinsmith.checks import companions, hardware, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.errors import NoPlan, OperationFailed
from pinsmith.image import builds
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import versions
from pinsmith.knowledge.goal import Demand
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.planner import pinned_index
from pinsmith.planner.plan import Pin
from pinsmith.planner.resolver import Held
from pinsmith.planner.sources import Sources
from pinsmith.text import listed
from pinsmith.uv import Unsatisfiable

KEPT = "the image's torch, which pinsmith keeps"


@dataclass(frozen=True)
class Member:
    """torch or a companion, as it will be after the plan."""

    package: Package
    why: str
    pin: Pin | None = None  # None where the installed one stays
    remark: str = ""


class Family:
    def __init__(self, case: Case, sources: Sources) -> None:
        self._case, self._sources, self._table = case, sources, case.knowledge.torch
        self._found: dict[tuple[str, str, str], Member] = {}
        self._asked = [demand for demand in case.asked if demand.name == TORCH]

    def members(
        self, needed: Collection[str], reinstall: Collection[str], near: str | None
    ) -> dict[str, Member]:
        """`needed` names what the resolution is known to hold; `near` is the torch that uv would take."""
        torch = self._torch(TORCH in needed, TORCH in reinstall, near)
        if torch is None:
            return {}
        members = {TORCH: torch}
        build = self._case.build_of(torch.package)
        label = build.nearest_label if build and is_official(torch.package) else None
        pinned_by_user = {d.name for d in self._case.asked if d.requirement.url} | self._case.goal.overridden
        for name, companion in self._table.companions.items():
            if not companion.on_torch_index or name in pinned_by_user or name in self._case.omitted:
                continue
            pairing = self._table.pairing(name, torch.package.version)
            installed = self._case.snapshot.packages.get(name)
            if installed and (
                installed.from_source_tree or (name not in reinstall and self._suits(installed, torch))
            ):
                members[name] = Member(installed, f"the {name} that was built for the image's torch")
            elif name in needed and pairing and label:
                found = self._find(name, pairing, label)
                members[name] = replace(found, why=f"the {name} that is built for {torch.package}")
        return members

    def held(self, member: Member) -> Held:
        """With its build in its version, so that `torch==2.10.0+cu128` is met by PyPI's `2.10.0`."""
        package, build = member.package, self._case.build_of(member.package)
        if build and build.label and versions.version(labelled := f"{package.version}+{build.label}"):
            package = replace(package, version=labelled)
        if package.requires is None and package.name == TORCH:  # from a list
            listed_too = (self._case.snapshot.packages.get(name) for name in self._table.need_compiler)
            package = replace(
                package, requires=tuple(f"{p.name}=={p.version}" for p in listed_too if p and p.version)
            )
        return Held(package, member.why)

    def _suits(self, installed: Package, torch: Member) -> bool:
        if installed.problem or versions.version(installed.version) is None:
            return False
        companion = self._table.companions[installed.name]
        if isinstance(companions.examine(self._case, companion, installed, torch.package), Finding):
            return False
        on_torch = (need.versions for need in self._case.graph.needs(installed.name) if need.name == TORCH)
        exact = self.held(torch).package.version
        return TORCH in self._case.goal.overridden or all(
            versions.satisfies(exact, each) for each in on_torch
        )

    def _torch(self, needed: bool, reinstall: bool, near: str | None) -> Member | None:
        installed = self._case.snapshot.packages.get(TORCH)
        if TORCH in self._case.omitted:
            return None
        if installed is None and not (needed and (self._case.goal.profile or self._asked or near)):
            return None
        objection = self._objection(installed) if installed else "the image has no torch"
        if installed and not objection and not (reinstall or installed.problem):
            return Member(installed, KEPT)
        if direct := next((demand for demand in self._asked if demand.requirement.url), None):
            pin = self._sources.resolver.alone([direct.text])[TORCH]
            return Member(self._sources.metadata.of([pin])[0], f"{direct.origin} asks for it", pin)
        if installed and installed.from_source_tree and not any(d.requirement.specifier for d in self._asked):
            raise NoPlan(
                f"{objection}, and it is a source checkout", "To replace it, ask for torch==VERSION."
            )
        objection = objection or "its files are damaged"
        choice = self._choose(installed, near, objection)
        version, _, label = choice.partition("+")
        return replace(self._find(TORCH, f"=={version}", label), why=objection)

    def _objection(self, torch: Package) -> str | None:
        """Why the installed torch cannot stay."""
        case = self._case
        for demand in self._asked:
            if not windows.is_met(demand, torch, case):
                return f"{demand.origin} asks for {demand.text}"
        if versions.version(torch.version) is None:
            return "the version of the image's torch is not known"
        if not self._is_accepted(torch.version):
            return f"{case.goal.profile} needs torch{case.goal.windows[TORCH].versions}"
        build = case.build_of(torch)
        for result in hardware.misfits(case.snapshot, self._table, torch, build) if build else ():
            if (
                isinstance(result, Finding)
                and result.severity == ERROR
                and not result.is_waived(case.goal.ignores)
            ):
                return result.what
        return None

    def _is_accepted(self, version: str) -> bool:
        window = self._case.goal.windows.get(TORCH)
        return (
            window is None or TORCH in self._case.goal.overridden or versions.within(version, window.versions)
        )

    def _choose(self, installed: Package | None, near: str | None, objection: str) -> str:
        case, profile = self._case, self._case.goal.profile
        own = self._case.build_of(installed) if installed else None
        same = (
            [f"{installed.version.partition('+')[0]}+{own.label}"] if installed and own and own.label else []
        )
        preferred = [profile.torch_install] if profile and profile.torch_install else []
        stated = [
            c.version for d in self._asked for c in d.requirement.specifier if c.operator in ("==", "===")
        ]
        stated = [version for version in stated if "*" not in version]
        start = next(iter([*preferred, *same, near or self._table.releases[-1].versions[-1]]))
        # The tables do not list every build, so one that the user or the profile spells out goes first.
        spelled = [
            version for version in (*stated, *same, *preferred) if "+" in version and self._runs(version)
        ]
        unlisted = [
            version for version in (*stated, *filter(None, [near])) if not self._table.release(version)
        ]
        limits = [d for d in (*case.goal.constraints, *self._sources.settings.constraints) if d.name == TORCH]
        for choice in chain(spelled, unlisted, hardware.fitting_builds(case.snapshot, self._table, start)):
            demands = (*self._asked, *limits)
            if self._is_accepted(choice) and all(
                versions.satisfies(choice, d.requirement.specifier) for d in demands
            ):
                return choice
        raise self._no_torch(objection, [*self._asked, *limits])

    def _runs(self, choice: str) -> bool:
        version, _, label = choice.partition("+")
        snapshot, release, build = self._case.snapshot, self._table.release(version), builds.from_label(label)
        if (
            release
            and snapshot.python.version
            and not versions.within(snapshot.python.version, release.python)
        ):
            return False
        return build is not None and hardware.runs(snapshot, self._table, Package(TORCH, version), build)

    def _no_torch(self, objection: str, demands: list[Demand]) -> NoPlan:
        snapshot, window = self._case.snapshot, self._case.goal.windows.get(TORCH)
        wants = [
            *map(str, demands),
            *([f"torch{window.versions} (from {self._case.goal.profile})"] if window else []),
        ]
        machine = [
            f"Python {snapshot.python.version}",
            *(gpu.name for gpu in (snapshot.hardware.gpus or ())[:1]),
        ]
        machine += [f"driver {snapshot.hardware.driver}"] * bool(snapshot.hardware.driver)
        message = f"{objection}, and no build of torch suits {listed([*wants, *machine], 9)}"
        if self._asked and window:
            return NoPlan(
                message, f"Loosen that pin, or beat the profile with --override '{self._asked[0].text}'."
            )
        return NoPlan(
            message,
            "Use another profile or a newer driver, or name a build: --override torch==VERSION+BUILD.",
        )

    def _find(self, name: str, wanted: str, label: str) -> Member:
        if (name, wanted, label) not in self._found:
            self._found[name, wanted, label] = self._search(name, wanted, label)
        return self._found[name, wanted, label]

    def _search(self, name: str, wanted: str, label: str) -> Member:
        lookup = pinned_index.look_up(self._sources, name, wanted, label)
        trouble = lookup.trouble
        for pin in self._candidates(name, wanted, label, lookup.pin):
            package = self._sources.metadata.of([pin])[0]
            build = self._case.build_of(package)
            is_same = build is None or not label or build.label == label
            # Without a GPU any build runs. Whether a companion's build loads is for the check to say.
            if is_same or name != TORCH or not self._case.snapshot.hardware.gpus:
                kind = "the same build" if is_same else f"its {build.label if build else ''} build"
                remark = f"{trouble}, so {name} comes from the default index, in {kind}."
                return Member(package, "", pin, remark if trouble and not pin.index else "")
        message = f"{trouble or 'no pinned index is set'}, and the default one lacks {name}{wanted}+{label}"
        hint = "Name a mirror of PyTorch's index with --torch-index URL, or ask for another torch==VERSION."
        raise OperationFailed(message, hint) if lookup.has_failed else NoPlan(message, hint)

    def _candidates(self, name: str, wanted: str, label: str, pinned: Pin | None) -> Iterator[Pin]:
        resolver = self._sources.resolver
        is_exact = wanted.startswith("==") and "*" not in wanted
        labelled = pinned_index.labelled(name, wanted, label)
        if pinned:
            yield pinned
        for requirement in dict.fromkeys([labelled, f"{name}={wanted}" if is_exact else labelled]):
            with suppress(Unsatisfiable):
                yield resolver.alone([requirement])[name]
