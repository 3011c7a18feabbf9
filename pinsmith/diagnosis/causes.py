"""From the text of a log to its causes, the likeliest first.

1. If an install failed, read why (`build_logs`). The tracebacks of its builds are not the job's.
2. Read the job's failures, starting with the one that most likely ended the run.
3. For each failure, collect causes from known symptoms, the gate's report, saved files and blame.
4. Look for symptoms in the rest of the log too, since some are only warnings.
5. Move hints, and causes that are ruled out, to the end. Drop repeats.

A live failure enters at step 3, through `explain_failure`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from pinsmith.checks.finding import Finding, FindingKind, Report
from pinsmith.diagnosis import known_causes, saved_files, sentences, tracebacks
from pinsmith.diagnosis.attribution import blame_failure
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.build_logs import conflicts
from pinsmith.diagnosis.build_logs.log import BuildLog, Stop
from pinsmith.diagnosis.build_logs.stops import failures_after, stops_in
from pinsmith.diagnosis.confirmation import is_confirmed
from pinsmith.diagnosis.failure import Failure, Raised
from pinsmith.diagnosis.known_causes import Cause, Support
from pinsmith.source.module_index import ModuleIndex

_LookUp = Callable[[Blame], Blame]
_MOST_FAILURES = 40
_MOST_HINTS = 4
_MOST_MESSAGE_LINES = 3  # a longer text with no exception in it is a log, not a pasted message


@dataclass(frozen=True)
class Explanation:
    """All that `explain` found in a log."""

    causes: tuple[Cause, ...]
    blame: Blame | None  # for the failure that most likely ended the run
    other_python: str | None = None  # the log's Python, if the image has another

    def of_another_image(self, python: str) -> Explanation:
        """Return it for a log that another Python wrote. The image then confirms nothing."""
        causes = [replace(cause, confirmed=cause.confirmed and cause.is_installers) for cause in self.causes]
        return replace(self, causes=tuple(causes), other_python=python)


def explain(
    log: str, module_index: ModuleIndex, report: Report, look_up: _LookUp | None = None
) -> Explanation:
    """Explain a log. `report` is the gate's report on the image of `module_index`.

    `look_up` adds what an index knows to the main blame.
    """
    text = tracebacks.plain(log)
    build_log = BuildLog(text, module_index.case.knowledge)
    stops = stops_in(build_log)
    if stops:
        failures = failures_after(stops, build_log)
        of_job = _of_job(failures, text, module_index, report, look_up) if failures else None
        return _with_failed_install(of_job, stops)

    failures = tracebacks.ranked_failures(text)
    of_job = _of_job(failures or _as_pasted_message(text), text, module_index, report, look_up)
    if failures or any(not cause.is_guess for cause in of_job.causes):
        return of_job
    return replace(
        of_job, causes=_merged([_of_installer(conflicts.left_broken(build_log)), list(of_job.causes)])
    )


def explain_failure(
    failure: Failure | None,
    log: str,
    module_index: ModuleIndex,
    report: Report,
    look_up: _LookUp | None = None,
) -> Explanation:
    """Explain the failure that ended a job. `log` is what the job printed, as far as that is known."""
    return _of_job([failure] if failure else [], tracebacks.plain(log), module_index, report, look_up)


def _with_failed_install(of_job: Explanation | None, stops: list[Stop]) -> Explanation:
    """The install comes first, unless the job went on and failed for another reason than a missing module."""
    of_install = _of_installer(stops)
    if of_job is None or of_job.blame is None:
        return Explanation(_merged([of_install]), None)
    if not of_job.blame.is_about_packages:
        return of_job
    groups = [list(of_job.causes), of_install]
    if of_job.blame.missing_module:
        groups.reverse()
    return Explanation(_merged(groups), of_job.blame)


def _of_installer(stops: Iterable[Stop]) -> list[Cause]:
    return [Cause(stop.finding, stop.is_certain, Support.INSTALLER) for stop in stops]


def _of_job(
    failures: list[Failure], text: str, module_index: ModuleIndex, report: Report, look_up: _LookUp | None
) -> Explanation:
    if not failures:
        return Explanation(_merged([_in_whole_log(text, module_index, report)]), None)

    blames: list[Blame] = []
    groups = []
    for failure in failures[:_MOST_FAILURES]:
        blame = blame_failure(failure, module_index, text)
        causes = causes_of(failure, blame, module_index, report)
        # The index is asked only about the main failure, and only if no rule explains it.
        if look_up and not blames and causes and causes[0].blame:
            blame = look_up(blame)
            causes = causes_of(failure, blame, module_index, report)
        blames.append(blame)
        groups.append(causes)
        if blames[0].kind is BlameKind.SYSTEM_LIBRARY:
            break  # the other failures are those of its wrappers

    main_failure, main_blame = failures[0], blames[0]
    # A log is full of warnings. They do not explain a failure that is plainly something else.
    if main_blame.is_about_packages:
        in_log = _in_whole_log(text, module_index, report)
        if main_failure.last.frames:
            groups.insert(1, in_log)  # the other failures are then less likely to matter
        else:
            groups.append(in_log)
    is_exception = bool(main_failure.last.kind)
    return Explanation(_merged(groups), main_blame if is_exception else None)


def causes_of(failure: Failure, blame: Blame, module_index: ModuleIndex, report: Report) -> list[Cause]:
    """Return the causes of one failure, the likeliest first."""
    if blame.kind is BlameKind.UNRELATED:
        return []
    causes = known_causes.by_symptom(failure.text, blame, module_index, report)
    if blame.kind is BlameKind.SYSTEM_LIBRARY:
        return _of_system_library(blame, causes, module_index)
    if blame.kind is not BlameKind.OWN_CODE:
        causes += known_causes.by_gate(blame, report)
        causes += known_causes.by_variable(blame, module_index)
        causes += known_causes.by_lost_file(blame, module_index)
    files = saved_files.being_loaded(failure, module_index)
    for stamped in saved_files.of_other_releases(files, module_index):
        if stamped.subjects[0] in blame.touched:
            causes.append(Cause(stamped, True, Support.SAVED_FILE))
    finding = sentences.as_finding(blame, module_index)
    if finding and not any(cause.is_certain for cause in causes):
        support = Support.NEARBY if blame.kind is BlameKind.MENTIONED else Support.TRACEBACK
        confirmed = is_confirmed(blame, module_index)
        causes.append(Cause(_at_users_line(finding, blame), confirmed, support, blame))
    return _strongest(causes)


def _at_users_line(finding: Finding, blame: Blame) -> Finding:
    frame = blame.asked_at
    if not blame.by_user or blame.is_override or frame is None or not frame.file.endswith(".py"):
        return finding
    return replace(finding, file=frame.file, line=frame.line)


def _of_system_library(blame: Blame, known: list[Cause], module_index: ModuleIndex) -> list[Cause]:
    """Name the library first. A wrapper's guesses about versions count only if the image confirms them."""
    finding = sentences.of_system_library(blame, module_index)
    for cause in known:
        if cause.finding.kind is FindingKind.OTHER and not cause.is_certain:
            finding = cause.finding  # a trouble, which knows a better fix for this package
    missing = Cause(finding, is_confirmed(blame, module_index), Support.SYMPTOM)
    return [missing, *(cause for cause in known if cause.is_certain)]


