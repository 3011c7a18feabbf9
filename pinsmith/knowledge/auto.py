"""`--profile auto`: the shipped profile whose `auto` conditions fit the image."""

from __future__ import annotations

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import listed
from pinsmith.image.snapshot import Gpu, Snapshot
from pinsmith.knowledge import machines, profiles, torch
from pinsmith.knowledge.profiles import Auto, Profile


def choose(snapshot: Snapshot, floors: dict[str, str]) -> tuple[Profile, str]:
    """The profile, and why. `floors` holds versions that the job needs, whatever is installed."""
    gpu, reason = _judged_gpu(snapshot)
    present = {name: package.version for name, package in snapshot.packages.items()}
    for name, floor in floors.items():
        present[name] = max(floor, present.get(name, "0"), key=versions.numbers)
    candidates = [(p.auto, p) for p in profiles.shipped() if p.auto and _fits(p.auto, gpu, present)]
    if not candidates:
        raise BadInput(
            f"no shipped profile is made for {gpu.name if gpu else 'a machine without a GPU'}",
            advice("Name one with --profile; `", Command("profiles"), "` lists them."),
        )
    auto, profile = max(candidates, key=lambda pair: pair[0].priority)
    reasons = [reason]
    for name in map(versions.name_in, auto.when):
        reasons.append(
            f"the job needs {name} {floors[name]}"
            if present[name] == floors.get(name)
            else f"{name} is {present[name]}"
        )
    return profile, listed(reasons)


def _judged_gpu(snapshot: Snapshot) -> tuple[Gpu | None, str]:
    """The card that the profile must suit, and how to say so."""
    if device := torch.load().other_device(snapshot):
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


def _fits(auto: Auto, gpu: Gpu | None, present: dict[str, str]) -> bool:
    if (auto.gpu == "none") != (gpu is None):
        return False
    if gpu and not versions.within(gpu.capability or "", auto.gpu):
        return False
    wanted = filter(None, map(versions.requirement, auto.when))
    return all(
        versions.within(present.get(versions.name_in(each.name), ""), each.specifier) for each in wanted
    )
