"""Say why a step's failure is no fault of the image. Such a step is listed as skipped."""

from __future__ import annotations

import re

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.checks.case import Case
from pinsmith.deep.choosing import NO_GPU
from pinsmith.deep.findings import FailedStep
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.messages import RequestKind
from pinsmith.knowledge.step_table import DEVICE, SMOKE, AskedBy
from pinsmith.knowledge.symptoms import Trouble, shows

_NAME_WITH_EXTRA = re.compile(r"(?<![\w.-])([\w.-]+)\[\w[\w,.-]*\]")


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
