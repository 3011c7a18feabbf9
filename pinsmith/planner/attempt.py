"""One attempt at a plan: resolve under a set of fixes, predict the image, and check it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed, normalise
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolution, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import bystanders, listed_packages, requests
from pinsmith.planner.build_search import TorchChoice
from pinsmith.planner.collision import Collision
from pinsmith.planner.prediction import predict
from pinsmith.planner.requests import ChosenFix
from pinsmith.planner.torch_selector import TorchSelector


@dataclass(frozen=True)
class Attempt:
    chosen_fixes: tuple[ChosenFix, ...]
    question: ResolveRequest
    members: dict[str, TorchChoice]
    pins: dict[str, Pin]  # only what changes
    removed: frozenset[str]
    env: dict[str, str | None]
    predicted: Case
    report: Report
    notes: tuple[str, ...]


class Attempts:
    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self.case, self.index_session = case, index_session
        self._family = TorchSelector(case, index_session)

    def make(self, chosen_fixes: tuple[ChosenFix, ...]) -> Attempt:
        case, installed = self.case, self.case.snapshot.packages
        removed = frozenset(name for chosen_fix in chosen_fixes for name in chosen_fix.fix.remove)
        reinstall = {
            name for chosen_fix in chosen_fixes for name in chosen_fix.fix.reinstall
        } & installed.keys()
        wanted = requests.wanted(case, chosen_fixes)
        self._refuse_impossible(removed, reinstall, wanted)
        request, choices, resolution, notes = self._resolve(wanted, removed, reinstall)
        pins = self._changes(request, choices, resolution, reinstall)
        if case.other_device and TORCH not in pins:
            self._refuse_to_overwrite_vendors(pins)
            self._refuse_cuda_wheels(pins)
        added = self.index_session.metadata.of(pins.values())
        # A member knows more of its build than its metadata says.
        added = [choices[each.name].package if each.name in choices else each for each in added]
        pins = {package.name: self._finished(pins[package.name], package) for package in added}
        env = case.goal.env | dict(pair for chosen_fix in chosen_fixes for pair in chosen_fix.fix.env)
        predicted = replace(case, snapshot=predict(case, added, removed, env))
        notes += [choice.note for choice in choices.values() if choice.note]
        return Attempt(
            chosen_fixes,
            request,
            choices,
            pins,
            removed & installed.keys(),
            env,
            predicted,
            check(predicted),
            tuple(notes),
        )

    def _refuse_impossible(
        self, removed: frozenset[str], reinstall: set[str], wanted: Sequence[Requirement]
    ) -> None:
        snapshot = self.case.snapshot
        for name in sorted((removed | reinstall) & snapshot.packages.keys()):
            package = snapshot.packages[name]
            if package.from_source_tree:
                raise NoPlan(f"{package} is {requests.SOURCE_TREE}", f"Reinstall or remove {name} yourself.")
            if name in removed and package.location and package.location not in snapshot.python.removable:
                raise NoPlan(
                    f"{package} cannot be removed from {package.location}", f"Remove {name} as its owner."
                )
        for requirement in wanted:
            if requirement.name in removed or requirement.name in self.case.goal.omits:
                raise NoPlan(f"{requirement} is to be left out as well", "Drop one of the two.")

    def _refuse_to_overwrite_vendors(self, pins: dict[str, Pin]) -> None:
        case, installed = self.case, self.case.snapshot.packages
        for copy, name in case.knowledge.torch.vendor_copies.items():
            is_asked = any(requirement.name == name for requirement in case.asked)
            if copy in installed and name in pins and not is_asked:
                raise NoPlan(
                    f"{name} would overwrite {installed[copy]}, which torch needs for {case.other_device}",
                    f"Pass --omit {name}, so that the job uses the vendor's copy.",
                )

    def _refuse_cuda_wheels(self, pins: dict[str, Pin]) -> None:
        """Only beside a vendor's own build of torch. A device plugin may well want the default wheel."""
        case = self.case
        build = case.build_of(case.snapshot.packages[TORCH])
        if build is None or build.cuda or build.cpu_only:
            return
        for name in case.knowledge.torch.several_cuda_builds:
            pin = pins.get(name)
            if pin and not pin.url and "+" not in pin.version and name not in case.goal.overridden:
                raise NoPlan(
                    f"the index's {pin} is built for CUDA, and torch is for {case.other_device}",
                    f"Install the vendor's {name} first, or take this one anyway with --override {pin}.",
                )

    def _bootstrap(self) -> list[Requirement]:
        goal = self.case.goal
        first = (
            window
            for window in goal.windows.values()
            if window.first and window.name not in self.case.omitted
        )
        return [
            Requirement(w.name + w.versions, goal.profile_origin)
            for w in first
            if not self.case.matches(w.name + w.versions)
        ]

    def _resolve(
        self, wanted: Sequence[Requirement], removed: frozenset[str], reinstall: set[str]
    ) -> tuple[ResolveRequest, dict[str, TorchChoice], Resolution, list[str]]:
        case = self.case
        needed, near = {requirement.name for requirement in wanted}, None
        refitted: dict[str, TorchChoice] = {}
        while True:  # again if uv brings in torch or a companion, whose build pinsmith chooses itself
            choices = self._family.members(needed, reinstall, near) | refitted
            request = requests.question(
                case, wanted, [self._family.held(m) for m in choices.values()], removed
            )
            leaving = removed | {name for name, choice in choices.items() if choice.pin}
            if not leaving - removed and not reinstall and _is_met(case, request):
                return request, choices, {}, []
            request = request.plus(wanted=self._bootstrap())  # only now that something has to change
            resolution, notes = self._settle(request, leaving)
            unplaced = case.knowledge.torch.family & resolution.keys() - choices.keys()
            if unplaced <= needed and (near or TORCH not in unplaced):
                more = self._family.refitted(resolution, choices, reinstall)
                if not more:
                    return request, choices, resolution, notes
                refitted |= more
            needed |= unplaced
            near = resolution[TORCH].version if TORCH in unplaced else near

    def _settle(self, request: ResolveRequest, leaving: frozenset[str]) -> tuple[Resolution, list[str]]:
        case, resolver = self.case, self.index_session.resolver
        floors = requests.floors(case)
        listed_packages.vouch_for(case, request, self.index_session)
        with suppress(Unsatisfiable):
            return bystanders.resolve_around(case, request.plus(limits=floors), resolver, leaving), []
        try:
            resolution = bystanders.resolve_around(case, request, resolver, leaving)
        except Unsatisfiable as error:
            raise Collision(request, error) from None
        old = [
            resolution[f.name]
            for f in floors
            if f.name in resolution and not versions.satisfies(resolution[f.name].version, f.parsed.specifier)
        ]
        return resolution, [
            f"{listed(map(str, old))}: older than any shipped profile accepts, but nothing newer fits."
        ] * bool(old)

    def _changes(
        self,
        request: ResolveRequest,
        choices: dict[str, TorchChoice],
        resolution: Resolution,
        reinstall: set[str],
    ) -> dict[str, Pin]:
        installed, held = self.case.snapshot.packages, {each.package.name for each in request.held}
        pins = {
            name: pin
            for name, pin in resolution.items()
            if name not in held and not bystanders.is_same(installed.get(name), pin)
        }
        # uv may have answered with a stub, so ask where the real files are.
        again = [
            f"{name}=={resolution[name].version}"
            for name in sorted(reinstall & resolution.keys() - pins.keys() - choices.keys())
        ]
        pins |= self.index_session.resolver.alone(again) if again else {}
        return pins | {name: choice.pin for name, choice in choices.items() if choice.pin}

    def _finished(self, pin: Pin, package: Package) -> Pin:
        return replace(
            pin, version=package.version, editable=pin.editable or pin.url in self.index_session.editable
        )


def _is_met(case: Case, request: ResolveRequest) -> bool:
    """Whether the image already answers the question, in which case no index is needed."""
    installed = case.snapshot.packages
    wanted = [requirement for requirement in request.wanted if case.graph.applies(requirement.parsed)]
    roots = [(d.name, normalise(extra)) for d in wanted for extra in ("", *d.parsed.extras)]
    skip = {*request.excluded, *case.goal.overridden}
    dependencies = [
        dependency
        for dependency in case.graph.walk(roots, avoid=request.excluded)
        if dependency.name not in skip
    ]
    reached = {
        *(requirement.name for requirement in wanted),
        *(dependency.name for dependency in dependencies),
    }
    windows_apply = [d for d in request.limits if d.name in case.goal.windows and d.name in installed]
    return (
        all(name in installed and not installed[name].problem for name in reached)
        and all(map(case.graph.is_met, dependencies))
        and all(
            not d.parsed.url and windows.is_met(d, installed[d.name], case) for d in (*wanted, *windows_apply)
        )
    )
