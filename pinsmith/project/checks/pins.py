"""What the project asks for, against itself, the profile and the image."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import ranges, urls, versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.checks import gate
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped
from pinsmith.checks.windows import UNMET
from pinsmith.knowledge.goal import Demand
from pinsmith.project.checks import collisions
from pinsmith.project.checks.review import Review, at
from pinsmith.project.facts import Asking
from pinsmith.requirements import kinds, static_name

COLLIDING = "colliding-pins"
_Pin = tuple[Demand, Asking]


def check(review: Review) -> Iterator[Finding | Skipped]:
    askings = review.project.askings
    together = [each for each in askings if each.is_binding or (each.kind == kinds.README and each.is_main)]
    settled: set[Demand] = set()  # one line, one finding
    for group in (together, *([each] for each in askings if each not in together)):
        yield from _collisions(review, group, settled)
        for asking in group:
            for demand in review.applying(asking.requirements.demands):
                if demand not in settled and (finding := _against_goal(review, demand, asking)):
                    yield at(asking.requirements.places[demand], finding)
                settled.add(demand)
    yield from _closure(review)
    for asking in askings:
        yield from _unchecked(review, asking)
    if asking_files := [each.path for each in askings if each.requirements.demands]:
        files = [each.path for each in together if each.requirements.demands] or asking_files[:1]
        command = shlex.join(["pinsmith", "plan", *(word for file in files for word in ("-r", file))])
        yield Skipped(
            COLLIDING, f"only the index knows whether all the pins resolve together; run `{command}`"
        )


def _collisions(review: Review, group: list[Asking], settled: set[Demand]) -> Iterator[Finding]:
    """Those that the files and the installed metadata already show."""
    pins: dict[str, dict[Demand, Asking]] = defaultdict(dict)
    for asking in group:
        for demand in review.applying([*asking.requirements.demands, *asking.requirements.constraints]):
            if demand.requirement.specifier and demand not in settled:
                pins[demand.name].setdefault(demand, asking)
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
            if any(c.operator == "==" and "*" not in c.version for c in each.requirement.specifier)
        )
        pin = next(exact, None)
        if pin is None or package is None or not review.is_met(pin):
            continue
        for need in (
            need for extra in ("", *pin.requirement.extras) for need in review.case.graph.needs(name, extra)
        ):
            for other, asking in pins.get(need.name, {}).items():
                if other not in settled and not ranges.overlap(other.requirement.specifier, need.versions):
                    settled.add(other)
                    what = f"{other.text} collides with {pin}, which needs {need}"
                    fix = f"write {need} here, or loosen {pin.text}"
                    yield _collision((other, asking), (need.name, name), what, fix)


def _collision(pin: _Pin, subjects: tuple[str, ...], what: str, fix: str) -> Finding:
    demand, asking = pin
    # Separate pip commands each succeed, though they leave the conflict behind.
    is_fatal = asking.is_main and asking.kind in (kinds.PIP, kinds.PYPROJECT, kinds.README)
    finding = Finding(
        COLLIDING, ERROR if is_fatal else WARNING, subjects, what, "No install can meet both.", fix
    )
    return at(asking.requirements.places[demand], finding)


def _against_goal(review: Review, demand: Demand, asking: Asking) -> Finding | None:
    name, text, goal = demand.name, strip_credentials(demand.text), review.case.goal
    window = goal.windows.get(name)
    if window and not ranges.overlap(demand.requirement.specifier, versions.specifier(window.versions)):
        return Finding(
            "pin-outside-window",
            ERROR if asking.is_main or asking.kind != kinds.PIP else WARNING,
            (name,),
            f"{text} is outside {window.versions}, the window of {goal.profile}",
            window.reason,
            f"write {name}{window.versions}, or pass --override {shlex.quote(text)}",
        )
    if review.is_met(demand):
        return None
    package = review.case.snapshot.packages.get(name)
    state = f"{name} is {package.version or 'another copy'}" if package else "it is not installed"
    if package and demand.requirement.url:
        state += ", from another source"
    return Finding(
        UNMET,
        ERROR if asking.is_binding else WARNING,
        (name,),
        f"the project asks for {text}, but {state}",
        ""
        if asking.is_binding
        else "Once that is installed, the image is no longer the one that was checked.",
        _install(asking),
    )


def _install(asking: Asking) -> str:
    return f"pinsmith install -r {shlex.quote(asking.path)}"


def _closure(review: Review) -> Iterator[Finding]:
    """What the project asks for is part of the job, so faults in what that needs are now errors."""
    case = review.case
    pins = [
        (demand, asking)
        for asking in review.project.askings
        if asking.is_binding
        for demand in review.applying(asking.requirements.demands)
        if review.is_met(demand)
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
        demand, asking = min(pins, key=lambda pin: _distance(review, pin[0], finding))
        yield at(asking.requirements.places[demand], finding)


def _distance(review: Review, demand: Demand, finding: Finding) -> int:
    if demand.name in finding.subjects:
        return 0
    needs = review.case.graph.walk((demand.name, extra) for extra in ("", *demand.requirement.extras))
    return 1 if any(need.name in finding.subjects for need in needs) else 2


def _unchecked(review: Review, asking: Asking) -> Iterator[Skipped]:
    for origin, what in asking.requirements.passed_over:
        yield Skipped("project-requirements", f"{origin}: {what}")
    installed = [package.url for package in review.case.snapshot.packages.values() if package.url]
    for url, origin in asking.requirements.unnamed:
        if not any(urls.same_source(url, each) for each in installed):
            yield Skipped("project-requirements", static_name.why_skipped(url, origin))
