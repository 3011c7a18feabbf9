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
from pinsmith.index.resolver import Answer, Question
from pinsmith.index.session import Sources
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.goal import Demand
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import bystanders, demands, listed_packages
from pinsmith.planner.build_search import Member
from pinsmith.planner.collision import Collision
from pinsmith.planner.demands import Remedy
from pinsmith.planner.family import Family
from pinsmith.planner.prediction import predict


@dataclass(frozen=True)
class Attempt:
    remedies: tuple[Remedy, ...]
    question: Question
    members: dict[str, Member]
    pins: dict[str, Pin]  # only what changes
    removed: frozenset[str]
    env: dict[str, str | None]
    predicted: Case
    report: Report
    remarks: tuple[str, ...]


class Attempts:
    def __init__(self, case: Case, sources: Sources) -> None:
        self.case, self.sources = case, sources
        self._family = Family(case, sources)

    def make(self, remedies: tuple[Remedy, ...]) -> Attempt:
        case, installed = self.case, self.case.snapshot.packages
        removed = frozenset(name for remedy in remedies for name in remedy.fix.remove)
        reinstall = {name for remedy in remedies for name in remedy.fix.reinstall} & installed.keys()
        wanted = demands.wanted(case, remedies)
        self._refuse_impossible(removed, reinstall, wanted)
        question, members, answer, remarks = self._resolve(wanted, removed, reinstall)
        pins = self._changes(question, members, answer, reinstall)
        if case.other_device and TORCH not in pins:
            self._refuse_to_overwrite_vendors(pins)
            self._refuse_cuda_wheels(pins)
        added = self.sources.metadata.of(pins.values())
        # A member knows more of its build than its metadata says.
        added = [members[each.name].package if each.name in members else each for each in added]
        pins = {package.name: self._finished(pins[package.name], package) for package in added}
        env = case.goal.env | dict(pair for remedy in remedies for pair in remedy.fix.env)
        predicted = replace(case, snapshot=predict(case, added, removed, env))
        remarks += [member.remark for member in members.values() if member.remark]
        return Attempt(
            remedies,
            question,
            members,
            pins,
            removed & installed.keys(),
            env,
            predicted,
            check(predicted),
            tuple(remarks),
        )

    def _refuse_impossible(
        self, removed: frozenset[str], reinstall: set[str], wanted: Sequence[Demand]
    ) -> None:
        snapshot = self.case.snapshot
        for name in sorted((removed | reinstall) & snapshot.packages.keys()):
            package = snapshot.packages[name]
            if package.from_source_tree:
                raise NoPlan(f"{package} is {demands.SOURCE_TREE}", f"Reinstall or remove {name} yourself.")
            if name in removed and package.location and package.location not in snapshot.python.removable:
                raise NoPlan(
                    f"{package} cannot be removed from {package.location}", f"Remove {name} as its owner."
                )
        for demand in wanted:
            if demand.name in removed or demand.name in self.case.goal.omits:
                raise NoPlan(f"{demand} is to be left out as well", "Drop one of the two.")

    def _refuse_to_overwrite_vendors(self, pins: dict[str, Pin]) -> None:
        case, installed = self.case, self.case.snapshot.packages
        for copy, name in case.knowledge.torch.vendor_copies.items():
            is_asked = any(demand.name == name for demand in case.asked)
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

    def _bootstrap(self) -> list[Demand]:
        goal = self.case.goal
        first = (
            window
            for window in goal.windows.values()
            if window.first and window.name not in self.case.omitted
        )
        return [
            Demand(w.name + w.versions, str(goal.profile))
            for w in first
            if not self.case.matches(w.name + w.versions)
        ]

    def _resolve(
        self, wanted: Sequence[Demand], removed: frozenset[str], reinstall: set[str]
    ) -> tuple[Question, dict[str, Member], Answer, list[str]]:
        case = self.case
        needed, near = {demand.name for demand in wanted}, None
        refitted: dict[str, Member] = {}
        while True:  # again if uv brings in torch or a companion, whose build pinsmith chooses itself
            members = self._family.members(needed, reinstall, near) | refitted
            question = demands.question(
                case, wanted, [self._family.held(m) for m in members.values()], removed
            )
            leaving = removed | {name for name, member in members.items() if member.pin}
            if not leaving - removed and not reinstall and _is_met(case, question):
                return question, members, {}, []
            question = question.plus(wanted=self._bootstrap())  # only now that something has to change
            answer, remarks = self._settle(question, leaving)
            unplaced = case.knowledge.torch.family & answer.keys() - members.keys()
            if unplaced <= needed and (near or TORCH not in unplaced):
                more = self._family.refitted(answer, members, reinstall)
                if not more:
                    return question, members, answer, remarks
                refitted |= more
            needed |= unplaced
            near = answer[TORCH].version if TORCH in unplaced else near

    def _settle(self, question: Question, leaving: frozenset[str]) -> tuple[Answer, list[str]]:
        case, resolver = self.case, self.sources.resolver
        floors = demands.floors(case)
        listed_packages.vouch_for(case, question, self.sources)
        with suppress(Unsatisfiable):
            return bystanders.settle(case, question.plus(limits=floors), resolver, leaving), []
        try:
            answer = bystanders.settle(case, question, resolver, leaving)
        except Unsatisfiable as error:
            raise Collision(question, error) from None
        old = [
            answer[f.name]
            for f in floors
            if f.name in answer and not versions.satisfies(answer[f.name].version, f.requirement.specifier)
        ]
        return answer, [
            f"{listed(map(str, old))}: older than any shipped profile accepts, but nothing newer fits."
        ] * bool(old)

    def _changes(
        self, question: Question, members: dict[str, Member], answer: Answer, reinstall: set[str]
    ) -> dict[str, Pin]:
        installed, held = self.case.snapshot.packages, {each.package.name for each in question.held}
        pins = {
            name: pin
            for name, pin in answer.items()
            if name not in held and not bystanders.is_same(installed.get(name), pin)
        }
        # uv may have answered with a stub, so ask where the real files are.
        again = [
            f"{name}=={answer[name].version}"
            for name in sorted(reinstall & answer.keys() - pins.keys() - members.keys())
        ]
        pins |= self.sources.resolver.alone(again) if again else {}
        return pins | {name: member.pin for name, member in members.items() if member.pin}

    def _finished(self, pin: Pin, package: Package) -> Pin:
        return replace(
            pin, version=package.version, editable=pin.editable or pin.url in self.sources.editable
        )


def _is_met(case: Case, question: Question) -> bool:
    """Whether the image already answers the question, in which case no index is needed."""
    installed = case.snapshot.packages
    wanted = [demand for demand in question.wanted if case.graph.applies(demand.requirement)]
    roots = [(d.name, normalise(extra)) for d in wanted for extra in ("", *d.requirement.extras)]
    skip = {*question.excluded, *case.goal.overridden}
    needs = [need for need in case.graph.walk(roots, avoid=question.excluded) if need.name not in skip]
    reached = {*(demand.name for demand in wanted), *(need.name for need in needs)}
    windows_apply = [d for d in question.limits if d.name in case.goal.windows and d.name in installed]
    return (
        all(name in installed and not installed[name].problem for name in reached)
        and all(map(case.graph.is_met, needs))
        and all(
            not d.requirement.url and windows.is_met(d, installed[d.name], case)
            for d in (*wanted, *windows_apply)
        )
    )
