"""The Python and the GPU that the project expects, against those that it gets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import ranges, versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import suggest
from pinsmith.checks import hardware
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.checks.windows import PYTHON_NOT_KNOWN, WRONG_PYTHON
from pinsmith.image.snapshot import Gpu, Hardware
from pinsmith.knowledge import libraries
from pinsmith.project.checks.review import Review, at
from pinsmith.project.script import Call, Dotted
from pinsmith.requirements import kinds

NO_BF16 = "bf16-unsupported"


def check(review: Review) -> Iterator[Finding | Skipped]:
    yield from _pythons(review)
    yield from _suggested_hardware(review)
    yield from _bf16(review)


def _pythons(review: Review) -> Iterator[Finding | Skipped]:
    python, profile = review.case.snapshot.python.version, review.case.goal.profile
    for requirements_file in review.project.requirements_files:
        for wanted, place in requirements_file.requirements.pythons:
            what = f"the project asks for Python {wanted}"
            if profile and not ranges.overlap(versions.specifier(wanted), versions.specifier(profile.python)):
                severity, what = ERROR, f"{what}, but {profile} needs {profile.python}"
            elif python is None:
                yield Skipped(WRONG_PYTHON, PYTHON_NOT_KNOWN)
                continue
            elif not versions.within(python, wanted):
                severity = (
                    ERROR
                    if requirements_file.is_main and requirements_file.kind == kinds.PYPROJECT
                    else WARNING
                )
                what = f"{what}, but this is {python}"
            else:
                continue
            fix = "change that line, or check an image with that Python"
            yield at(place, Finding("project-python", severity, ("python",), what, fix=fix))


def _suggested_hardware(review: Review) -> Iterator[Finding]:
    case, machines = review.case, review.case.knowledge.machines
    setting = review.project.space and review.project.space.settings.get("suggested_hardware")
    if not setting:
        return
    flavour, place = setting
    finding = Finding("suggested-hardware", WARNING, ("gpu",), "")
    if flavour not in machines.flavours:
        what = f"{shortened(flavour, 80)!r} is not a hardware flavour that pinsmith knows"
        yield at(place, replace(finding, what=what, fix=suggest(flavour, machines.flavours)))
    elif review.suggested_gpu:
        gpu, present = review.suggested_gpu[0], case.snapshot.hardware.gpus
        if not present:  # would the image run there?
            there = replace(case, snapshot=replace(case.snapshot, hardware=Hardware((gpu,))))
            for each in hardware.check(there):
                if isinstance(each, Finding) and each.severity == ERROR:
                    yield at(
                        place, replace(finding, what=f"on {flavour}: {each.what}", why=each.why, fix=each.fix)
                    )
        elif present[0].capability and all(each.capability != gpu.capability for each in present):
            what = f"the Space suggests {flavour} ({gpu.name}), but the GPU here is {present[0].name}"
            why, fix = (
                "The setting is only a hint, and chooses no hardware.",
                "choose the GPU in the Space's settings",
            )
            yield at(place, replace(finding, what=what, why=why, fix=fix))


def _gpu(review: Review) -> Gpu | None:
    """The weakest that may train; failing that, the one that the project or the profile is for."""
    profile = review.case.goal.profile
    gpus = review.case.snapshot.hardware.training_gpus or (review.suggested_gpu or ())[:1]
    if not gpus and profile and profile.gpu:
        gpus = review.case.knowledge.machines.gpus_named(profile.gpu)
    known = [gpu for gpu in gpus if gpu.capability]
    return min(known, key=lambda gpu: versions.numbers(gpu.capability or ""), default=None)


def _bf16(review: Review) -> Iterator[Finding | Skipped]:
    table, gpu = libraries.load().bf16, _gpu(review)
    calls = (call for script in review.project.scripts.values() for call in script.calls)
    for call, keyword, is_flag in (use for each in calls for use in _bf16_uses(each)):
        if gpu is None:
            yield Skipped(NO_BF16, "the project uses bf16, and the GPU is not known; pass --gpu")
        elif not versions.within(gpu.capability or "", table.capability):
            finding = Finding(
                NO_BF16,
                ERROR if is_flag else WARNING,
                ("gpu",),
                f"{keyword} asks for bf16, which {gpu.name} (compute capability {gpu.capability}) lacks",
                "Depending on the libraries, training is refused or runs in slow emulation.",
                f"write {keyword.replace('bf16', 'fp16')}=True in place of {keyword}=True"
                if is_flag
                else f"write {keyword}=torch.float16",
            )
            yield at(call.places[keyword], finding)


def _bf16_uses(call: Call) -> Iterator[tuple[Call, str, bool]]:
    table = libraries.load().bf16
    if call.reach.guarded or call.reach.branch:
        return
    for keyword, value in call.keywords.items():
        if keyword in table.flags and value is True:
            yield call, keyword, True
        elif keyword in table.dtypes and value in (Dotted("torch.bfloat16"), "bfloat16"):
            yield call, keyword, False
