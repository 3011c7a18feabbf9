"""Turn one step that went wrong into a finding, or say why it is no fault of the image."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.text import listed, normalise
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, Finding, Report
from pinsmith.deep.selection import NO_GPU, subject_of
from pinsmith.deep.steps import StepOutcome, StepState
from pinsmith.diagnosis import causes, sentences, tracebacks
from pinsmith.diagnosis.attribution import blame_failure
from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.failure import CRASH, Failure, Raised
from pinsmith.diagnosis.messages import RequestKind
from pinsmith.knowledge.step_table import DEVICE, IMPORT, SMOKE, AskedBy, DeepStep
from pinsmith.knowledge.symptoms import Trouble, shows
from pinsmith.source.module_index import ModuleIndex

_NAME_WITH_EXTRA = re.compile(r"(?<![\w.-])([\w.-]+)\[\w[\w,.-]*\]")


@dataclass(frozen=True)
class FailedStep:
    """A step that failed, crashed or hung, with what its log says."""

    outcome: StepOutcome
    subject: str  # the package that the step tries out
    failure: Failure
    blame: Blame

    @property
    def step(self) -> DeepStep:
        """The step that was run."""
        return self.outcome.step

    @property
    def has_exception(self) -> bool:
        """Whether it ended with an exception, and not with a crash or a hang."""
        return self.outcome.state is StepState.FAILED

    @property
    def summary(self) -> str:
        """The step and how it ended, in one line."""
        if self.has_exception:
            return f"{title_of(self.step)} fails with {self.blame.raised}".rstrip(".")
        return f"Python {self.outcome.detail} in {title_of(self.step)}"


def title_of(step: DeepStep) -> str:
    """Return the step's name for a message. An import is named by its code."""
    return f"`{step.name}`" if step.kind == IMPORT else step.name


def read_failed_step(outcome: StepOutcome, module_index: ModuleIndex) -> FailedStep:
    """Read the step's log, and assign the blame."""
    failure = _failure_in(outcome)
    return FailedStep(
        outcome, subject_of(outcome.step, module_index), failure, blame_failure(failure, module_index)
    )


def _failure_in(outcome: StepOutcome) -> Failure:
    for failure in tracebacks.ranked_failures(outcome.log):
        # The log of a crash or a hang is the whole child's, with errors that packages only printed.
        if outcome.state is StepState.FAILED or failure.last.kind == CRASH:
            return failure
    last_line = outcome.log.strip().rpartition("\n")[2]
    return Failure((Raised("", last_line),))


def of_crash_or_hang(failed: FailedStep, module_index: ModuleIndex) -> Finding:
    """Return a finding against the package in which Python stopped."""
    blame = failed.blame
    culprit = blame.callers[0] if blame.callers else failed.subject
    subjects = unique([culprit, failed.subject])
    package = module_index.packages.get(culprit, culprit)
    why = f"Running {title_of(failed.step)}, Python {failed.outcome.detail}."
    if blame.raised.frames:
        why += f" It was in {blame.raised.frames[-1].file}."
    fix = f"install another version of {culprit}"
    if failed.outcome.state is StepState.HUNG:
        return Finding("hang", ERROR, subjects, f"{package} hangs", why, fix)
    return Finding("crash", ERROR, subjects, f"{package} crashes the interpreter", why, fix)


def of_exception(failed: FailedStep, module_index: ModuleIndex, gate_report: Report) -> Finding:
    """Return the best finding for an exception: a known cause, else the blame, else the step itself."""
    step = failed.step
    blame = replace(failed.blame, by_user=False)  # the step's own code stands where the user's would
    seen = f"{title_of(step)} fails with {blame.raised}"

    possible_causes = causes.causes_of(failed.failure, blame, module_index, gate_report)
    if possible_causes and not possible_causes[0].is_guess:
        known = possible_causes[0].finding
        return replace(known, why=f"{known.why} Seen here: {seen}".strip())
    if step.kind == DEVICE:
        fix = "check the driver with nvidia-smi, and that the container was started with --gpus all"
        return Finding("device-fails", ERROR, (failed.subject, "gpu"), "CUDA does not start", seen, fix)

    blamed = sentences.as_finding(blame, module_index)
    if blamed and blame.requirer:
        return replace(blamed, why=seen, fix=_with_search(blamed.fix, step))
    finding = _of_step(failed, module_index)
    if blame.kind is BlameKind.MISSING_MODULE and not blame.callers:
        what = f"nothing installed provides the module {blame.missing_module}"
        return replace(
            finding, what=what, fix=blamed.fix if blamed else sentences.in_words(blame, module_index)
        )
    if blamed and (blamed.fixes or blame.way):
        return replace(finding, fix=_with_search(blamed.fix, step))
    return replace(finding, fix=_with_search(finding.fix, step))


