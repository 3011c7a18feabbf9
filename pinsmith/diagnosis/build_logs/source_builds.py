"""Explain a package that had to be built from source, and did not build.

1. Divide the log among the packages, by the lines in which the installer turns to one.
2. For each package whose build failed, look in its part for, in this order: a known error, a missing tool,
   a fault of the machine, and a module that its setup.py could not import.
3. With none of these, quote the error. The way out is then a release that has a wheel.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pinsmith.base.credentials import shortened
from pinsmith.base.text import normalise
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.diagnosis.build_logs.log import NAME, BuildLog, Stop
from pinsmith.knowledge.symptoms import shows

BUILD_FAILS = "build-fails"
_MOST_BUILDS = 3
_LONGEST_QUOTE = 200
_UNNAMED = "a package"

_TURNS_TO = re.compile(
    r"(?:Collecting|Building (?:wheel|editable) for|Running setup.py (?:install|bdist_wheel|develop) for"
    r"|Caused by: Failed to fetch wheel:) "
    rf"(?:git\+\S*/|https?:\S*/)?(?P<name>{NAME})"
    r"|(?:Obtaining|Processing) (?P<path>(?:file:|[./])\S{0,300})"
)
_SOURCE_FILE = re.compile(
    rf"(?:Downloading|Using cached) (?:\S*/)?{NAME}-(\d[\w.]{{0,40}}?)\.(?:tar\.gz|zip)"
)
_PIP_FAILED = re.compile(
    r"(?:Failed building (?:wheel|editable) for |Could not build wheels for "
    r"|ERROR: Failed to build '(?!\w+[:+])"
    rf"|Failed to build installable wheels for [a-z. ]{{1,50}}\()(?P<name>{NAME})"
)
_UV_FAILED = re.compile(
    rf"Failed to (?:download and )?build(?: editable)?:? `(?P<name>{NAME})(?:==(?P<version>[\w.+!]{{1,60}}))?"
)
_STEP_FAILED = re.compile(
    r"^(?:Building (?:wheel|editable) for|Running setup.py|Getting requirements to build"
    r"|Preparing .{0,20}metadata)"
    r".{0,200}(?:\.\.\. ?error|finished with status 'error')"
    r"|^error: (?:metadata-generation-failed|legacy-install-failure)"
    r"|^(?:Getting requirements to build|Preparing metadata|python setup.py) .{0,40}did not run successfully"
    r"|Caused by: Build backend failed to"
    r"|Command errored out with exit status \d+: .{0,500}(?:setup.py|in_process.py)"
)
_ISOLATED = re.compile(r"pip-build-env-|/builds-v\d+/|Installing build dependencies|[Bb]uild backend")
_MISSING_MODULE = re.compile(r"No module named '(\w{1,100})|Unable to import (torch)\b")
_MISSING_HEADER = re.compile(r"fatal error: '?([\w./+-]{1,100}\.h(?:pp)?)(?:: No such file|' file not found)")
_ERROR_LINE = re.compile(r"^[\w.]{0,60}(?:Error|Exception): |\berror(?:\[E\d+\])?: |ERROR: |CMake Error")
_INSTALLERS_OWN = re.compile(
    r"subprocess-exited-with-error|metadata-generation-failed|legacy-install-failure|failed-wheel-build"
    r"|Failed (?:building|to (?:build|download|prepare))|Could not build wheels|errored out|did not complete"
    r"|failed to solve|failed with exit (?:code|status)|CalledProcessError"
)


@dataclass
class SourceBuild:
    """One package's part of the log."""

    name: str
    version: str = ""
    lines: list[str] = field(default_factory=list)
    failed_at: int | None = None  # the number of the line that says so

    @property
    def title(self) -> str:
        """The package, with its version if the log has it."""
        return f"{self.name} {self.version}".strip()


def failed_builds(log: BuildLog) -> Iterator[Stop]:
    """Yield a stop for each package that did not build."""
    failed = [(build.failed_at, build) for build in _divided(log) if build.failed_at is not None]
    for number, build in sorted(failed, key=lambda pair: pair[0])[:_MOST_BUILDS]:
        known = _known_cause(build, log)
        finding = known or _unknown_cause(build, log)
        finding = replace(finding, why=f"{log.who_brings(build.name)} {finding.why}".strip())
        yield Stop(log.at_line_of(build.name, finding), number, is_certain=known is not None)


def _divided(log: BuildLog) -> list[SourceBuild]:
    current = SourceBuild(_UNNAMED)
    builds = {current.name: current}
    for number, line in enumerate(log.lines):
        named = _TURNS_TO.match(line) or _UV_FAILED.search(line)
        if named:
            name = _name_in(named)
            current = builds.setdefault(name, SourceBuild(name))
            current.version = named.groupdict().get("version") or current.version
        current.lines.append(line)
        source_file = _SOURCE_FILE.match(line)
        if source_file:
            current.version = source_file[1]

        pip_failed = _PIP_FAILED.search(line)
        if pip_failed and normalise(pip_failed["name"]) != current.name:
            # The log has no heading for this build: it was cut, or pip was quiet.
            current = _take_over(builds, normalise(pip_failed["name"]))
        has_failed = pip_failed or _UV_FAILED.search(line) or _STEP_FAILED.search(line)
        if has_failed and current.failed_at is None:
            current.failed_at = number
        if pip_failed:
            current = builds[_UNNAMED]  # what follows is of the next build, which may have no heading
    return list(builds.values())


