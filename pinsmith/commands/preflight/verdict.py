"""`preflight`: from a project's paths to its verdict.

1. Read the files into Builds. Unless the project is trusted, nothing outside it is read.
2. Assess each Build. If its Python is only a guess and it fails, try the other likely ones.
3. Look for an edit that clears each error.
4. With `--deep`, install the prediction for real, and run the job's imports.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from pinsmith.base import confinement
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.builds import faults
from pinsmith.builds.model import EVERYTHING, Base, Build
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding, Report, Skipped
from pinsmith.commands.preflight import discovery, edits, job
from pinsmith.commands.preflight.assessing import Assessment, Assessor, key_of
from pinsmith.commands.preflight.resolving import Resolvers
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import profiles, toml
from pinsmith.project import gitignore
from pinsmith.session import tool_settings
from pinsmith.session.context import load_context
from pinsmith.session.options import Options

_PROJECT_FILE = re.compile(r"\.(py|ipynb|lock|whl)$|requirements|constraints|^\.gitignore$")


@dataclass(frozen=True)
class Choices:
    """The flags that only `preflight` has."""

    deep: bool = False
    trust: bool = False
    target: str = ""
    build_arguments: Sequence[str] = ()


@dataclass(frozen=True)
class Verdict:
    """The findings of a project, and each image that it gets. The main one is first."""

    report: Report
    images: tuple[Assessment, ...]
    assumptions: tuple[str, ...]


def of(paths: Sequence[str], options: Options, choices: Choices, progress: Progress) -> Verdict:
    """Say whether the project will build and start. Raises OperationFailed if that cannot be told."""
    with _confined_settings(options, choices):
        context = load_context(replace(options, source=options.source or "empty", forget=True))
    report, images, assumptions = Report(strict=options.strict), [], list(context.notes)
    failures = []
    with ExitStack() as stack:
        resolvers = Resolvers(options, stack, choices.trust)
        for build, assessor in _read(paths, context.case, options, choices, resolvers):
            with progress.working(f"Predicting the image of {build.title}"):
                try:
                    assessment = _assess(build, assessor, choices, progress)
                except OperationFailed as failure:
                    failures.append(failure)
                    assessment = _without_network(build, assessor, failure)
            report = report.extended(_new_outcomes(assessment.report, report))
            if not build.is_stage:
                images.append(assessment)
                assumptions += _assumptions(build, assessment)
    if failures and not report.errors:
        raise failures[0]
    return Verdict(report, tuple(images), tuple(dict.fromkeys(assumptions)))


def _new_outcomes(report: Report, so_far: Report) -> list[Finding | Skipped]:
    return [*(finding for finding in report.findings if finding not in so_far.findings), *report.skipped]


def _read(
    paths: Sequence[str], start: Case, options: Options, choices: Choices, resolvers: Resolvers
) -> list[tuple[Build, Assessor]]:
    stated = discovery.Stated(
        _stated_base(start.snapshot, options), options.gpu or "", choices.target, _arguments(choices)
    )
    read = []
    for path in paths:
        folder = path if os.path.isdir(path) else os.path.dirname(path) or "."
        top = _top_of(folder)
        with _confined(top, path, choices):
            for build in discovery.builds_of(path, top, stated):
                if options.python_version:
                    build = build.on_python(options.python_version)
                read.append(
                    (
                        build,
                        Assessor(start, job.read(build, folder, start.snapshot, start.knowledge), resolvers),
                    )
                )
    return read


def _confined(top: str, path: str, choices: Choices) -> AbstractContextManager[None]:
    if choices.trust:
        return nullcontext()
    return confinement.confined_to([top, toml.SHIPPED], is_private=partial(_is_private, top, path))


def _confined_settings(options: Options, choices: Choices) -> AbstractContextManager[None]:
    """`[tool.pinsmith]` is the project's too, and can name files. The user's flags may name any."""
    if choices.trust:
        return nullcontext()
    top = _top_of(os.path.dirname(tool_settings.nearest_pyproject(os.getcwd()) or "") or ".")
    folders = [top, toml.SHIPPED, *options.rules]
    if options.profile and profiles.is_path(options.profile):
        folders.append(os.path.dirname(os.path.abspath(options.profile)))  # its parents are beside it
    return confinement.confined_to(folders, [options.source or ""], partial(_is_private, top, "."))


def _is_private(top: str, given: str, path: str) -> bool:
    """A file that git ignores is not pushed, and is where secrets are kept. Code and pins are read anyway."""
    if _PROJECT_FILE.search(os.path.basename(path)) or not path.startswith(os.path.realpath(top) + os.sep):
        return False
    return _is_ignored(path, top) and not _is_ignored(os.path.realpath(given), top)


def _is_ignored(path: str, top: str) -> bool:
    folder, rules = os.path.realpath(top), []
    for name in os.path.relpath(path, folder).split(os.sep):
        rules += gitignore.read(folder)
        folder = os.path.join(folder, name)
        if gitignore.is_ignored(folder, os.path.isdir(folder), rules):
            return True
    return False


def _top_of(folder: str) -> str:
    """The top of the folder's repository. Outside one, it is the working folder if that is above it."""
    for depth in range(os.path.abspath(folder).count(os.sep)):
        above = os.path.normpath(os.path.join(folder, *[".."] * depth))
        if os.path.exists(os.path.join(above, ".git")):
            return above
    is_below = not os.path.isabs(folder) and not os.path.normpath(folder).startswith("..")
    return "." if is_below else os.path.normpath(folder)


