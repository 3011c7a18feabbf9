"""Name the install lines of a job's scripts that would replace torch or undo a repair, before they run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pinsmith.base.errors import BadInput
from pinsmith.builds import loader
from pinsmith.builds.faults import at
from pinsmith.builds.model import Build, Install
from pinsmith.checks import kept
from pinsmith.checks.case import Case
from pinsmith.checks.finding import REPLACES_TORCH, WARNING, Finding, FindingKind, Report
from pinsmith.checks.windows import UNMET
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.project.facts import RequirementsFile


def extend(case: Case, report: Report, command: Sequence[str], files: Iterable[RequirementsFile]) -> Report:
    """Add the findings for a shell command, and for shell scripts and notebooks."""
    findings: list[Finding] = []
    with suppress(BadInput):  # the shell will say what is wrong with its script
        if command:
            findings += _check(case, loader.of_command(command), will_run=True)
        for file in files:
            findings += _check(case, loader.of_file(file.path), will_run=file.is_main)
    by_line = {(each.file, each.line, each.subjects[0]): each for each in reversed(findings)}
    others = []
    for finding in report.findings:  # "install it" is no advice for such a line
        if finding.id != UNMET or (finding.file, finding.line, finding.subjects[0]) not in by_line:
            others.append(finding)
    return replace(report, findings=tuple(others)).extended(reversed(by_line.values()))


def _check(case: Case, build: Build, will_run: bool) -> Iterator[Finding]:
    if not _is_of_image(build, case):
        return
    has_own_torch = any(_frees_torch(case, install) for install in build.conditional)
    is_unsure = any(unknown.is_install and not unknown.is_listed for unknown in build.unknowns)
    for install in (*build.installs, *build.conditional):
        has_own_torch = has_own_torch or _frees_torch(case, install)
        if install.is_elsewhere or install.is_conda:
            continue
        limits = kept.limits(case, _asked(case, install))
        for line in (each for each in install.lines if case.graph.applies(each.parsed)):
            limit = limits.get(line.name)
            if limit is None or (has_own_torch and limit.id == REPLACES_TORCH):
                continue
            finding = kept.judge(case, line, limit, install.upgrades(line.name))
            if finding:
                if not will_run or install.may_fail or install in build.conditional:
                    finding = replace(finding, severity=WARNING)
                yield at(line.place, replace(finding, kind=FindingKind.IN_CODE, may_still_run=is_unsure))


def _is_of_image(build: Build, case: Case) -> bool:
    """A script may make or activate an environment of its own."""
    environment = build.start.environment
    if environment and os.path.realpath(environment) != case.snapshot.python.prefix:
        return False
    return not build.base.is_complete  # only a new environment is known whole


def _frees_torch(case: Case, install: Install) -> bool:
    asked = _asked(case, install)
    return not install.is_elsewhere and (TORCH in install.removes or kept.chooses_torch(case, asked))


def _asked(case: Case, install: Install) -> list[Requirement]:
    lines = (*install.lines, *install.constraints, *install.overrides)
    return [line for line in lines if case.graph.applies(line.parsed)]
