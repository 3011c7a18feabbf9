"""One draft of a plan: resolve with a set of fixes, predict the image, and check it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, FindingKind, Report
from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import refusals, requests
from pinsmith.planner.fewest_changes import is_same
from pinsmith.planner.prediction import predict
from pinsmith.planner.requests import ChosenFix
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
        refusals.check_fixes(case, requirements, removed, reinstall)

        job = self._job_resolver.resolve(requirements, removed, reinstall)
        pins = self._changed_pins(job, reinstall)
        refusals.check_other_device(case, pins)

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