def _name_in(match: re.Match[str]) -> str:
    path = match.groupdict().get("path")
    if path:
        return f"the project at {path.removeprefix('file://')}"
    return normalise(match["name"].removesuffix(".git"))


def _take_over(builds: dict[str, SourceBuild], name: str) -> SourceBuild:
    """Give the lines that belong to no package to this one."""
    build = builds.setdefault(name, SourceBuild(name))
    if build.failed_at is None:
        build.lines += builds[_UNNAMED].lines
        builds[_UNNAMED] = SourceBuild(_UNNAMED)
    return build


def _known_cause(build: SourceBuild, log: BuildLog) -> Finding | None:
    output = "\n".join(build.lines)
    return (
        _known_error(build, output, log)
        or _missing_tool(build, output, log)
        or _trouble(build, output, log)
        or _missing_module(build, output, log)
    )


def _finding(id: str, build: SourceBuild, reason: str, fix: str, *subjects: str) -> Finding:
    named = (build.name,) if " " not in build.name else ()
    what = f"{build.title} did not build from source: {reason}"
    return Finding(id, ERROR, (*named, *subjects) or ("requirements",), what, fix=fix)


def _known_error(build: SourceBuild, output: str, log: BuildLog) -> Finding | None:
    for error in log.table.builds:
        if shows(output, error.symptom):
            fix = error.fix.format(
                package=build.name, python=log.python, older_python=log.use_python("an older Python")
            )
            quoted = next(line for line in build.lines if shows(line, error.symptom))
            return replace(_finding(error.id, build, error.what, fix), why=_quoting(quoted))
    return None


def _missing_tool(build: SourceBuild, output: str, log: BuildLog) -> Finding | None:
    why = f"The installer found no wheel of it for {log.python}, so it ran the build."
    for tool in log.table.tools:
        if shows(output, tool.symptom):
            ways = [tool.fix or log.install_with_apt(tool.apt), _take_a_wheel(build, log)]
            if tool.fix or _comes_prebuilt(build, log):  # the tool is hard to get, or the build is long
                ways.reverse()
            fix = "; or ".join(ways)
            return replace(
                _finding(tool.id, build, f"the system lacks {tool.name}", fix, tool.subject), why=why
            )
    header = _MISSING_HEADER.search(output)
    if header:
        fix = f"install the system's -dev package that has {header[1]}; or {_take_a_wheel(build, log)}"
        return replace(
            _finding("missing-build-tool", build, f"the header {header[1]} is missing", fix), why=why
        )
    return None


def _trouble(build: SourceBuild, output: str, log: BuildLog) -> Finding | None:
    for trouble in log.knowledge.symptoms.troubles:
        is_for_builds = not (trouble.through or trouble.command or trouble.without_gpu)
        if is_for_builds and shows(output, trouble.symptom):
            others = [subject for subject in trouble.subjects if subject != build.name]
            return _finding(trouble.id, build, trouble.what, trouble.fix, *others)
    return None


def _missing_module(build: SourceBuild, output: str, log: BuildLog) -> Finding | None:
    """Only a module that is well known is named as a package to install."""
    modules = ["".join(groups) for groups in _MISSING_MODULE.findall(output)]
    package = log.knowledge.modules.distribution_of(modules[-1]) if modules else None
    if package is None or package == build.name:
        return None
    reason = f"its setup.py imports {modules[-1]}, which the build does not have"
    if not _ISOLATED.search(output):
        fix = f"install {package} first, in a step of its own{_in_pre_requirements(log)}"
        return _finding("build-order", build, reason, fix, package)

    why = f"A build runs in an isolated environment. That has no {package}, even if the image does."
    fix = f"install {package} first, and then {build.name} with --no-build-isolation"
    if log.is_space:
        why += " A Space cannot pass --no-build-isolation, unless it has a Dockerfile."
        fix = _take_a_wheel(build, log)
    elif _comes_prebuilt(build, log):
        fix = f"{_take_a_wheel(build, log)}; or {fix}"
    return replace(_finding("build-isolation", build, reason, fix, package), why=why)


def _unknown_cause(build: SourceBuild, log: BuildLog) -> Finding:
    errors = [line for line in build.lines if _ERROR_LINE.search(line) and not _INSTALLERS_OWN.search(line)]
    why = _quoting(errors[-1]) if errors else "The log does not show the build's own error."
    if " " in build.name:  # a folder, or a package that the log does not name
        finding = _finding(
            BUILD_FAILS, build, "its build stopped", "read the build's output above that error"
        )
        return replace(finding, why=why)
    reason = f"the installer found no wheel of it for {log.python}, and its build stopped"
    fix = f"{_take_a_wheel(build, log)}, or {log.use_python('a Python that this release has wheels for')}"
    return replace(_finding(BUILD_FAILS, build, reason, fix), why=why)


def _comes_prebuilt(build: SourceBuild, log: BuildLog) -> bool:
    """A companion of torch has wheels for each torch, but often not on the default index."""
    return build.name in log.knowledge.torch.companions


def _take_a_wheel(build: SourceBuild, log: BuildLog) -> str:
    if _comes_prebuilt(build, log):
        return f"install a prebuilt wheel of {build.name} for your torch, CUDA and Python, by its URL"
    return f"take a release of {build.name} that has a wheel for {log.python}"


def _in_pre_requirements(log: BuildLog) -> str:
    return " (pre-requirements.txt)" if log.is_space else ""


def _quoting(line: str) -> str:
    return f"The build says: {shortened(line, _LONGEST_QUOTE)}"
