"""From the log of an install to the reasons for which it failed, the likeliest first.

1. Look for a known error of the installer itself, such as a full disk. It often causes the others.
2. Look for builds from source that failed.
3. Read the resolver's refusal: two requirements that exclude each other, or a release that it could not get.
4. Drop what a later install in the same log has repaired.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base.credentials import shortened
from pinsmith.base.text import normalise
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.diagnosis import tracebacks
from pinsmith.diagnosis.build_logs import conflicts, releases, source_builds
from pinsmith.diagnosis.build_logs.log import NAME, BuildLog, Stop
from pinsmith.diagnosis.failure import Failure
from pinsmith.knowledge.symptoms import KnownError, shows

_LONGEST_QUOTE = 240
_JOBS_EXCEPTION = re.compile(r"(?!ERROR: |WARNING: |pip\.).{0,200}\w(?:Error|Exception): ")
_CONDA_LEFTOVER = re.compile(rf"/(?P<name>{NAME})_\d{{10,13}}/work")
_BUILD_FILES = re.compile(
    r"[/\\]pip-(?:install|build|req-build|wheel|download)-|/(?:builds|sdists|built-wheels)-v\d+/"
    r"|/build_meta\.py$|in_process\.py$|(?:^|/)setup\.py$|/pip/_(?:internal|vendor)/|^<pip-setuptools-caller>"
)


def stops_in(log: BuildLog) -> list[Stop]:
    """Return why the installs in a log failed. The list is empty for a log with no failed install."""
    builds = list(source_builds.failed_builds(log))
    misses = list(releases.of_pip(log))
    stops = []
    known = _known_stop(log, has_miss=bool(misses))
    if known:
        error, stop = known
        stops.append(_behind(misses.pop(), stop) if error.hides_releases else stop)
        builds = [build for build in builds if build.is_certain]
    # An old pip discards a release that does not build, and then says that it found none.
    unbuilt = {build.finding.subjects[0] for build in builds}
    misses = [miss for miss in misses if miss.finding.subjects[0] not in unbuilt]

    stops += [*builds, *_refusals(log), *misses]
    return [stop for stop in stops if not log.is_installed_after(stop.finding.subjects[0], stop.number)]


def failures_after(stops: list[Stop], log: BuildLog) -> list[Failure]:
    """Return the job's failures after the last stop. A script may go on after a failed install."""
    rest = log.text.splitlines()[max(stop.number for stop in stops) :]
    return [
        failure for failure in tracebacks.ranked_failures("\n".join(rest)) if not _is_of_install(failure, log)
    ]


def _is_of_install(failure: Failure, log: BuildLog) -> bool:
    """Return whether a failure is of a build or of pip, or only reports that one of them failed."""
    if shows(str(failure.root), log.knowledge.symptoms.relayed):
        return True
    frames = [frame for raised in failure.chain for frame in raised.frames]
    is_only_generated_code = all(frame.file == "<string>" for frame in frames)
    return is_only_generated_code or any(_BUILD_FILES.search(frame.file) for frame in frames)


def _refusals(log: BuildLog) -> Iterator[Stop]:
    for refusal in conflicts.refusals(log):
        conflict = conflicts.of_refusal(refusal, log)
        miss = releases.of_uv(refusal, log, has_conflict=conflict is not None)
        if conflict or miss:
            yield from filter(None, [conflict, miss])
        else:
            yield conflicts.of_unclear_refusal(refusal, log)


def _known_stop(log: BuildLog, has_miss: bool) -> tuple[KnownError, Stop] | None:
    for error in log.table.stops:
        if (error.hides_releases and not has_miss) or not shows(log.text, error.symptom):
            continue
        for number, line in enumerate(log.lines):
            if shows(line, error.symptom) and not _JOBS_EXCEPTION.match(line):
                return error, Stop(_of_known_error(error, line, log), number)
    return None


def _of_known_error(error: KnownError, line: str, log: BuildLog) -> Finding:
    why = f"The log says: {shortened(line, _LONGEST_QUOTE)}"
    leftover = _CONDA_LEFTOVER.search(line)
    if leftover:
        name = normalise(leftover["name"].removesuffix("-split"))
        what = f"the line for {name} names the folder in which conda built it, as `pip freeze` wrote it"
        fix = (
            f"write only {name}, and so for each line with `@ file:///`; `pip list --format=freeze` has none"
        )
        return Finding(error.id, ERROR, (name,), what, why, fix)
    return Finding(
        error.id, ERROR, (error.subject,), error.what, why, error.fix or log.install_with_apt(error.apt)
    )


def _behind(miss: Stop, stop: Stop) -> Stop:
    """Return the stop as the reason why a release was not found."""
    name = miss.finding.subjects[0]
    what = f"{name} was not found, since {stop.finding.what}"
    return stop._replace(finding=replace(stop.finding, subjects=(name, *stop.finding.subjects), what=what))
