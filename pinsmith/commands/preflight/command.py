"""`preflight`: from a project's paths to its verdict. Each finding is told as soon as it is known.

1. Read the files into Builds. Unless the project is trusted, nothing outside it is read.
2. Assess each Build.
3. With `--save`, write the lines that clear its findings, and start again.
4. Look for an edit that clears each error that is left.
5. With `--deep`, install the prediction for real, and run the job's imports.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

from pinsmith.base import confinement
from pinsmith.base.edit import Edit
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.folders import nearest_pyproject
from pinsmith.base.process import time_limit
from pinsmith.base.progress import Progress
from pinsmith.builds.model import EVERYTHING, Base, Build
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Report, Skipped
from pinsmith.commands.preflight import changes, discovery, edits, job
from pinsmith.commands.preflight.assessment import Assessment, Assessor, key_of
from pinsmith.commands.preflight.edits import EditSearch, ReplayedEdits
from pinsmith.commands.preflight.findings import OUTSIDE_THE_JOB
from pinsmith.commands.preflight.resolution import Resolvers
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import profiles, toml
from pinsmith.project import files
from pinsmith.requirements.editor import CannotEdit
from pinsmith.session.context import load_context
from pinsmith.session.options import Options

_SEARCH_SECONDS = 20
_OUT_OF_TIME = "The search for an edit did not finish; --save searches for longer."
_SAVE_SECONDS = 120  # for each round
_MOST_SAVE_ROUNDS = 4
_PROJECT_FILE = re.compile(r"\.(py|ipynb|lock|whl)$|requirements|constraints|^\.gitignore$")


@dataclass(frozen=True)
class PreflightOptions:
    """The flags that only `preflight` has."""

    deep: bool = False
    trust: bool = False
    save: bool = False
    target: str = ""
    build_arguments: Sequence[str] = ()


@dataclass
class Forecast:
    """What is known so far: the findings of a project, and each image that it gets. The main one is first."""

    report: Report
    images: list[Assessment] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # while there is any, the verdict is not "ok"
    saved: list[Edit | str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        """One of "failed", "unsure" and "ok"."""
        if not self.report.ok:
            return "failed"
        return "unsure" if self.unchecked else "ok"


class Listener(Protocol):
    """Is told of the results as they come."""

    def found(self, findings: Sequence[Finding]) -> None:
        """These are certain. The fix of an error may still change."""

    def fixed(self, findings: Sequence[Finding]) -> None:
        """These errors have their last fix."""

    def saved(self, edits: Sequence[Edit | str]) -> None:
        """These were written into the project."""


class _Subject(NamedTuple):
    """One Build, with what is needed to assess it and to edit its files."""

    build: Build
    assessor: Assessor
    confined: Callable[[], AbstractContextManager[None]]


class Preflight:
    """One run of the command. `forecast` is of use even if the run is interrupted."""

    def __init__(
        self,
        paths: Sequence[str],
        options: Options,
        own: PreflightOptions,
        progress: Progress,
        listener: Listener,
    ) -> None:
        self._paths = paths
        self._options = options
        self._own = own
        self._progress = progress
        self._listener = listener
        with _confined_settings(options, own):
            self._context = load_context(replace(options, source=options.source or "empty", forget=True))
        self.forecast = Forecast(Report(strict=options.strict))

    def run(self) -> None:
        """Say whether the project will build and start. Raises OperationFailed if that cannot be told."""
        with ExitStack() as stack:
            resolvers = Resolvers(self._options, stack, self._own.trust)
            assessed = self._assess_all(resolvers)
            for _ in range(_MOST_SAVE_ROUNDS):
                if not self._own.save or not self._save(assessed):
                    break
                assessed = self._assess_all(resolvers)
            if self.forecast.saved:
                self.forecast.assumptions.append(
                    "The names that the code uses were checked, not their behaviour."
                )
            self._search(assessed)
            if self._own.deep:
                self._import_for_real(resolvers)

    def _assess_all(self, resolvers: Resolvers) -> list[tuple[_Subject, Assessment]]:
        """Steps 1 and 2."""
        self.forecast = Forecast(
            Report(strict=self._options.strict),
            assumptions=list(self._context.notes),
            saved=self.forecast.saved,
        )
        images = [image for path in self._paths for image in self._read(path, resolvers)]
        for image in images:
            self._add(image.build.outcomes)
        assessed, failures = [], []
        for image in images:
            try:
                with self._progress.working(f"Predicting the image of {image.build.title}"):
                    assessment = image.assessor.on_best_python(image.build)
                assessed.append((image, assessment))
            except OperationFailed as failure:
                failures.append(failure)
                assessment = image.assessor.without_network(image.build, failure)
            self._record(image.build, assessment)
        if failures and not self.forecast.report.errors:
            raise failures[0]
        return assessed

    def _read(self, path: str, resolvers: Resolvers) -> list[_Subject]:
        start, options = self._context.case, self._options
        base = _stated_base(start.snapshot, options)
        stated = discovery.Stated(base, options.gpu or "", self._own.target, _arguments(self._own))
        folder = path if os.path.isdir(path) else os.path.dirname(path) or "."
        top = _top_of(folder)
        confined = partial(_confined, top, path, self._own)
        images = []
        with confined():
            for build in self._without_examples(discovery.builds_of(path, top, stated), path):
                if options.python_version:
                    build = build.on_python(options.python_version)
                code = job.read(build, folder, start.snapshot, start.knowledge)
                build.outcomes += job.modules_left_behind(build, code.project)
                images.append(_Subject(build, Assessor(start, code, resolvers), confined))
        return images

    def _without_examples(self, builds: list[Build], path: str) -> list[Build]:
        """An example with an image of its own is replayed only if it is named, or is all that there is."""
        examples = [build for build in builds[1:] if os.path.isdir(path) and job.side_part(build.title, path)]
        if not examples or job.side_part(builds[0].title, path):
            return builds
        for build in examples:
            what = "it installs its own packages; name it to check it"
            self._add([Finding(OUTSIDE_THE_JOB, NOTE, (), what, file=build.title)])
        return [build for build in builds if build not in examples]

    def _record(self, build: Build, assessment: Assessment) -> None:
        forecast, findings = self.forecast, list(assessment.report.findings)
        if forecast.images and not build.is_stage:
            findings = [_naming_the_image(finding, build, forecast.report) for finding in findings]
        self._add([*findings, *assessment.report.skipped])
        if build.is_stage:
            return
        forecast.images.append(assessment)
        if len(build.base.pythons) > 1:
            forecast.assumptions.append(
                f"Assuming Python {assessment.python} for {build.title}; --python-version sets another."
            )
        if assessment.on_likeliest:
            forecast.unchecked.append(f"which Python it gets; it fails on {assessment.on_likeliest.python}")
        if assessment.judge:
            forecast.unchecked += assessment.judge.unchecked()
            if not assessment.report.errors:
                self._add(list(assessment.judge.notes_on_side_code()))

    def _add(self, outcomes: Sequence[Finding | Skipped]) -> None:
        report = self.forecast.report
        added = Report().extended(dict.fromkeys(outcomes), self._context.case.goal.ignores)
        new = [finding for finding in added.findings if finding not in report.findings]
        self.forecast.report = report.extended([*new, *added.skipped])
        self._listener.found(new)

    def _save(self, assessed: list[tuple[_Subject, Assessment]]) -> bool:
        """Step 3. Return whether a file changed."""
        for image, assessment in assessed:
            if assessment.on_likeliest and assessment.on_likeliest.judge and not assessment.troubles:
                assessment = assessment.on_likeliest
            if not assessment.troubles:
                continue
            ways: list[ReplayedEdits] = []
            with self._progress.working("Looking for pins"), time_limit(_SAVE_SECONDS):
                for way in EditSearch(image.assessor, to_save=True).ways_out(assessment):
                    ways.append(way)  # one by one, so that they outlive the limit
            try:
                with image.confined():
                    saved = [edit for edit in edits.save(ways) if edit not in self.forecast.saved]
            except CannotEdit as error:
                self._add(
                    [
                        Finding(
                            "not-saved",
                            WARNING,
                            (),
                            f"nothing was saved: {error}",
                            fix="make the edits yourself",
                        )
                    ]
                )
                continue
            if saved:
                self.forecast.saved += saved
                self._listener.saved(saved)
                return True
        return False

    def _search(self, assessed: list[tuple[_Subject, Assessment]]) -> None:
        """Step 4."""
        try:
            if any(map(changes.may_clear, self.forecast.report.errors)):
                self.forecast.assumptions.append(_OUT_OF_TIME)
                with self._progress.working("Looking for an edit"), time_limit(_SEARCH_SECONDS):
                    for image, assessment in assessed:
                        for way in EditSearch(image.assessor).ways_out(assessment):
                            self._take(way, assessment)
                    self.forecast.assumptions.remove(_OUT_OF_TIME)
        finally:
            self._listener.fixed(self.forecast.report.errors)

    def _take(self, way: ReplayedEdits, assessment: Assessment) -> None:
        """Make a way out the fix of each error that it clears."""
        own = {(each.file, each.line, key_of(each)) for each in assessment.report.errors}
        findings = []
        for finding in self.forecast.report.findings:
            is_own = (finding.file, finding.line, key_of(finding)) in own
            if finding.severity == ERROR and is_own and key_of(finding) in way.clears:
                rewrite = assessment.judge.rewrite_for(finding) if assessment.judge else ""
                finding = replace(finding, fix=f"{way}; or {rewrite}" if rewrite else str(way))
            findings.append(finding)
        self.forecast.report = replace(self.forecast.report, findings=tuple(findings))

    def _import_for_real(self, resolvers: Resolvers) -> None:
        """Step 5. A warning that comes true is an error."""
        from pinsmith.commands.preflight import deep

        for image in self.forecast.images:
            if image.judge is None:
                continue
            seen = deep.examine(image.judge, resolvers, self._progress)
            report = self.forecast.report
            confirmed = {error.key for error in seen.errors} - {error.key for error in report.errors}
            kept = tuple(each for each in report.findings if each.key not in confirmed)
            known = {finding.key for finding in kept}
            self.forecast.report = replace(report, findings=kept)
            self._add([*(each for each in seen.findings if each.key not in known), *seen.skipped])
            self._listener.fixed(self.forecast.report.errors)


def _naming_the_image(finding: Finding, build: Build, so_far: Report) -> Finding:
    """Code that several images share may fail in only one of them."""
    is_own_line = finding.file in (None, build.title, *(line.place.file for line in build.lines))
    if is_own_line or finding in so_far.findings or finding in build.outcomes:
        return finding
    return replace(finding, what=f"{finding.what}, in the image of {build.title}")


def _confined(top: str, path: str, own: PreflightOptions) -> AbstractContextManager[None]:
    if own.trust:
        return nullcontext()
    return confinement.confined_to([top, toml.SHIPPED], is_private=partial(_is_private, top, path))


def _confined_settings(options: Options, own: PreflightOptions) -> AbstractContextManager[None]:
    """`[tool.pinsmith]` is the project's too, and can name files. The user's flags may name any."""
    if own.trust:
        return nullcontext()
    top = _top_of(os.path.dirname(nearest_pyproject(os.getcwd()) or "") or ".")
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
        rules += files.ignore_rules(folder)
        folder = os.path.join(folder, name)
        if files.is_ignored(folder, os.path.isdir(folder), rules):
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


def _arguments(own: PreflightOptions) -> dict[str, str]:
    for argument in own.build_arguments:
        if "=" not in argument:
            raise BadInput("--build-arg has no value", "Write it as --build-arg NAME=VALUE.")
    return dict(argument.partition("=")[::2] for argument in own.build_arguments)


def _stated_base(snapshot: Snapshot, options: Options) -> Base | None:
    if not options.source:
        return None
    return Base(
        title=snapshot.origin or "",
        pythons=(snapshot.python.version,) if snapshot.python.version else (),
        packages=tuple(snapshot.packages.values()),
        is_complete=not snapshot.is_partial,
        may_hold=frozenset([EVERYTHING] if snapshot.is_partial else []),
        is_managed=False,
        is_image=options.source != "empty",
    )
