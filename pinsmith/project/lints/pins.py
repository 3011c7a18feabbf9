"""Check the project's requirements against one another, the profile and the image."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import strip_credentials
from pinsmith.builds.faults import at
from pinsmith.checks import gate
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped
from pinsmith.checks.windows import UNMET
from pinsmith.knowledge.requirement import OriginKind, Requirement
from pinsmith.project.facts import RequirementsFile
from pinsmith.project.lints.review import PinLine, Review
from pinsmith.requirements import kinds

COLLIDING = "colliding-pins"
_UNCHECKED = "project-requirements"
_Pins = dict[Requirement, RequirementsFile]  # the lines that limit one package
_FIRST_LINES = 4  # a line is compared with these, however many follow


class _Relation(IntEnum):
    """How near a line is to a finding of the gate. The finding is shown at the nearest line."""

    NAMES_IT = 0
    DEPENDS_ON_IT = 1
    UNRELATED = 2


def check(review: Review) -> Iterator[Finding | Skipped]:
    """Check every requirement of the project. Each line gets one finding at most."""
    files = review.project.requirements_files
    main_files = [file for file in files if _is_in_main_install(file)]
    groups = [main_files]  # the files of a group are installed together
    groups += [[file] for file in files if not _is_in_main_install(file)]
    done: set[Requirement] = set()
    for group in groups:
        yield from _collisions(review, group, done)
        for file in group:
            yield from _against_goal(review, file, done)
    yield from _new_gate_findings(review)
    for file in files:
        yield from _unchecked(review, file)
    yield from _unresolved(main_files, files)


def _is_in_main_install(file: RequirementsFile) -> bool:
    """A Space installs the SDK in its README together with its requirements."""
    return file.is_binding or (file.is_main and file.kind == kinds.README)


def _collisions(review: Review, group: list[RequirementsFile], done: set[Requirement]) -> Iterator[Finding]:
    """The collisions that the files and the installed metadata show without an index."""
    pins: dict[str, _Pins] = defaultdict(dict)
    for file in group:
        for requirement in review.applying([*file.requirements.required, *file.requirements.constraints]):
            if requirement.parsed.specifier and requirement not in done:
                pins[requirement.name].setdefault(requirement, file)
    for name, lines in pins.items():
        for first, second in colliding_lines(lines):
            done.update((first, second))
            what = f"{second.text} collides with {first}"
            yield _collision(PinLine(second, lines[second]), (name,), what, "keep one of the two lines")
    for lines in pins.values():
        pin = next((line for line in lines if versions.exact(line.parsed.specifier)), None)
        if pin and review.is_met(pin):  # then the installed metadata is that of the pinned release
            yield from _collisions_through(review, pin, pins, done)


def _collisions_through(
    review: Review, pin: Requirement, pins: dict[str, _Pins], done: set[Requirement]
) -> Iterator[Finding]:
    """The lines that exclude what this pin depends on."""
    for extra in ("", *pin.parsed.extras):
        for dependency in review.case.graph.dependencies(pin.name, extra):
            for other, file in pins.get(dependency.name, {}).items():
                if other in done or versions.overlap(other.parsed.specifier, dependency.versions):
                    continue
                done.add(other)
                what = f"{other.text} collides with {pin}, which needs {dependency}"
                fix = f"write {dependency} here, or loosen {pin.text}"
                yield _collision(PinLine(other, file), (dependency.name, pin.name), what, fix)


def _collision(line: PinLine, subjects: tuple[str, ...], what: str, fix: str) -> Finding:
    # Separate pip commands each succeed, though they leave the conflict behind.
    severity = ERROR if _is_in_main_install(line.file) else WARNING
    return at(
        line.requirement.place, Finding(COLLIDING, severity, subjects, what, "No install can meet both.", fix)
    )


def _against_goal(review: Review, file: RequirementsFile, done: set[Requirement]) -> Iterator[Finding]:
    for requirement in review.applying(file.requirements.required):
        if requirement in done:
            continue
        done.add(requirement)
        line = PinLine(requirement, file)
        outside_window = _outside_window(review, line)
        if outside_window:
            yield outside_window
        elif review.is_unmet(requirement):
            yield _unmet(review, line)


def _outside_window(review: Review, line: PinLine) -> Finding | None:
    requirement, file = line
    name, goal = requirement.name, review.case.goal
    window = goal.windows.get(name)
    if window is None or goal.is_profile_guessed:
        return None
    if versions.overlap(requirement.parsed.specifier, versions.specifier(window.versions)):
        return None
    severity = ERROR
    if (
        file.kind in (kinds.PIP, kinds.CONDA, *kinds.LOCKS) and not file.is_main
    ):  # the job may never install this file
        severity = WARNING
    text = strip_credentials(requirement.text)
    what = f"{text} is outside {window.versions}, the window of {goal.profile}"
    fix = f"write {name}{window.versions}, or pass --override {shlex.quote(text)}"
    return at(
        line.requirement.place, Finding("pin-outside-window", severity, (name,), what, window.reason, fix)
    )


def _unmet(review: Review, line: PinLine) -> Finding:
    requirement, file = line
    package = review.case.snapshot.packages.get(requirement.name)
    state = "it is not installed"
    if package:
        state = f"{requirement.name} is {package.version or 'another copy'}"
        if requirement.parsed.url:
            state += ", from another source"
    what = f"the project asks for {strip_credentials(requirement.text)}, but {state}"
    severity, why = ERROR, ""
    if not file.is_binding:
        severity, why = WARNING, "Once that is installed, the image is no longer the one that was checked."
    fix = Command("install", ("-r", file.path))
    return at(line.requirement.place, Finding(UNMET, severity, (requirement.name,), what, why, fix))


def _new_gate_findings(review: Review) -> Iterator[Finding]:
    """The project's requirements are part of the job, so show at a line what the gate finds through it."""
    lines = [line for line in review.binding_pins if review.is_met(line.requirement)]
    if not lines:
        return
    goal = replace(review.case.goal, ignores=())
    from_code = tuple(each for each in goal.implied if each.origin.kind is not OriginKind.FILE)
    before = gate.check(replace(review.case, goal=replace(goal, implied=from_code)))
    known = {(finding.key, finding.severity) for finding in before.findings}

    after = gate.check(replace(review.case, goal=goal))
    for finding in after.findings:
        if finding.severity == NOTE or finding.id == UNMET or (finding.key, finding.severity) in known:
            continue
        nearest = min(lines, key=lambda line: _relation(review, line.requirement, finding))
        yield at(nearest.requirement.place, finding)