def _as_pasted_message(text: str) -> list[Failure]:
    """People paste the message without the exception's name."""
    message = text.strip()
    if not message or len(message.splitlines()) > _MOST_MESSAGE_LINES:
        return []
    return [Failure((Raised("", message),))]


def _in_whole_log(text: str, module_index: ModuleIndex, report: Report) -> list[Cause]:
    return _strongest(known_causes.by_symptom(text, None, module_index, report))


def _strongest(causes: list[Cause]) -> list[Cause]:
    """Sort the causes. If the best is more than a guess, the weaker ones are noise, and are dropped."""
    ordered = sorted(causes, key=lambda cause: cause.support)
    if not ordered or ordered[0].is_guess:
        return ordered
    return [cause for cause in ordered if cause.support is ordered[0].support]


def _merged(groups: list[list[Cause]]) -> tuple[Cause, ...]:
    """Join the groups in their order, but put any real cause before the hints of an earlier group."""
    real, hints, ruled_out = [], [], []
    for group in groups:
        for cause in group:
            if cause.support is Support.RULED_OUT:
                ruled_out.append(cause)
            elif cause.support is Support.NEARBY:
                hints.append(cause)
            else:
                real.append(cause)
    distinct: dict[tuple[str, ...], Cause] = {}
    for cause in real + (hints + ruled_out)[:_MOST_HINTS]:
        # One package may lack several names, each of them for another plugin.
        request = cause.blame.request if cause.blame else None
        distinct.setdefault((*cause.finding.key, str(request)), cause)
    return tuple(distinct.values())
