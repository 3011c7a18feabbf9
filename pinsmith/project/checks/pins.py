"""What the project asks for, against itself, the profile and the image."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import ranges, urls, versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import strip_credentials
from pinsmith.checks import gate
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped
from pinsmith.checks.windows import UNMET
from pinsmith.knowledge.requirement import Requirement
from pinsmith.project.checks import collisions
from pinsmith.project.checks.review import Review, at
from pinsmith.project.facts import RequirementsFile
from pinsmith.requirements import kinds, static_name

COLLIDING = "colliding-pins"
_Pin = tuple[Requirement, RequirementsFile]


def check(review: Review) -> Iterator[Finding | Skipped]:
    requirements_files = review.project.requirements_files
    together = [
        each for each in requirements_files if each.is_binding or (each.kind == kinds.README and each.is_main)
    ]
    settled: set[Requirement] = set()  # one line, one finding
    for group in (together, *([each] for each in requirements_files if each not in together)):
        yield from _collisions(review, group, settled)
        for requirements_file in group:
            for requirement in review.applying(requirements_file.requirements.required):
                if requirement not in settled and (
                    finding := _against_goal(review, requirement, requirements_file)
                ):
                    yield at(requirements_file.requirements.places[requirement], finding)
                settled.add(requirement)
    yield from _closure(review)
    for requirements_file in requirements_files:
        yield from _unchecked(review, requirements_file)
    if asking_files := [each.path for each in requirements_files if each.requirements.required]:
        files = [each.path for each in together if each.requirements.required] or asking_files[:1]
        command = Command("plan", tuple(word for file in files for word in ("-r", file)))
        yield Skipped(
            COLLIDING,
            advice("only the index knows whether all the pins resolve together; run `", command, "`"),
        )


def _collisions(
    review: Review, group: list[RequirementsFile], settled: set[Requirement]
) -> Iterator[Finding]:
    """Those that the files and the installed metadata already show."""
    pins: dict[str, dict[Requirement, RequirementsFile]] = defaultdict(dict)
    for requirements_file in group:
        for requirement in review.applying(
            [*requirements_file.requirements.required, *requirements_file.requirements.constraints]
        ):
            if requirement.parsed.specifier and requirement not in settled:
                pins[requirement.name].setdefault(requirement, requirements_file)
    for name, found in pins.items():
        for first, second in collisions.among(found):
            settled.update((first, second))
            what = f"{second.text} collides with {first}"
            yield _collision((second, found[second]), (name,), what, "keep one of the two lines")
    for name, found in pins.items():
        package = review.case.snapshot.packages.get(name)
        exact = (
            each
            for each in found
            if any(c.operator == "==" and "*" not in c.version for c in each.parsed.specifier)
        )
        pin = next(exact, None)
        if pin is None or package is None or not review.is_met(pin):
            continue
        for dependency in (
            dependency
            for extra in ("", *pin.parsed.extras)
            for dependency in review.case.graph.dependencies(name, extra)
        ):
            for other, requirements_file in pins.get(dependency.name, {}).items():
                if other not in settled and not ranges.overlap(other.parsed.specifier, dependency.versions):
                    settled.add(other)
                    what = f"{other.text} collides with {pin}, which needs {dependency}"
                    fix = f"write {dependency} here, or loosen {pin.text}"
                    yield _collision((other, requirements_file), (dependency.name, name), what, fix)


def _collision(pin: _Pin, subjects: tuple[str, ...], what: str, fix: str) -> Finding:
    requirement, requirements_file = pin
    # Separate pip commands each succeed, though they leave the conflict behind.
    is_fatal = requirements_file.is_main and requirements_file.kind in (
        kinds.PIP,
        kinds.PYPROJECT,
        kinds.README,
    )
    finding = Finding(
        COLLIDING, ERROR if is_fatal else WARNING, subjects, what, "No install can meet both.", fix
    )
    return at(requirements_file.requirements.places[requirement], finding)


def _against_goal(
    review: Review, requirement: Requirement, requirements_file: RequirementsFile
) -> Finding | None:
    name, text, goal = requirement.name, strip_credentials(requirement.text), review.case.goal
    window = goal.windows.get(name)
    if window and not ranges.overlap(requirement.parsed.specifier, versions.specifier(window.versions)):
        return Finding(
            "pin-outside-window",
            ERROR if requirements_file.is_main or requirements_file.kind != kinds.PIP else WARNING,
            (name,),
            f"{text} is outside {window.versions}, the window of {goal.profile}",
            window.reason,
            f"write {name}{window.versions}, or pass --override {shlex.quote(text)}",
        )
    if review.is_met(requirement):
        return None
    package = review.case.snapshot.packages.get(name)
    state = f"{name} is {package.version or 'another copy'}" if package else "it is not installed"
    if package and requirement.parsed.url:
        state += ", from another source"
    return Finding(
        UNMET,
        ERROR if requirements_file.is_binding else WARNING,
        (name,),
        f"the project asks for {text}, but {state}",
        ""
        if requirements_file.is_binding
        else "Once that is installed, the image is no longer the one that was checked.",
        _install(requirements_file),
    )


def _install(requirements_file: RequirementsFile) -> Command:
    return Command("install", ("-r", requirements_file.path))


def _closure(review: Review) -> Iterator[Finding]:
    """What the project asks for is part of the job, so faults in what that needs are now errors."""
    case = review.case
    pins = [
        (requirement, requirements_file)
        for requirements_file in review.project.requirements_files
        if requirements_file.is_binding
        for requirement in review.applying(requirements_file.requirements.required)
        if review.is_met(requirement)
    ]
    if not pins:
        return
    goal = replace(case.goal, requirements=(*case.goal.requirements, *(pin for pin, _ in pins)), ignores=())
    before = {
        (each.key, each.severity)
        for each in gate.check(replace(case, goal=replace(case.goal, ignores=()))).findings
    }
    for finding in gate.check(replace(case, goal=goal)).findings:
        if finding.severity == NOTE or finding.id == UNMET or (finding.key, finding.severity) in before:
            continue
        requirement, requirements_file = min(pins, key=lambda pin: _distance(review, pin[0], finding))
        yield at(requirements_file.requirements.places[requirement], finding)


def _distance(review: Review, requirement: Requirement, finding: Finding) -> int:
    if requirement.name in finding.subjects:
        return 0
    dependencies = review.case.graph.walk(
        (requirement.name, extra) for extra in ("", *requirement.parsed.extras)
    )
    return 1 if any(dependency.name in finding.subjects for dependency in dependencies) else 2


def _unchecked(review: Review, requirements_file: RequirementsFile) -> Iterator[Skipped]:
    for origin, what in requirements_file.requirements.skipped:
        yield Skipped("project-requirements", f"{origin}: {what}")
    installed = [package.url for package in review.case.snapshot.packages.values() if package.url]
    for url, source in requirements_file.requirements.unnamed:
        if not any(urls.same_source(url, each) for each in installed):
            yield Skipped("project-requirements", static_name.why_skipped(url, str(source)))