def _relation(review: Review, requirement: Requirement, finding: Finding) -> _Relation:
    if requirement.name in finding.subjects:
        return _Relation.NAMES_IT
    roots = [(requirement.name, extra) for extra in ("", *requirement.parsed.extras)]
    if any(dependency.name in finding.subjects for dependency in review.case.graph.walk(roots)):
        return _Relation.DEPENDS_ON_IT
    return _Relation.UNRELATED


def _unchecked(review: Review, file: RequirementsFile) -> Iterator[Skipped]:
    for where, what in file.requirements.skipped:
        yield Skipped(_UNCHECKED, f"{where}: {what}")
    for url, origin in file.requirements.unnamed:
        if not review.case.snapshot.package_from(url):
            from pinsmith.requirements import setup_files  # it is slow to load

            yield Skipped(_UNCHECKED, setup_files.why_skipped(url, str(origin)))


def _unresolved(main_files: list[RequirementsFile], files: list[RequirementsFile]) -> Iterator[Skipped]:
    """Say how to find the collisions that only an index shows."""
    if any(file.kind == kinds.README and file.requirements.required for file in main_files):
        command = Command("preflight", (os.path.dirname(main_files[0].path) or ".",))
        yield Skipped(COLLIDING, advice("only the index knows whether the Space builds; run `", command, "`"))
        return
    to_plan = [file for file in main_files if file.requirements.required and file.kind not in kinds.LOCKS]
    if not to_plan:
        to_plan = [file for file in files if file.requirements.required and file.kind not in kinds.LOCKS][:1]
    if not to_plan:
        return
    arguments = []
    for file in to_plan:
        arguments += ["-r", file.path]
    command = Command("plan", tuple(arguments))
    reason = advice("only the index knows whether all the pins resolve together; run `", command, "`")
    yield Skipped(COLLIDING, reason)


def colliding_lines(requirements: Iterable[Requirement]) -> Iterator[tuple[Requirement, Requirement]]:
    """Yield each line that collides with an earlier one, as (earlier, later)."""
    earlier = _Earlier()
    for requirement in requirements:
        for rival in earlier.rivals_of(requirement):
            if not versions.overlap(rival.parsed.specifier, requirement.parsed.specifier):
                yield rival, requirement
                break
        earlier.add(requirement)


class _Earlier:
    """The few lines that stand for all so far. A range that fits the tightest bounds fits the looser ones."""

    def __init__(self) -> None:
        self.first: list[Requirement] = []
        self.floor: tuple[tuple[Version, bool], Requirement] | None = None  # the highest
        self.cap: tuple[tuple[Version, bool], Requirement] | None = None  # the lowest
        self.excluding: dict[Version, Requirement] = {}  # by `!=`

    def rivals_of(self, requirement: Requirement) -> list[Requirement]:
        rivals = list(self.first)
        rivals += [bound[1] for bound in (self.floor, self.cap) if bound]
        for operator, version in _bounds(requirement):
            if operator == "==" and version in self.excluding:
                rivals.append(self.excluding[version])
        return list(dict.fromkeys(rivals))

    def add(self, requirement: Requirement) -> None:
        if len(self.first) < _FIRST_LINES:
            self.first.append(requirement)
        for operator, version in _bounds(requirement):
            if operator == "!=":
                self.excluding.setdefault(version, requirement)
            floor = (version, operator == ">")  # `>1` is above `>=1`
            if operator in (">", ">=", "==") and (self.floor is None or floor > self.floor[0]):
                self.floor = (floor, requirement)
            cap = (version, operator != "<")  # `<1` is below `<=1`
            if operator in ("<", "<=", "==") and (self.cap is None or cap < self.cap[0]):
                self.cap = (cap, requirement)


def _bounds(requirement: Requirement) -> Iterator[tuple[str, Version]]:
    """Each clause as an operator and a version. `==1.2.*` and `~=1.2.0` give a floor and a cap."""
    for clause in requirement.parsed.specifier:
        version = versions.version(clause.version.removesuffix(".*"))
        if version is None:
            continue
        if clause.operator == "~=":
            series = version.release[:-1]
        elif clause.operator == "==" and clause.version.endswith(".*"):
            series = version.release
        else:
            yield clause.operator[:2], version
            continue
        yield ">=", version
        yield "<", Version(f"{version.epoch}!" + ".".join(map(str, (*series[:-1], series[-1] + 1))))
