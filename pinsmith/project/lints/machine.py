"""Compare the Python and the GPU that the project expects with those that it gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.advice import Prose
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import suggest
from pinsmith.base.place import Place
from pinsmith.builds.faults import at
from pinsmith.checks import hardware
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.checks.windows import PYTHON_NOT_KNOWN, WRONG_PYTHON
from pinsmith.image.snapshot import Gpu, Hardware
from pinsmith.knowledge.libraries import Bf16
from pinsmith.project.facts import RequirementsFile
from pinsmith.project.lints.review import Review
from pinsmith.project.script import Call, Dotted
from pinsmith.requirements import kinds
from pinsmith.requirements.space import SpaceSetting

NO_BF16 = "bf16-unsupported"


def check(review: Review) -> Iterator[Finding | Skipped]:
    """Check the Python versions that the project asks for, a Space's hardware, and the use of bf16."""
    for file in review.project.requirements_files:
        for wanted, place in file.requirements.pythons:
            yield from _python(review.case, file, wanted, place)
    yield from _suggested_hardware(review)
    yield from _bf16(review)


def _python(case: Case, file: RequirementsFile, wanted: str, place: Place) -> Iterator[Finding | Skipped]:
    python, profile = case.snapshot.python.version, case.goal.named_profile
    if profile and not versions.overlap(versions.specifier(wanted), versions.specifier(profile.python)):
        severity, problem = ERROR, f"{profile} needs {profile.python}"
    elif python is None:
        yield Skipped(WRONG_PYTHON, PYTHON_NOT_KNOWN)
        return
    elif versions.within(python, wanted):
        return
    elif file.is_main and file.kind == kinds.PYPROJECT:
        severity, problem = ERROR, f"this is {python}"
    else:
        severity, problem = WARNING, f"this is {python}"
    what = f"the project asks for Python {wanted}, but {problem}"
    fix = "change that line, or check an image with that Python"
    yield at(place, Finding("project-python", severity, ("python",), what, fix=fix, may_still_run=True))


def _flavour_setting(review: Review) -> SpaceSetting | None:
    """The `suggested_hardware` in a Space's README."""
    if review.project.space is None:
        return None
    return review.project.space.settings.get("suggested_hardware")


def _suggested_gpu(review: Review) -> Gpu | None:
    setting, machines = _flavour_setting(review), review.case.knowledge.machines
    if setting is None or setting.value not in machines.flavours:
        return None
    return next(iter(machines.gpus_named(setting.value)), None)


def _suggested_hardware(review: Review) -> Iterator[Finding]:
    setting = _flavour_setting(review)
    if setting is None:
        return
    flavour, place = setting
    flavours = review.case.knowledge.machines.flavours
    if flavour not in flavours:
        what = f"{shortened(flavour, 80)!r} is not a hardware flavour that pinsmith knows"
        yield _hardware_warning(place, what, "", suggest(flavour, flavours))
        return
    gpu = _suggested_gpu(review)
    if gpu is None:
        return
    present = review.case.snapshot.hardware.gpus
    if not present:
        for error in _errors_on(gpu, review.case):
            yield _hardware_warning(place, f"on {flavour}: {error.what}", error.why, error.fix)
    elif present[0].capability and all(other.capability != gpu.capability for other in present):
        what = f"the Space suggests {flavour} ({gpu.name}), but the GPU here is {present[0].name}"
        why = "The setting is only a hint, and chooses no hardware."
        yield _hardware_warning(place, what, why, "choose the GPU in the Space's settings")


def _hardware_warning(place: Place, what: str, why: str, fix: Prose) -> Finding:
    return at(place, Finding("suggested-hardware", WARNING, ("gpu",), what, why, fix))


def _errors_on(gpu: Gpu, case: Case) -> Iterator[Finding]:
    """What would go wrong if the image ran on this GPU."""
    snapshot = replace(case.snapshot, hardware=Hardware((gpu,)))
    goal = replace(case.goal, job=None)  # a project that suggests a GPU is taken to use torch
    for outcome in hardware.check(replace(case, snapshot=snapshot, goal=goal)):
        if isinstance(outcome, Finding) and outcome.severity == ERROR:
            yield outcome


def _training_gpus(review: Review) -> Sequence[Gpu]:
    """The machine's own GPUs; or else the one that the Space suggests; or else the profile's."""
    case = review.case
    if case.snapshot.hardware.training_gpus:
        return case.snapshot.hardware.training_gpus
    suggested = _suggested_gpu(review)
    if suggested:
        return [suggested]
    if case.goal.profile and case.goal.profile.gpu:
        return case.knowledge.machines.gpus_named(case.goal.profile.gpu)
    return []


def _bf16(review: Review) -> Iterator[Finding | Skipped]:
    table = review.libraries.bf16
    gpus = [gpu for gpu in _training_gpus(review) if gpu.capability]
    weakest = min(gpus, key=lambda gpu: versions.numbers(gpu.capability or ""), default=None)
    for call in review.project.calls:
        for keyword in _bf16_keywords(call, table):
            if weakest is None:
                yield Skipped(NO_BF16, "the project uses bf16, and the GPU is not known; pass --gpu")
            elif not versions.within(weakest.capability or "", table.capability):
                yield _no_bf16(call, keyword, weakest)


def _bf16_keywords(call: Call, table: Bf16) -> Iterator[str]:
    if call.reach.guarded or call.reach.branch:
        return
    for keyword, value in call.keywords.items():
        is_flag = keyword in table.flags and value is True
        is_dtype = keyword in table.dtypes and value in (Dotted("torch.bfloat16"), "bfloat16")
        if is_flag or is_dtype:
            yield keyword


def _no_bf16(call: Call, keyword: str, gpu: Gpu) -> Finding:
    if call.keywords[keyword] is True:
        severity, fix = ERROR, f"write {keyword.replace('bf16', 'fp16')}=True in place of {keyword}=True"
    else:
        severity, fix = WARNING, f"write {keyword}=torch.float16"
    if kinds.kind_of(call.place.file) == kinds.YAML:
        fix = fix.replace("=True", ": true").replace("=torch.", ": ")
    what = f"{keyword} asks for bf16, which {gpu.name} (compute capability {gpu.capability}) lacks"
    why = "Depending on the libraries, training is refused or runs in slow emulation."
    finding = Finding(NO_BF16, severity, ("gpu",), what, why, fix, may_still_run=True)
    return at(call.places[keyword], finding)
