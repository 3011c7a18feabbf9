"""`--profile auto`: choose a stack by the job, and then the profile that fits the image.

1. If the job points to a stack that is not a usual one, take that stack's profile (`of_other_stack`).
2. Otherwise take the shipped profile whose `auto` conditions fit best (`choose`).
"""

from __future__ import annotations

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import listed
from pinsmith.image.snapshot import Gpu, Snapshot
from pinsmith.knowledge import machines, profiles, stacks, torch
from pinsmith.knowledge.profiles import Auto, Profile
from pinsmith.knowledge.stacks import Stack


def of_other_stack(
    asked: frozenset[str], used: frozenset[str], model_stack: Stack | None
) -> tuple[Profile, str] | None:
    """Return the profile of the job's stack and the reason, or None if that is a usual stack or unknown.

    The packages that the user asks for and that the project uses decide. The model counts only after them.
    """
    marked = stacks.marked_by(asked | used)
    stack = marked[0] if marked else model_stack
    if stack is None or stack.is_usual:
        return None
    if stack.marks & used:
        reason = f"the project uses {listed(sorted(stack.marks & used))}"
    elif marked:
        reason = f"the job asks for {listed(sorted(stack.marks & asked))}"
    else:
        reason = "the model belongs to that stack"
    return profiles.load(stack.name), reason


def choose(
    snapshot: Snapshot, floors: dict[str, str], used: frozenset[str] | None = None
) -> tuple[Profile, str]:
    """Return the profile of a usual stack that suits the image, and the reason.

    `floors` holds the oldest versions that the job needs, whatever is installed.
    `used` holds the packages that the project uses. It is None if there is no project.
    """
    gpu, gpu_reason = _judged_gpu(snapshot)
    job_versions = {name: package.version for name, package in snapshot.packages.items()}
    for name, floor in floors.items():
        job_versions[name] = max(floor, job_versions.get(name, "0"), key=versions.numbers)

    candidates = []
    for profile in profiles.shipped():
        if profile.auto and _suits_gpu(profile.auto, gpu) and _suits_packages(profile.auto, job_versions):
            candidates.append((profile.auto, profile))
    if not candidates:
        machine = gpu.name if gpu else "a machine without a GPU"
        hint = advice("Name one with --profile; `", Command("profiles"), "` lists them.")
        raise BadInput(f"no shipped profile is made for {machine}", hint)

    def rank(candidate: tuple[Auto, Profile]) -> tuple[bool, bool, bool, int]:
        conditions, profile = candidate
        is_used = used is None or used.issuperset(conditions.uses)
        is_called_for = bool(used and conditions.uses)
        return is_used, is_called_for, _reaches(profile, floors), conditions.priority

    conditions, profile = max(candidates, key=rank)
    usual = max(candidates, key=lambda candidate: candidate[0].priority)[0]

    reasons = [gpu_reason]
    if used is not None and conditions.uses:
        reasons.append(f"the project imports {listed(conditions.uses)}")
    elif used is not None and usual.uses:
        reasons.append(f"the project does not need {listed(usual.uses)}")
    elif conditions != usual:
        reasons += [f"the job needs {name} {floor}" for name, floor in floors.items()]
    return profile, listed([*reasons, *_version_reasons(conditions, job_versions, floors)])


def _version_reasons(conditions: Auto, job_versions: dict[str, str], floors: dict[str, str]) -> list[str]:
    reasons = []
    for name in map(versions.name_in, conditions.when):
        if job_versions[name] == floors.get(name):
            reasons.append(f"the job needs {name} {floors[name]}")
        else:
            reasons.append(f"{name} is {job_versions[name]}")
    return reasons


def _reaches(profile: Profile, floors: dict[str, str]) -> bool:
    """Whether the profile accepts, and was tested with, releases that are new enough."""
    for name, floor in floors.items():
        window = profile.windows.get(name)
        if window is None:
            continue
        accepted = versions.specifier(window.versions) & versions.specifier(window.tested)
        if not versions.overlap(accepted, versions.specifier(f">={floor}")):
            return False
    return True


def _judged_gpu(snapshot: Snapshot) -> tuple[Gpu | None, str]:
    """Return the card that the profile must suit, which is the oldest that trains, and say which it is."""
    device = torch.load().other_device(snapshot)
    if device:
        # Only a profile for any GPU at all accepts capability 0.
        return Gpu(device, "0"), f"torch is built for {device}"
    table, gpus = machines.load(), snapshot.hardware.training_gpus
    platform = table.platform(snapshot.platform)
    if not gpus and platform and platform.gpu:
        gpus = table.gpus_named(platform.gpu)
    elif snapshot.hardware.gpus is None:
        raise BadInput("--profile auto needs to know the GPU", "Pass --gpu NAME, or --gpu none.")
    if not gpus:
        return None, "there is no GPU"
    gpu = min(gpus, key=lambda gpu: versions.numbers(gpu.capability or ""))
    return gpu, f"the GPU is {gpu.name} (compute capability {gpu.capability})"


def _suits_gpu(conditions: Auto, gpu: Gpu | None) -> bool:
    if gpu is None:
        return conditions.gpu == "none"
    return conditions.gpu != "none" and versions.within(gpu.capability or "", conditions.gpu)


def _suits_packages(conditions: Auto, job_versions: dict[str, str]) -> bool:
    for text in conditions.when:
        requirement = versions.requirement(text)
        version = job_versions.get(versions.name_in(text), "")
        if requirement and not versions.within(version, requirement.specifier):
            return False
    return True
