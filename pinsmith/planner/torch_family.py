"""Choose torch first, and then its compiled companions in the same build."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.checks import companions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolution
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.planner.build_search import BuildSearch, TorchChoice
from pinsmith.planner.fewest_changes import is_same
from pinsmith.planner.held import with_build_label
from pinsmith.planner.torch_selector import TorchSelector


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
