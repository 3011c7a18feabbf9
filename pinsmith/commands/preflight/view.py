"""A forecast, for the terminal, as JSON and as GitHub's annotations."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pinsmith.base.advice import Prose, advice
from pinsmith.base.edit import Edit
from pinsmith.base.text import counted, listed, printable
from pinsmith.builds.model import LineKind
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped
from pinsmith.commands.preflight import changes
from pinsmith.commands.preflight.assessment import Assessment
from pinsmith.commands.preflight.command import Forecast
from pinsmith.commands.preflight.findings import OUTSIDE_THE_JOB
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings
from pinsmith.output.console import INDENT
from pinsmith.output.settings import render
from pinsmith.project.lints.imports import MISSING_IMPORT

_LINE_NUMBER = re.compile(r":\d+(?=: )")
_SMALLEST_GROUP = 3
_MOST_SHOWN = 8  # packages in a summary


class Printer:
    """Prints each result as it comes. An error's fix waits for the search."""

    def __init__(self, is_silent: bool) -> None:
        self._is_silent = is_silent
        self._shown: set[Finding] = set()
        self._waiting: list[Finding] = []  # the errors whose fix is still to be printed
        self._last: Finding | None = None

    def found(self, new: Sequence[Finding]) -> None:
        """Print the errors last, so that their fixes follow them."""
        for finding in sorted(_with_absent_as_one(new), key=lambda finding: finding.severity == ERROR):
            is_hidden = finding.id == OUTSIDE_THE_JOB or (finding.severity == NOTE and console.is_quiet())
            if self._is_silent or is_hidden:
                continue
            bare = replace(finding, fix="")
            waits = finding.severity == ERROR and changes.may_clear(finding)
            if waits:
                self._waiting.append(bare)
            if bare not in self._shown:
                findings.show_finding(bare if waits else finding)
                self._shown.add(bare)
                self._last = bare

    def fixed(self, errors: Sequence[Finding]) -> None:
        """Print each fix once, with the lines that it is for."""
        by_fix: dict[Prose, list[Finding]] = {}
        for error in errors:
            bare = replace(error, fix="")
            if error.fix and bare in self._waiting:
                by_fix.setdefault(error.fix, []).append(bare)
        for fix, cleared in by_fix.items():
            places = dict.fromkeys(f"{error.file}:{error.line}" for error in cleared)
            ending = ""
            if cleared != [self._last] or len(by_fix) > 1:
                ending = f" (for {listed(places)})"
            console.say(advice("fix: ", fix, ending), "bold", indent=INDENT)
        self._waiting = []

    def saved(self, edits: Sequence[Edit | str]) -> None:
        """Print what `--save` wrote."""
        self._waiting, self._last = [], None
        if not self._is_silent:
            for edit in edits:
                console.say(str(edit), "ok", label="saved", indent=INDENT)


def _with_absent_as_one(found: Sequence[Finding]) -> list[Finding]:
    """A project with no list of requirements lacks every package, for one reason."""
    absent = [each for each in found if each.id == MISSING_IMPORT and each.severity == WARNING]
    if len(absent) < _SMALLEST_GROUP:
        return list(found)
    names = tuple(each.subjects[0] for each in absent)
    what = f"the code imports {listed(names, _MOST_SHOWN)}, which no line installs"
    why = "They may come with the machine; --json has the place of each."
    merged = replace(absent[0], subjects=names, what=what, why=why, fix="add them to the requirements")
    return [merged, *(each for each in found if each not in absent)]


def _with_lines_as_one(skipped: Sequence[Skipped]) -> Iterator[Skipped]:
    """Many lines of a file are often skipped for the same reason."""
    groups: dict[tuple[str, str], list[Skipped]] = {}
    for each in skipped:
        groups.setdefault((each.check, _LINE_NUMBER.sub("", str(each.reason))), []).append(each)
    for first, *others in groups.values():
        more = f"; so it is at {counted(len(others), 'more line')}"
        yield replace(first, reason=advice(first.reason, more)) if others else first


def as_json(forecast: Forecast) -> dict[str, Any]:
    """Return what `--json` prints. `python` and `packages` are those of the main image."""
    images = [_image_json(image) for image in forecast.images]
    main = images[0] if images else {}
    return {
        **main,
        **findings.report_json(forecast.report),
        "verdict": forecast.verdict,
        "unchecked": list(dict.fromkeys(forecast.unchecked)),
        "saved": [str(edit) for edit in forecast.saved],
        "images": images,
        "notes": list(dict.fromkeys(forecast.assumptions)),
    }


def _image_json(image: Assessment) -> dict[str, Any]:
    snapshot = image.prediction.snapshot
    packages = {name: package.version or None for name, package in snapshot.packages.items()}
    return {"image": snapshot.title, "python": snapshot.python.version, "packages": packages}


def conclude(forecast: Forecast) -> None:
    """Print what was left aside, what each image gets, and whether the project passes."""
    report = forecast.report
    for assumption in dict.fromkeys(forecast.assumptions):
        console.tell(assumption)
    findings.show_skipped(_with_lines_as_one(report.skipped))
    if not console.is_quiet():
        _show_side_code(report.findings)
        for image in forecast.images:
            if image.judge:
                console.say(_summary(image), "note", label="gets", indent=INDENT)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for finding in report.findings:
            if finding.severity != NOTE:
                print(_annotation(finding), flush=True)

    titles = listed(dict.fromkeys(image.build.title for image in forecast.images), 3) or "the project"
    result = f"{findings.tally(report)} foreseen for {titles}"
    if forecast.verdict == "unsure":
        unchecked = "; ".join(dict.fromkeys(forecast.unchecked))
        console.say(f"{result}. Not checked: {unchecked}", "warning", label="unsure", indent=INDENT)
    else:
        console.conclude(report.ok, result)


def _show_side_code(found: Sequence[Finding]) -> None:
    files = dict.fromkeys(finding.file or "" for finding in found if finding.id == OUTSIDE_THE_JOB)
    if files:
        text = f"outside the job, {listed(files, 3)} may need more packages; --json says which"
        console.say(text, "note", label="note", indent=INDENT)


def _summary(image: Assessment) -> str:
    packages, build = image.prediction.snapshot.packages, image.build
    named = [line.name for line in build.lines if line.kind is not LineKind.PLATFORM]
    known = image.judge.start.knowledge.stack if image.judge else frozenset()
    names = sorted(dict.fromkeys([*named, TORCH]), key=lambda name: name not in known | {TORCH})
    shown = [str(packages[name]) for name in names if name in packages][:_MOST_SHOWN]
    text = f"{build.title}: Python {image.python} and {counted(len(packages), 'package')}"
    return f"{text}, with {listed(shown, _MOST_SHOWN)}" if shown else text


def _annotation(finding: Finding) -> str:
    """Return the workflow command that marks a finding's line in a pull request."""
    properties = {"title": f"pinsmith {finding.id}"}
    if finding.file:
        path = os.path.relpath(finding.file, os.environ.get("GITHUB_WORKSPACE") or ".")
        properties |= {"file": path, "line": str(finding.line or 1)}
    spelled = []
    for key, value in properties.items():
        spelled.append(f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}")
    message = f"{finding.message}\nfix: {render(finding.fix)}" if finding.fix else finding.message
    return f"::{finding.severity} {','.join(spelled)}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
