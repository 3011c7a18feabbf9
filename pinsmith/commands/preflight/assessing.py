"""From a Build and a Python to its findings: the replay, and then the checks."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base.errors import BadInput
from pinsmith.builds import faults
from pinsmith.builds.model import Build
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, Report, Skipped
from pinsmith.commands.preflight import pip_order, replay
from pinsmith.commands.preflight.judging import Judge
from pinsmith.commands.preflight.replay import Prediction
from pinsmith.commands.preflight.resolving import Resolvers
from pinsmith.image.saved import with_python_version
from pinsmith.image.snapshot import Snapshot
from pinsmith.project.facts import Project

_MOST_CORRECTIONS = 3


@dataclass(frozen=True)
class Assessment:
    """One Build on one Python."""

    build: Build
    prediction: Prediction
    report: Report
    judge: Judge | None = None  # None if the installs do not finish

    @property
    def python(self) -> str:
        """Its Python."""
        return self.build.base.pythons[0]

    @property
    def keys(self) -> set[tuple[str, ...]]:
        """What identifies its errors."""
        return set(map(key_of, self.report.errors))


def key_of(finding: Finding) -> tuple[str, ...]:
    """Return what identifies an error after an edit, or on another Python."""
    if finding.id == faults.NO_SOLUTION:
        return (finding.id, *sorted(finding.subjects))
    return finding.key


@dataclass(frozen=True)
class Assessor:
    """Assesses one project, with its Build as written or as edited."""

    start: Case  # the user's goal, the knowledge, and the hardware
    project: Project
    resolvers: Resolvers

    def offline(self, build: Build) -> Assessment:
        """Return what is certain without the network."""
        image = self._empty_image(build)
        return Assessment(
            build, Prediction(image), self._report([*build.outcomes, *replay.certain_faults(build, image)])
        )

    def assess(self, build: Build) -> Assessment:
        """Replay the build on its first Python. Raises OperationFailed if an index cannot be had."""
        assessment = self._as_uv_chooses(build)
        for _ in range(_MOST_CORRECTIONS):
            corrected = self._as_pip_chooses(assessment)
            if corrected is None:
                break
            assessment = corrected
        return assessment

    def _as_pip_chooses(self, before: Assessment) -> Assessment | None:
        for name, build in pip_order.with_newer(before.build, before.prediction, before.report.errors):
            after = self._as_uv_chooses(build)
            if pip_order.is_pips_choice(name, before.prediction, after.prediction):
                return after
        return None

    def _as_uv_chooses(self, build: Build) -> Assessment:
        certain = self.offline(build)
        prediction = replay.run(build, certain.prediction.snapshot, self.resolvers)
        outcomes: list[Finding | Skipped] = [*certain.report.findings, *certain.report.skipped]
        outcomes += prediction.outcomes
        judge = None
        if prediction.stopped_at:
            reason = f"the install at {prediction.stopped_at.place} fails, so nothing after it was checked"
            outcomes.append(Skipped("job", reason))
        elif not build.is_stage:
            prediction.is_open |= bool(certain.report.errors)  # a line that stops pip was left out
            judge = Judge(build, prediction, self.project, self.start, self.resolvers.store)
            outcomes += judge.outcomes()
        return Assessment(build, prediction, self._report(outcomes), judge)

    def _report(self, outcomes: list[Finding | Skipped]) -> Report:
        return Report().extended(dict.fromkeys(outcomes), self.start.goal.ignores)

    def _empty_image(self, build: Build) -> Snapshot:
        base, knowledge = build.base, self.start.knowledge
        stated = self.start.snapshot
        image = with_python_version(stated, base.pythons[0])
        hardware = image.hardware
        if build.gpu and hardware.gpus is None:
            with suppress(BadInput):
                hardware = replace(hardware, gpus=knowledge.machines.gpus_named(build.gpu))
        known = dict(base.env) | stated.env | build.env
        return replace(
            image,
            python=replace(image.python, glibc=base.glibc or image.python.glibc),
            packages={},
            hidden=(),
            hardware=hardware,
            env={name: known.get(name) for name in knowledge.variables(self.start.goal)},
            platform=base.platform or image.platform,
            origin=build.title,
        )
