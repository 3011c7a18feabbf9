"""Choose torch first, and then its compiled companions in the same build."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed
from pinsmith.checks import companions, hardware, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.image import builds
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolution
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.planner.build_search import BuildSearch, TorchChoice
from pinsmith.planner.fewest_changes import is_same
from pinsmith.planner.requests import with_build_label

_KEPT = "the image's torch, which pinsmith keeps"


class TorchFamily:
    """Chooses the builds that uv cannot choose, since no metadata says which ones work together."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._table = case.knowledge.torch
        self._search = BuildSearch(case, index_session)
        self._selector = TorchSelector(case, index_session, self._search)

    def choose(
        self, needed: Collection[str], reinstall: Collection[str], uv_torch: str | None
    ) -> dict[str, TorchChoice]:
        """Choose torch and the companions that PyTorch's index serves.

        `needed` names what the job is known to need. `uv_torch` is the version that uv would take.
        """
        torch = self._selector.choose(TORCH in needed, TORCH in reinstall, uv_torch)
        if torch is None:
            return {}
        choices = {TORCH: torch}
        for name in self._companions_to_choose():
            choice = self._keep(name, torch.package, name in reinstall)
            if choice is None and name in needed:
                choice = self._find(name, torch.package)
            if choice:
                choices[name] = choice
        return choices

    def better_builds(
        self, resolution: Resolution, choices: dict[str, TorchChoice], reinstall: Collection[str]
    ) -> dict[str, TorchChoice]:
        """Look on PyTorch's index for each companion that uv took in a build that does not suit torch."""
        better = {}
        for pin, label in self._misfits(resolution, choices, reinstall):
            torch = choices[TORCH].package
            choice = self._search.on_pinned_index(pin.name, self._allowed_versions(pin, torch), label)
            if choice:
                better[pin.name] = replace(choice, why=f"the {pin.name} that is built for {torch}")
        return better

    def installed_builds(
        self, resolution: Resolution, choices: dict[str, TorchChoice], reinstall: Collection[str]
    ) -> dict[str, TorchChoice]:
        """For those same companions, return the installed builds that do suit torch."""
        kept = {}
        for pin, label in self._misfits(resolution, choices, reinstall):
            choice = self._keep(pin.name, choices[TORCH].package, pin.name in reinstall)
            if choice:
                note = f"{choice.package} stays, since no newer one for {label} could be had."
                kept[pin.name] = replace(choice, note=note)
        return kept

    def _misfits(
        self, resolution: Resolution, choices: dict[str, TorchChoice], reinstall: Collection[str]
    ) -> Iterator[tuple[Pin, str]]:
        """Yield each new companion whose build does not suit torch, with the label of the one that would."""
        label = self._official_label(choices[TORCH].package) if TORCH in choices else None
        if not label:
            return
        for name, companion in self._table.companions.items():
            pin = resolution.get(name)
            if not companion.also_on_torch_index or pin is None or pin.url or name in choices:
                continue
            if name not in reinstall and is_same(self._case.snapshot.packages.get(name), pin):
                continue
            package = Package(name, pin.version, ())
            if companions.build_misfit(self._case, companion, package, choices[TORCH].package):
                yield pin, label

    def _companions_to_choose(self) -> list[str]:
        case = self._case
        decided_by_user = {requirement.name for requirement in case.asked if requirement.parsed.url}
        decided_by_user |= case.goal.overridden | case.omitted
        names = []
        for name, companion in self._table.companions.items():
            if companion.on_torch_index and name not in decided_by_user:
                names.append(name)
        return names

    def _keep(self, name: str, torch: Package, reinstall: bool) -> TorchChoice | None:
        installed = self._case.snapshot.packages.get(name)
        if installed is None:
            return None
        if installed.from_source_tree or (not reinstall and self._suits(installed, torch)):
            return TorchChoice(installed, f"the {name} that was built for the image's torch")
        return None

    def _suits(self, installed: Package, torch: Package) -> bool:
        case = self._case
        if installed.problem or installed.parsed_version is None:
            return False
        result = companions.examine(case, self._table.companions[installed.name], installed, torch)
        # A CPU build still imports. It is replaced only by the fix for its warning, which may fail.
        if isinstance(result, Finding) and not any(fix.reinstall for fix in result.fixes):
            return False
        if TORCH in case.goal.overridden:
            return True
        torch_version = with_build_label(case, torch).version
        for dependency in case.graph.dependencies(installed.name):
            if dependency.name == TORCH and not versions.satisfies(torch_version, dependency.versions):
                return False
        return True

    def _find(self, name: str, torch: Package) -> TorchChoice | None:
        pairing = self._table.pairing(name, torch.version)
        label = self._official_label(torch)
        if not pairing or not label:
            return None
        return replace(self._search.find(name, pairing, label), why=f"the {name} that is built for {torch}")

    def _allowed_versions(self, pin: Pin, torch: Package) -> str:
        """Allow releases before uv's too, since PyTorch's index may stop earlier for this build."""
        clauses = []
        pairing = self._table.pairing(pin.name, torch.version)
        if pairing:
            clauses.append(pairing)
        public_version, _ = versions.split_label(pin.version)
        clauses.append(f"<={public_version}")
        for requirement in self._case.asked:
            if requirement.name == pin.name and requirement.parsed.specifier:
                clauses.append(str(requirement.parsed.specifier))
        return ",".join(clauses)

    def _official_label(self, torch: Package) -> str | None:
        """Return the label under which PyTorch's index has this torch's companions, if it has them."""
        build = self._case.build_of(torch)
        if build is None or not is_official(torch):
            return None
        return build.nearest_label