def _arguments(choices: Choices) -> dict[str, str]:
    for argument in choices.build_arguments:
        if "=" not in argument:
            raise BadInput("--build-arg has no value", "Write it as --build-arg NAME=VALUE.")
    return dict(argument.partition("=")[::2] for argument in choices.build_arguments)


def _stated_base(snapshot: Snapshot, options: Options) -> Base | None:
    if not options.source:
        return None
    is_partial = getattr(snapshot, "is_partial", False)
    return Base(
        title=snapshot.origin or "",
        pythons=(snapshot.python.version,) if snapshot.python.version else (),
        packages=tuple(snapshot.packages.values()),
        is_complete=not is_partial,
        may_hold=frozenset([EVERYTHING] if is_partial else []),
        is_managed=False,
        is_image=options.source != "empty",
    )


def _assess(build: Build, assessor: Assessor, choices: Choices, progress: Progress) -> Assessment:
    tried = list(_on_each_python(build, assessor))
    best = min(tried, key=lambda each: (bool(each.prediction.stopped_at), len(each.keys)))
    report = edits.with_edits(best, assessor)
    if best is not tried[0]:
        report = report.extended(_only_on(tried[0], best))
    best = replace(best, report=report)
    if choices.deep and best.judge:
        from pinsmith.commands.preflight import deep

        best = replace(best, report=deep.examine(best.judge, report, assessor.resolvers, progress))
    return best


def _on_each_python(build: Build, assessor: Assessor) -> Iterator[Assessment]:
    """Stop at the first that works. Go past the second only while the installs fail for want of a Python."""
    for number, python in enumerate(build.base.pythons):
        assessment = assessor.assess(build.on_python(python))
        yield assessment
        errors = [error for error in assessment.report.errors if error not in build.outcomes]
        if not errors or (number and not any(map(_may_depend_on_python, errors))):
            return


def _may_depend_on_python(error: Finding) -> bool:
    if error.id == faults.NO_SOLUTION:
        return any(word in error.why for word in ("Python", "wheels"))  # uv gives only prose
    return error.id in (faults.SOURCE_BUILD, faults.WRONG_WHEEL)


def _only_on(likeliest: Assessment, best: Assessment) -> Iterator[Finding]:
    """The errors that the project has only on the likeliest Python."""
    for error in likeliest.report.errors:
        if key_of(error) not in best.keys:
            reason = f"Its Python is a guess: this fails on {likeliest.python}, and not on {best.python}."
            fix = best.build.python_edit.format(python=best.python)
            yield replace(error, severity=WARNING, why=f"{error.why} {reason}".strip(), fix=fix)


def _without_network(build: Build, assessor: Assessor, failure: OperationFailed) -> Assessment:
    """Keep the errors that hold on every likely Python."""
    first, *others = [assessor.offline(build.on_python(python)) for python in build.base.pythons]
    sure = first.keys.intersection(*(other.keys for other in others))
    findings = [
        each if key_of(each) in sure else faults.unsure(each, "Its Python is a guess.")
        for each in first.report.findings
    ]
    skipped = (*first.report.skipped, Skipped("replay", failure.message))
    return replace(first, report=Report(tuple(findings), skipped))


def _assumptions(build: Build, assessment: Assessment) -> Iterator[str]:
    base = build.base
    if len(base.pythons) > 1:
        yield f"Assuming Python {assessment.python} for {build.title}; --python-version sets another."
    if not base.is_complete:
        yield f"Some packages of {base.title} are not known, so a missing module is a warning; see --from."