def _of_step(failed: FailedStep, module_index: ModuleIndex) -> Finding:
    names = unique([*failed.blame.names, failed.subject])
    packages = listed(str(module_index.packages.get(name, name)) for name in names)
    movable = " or of ".join(name for name in names if name != PYTHON)
    return Finding(
        f"{failed.step.kind}-fails",
        ERROR,
        names,
        what=f"{title_of(failed.step)} fails, in {packages}",
        why=str(failed.blame.raised),
        fix=f"install another version of {movable}",
    )


def _with_search(fix: Prose, step: DeepStep) -> Prose:
    """Add the command that searches for a repair. Only an import is short enough to type."""
    if step.kind != IMPORT:
        return fix
    search = Command("fix", program=("python", "-c", step.code))
    return advice(fix, "; `", search, "` searches for a repair")


def excuse(failed: FailedStep, case: Case, has_gpu: bool) -> str | None:
    """Return the reason to skip a failed step, or None if it is a fault."""
    if failed.outcome.own_code:
        return f"it would run your own code, in {failed.outcome.own_code}"
    if not failed.has_exception:
        return None
    if failed.step.kind == DEVICE:
        if case.snapshot.hardware.gpus and not step_lacks_api(failed.blame):
            return None
        return f"torch can use no GPU ({failed.failure.root})"
    if not has_gpu and any(trouble.without_gpu for trouble in troubles_in(failed, case)):
        return NO_GPU
    if failed.step.kind != SMOKE and shows(failed.failure.text, case.knowledge.step_table.offline_errors):
        return "it needs the network, and the steps run offline"
    return _repaired_by_project(failed, case) or _optional_part(failed, case)


def troubles_in(failed: FailedStep, case: Case) -> list[Trouble]:
    """Return the known troubles of the machine that the step's error shows."""
    text = failed.failure.text
    return [trouble for trouble in case.knowledge.symptoms.troubles if shows(text, trouble.symptom)]


def step_lacks_api(blame: Blame) -> bool:
    """Return whether the step's own line, and no package, asked for a module or a name that is missing."""
    if blame.callers or blame.request is None:
        return False
    return blame.request.kind in (RequestKind.MODULE, RequestKind.NAME)


def _repaired_by_project(failed: FailedStep, case: Case) -> str | None:
    """Excuse a step for the very fault that the project repairs as it runs."""
    request = failed.blame.request
    for name in sorted(case.job.patched):
        if request and name in (str(request), request.name):
            return f"your code supplies {name} itself, and the steps do not run your code"
    for name in failed.blame.names:
        if name in case.job.pip_words:
            return f"your code installs {name} itself, and the steps do not run your code"
    return None


def _optional_part(failed: FailedStep, case: Case) -> str | None:
    """Excuse a step that lacks something which nobody asked for."""
    step, blame = failed.step, failed.blame
    if step.asked_by is AskedBy.TABLE and step.kind != SMOKE and step_lacks_api(blame):
        return f"this {failed.subject} does not offer what the step uses"
    if not step.is_certain and blame.kind is BlameKind.MISSING_MODULE:
        return f"{blame.missing_module} is not installed, and the job may not need it"
    if step.asked_by is AskedBy.REQUIREMENT and _lacks_extra(failed, case):
        return f"it needs an optional extra ({blame.raised})"
    return None


def _lacks_extra(failed: FailedStep, case: Case) -> bool:
    """Return whether the package fails for want of something that it offers as an extra."""
    blame = failed.blame
    absent = _absent_extras(failed.subject, case)
    if blame.kind is BlameKind.MISSING_MODULE and blame.missing_module:
        top = normalise(blame.missing_module.partition(".")[0])
        for name in absent:
            if name in (blame.provider, top, f"py{top}") or top in name.split("-"):
                return True
    if not absent or not failed.failure.last.kind.endswith(("ImportError", "NotFoundError")):
        return False
    # The package may say so itself: "pip install 'name[extra]'".
    return failed.subject in map(normalise, _NAME_WITH_EXTRA.findall(failed.failure.last.message))


def _absent_extras(name: str, case: Case) -> set[str]:
    """Return the packages that only an extra of this one asks for, and that the image lacks."""
    package = case.snapshot.packages[name]
    optional = {
        versions.name_in(text) for text in package.requires or () if "extra" in text.partition(";")[2]
    }
    return optional - case.closure - case.snapshot.packages.keys()
