"""Find, for each error, an edit of the project that clears it. Every edit is replayed before it is offered.

1. List the edits that might clear the error: loosen a line, add one, split an install, change the Python.
2. Replay the build with each in turn, until one clears the error.
3. If that brings a new error to light, look for an edit for that one too.
4. Keep the edits that worked while looking at the next error, so that all of them work together.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from pinsmith.base import ranges, versions
from pinsmith.base.errors import OperationFailed
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Build, Install, Line, LineKind
from pinsmith.builds.projects import UV_LOCK
from pinsmith.checks import declared, windows
from pinsmith.checks.finding import ERROR, Finding, Report
from pinsmith.commands.preflight import pip_order
from pinsmith.commands.preflight.assessing import Assessment, Assessor, key_of
from pinsmith.requirements.place import Place

_Key = tuple[str, ...]
# By what each step changes, so that a later step replaces an earlier one for the same line.
_Steps = dict[object, Callable[[Assessment], str]]
MOST_REPLAYS = 14  # for one Build
_LONGEST_CHAIN = 4
_INSTALL_FIX = re.compile(r"install '?([^' ]+)'?")
_ABOUT_PYTHON = (
    faults.NO_SOLUTION,
    faults.SOURCE_BUILD,
    faults.WRONG_WHEEL,
    "project-python",
    windows.WRONG_PYTHON,
)


@dataclass(frozen=True)
class Edit:
    """A changed Build, and how to tell the user of each change once the versions are known."""

    build: Build
    steps: _Steps


@dataclass(frozen=True)
class _Way:
    steps: _Steps
    result: Assessment
    left: Finding | None = None  # a new error that no edit was found for

    def __str__(self) -> str:
        text = ", and ".join(describe(self.result) for describe in self.steps.values())
        if self.left:
            text += f". That clears this error, and another comes to light: {self.left.what}"
        return text


def with_edits(assessment: Assessment, assessor: Assessor) -> Report:
    """Return the report, with a replayed edit as the fix of each error for which one was found."""
    search, current = _Search(assessor), assessment
    fixes: dict[_Key, str] = {}
    for finding in assessment.report.errors:
        way = search.way_out(current, finding) if key_of(finding) in current.keys else None
        if way:
            fixes |= dict.fromkeys(current.keys - way.result.keys, str(way))
            current = way.result
    findings = [
        replace(finding, fix=fixes.get(key_of(finding), finding.fix))
        if finding.severity == ERROR
        else finding
        for finding in assessment.report.findings
    ]
    return replace(assessment.report, findings=tuple(findings))


class _Search:
    def __init__(self, assessor: Assessor) -> None:
        self._assessor = assessor
        self._replays = 0

    def way_out(self, before: Assessment, error: Finding, cleared: tuple[_Key, ...] = ()) -> _Way | None:
        """Return the edits that clear an error and bring no new one; or else one that only clears it.

        `cleared` are the errors that the edits so far have cleared. None of them may come back.
        """
        partial_way = None
        goals = (*cleared, key_of(error))
        for edit in _candidates(before, error, may_change_python=not cleared):
            after = self._assess(pip_order.as_written(edit.build))
            if after is None or after.keys.intersection(goals):
                continue
            way = self._finished(_Way(edit.steps, after), before.keys, goals)
            if way.left is None:
                return way
            if partial_way is None and way.result.prediction.stopped_at is None:
                partial_way = way
        return partial_way

    def _finished(self, way: _Way, known: set[_Key], cleared: tuple[_Key, ...]) -> _Way:
        while new := [error for error in way.result.report.errors if key_of(error) not in known]:
            more = self.way_out(way.result, new[0], cleared) if len(cleared) < _LONGEST_CHAIN else None
            if more is None or more.left:
                return replace(way, left=new[0])
            way = _Way(way.steps | more.steps, more.result)
        return way

    def _assess(self, build: Build) -> Assessment | None:
        self._replays += 1
        if self._replays > MOST_REPLAYS:
            return None
        try:
            return self._assessor.assess(build)
        except OperationFailed:
            return None


def _candidates(assessment: Assessment, error: Finding, may_change_python: bool) -> Iterator[Edit]:
    build = assessment.build
    if error.id == faults.NO_SOLUTION:
        for line in _suspects(assessment.prediction.blamed):
            yield from _loosened(build, line)
    elif error.id in (faults.SOURCE_BUILD, faults.BUILD_IMPORT):
        yield from _for_source_build(assessment, error)
    elif error.id not in (faults.MISSING_FILE, faults.MISSING_TOOL, faults.INVALID_LINE):
        pinned = {line.name for line in build.lines if ranges.has_cap(line.parsed.specifier)}
        fixes = _wanted_by(assessment, error)
        for requirements in sorted(
            fixes, key=lambda texts: not pinned.isdisjoint(map(versions.name_in, texts))
        ):
            yield _requiring(build, requirements)
    if may_change_python and (error.id in _ABOUT_PYTHON or _is_python_rule(assessment, error)):
        yield from _other_pythons(assessment)


def _is_python_rule(assessment: Assessment, error: Finding) -> bool:
    rules = assessment.judge.start.knowledge.rules if assessment.judge else ()
    return any(rule.id == error.id and rule.python for rule in rules)


def _suspects(blamed: list[Line]) -> list[Line]:
    """A new SDK may break the app, so it comes last. That is unless a line asks for that very package."""
    lines = [line for line in blamed if line.kind is not LineKind.PLATFORM and line.parsed.specifier]
    written = {line.name for line in lines if line.kind is LineKind.WRITTEN}
    return sorted(lines, key=lambda line: line.kind is LineKind.SDK and (-1 if line.name in written else 1))[
        :4
    ]


def _loosened(build: Build, line: Line) -> Iterator[Edit]:
    """First within the same series of releases, which is the least likely to break the code."""
    pinned = re.fullmatch(r"==(0\.\d+|\d+)\.[\w.]+", str(line.parsed.specifier))
    for wanted in [f"=={pinned[1]}.*", ""] if pinned else [""]:
        yield Edit(
            _replacing(build, line, line.with_range(wanted)),
            {(line.name, line.place): partial(_describe_pin, line)},
        )


def _describe_pin(line: Line, after: Assessment) -> str:
    package = after.prediction.snapshot.packages.get(line.name)
    version = package.version if package else ""
    if line.kind is LineKind.SDK:
        return (
            f"set `sdk_version: {version}` at {line.place}"
            if version
            else f"remove sdk_version at {line.place}"
        )
    return f"write `{line.with_range(f'=={version}' if version else '')}` at {line.place}"


def _replacing(build: Build, line: Line, text: str) -> Build:
    def replaced(lines: tuple[Line, ...]) -> tuple[Line, ...]:
        return tuple(replace(each, text=text) if each == line else each for each in lines)

    installs = [
        replace(each, lines=replaced(each.lines), constraints=replaced(each.constraints))
        for each in build.installs
    ]
    return replace(build, installs=installs)


def _for_source_build(assessment: Assessment, error: Finding) -> Iterator[Edit]:
    build, name, install = assessment.build, error.subjects[0], assessment.prediction.stopped_at
    if install is None:
        return
    own = [line for line in install.lines if line.name == name]
    if own and _can_be_built_afterwards(assessment, install, name):
        yield _built_afterwards(build, install, own[0])
    requirers = set()
    for package in assessment.prediction.snapshot.packages.values():
        if name in map(versions.name_in, package.requires or ()):
            requirers.add(package.name)
    for line in _suspects(own or [line for line in install.lines if line.name in requirers]):
        yield from _loosened(build, line)


def _can_be_built_afterwards(assessment: Assessment, install: Install, name: str) -> bool:
    """Whether its setup.py imports something that the image will have. A platform runs no second command."""
    sdist = assessment.prediction.chosen[name].sdist
    if sdist is None or assessment.build.base.platform or install.unisolated:
        return False
    return not assessment.prediction.snapshot.packages.keys().isdisjoint(sdist.setup_imports)


def _built_afterwards(build: Build, install: Install, line: Line) -> Edit:
    first = replace(install, lines=tuple(each for each in install.lines if each != line))
    second = replace(install, lines=(line,), unisolated=frozenset([EVERYTHING]))
    position = build.installs.index(install)
    installs = [*build.installs[:position], first, second, *build.installs[position + 1 :]]
    command = f"{'uv ' * install.is_uv}pip install --no-build-isolation '{line.text}'"
    text = f"remove {line.name} at {line.place}, and then run `{command}` or use a prebuilt wheel"
    return Edit(replace(build, installs=installs), {text: partial(_say, text)})


def _wanted_by(assessment: Assessment, error: Finding) -> list[tuple[str, ...]]:
    """The requirements that each fix of a finding asks for."""
    if error.id in (declared.CONFLICT, declared.MISSING) and assessment.judge:
        dependencies = assessment.judge.case.job_dependencies
        wanted = [
            str(each.versions) for each in dependencies if each.name == error.subjects[0] and each.versions
        ]
        own = error.subjects[0] + versions.spelled(versions.specifier(",".join(wanted)))
        return [(own,), error.subjects[1:2]]
    fixes = [fix.install for fix in error.fixes if fix.install and not (fix.remove or fix.env)]
    named = _INSTALL_FIX.fullmatch(str(error.fix))
    return fixes or ([(named[1],)] if named and versions.requirement(named[1]) else [])


def _requiring(build: Build, requirements: tuple[str, ...]) -> Edit:
    """Change the last line that names each package, or add a line to the last install."""
    steps: _Steps = {}
    for text in requirements:
        edit = _with_requirement(build, text)
        build, steps = edit.build, steps | edit.steps
    return Edit(build, steps)


def _with_requirement(build: Build, text: str) -> Edit:
    name = versions.name_in(text)
    usable = [each for each in build.installs if each.lines and not each.no_deps]
    if not usable:
        place = Place(build.title, 1)
        installs = [*build.installs, Install(place, (Line(text, place),))]
        step = partial(_say, f"add `{text}` to what the project installs")
        return Edit(replace(build, installs=installs), {(name, place): step})

    last = usable[-1]
    for line in reversed(last.lines):
        if line.name == name and line.kind is not LineKind.PLATFORM:
            return _with_range(build, line, text[len(name) :])
    longer = replace(last, lines=(*last.lines, Line(text, last.place)))
    installs = [longer if each is last else each for each in build.installs]
    step = partial(_say, f"add `{text}` to {_where_to_add(last)}")
    return Edit(replace(build, installs=installs), {(name, last.place): step})


def _with_range(build: Build, line: Line, wanted: str) -> Edit:
    """A line that was a pin stays one."""
    text = line.with_range(wanted)
    is_exact = line.kind is LineKind.SDK or not wanted or "==" in line.text.partition(";")[0]
    step = partial(_describe_pin, line) if is_exact else partial(_say, f"write `{text}` at {line.place}")
    return Edit(_replacing(build, line, text), {(line.name, line.place): step})


def _where_to_add(install: Install) -> str:
    if os.path.basename(install.file) == UV_LOCK:
        return "the project, with `uv add`"
    return install.file or f"the install at {install.place}"


def _say(text: str, _: Assessment) -> str:
    return text


def _other_pythons(assessment: Assessment) -> Iterator[Edit]:
    build, own = assessment.build, versions.numbers(assessment.python)[1]
    if build.base.packages and not build.base.is_complete:
        return  # such an image comes with one Python only
    others = [python for python in tables.likely_pythons() if versions.numbers(python)[1] != own]
    for python in sorted(others, key=lambda python: abs(versions.numbers(python)[1] - own))[:4]:
        yield Edit(
            build.on_python(python), {"python": partial(_say, build.python_edit.format(python=python))}
        )