# Keep the image's torch, or choose another build.
#
# 1. Keep the installed torch, unless the user, the profile, the platform or the hardware objects to it.
# 2. If the user gives a URL for torch, take that.
# 3. Never replace a source checkout unasked, and never guess a build for another vendor's device.
# 4. Otherwise go through the candidates, best first. Take the first that meets every requirement:
#    a. a build that is named in full: by the user, by the installed torch, or by the profile;
#    b. a version that the user or uv wants, and that the tables do not list;
#    c. the builds in the tables that run on this machine, nearest first.


class TorchSelector:
    """Chooses the torch of a plan. A candidate is a version with its label, such as `2.10.0+cu128`."""

    def __init__(self, case: Case, index_session: IndexSession, search: BuildSearch) -> None:
        self._case = case
        self._index_session = index_session
        self._search = search
        self._table = case.knowledge.torch
        self._installed = case.snapshot.packages.get(TORCH)
        self._asked = [requirement for requirement in case.asked if requirement.name == TORCH]

    def choose(self, is_needed: bool, reinstall: bool, uv_torch: str | None) -> TorchChoice | None:
        """Return the torch that the image will have, if any. `uv_torch` is the version that uv would take."""
        if TORCH in self._case.omitted:
            return None
        if self._installed is None:
            # With nothing to go by, let uv resolve first and see which version it takes.
            has_guidance = self._case.goal.profile or self._asked or uv_torch
            if is_needed and has_guidance:
                return self._new_torch("the image has no torch", uv_torch)
            return None

        objection = self._objection(self._installed)
        if objection:
            return self._new_torch(objection, uv_torch)
        if reinstall or self._installed.problem:
            return self._new_torch("torch's files are damaged", uv_torch)
        return TorchChoice(self._installed, _KEPT)

    def _objection(self, torch: Package) -> str | None:
        """Say why the installed torch cannot stay, if it cannot."""
        for requirement in self._asked:
            if not windows.is_met(requirement, torch, self._case):
                return f"{requirement.origin} asks for {requirement.text}"
        if torch.parsed_version is None:
            return "the version of the image's torch is not known"
        return self._version_objection(torch.version) or self._hardware_objection(torch)

    def _version_objection(self, version: str) -> str | None:
        """Say why the profile or the hosted platform does not accept this version, if it does not."""
        goal, platform = self._case.goal, self._case.platform
        window = goal.windows.get(TORCH)
        if window and TORCH not in goal.overridden and not versions.within(version, window.versions):
            return f"{goal.profile} needs torch{window.versions}"
        if platform is None or not platform.torch or hardware.PLATFORM_TORCH in goal.ignores:
            return None
        if not versions.within(version, platform.torch):
            return f"a {platform.title} needs torch{platform.torch}"
        return None

    def _hardware_objection(self, torch: Package) -> str | None:
        case = self._case
        build = case.build_of(torch)
        if build is None or case.other_device:
            return None
        for result in hardware.misfits(case.snapshot, self._table, torch, build):
            if (
                isinstance(result, Finding)
                and result.severity == ERROR
                and not result.is_waived(case.goal.ignores)
            ):
                return result.what
        return None

    def _new_torch(self, objection: str, uv_torch: str | None) -> TorchChoice:
        """Steps 2 to 4. The objection to the installed torch becomes the reason for the change."""
        for requirement in self._asked:
            if requirement.parsed.url:
                pin = self._index_session.resolver.alone([requirement.text])[TORCH]
                package = self._index_session.metadata.of([pin])[0]
                return TorchChoice(package, f"{requirement.origin} asks for it", pin)

        installed = self._installed
        asks_for_version = any(requirement.parsed.specifier for requirement in self._asked)
        if installed and installed.from_source_tree and not asks_for_version:
            message = f"{objection}, and it is a source checkout"
            raise NoPlan(message, "To replace it, ask for torch==VERSION.")

        if installed and self._case.other_device:
            candidate = self._best_for_other_device(installed, objection)
        else:
            candidate = self._best_candidate(objection, uv_torch)
        version, label = versions.split_label(candidate)
        return replace(self._search.find(TORCH, f"=={version}", label), why=objection)

    def _best_for_other_device(self, installed: Package, objection: str) -> str:
        """Take only a build that the user names, or the image's own build in the version that they name."""
        build = self._case.build_of(installed)
        own_label = build.label if build and is_official(installed) else None
        for exact in (*self._exact_versions(), installed.public_version):
            version, label = versions.split_label(exact)
            candidate = f"{version}+{label or own_label}"
            if (label or own_label) and self._is_accepted(candidate, self._asked):
                return candidate
        raise NoPlan(
            f"{objection}, but {installed} is for {self._case.other_device}, "
            "and pinsmith does not choose such builds",
            "Install the vendor's torch yourself, keep this one with --override torch, "
            "or name a build: --override torch==VERSION+BUILD.",
        )

    def _best_candidate(self, objection: str, uv_torch: str | None) -> str:
        requirements = list(self._asked)
        for constraint in self._case.goal.constraints:
            if constraint.name == TORCH:
                requirements.append(constraint)
        for candidate in self._candidates(uv_torch):
            if self._is_accepted(candidate, requirements):
                return candidate
        raise self._no_torch(objection, requirements)

    def _candidates(self, uv_torch: str | None) -> Iterator[str]:
        profile = self._case.goal.profile
        exact = self._exact_versions()
        installed = self._installed_candidate()
        preferred = profile.torch_install if profile else None

        # The tables do not list every build, so one that is named in full goes first.
        for candidate in (*exact, installed, preferred):
            if candidate and self._runs_here(candidate):
                yield candidate
        for version in (*exact, uv_torch):
            if version and not self._table.release(version):
                yield version
        yield from self._nearest_builds([preferred, installed, uv_torch])

    def _nearest_builds(self, starts: Sequence[str | None]) -> Iterator[str]:
        """List the builds that run here, from the first of `starts` that is known, or from the newest."""
        newest = self._table.releases[-1].versions[-1]
        start = next((start for start in starts if start), newest)
        yield from hardware.fitting_builds(self._case.snapshot, self._table, start)

    def _installed_candidate(self) -> str | None:
        if self._installed is None:
            return None
        build = self._case.build_of(self._installed)
        if build is None or not build.label:
            return None
        return f"{self._installed.public_version}+{build.label}"

    def _exact_versions(self) -> list[str]:
        """List the versions that the user pins torch to."""
        exact = []
        for requirement in self._asked:
            for clause in requirement.parsed.specifier:
                if clause.operator in ("==", "===") and "*" not in clause.version:
                    exact.append(clause.version)
        return exact

    def _is_accepted(self, candidate: str, requirements: Sequence[Requirement]) -> bool:
        if self._version_objection(candidate):
            return False
        return all(
            versions.satisfies(candidate, requirement.parsed.specifier) for requirement in requirements
        )

    def _runs_here(self, candidate: str) -> bool:
        """Whether the candidate names a build, and that build suits this Python, GPU and driver."""
        snapshot = self._case.snapshot
        version, label = versions.split_label(candidate)
        build = builds.from_label(label) if label else None
        if build is None:
            return False
        release, python = self._table.release(version), snapshot.python.version
        if release and python and not versions.within(python, release.python):
            return False
        return hardware.runs(snapshot, self._table, Package(TORCH, version), build)

    def _no_torch(self, objection: str, requirements: list[Requirement]) -> NoPlan:
        message = f"{objection}, and no build of torch suits {listed(self._conditions(requirements), 9)}"
        if len(self._case.snapshot.hardware.training_gpus) > 1:
            hint = "Hide the card that should not train with CUDA_VISIBLE_DEVICES."
        elif self._asked and TORCH in self._case.goal.windows:
            hint = f"Loosen that pin, or beat the profile with --override '{self._asked[0].text}'."
        else:
            hint = "Use another profile or a newer driver, or name a build: --override torch==VERSION+BUILD."
        return NoPlan(message, hint)

    def _conditions(self, requirements: list[Requirement]) -> list[str]:
        """Describe all that a build of torch has to suit."""
        case = self._case
        machine = case.snapshot.hardware
        conditions = [str(requirement) for requirement in requirements]
        if TORCH in case.goal.windows:
            conditions.append(f"torch{case.goal.windows[TORCH].versions} (from {case.goal.profile})")
        if case.platform and case.platform.torch:
            conditions.append(f"torch{case.platform.torch} (on a {case.platform.title})")
        conditions.append(f"Python {case.snapshot.python.version}")
        conditions += [gpu.name for gpu in machine.training_gpus]
        if machine.driver:
            conditions.append(f"driver {machine.driver}")
        return conditions
