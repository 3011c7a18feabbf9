"""From a Build to its findings: the replay, and then the checks.

uv does the resolving, and where two packages cannot both have their newest release, pip may choose
otherwise. It settles first the package that is nearer to the user's lines. uv may settle the other one
first, and then go back years in this one. That would be an error which pip's user never sees. So for each
package that an error is about:

1. Ask for a newer release of it.
2. If that resolves, and moves no package that is nearer to the lines, it is the one that pip takes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.builds import faults
from pinsmith.builds.model import Build, Install, Line, LineKind
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding, FindingKind, Report, Skipped
from pinsmith.checks.graph import Graph
from pinsmith.commands.preflight import replay
from pinsmith.commands.preflight.findings import OLD_LIBRARY, ImageJudge
from pinsmith.commands.preflight.job import Code
from pinsmith.commands.preflight.replay import PredictedImage
from pinsmith.commands.preflight.resolution import Resolvers
from pinsmith.image.saved import with_python_version
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.requirement import Origin

Key = tuple[str, ...]
_MOST_CORRECTIONS = 3


@dataclass(frozen=True)
class Assessment:
    """One Build on one Python."""

    build: Build
    prediction: PredictedImage
    report: Report
    judge: ImageJudge | None = None  # None if the installs do not finish
    on_likeliest: Assessment | None = None  # if it has more errors on the Python that it most likely gets

    @property
    def python(self) -> str:
        """Its Python."""
        return self.build.base.pythons[0]

    @property
    def keys(self) -> set[Key]:
        """What identifies its errors."""
        return set(map(key_of, self.report.errors))

    @property
    def troubles(self) -> dict[Key, Finding]:
        """Its errors, and then the warnings that a line would settle."""
        found = {key_of(error): error for error in self.report.errors}
        for doubt in self.judge.doubts if self.judge else ():
            found.setdefault(key_of(doubt), doubt)
        return found


def key_of(finding: Finding) -> Key:
    """Return what identifies a finding after an edit, or on another Python."""
    if finding.id == faults.NO_SOLUTION:
        return (finding.id, *sorted(finding.subjects))
    if finding.id == OLD_LIBRARY:
        return (finding.id, *finding.subjects)
    if finding.kind is FindingKind.USE:
        return (finding.id, *finding.subjects, f"{finding.file}:{finding.line}")
    return finding.key


@dataclass(frozen=True)
class Assessor:
    """Assesses one project, with its Build as written or as edited."""

    start: Case  # the user's goal, the knowledge, and the hardware
    code: Code
    resolvers: Resolvers

    def on_best_python(self, build: Build) -> Assessment:
        """Try the likely Pythons. An error on only the likeliest one is a warning."""
        tried = list(self._on_each_python(build))
        best = min(tried, key=_badness)
        warnings = []
        for error in tried[0].report.errors:
            if key_of(error) not in best.keys:
                reason = f"Its Python is a guess: this fails on {tried[0].python}, and not on {best.python}."
                fix = build.python_edit.format(python=best.python)
                warnings.append(
                    replace(error, severity=WARNING, why=f"{error.why} {reason}".strip(), fix=fix)
                )
        if not warnings:
            return best
        return replace(best, report=best.report.extended(warnings), on_likeliest=tried[0])

    def without_network(self, build: Build, failure: OperationFailed) -> Assessment:
        """Keep the errors that the files alone show, and that hold on every likely Python."""
        first, *others = [self._offline(build.on_python(python)) for python in build.base.pythons]
        sure = first.keys.intersection(*(other.keys for other in others))
        findings = []
        for finding in first.report.findings:
            findings.append(
                finding if key_of(finding) in sure else faults.unsure(finding, "Its Python is a guess.")
            )
        skipped = (*first.report.skipped, Skipped("replay", failure.message))
        return replace(first, report=Report(tuple(findings), skipped))

    def assess(self, build: Build) -> Assessment:
        """Replay the build on its first Python. Raises OperationFailed if an index cannot be had."""
        assessment = self._as_uv_chooses(build)
        for _ in range(_MOST_CORRECTIONS):
            corrected = self._as_pip_chooses(assessment)
            if corrected is None:
                break
            assessment = corrected
        return replace(assessment, build=build)

    def _on_each_python(self, build: Build) -> Iterator[Assessment]:
        """Stop at the first that works. Go past the second only while the Python may be to blame."""
        for number, python in enumerate(build.base.pythons):
            assessment = self.assess(build.on_python(python))
            yield assessment
            errors = [error for error in assessment.report.errors if error not in build.outcomes]
            if not errors or (number and not _may_be_the_pythons(assessment)):
                return

    def _as_pip_chooses(self, before: Assessment) -> Assessment | None:
        for name, build in _with_newer(before):
            after = self._as_uv_chooses(build)
            if _is_pips_choice(name, before.prediction, after.prediction):
                return after
        return None

    def _as_uv_chooses(self, build: Build) -> Assessment:
        certain = self._offline(build)
        prediction = replay.run(build, certain.prediction.snapshot, self.resolvers)
        outcomes: list[Finding | Skipped] = [*certain.report.findings, *certain.report.skipped]
        outcomes += prediction.outcomes
        judge = None
        if prediction.stopped_at:
            reason = f"the install at {prediction.stopped_at.place} fails, so nothing after it was checked"
            outcomes.append(Skipped("job", reason))
        elif not build.is_stage:
            prediction.is_open |= bool(certain.report.errors)  # a line that stops pip was left out
            judge = ImageJudge(build, prediction, self.code, self.start, self.resolvers)
            outcomes += judge.outcomes()
        return Assessment(build, prediction, self._report(outcomes), judge)

    def _offline(self, build: Build) -> Assessment:
        image = self._empty_image(build)
        report = self._report([*build.outcomes, *replay.certain_faults(build, image)])
        return Assessment(build, PredictedImage(image), report)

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


def _may_be_the_pythons(assessment: Assessment) -> bool:
    has_wrong_wheel = any(error.id == faults.WRONG_WHEEL for error in assessment.report.errors)
    return has_wrong_wheel or assessment.prediction.may_blame_python


def _badness(assessment: Assessment) -> tuple[bool, bool, int]:
    """Of two Pythons on which an install fails, the more telling is the one that is not to blame."""
    is_stopped = assessment.prediction.stopped_at is not None
    return is_stopped, is_stopped and _may_be_the_pythons(assessment), len(assessment.keys)


def _with_newer(assessment: Assessment) -> Iterator[tuple[str, Build]]:
    """Step 1: each package that pip was free to take newer, and the build that asks for that."""
    build, prediction = assessment.build, assessment.prediction
    for name in dict.fromkeys(error.subjects[0] for error in assessment.report.errors):
        install, package = prediction.installs.get(name), prediction.snapshot.packages.get(name)
        if not (install and package and package.version) or install.is_uv or package.url:
            continue
        if any(line.name == name and "==" in line.text for line in install.lines):
            continue
        floor = Line(f"{name}>{package.public_version}", Origin.at(install.place), LineKind.PLATFORM)
        asking = replace(install, constraints=(*install.constraints, floor))
        yield name, replace(build, installs=[asking if each == install else each for each in build.installs])


def _is_pips_choice(name: str, before: PredictedImage, after: PredictedImage) -> bool:
    """Step 2."""
    if after.blamed or name not in after.snapshot.packages:
        return False
    order = _pips_order(before.installs[name], before)
    earlier_ones = order[: order.index(name)] if name in order else []
    for earlier in earlier_ones:
        if earlier in before.snapshot.packages and earlier in after.snapshot.packages:
            old = before.snapshot.packages[earlier].parsed_version
            new = after.snapshot.packages[earlier].parsed_version
            if old and new and new < old:
                return False
    return True


def _pips_order(install: Install, prediction: PredictedImage) -> list[str]:
    """The lines as they are written, then their dependencies, and so on."""
    graph = Graph(prediction.snapshot)
    order = list(dict.fromkeys(line.name for line in install.lines))
    for name in order:
        if name in prediction.snapshot.packages:
            order += sorted({dependency.name for dependency in graph.dependencies(name)} - set(order))
    return order
