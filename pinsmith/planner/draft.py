"""One draft of a plan: resolve with a set of fixes, predict the image, and check it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import NoPlan
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, FindingKind, Report
from pinsmith.checks.gate import check
from pinsmith.image import records
from pinsmith.image.snapshot import BuildFacts, Package, Snapshot
from pinsmith.index.pins import Pin
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import requests
from pinsmith.planner.fewest_changes import is_same
from pinsmith.planner.requests import SOURCE_TREE, ChosenFix
from pinsmith.planner.resolution import JobResolver, ResolvedJob


@dataclass(frozen=True)
class Draft:
    """What was decided, the changes that follow from it, and the check of the image after them."""

    chosen_fixes: tuple[ChosenFix, ...]
    job: ResolvedJob
    pins: dict[str, Pin]  # only what changes
    removed: frozenset[str]
    env: dict[str, str | None]
    predicted: Case
    report: Report

    @property
    def notes(self) -> list[str]:
        """What the user should know about the versions and builds that were chosen."""
        build_notes = [choice.note for choice in self.job.torch_choices.values() if choice.note]
        return [*self.job.notes, *build_notes]

    def fixes_with(self, finding: Finding, fix: Fix) -> tuple[ChosenFix, ...]:
        """Return the fixes for the next draft: these, and one for a finding of this draft."""
        packages = self.predicted.snapshot.packages
        subjects = tuple(packages[name] for name in finding.subjects if name in packages)
        return (*self.chosen_fixes, ChosenFix(finding, fix, subjects))


class DraftMaker:
    """Makes the drafts for one case. They share what was learned from the indexes."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self.case = case
        self._index_session = index_session
        self._hashes = index_session.hashes_for(case.goal)
        self._hashes.verify_sources(index_session.resolver)
        self._job_resolver = JobResolver(case, index_session)

    def make(self, chosen_fixes: tuple[ChosenFix, ...]) -> Draft:
        """Make the draft that includes these fixes, or raise NoPlan."""
        case = self.case
        installed = frozenset(case.snapshot.packages)
        removed: frozenset[str] = frozenset()
        reinstall: frozenset[str] = frozenset()
        env = case.goal.env
        for chosen_fix in chosen_fixes:
            removed |= set(chosen_fix.fix.remove)
            reinstall |= installed.intersection(chosen_fix.fix.reinstall)
            env = env | dict(chosen_fix.fix.env)
        requirements = requests.job_requirements(case, chosen_fixes)
        _refuse_forbidden_fixes(case, requirements, removed, reinstall)

        job = self._job_resolver.resolve(requirements, removed, reinstall)
        pins = {name: self._hashes.narrowed(pin) for name, pin in self._changed_pins(job, reinstall).items()}
        _refuse_harm_to_other_device(case, pins)

        added = self._packages_of(pins, job)
        pins = {package.name: self._completed(pins[package.name], package) for package in added}
        predicted = replace(case, snapshot=predict(case, added, removed, env), is_predicted=True)
        report = check(predicted)
        if job.index_failure and any(error.kind is FindingKind.COMPANION for error in report.errors):
            raise job.index_failure  # that index may well have the build that fits
        return Draft(chosen_fixes, job, pins, removed & installed, env, predicted, report)

    def _changed_pins(self, job: ResolvedJob, reinstall: frozenset[str]) -> dict[str, Pin]:
        installed = self.case.snapshot.packages
        held = job.request.held_names
        pins = {}
        for name, pin in job.resolution.items():
            if name not in held and not is_same(installed.get(name), pin):
                pins[name] = pin

        # For a version that is installed, uv answers with its stub. Ask where the real files are.
        same_version = (reinstall & job.resolution.keys()) - pins.keys() - job.torch_choices.keys()
        if same_version:
            exact = [f"{name}=={job.resolution[name].version}" for name in sorted(same_version)]
            pins |= self._index_session.resolver.alone(exact)

        for name, choice in job.torch_choices.items():
            if choice.pin:
                pins[name] = choice.pin
        return pins

    def _packages_of(self, pins: dict[str, Pin], job: ResolvedJob) -> list[Package]:
        # A choice also knows its build, which metadata does not give.
        packages = {name: choice.package for name, choice in job.torch_choices.items()}
        others = [pin for name, pin in pins.items() if name not in packages]
        packages |= {package.name: package for package in self._index_session.metadata.of(others)}
        return [packages[name] for name in pins]

    def _completed(self, pin: Pin, package: Package) -> Pin:
        """Add what uv's answer may lack: the version of a source tree, and the user's `-e`."""
        editable = pin.editable or pin.url in self._index_session.editable
        return replace(pin, version=package.version, editable=editable)


