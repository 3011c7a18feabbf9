"""Torch first: keep the image's build or choose another, and find companions of the same build."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed
from pinsmith.checks import companions, hardware, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.image import builds
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Held, Resolution
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.planner import bystanders
from pinsmith.planner.build_search import BuildSearch, TorchChoice

KEPT = "the image's torch, which pinsmith keeps"


class TorchSelector:
    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case, self._index_session, self._table = case, index_session, case.knowledge.torch
        self._search = BuildSearch(case, index_session)
        self._asked = [requirement for requirement in case.asked if requirement.name == TORCH]

    def members(
        self, needed: Collection[str], reinstall: Collection[str], near: str | None
    ) -> dict[str, TorchChoice]:
        """`needed` names what the resolution is known to hold; `near` is the torch that uv would take."""
        torch = self._torch(TORCH in needed, TORCH in reinstall, near)
        if torch is None:
            return {}
        choices = {TORCH: torch}
        build = self._case.build_of(torch.package)
        label = build.nearest_label if build and is_official(torch.package) else None
        pinned_by_user = {d.name for d in self._case.asked if d.parsed.url} | self._case.goal.overridden
        for name, companion in self._table.companions.items():
            if not companion.on_torch_index or name in pinned_by_user or name in self._case.omitted:
                continue
            pairing = self._table.pairing(name, torch.package.version)
            installed = self._case.snapshot.packages.get(name)
            if installed and (
                installed.from_source_tree or (name not in reinstall and self._suits(installed, torch))
            ):
                choices[name] = TorchChoice(installed, f"the {name} that was built for the image's torch")
            elif name in needed and pairing and label:
                found = self._search.find(name, pairing, label)
                choices[name] = replace(found, why=f"the {name} that is built for {torch.package}")
        return choices

    def refitted(
        self, resolution: Resolution, choices: dict[str, TorchChoice], reinstall: Collection[str]
    ) -> dict[str, TorchChoice]:
        """Companions of uv's answer whose default build does not suit torch, from PyTorch's index instead."""
        case, found = self._case, {}
        torch = choices[TORCH].package if TORCH in choices else None
        build = case.build_of(torch) if torch else None
        if torch is None or build is None or not build.nearest_label or not is_official(torch):
            return {}
        for name, companion in self._table.companions.items():
            pin = resolution.get(name)
            if not companion.also_on_torch_index or pin is None or pin.url or name in choices:
                continue
            if name not in reinstall and bystanders.is_same(case.snapshot.packages.get(name), pin):
                continue
            if not companions.build_misfit(case, companion, Package(name, pin.version, ()), torch):
                continue
            # PyTorch's index may stop at an earlier release for this build.
            bounds = [self._table.pairing(name, torch.version), f"<={pin.version.partition('+')[0]}"]
            bounds += [str(d.parsed.specifier) for d in case.asked if d.name == name]
            wanted = ",".join(filter(None, bounds))
            if choice := self._search.on_pinned_index(name, wanted, build.nearest_label):
                found[name] = replace(choice, why=f"the {name} that is built for {torch}")
        return found

    def held(self, choice: TorchChoice) -> Held:
        """With its build in its version, so that `torch==2.10.0+cu128` is met by PyPI's `2.10.0`."""
        package, build = choice.package, self._case.build_of(choice.package)
        if build and build.label and versions.version(labelled := f"{package.version}+{build.label}"):
            package = replace(package, version=labelled)
        if package.requires is None and package.name == TORCH:  # from a list
            listed_too = (self._case.snapshot.packages.get(name) for name in self._table.need_compiler)
            package = replace(
                package, requires=tuple(f"{p.name}=={p.version}" for p in listed_too if p and p.version)
            )
        return Held(package, choice.why)

    def _suits(self, installed: Package, torch: TorchChoice) -> bool:
        if installed.problem or versions.version(installed.version) is None:
            return False
        companion = self._table.companions[installed.name]
        result = companions.examine(self._case, companion, installed, torch.package)
        # A CPU build imports, so it is replaced only as the fix of its warning, which may fail.
        if isinstance(result, Finding) and not any(fix.reinstall for fix in result.fixes):
            return False
        on_torch = (
            dependency.versions
            for dependency in self._case.graph.dependencies(installed.name)
            if dependency.name == TORCH
        )
        exact = self.held(torch).package.version
        return TORCH in self._case.goal.overridden or all(
            versions.satisfies(exact, each) for each in on_torch
        )

    def _torch(self, needed: bool, reinstall: bool, near: str | None) -> TorchChoice | None:
        installed = self._case.snapshot.packages.get(TORCH)
        if TORCH in self._case.omitted:
            return None
        if installed is None and not (needed and (self._case.goal.profile or self._asked or near)):
            return None
        objection = self._objection(installed) if installed else "the image has no torch"
        if installed and not objection and not (reinstall or installed.problem):
            return TorchChoice(installed, KEPT)
        if direct := next((requirement for requirement in self._asked if requirement.parsed.url), None):
            pin = self._index_session.resolver.alone([direct.text])[TORCH]
            return TorchChoice(self._index_session.metadata.of([pin])[0], f"{direct.origin} asks for it", pin)
        if installed and installed.from_source_tree and not any(d.parsed.specifier for d in self._asked):
            raise NoPlan(
                f"{objection}, and it is a source checkout", "To replace it, ask for torch==VERSION."
            )
        objection = objection or "its files are damaged"
        if installed and self._case.other_device:
            choice = self._choose_for_other_device(installed, objection)
        else:
            choice = self._choose(installed, near, objection)
        version, _, label = choice.partition("+")
        return replace(self._search.find(TORCH, f"=={version}", label), why=objection)

    def _objection(self, torch: Package) -> str | None:
        """Why the installed torch cannot stay."""
        case = self._case
        for requirement in self._asked:
            if not windows.is_met(requirement, torch, case):
                return f"{requirement.origin} asks for {requirement.text}"
        if versions.version(torch.version) is None:
            return "the version of the image's torch is not known"
        if refusal := self._refusal(torch.version):
            return refusal
        build = None if case.other_device else case.build_of(torch)
        for result in hardware.misfits(case.snapshot, self._table, torch, build) if build else ():
            if (
                isinstance(result, Finding)
                and result.severity == ERROR
                and not result.is_waived(case.goal.ignores)
            ):
                return result.what
        return None

    def _refusal(self, version: str) -> str | None:
        """Why the profile or the hosted platform does not take this release of torch."""
        goal, platform = self._case.goal, self._case.platform
        window = goal.windows.get(TORCH)
        if window and TORCH not in goal.overridden and not versions.within(version, window.versions):
            return f"{goal.profile} needs torch{window.versions}"
        is_binding = platform and platform.torch and hardware.PLATFORM_TORCH not in goal.ignores
        if platform and is_binding and not versions.within(version, platform.torch):
            return f"a {platform.title} needs torch{platform.torch}"
        return None

    def _choose_for_other_device(self, installed: Package, objection: str) -> str:
        """Only a build that the user names, or the image's own build in the release that they name."""
        build = self._case.build_of(installed)
        label = build.label if build and is_official(installed) else None
        exact = [c.version for d in self._asked for c in d.parsed.specifier if c.operator in ("==", "===")]
        for version in (*exact, installed.version.partition("+")[0]):
            if "*" in version or ("+" not in version and label is None):
                continue
            choice = version if "+" in version else f"{version}+{label}"
            is_asked = all(versions.satisfies(choice, d.parsed.specifier) for d in self._asked)
            if is_asked and not self._refusal(choice):
                return choice
        raise NoPlan(
            f"{objection}, but {installed} is for {self._case.other_device}, "
            "and pinsmith does not choose such builds",
            "Install the vendor's torch yourself, keep this one with --override torch, "
            "or name a build: --override torch==VERSION+BUILD.",
        )

    def _choose(self, installed: Package | None, near: str | None, objection: str) -> str:
        case, profile = self._case, self._case.goal.profile
        own = self._case.build_of(installed) if installed else None
        same = (
            [f"{installed.version.partition('+')[0]}+{own.label}"] if installed and own and own.label else []
        )
        preferred = [profile.torch_install] if profile and profile.torch_install else []
        stated = [c.version for d in self._asked for c in d.parsed.specifier if c.operator in ("==", "===")]
        stated = [version for version in stated if "*" not in version]
        start = next(iter([*preferred, *same, near or self._table.releases[-1].versions[-1]]))
        # The tables do not list every build, so one that the user or the profile spells out goes first.
        spelled = [
            version for version in (*stated, *same, *preferred) if "+" in version and self._runs(version)
        ]
        unlisted = [
            version for version in (*stated, *filter(None, [near])) if not self._table.release(version)
        ]
        limits = [
            d for d in (*case.goal.constraints, *self._index_session.settings.constraints) if d.name == TORCH
        ]
        for choice in chain(spelled, unlisted, hardware.fitting_builds(case.snapshot, self._table, start)):
            requirements = (*self._asked, *limits)
            if not self._refusal(choice) and all(
                versions.satisfies(choice, d.parsed.specifier) for d in requirements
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

    def _no_torch(self, objection: str, requirements: list[Requirement]) -> NoPlan:
        snapshot, window = self._case.snapshot, self._case.goal.windows.get(TORCH)
        wants = [
            *map(str, requirements),
            *([f"torch{window.versions} (from {self._case.goal.profile})"] if window else []),
        ]
        machine = [
            f"Python {snapshot.python.version}",
            *(gpu.name for gpu in snapshot.hardware.training_gpus),
        ]
        if snapshot.hardware.driver:
            machine.append(f"driver {snapshot.hardware.driver}")
        if (platform := self._case.platform) and platform.torch:
            wants.append(f"torch{platform.torch} (on a {platform.title})")
        message = f"{objection}, and no build of torch suits {listed([*wants, *machine], 9)}"
        if len(snapshot.hardware.training_gpus) > 1:
            return NoPlan(message, "Hide the card that should not train with CUDA_VISIBLE_DEVICES.")
        if self._asked and window:
            return NoPlan(
                message, f"Loosen that pin, or beat the profile with --override '{self._asked[0].text}'."
            )
        return NoPlan(
            message,
            "Use another profile or a newer driver, or name a build: --override torch==VERSION+BUILD.",
        )