def _refuse_forbidden_fixes(
    case: Case, requirements: Sequence[Requirement], removed: frozenset[str], reinstall: frozenset[str]
) -> None:
    """Raise NoPlan if the fixes touch a package that pinsmith may not touch, or contradict the job."""
    snapshot = case.snapshot
    for name in sorted((removed | reinstall) & snapshot.packages.keys()):
        package = snapshot.packages[name]
        if package.from_source_tree:
            raise NoPlan(f"{package} is {SOURCE_TREE}", f"Reinstall or remove {name} yourself.")
        if name in removed and package.location and package.location not in snapshot.python.removable:
            message = f"{package} cannot be removed from {package.location}"
            raise NoPlan(message, f"Remove {name} as its owner.")
    for requirement in requirements:
        if requirement.name in removed or requirement.name in case.goal.omits:
            raise NoPlan(f"{requirement} is to be left out as well", "Drop one of the two.")


def _refuse_harm_to_other_device(case: Case, pins: dict[str, Pin]) -> None:
    """Raise NoPlan if the pins would damage a kept torch that is not for an NVIDIA GPU."""
    if case.other_device and TORCH not in pins:
        _refuse_vendor_copies(case, pins)
        _refuse_cuda_wheels(case, pins)


def _refuse_vendor_copies(case: Case, pins: dict[str, Pin]) -> None:
    """A vendor may ship a package under another name. Both then write the same files."""
    installed = case.snapshot.packages
    asked = {requirement.name for requirement in case.asked}
    for copy, name in case.knowledge.torch.vendor_copies.items():
        if copy in installed and name in pins and name not in asked:
            raise NoPlan(
                f"{name} would overwrite {installed[copy]}, which torch needs for {case.other_device}",
                f"Pass --omit {name}, so that the job uses the vendor's copy.",
            )


def _refuse_cuda_wheels(case: Case, pins: dict[str, Pin]) -> None:
    build = case.build_of(case.snapshot.packages[TORCH])
    if build is None or build.cuda or build.cpu_only:
        return  # torch gets its device from a plugin, which may well want the default wheels
    for name in case.knowledge.torch.several_cuda_builds:
        pin = pins.get(name)
        if pin is None or pin.url or name in case.goal.overridden:
            continue
        _, label = versions.split_label(pin.version)
        if not label:
            raise NoPlan(
                f"the index's {pin} is built for CUDA, and torch is for {case.other_device}",
                f"Install the vendor's {name} first, or take this one anyway with --override {pin}.",
            )


def predict(
    case: Case, added: Sequence[Package], removed: frozenset[str], env: dict[str, str | None]
) -> Snapshot:
    """Return the image with these packages added and removed, and these variables set."""
    snapshot = case.snapshot
    added_names = {package.name for package in added}
    staying = _staying(snapshot, removed | added_names)
    if TORCH in added_names:
        staying = [_built_for_present_torch(case, package) for package in staying]

    # Python imports the first copy of a package. A new one comes before any that could not be removed.
    packages = {package.name: replace(package, location=snapshot.python.target) for package in added}
    hidden = []
    for package in staying:
        if package.name in packages:
            hidden.append(package)
        else:
            packages[package.name] = package

    asked = [strip_credentials(requirement.text) for requirement in case.asked]
    return replace(
        snapshot,
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        env=snapshot.env | env,
        choices=replace(snapshot.choices, requirements=(*snapshot.choices.requirements, *asked)),
    )


def _staying(snapshot: Snapshot, outgoing: frozenset[str]) -> list[Package]:
    staying = []
    for package in (*snapshot.packages.values(), *snapshot.hidden):
        is_removable = not package.location or package.location in snapshot.python.removable
        if package.name not in outgoing or not is_removable:
            staying.append(package)
    return staying


def _built_for_present_torch(case: Case, package: Package) -> Package:
    """If a companion does not say which torch it was built for, assume the one that is installed."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None or package.name not in case.knowledge.torch.companions or case.build_of(package):
        return package
    if case.knowledge.torch.releases_for(package) or torch.parsed_version is None:
        return package  # its own version tells which torch it is for, or torch's is not known
    build = case.build_of(torch) or BuildFacts()
    release = versions.minor(torch.version)
    return replace(package, build=BuildFacts(cuda=build.cuda, hip=build.hip, torch=release))


def may_need_rebuild(before: Case, after: Case) -> list[str]:
    """Name the kept packages that need torch and have compiled code, if torch's release or CUDA changes.

    Whether that code links to torch is not known. The companions do link to it, and have their own check.
    """
    old, new = _torch_abi(before), _torch_abi(after)
    if old is None or new is None or old == new:
        return []
    names = []
    for name, package in after.snapshot.packages.items():
        if name in before.knowledge.torch.companions or package != before.snapshot.packages.get(name):
            continue
        needs_torch = any(dependency.name == TORCH for dependency in before.graph.dependencies(name))
        if needs_torch and _has_compiled_code(package):
            names.append(name)
    return names


def _has_compiled_code(package: Package) -> bool:
    if not package.location or not package.info:
        return False
    entries = records.entries(package.location, package.info) or ()
    return any(entry.path.endswith(".so") for entry in entries)


def _torch_abi(case: Case) -> tuple[object, ...] | None:
    """What compiled code depends on: torch's minor release, and its CUDA major."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None:
        return None
    build = case.build_of(torch) or BuildFacts()
    return versions.numbers(torch.version)[:2], versions.numbers(build.cuda or "")[:1]
