"""`--profile auto`: the shipped profile whose `auto` conditions fit the image."""

from __future__ import annotations

from pinsmith.errors import BadInput
from pinsmith.image.snapshot import Gpu, Snapshot
from pinsmith.knowledge import profiles, versions
from pinsmith.knowledge.profiles import Auto, Profile
from pinsmith.text import listed


def choose(snapshot: Snapshot, floors: dict[str, str]) -> tuple[Profile, str]:
    """The profile, and why. `floors` holds versions that the job needs, whatever is installed."""
    gpus = snapshot.hardware.gpus
    if gpus is None:
        raise BadInput("--profile auto needs to know the GPU", "Pass --gpu NAME, or --gpu none.")
    gpu = min(gpus, key=lambda gpu: versions.numbers(gpu.capability or ""), default=None)
    present = {name: package.version for name, package in snapshot.packages.items()}
    for name, floor in floors.items():
        present[name] = max(floor, present.get(name, "0"), key=versions.numbers)
    candidates = [(p.auto, p) for p in profiles.shipped() if p.auto and _fits(p.auto, gpu, present)]
    if not candidates:
        raise BadInput(
            f"no shipped profile is made for {gpu.name if gpu else 'a machine without a GPU'}",
            "Name one with --profile; `pinsmith profiles` lists them.",
        )
    auto, profile = max(candidates, key=lambda pair: pair[0].priority)
    reasons = [f"the GPU is {gpu.name} (compute capability {gpu.capability})" if gpu else "there is no GPU"]
    for name in map(versions.name_in, auto.when):
        reasons.append(
            f"the job needs {name} {floors[name]}"
            if present[name] == floors.get(name)
            else f"{name} is {present[name]}"
        )
    return profile, listed(reasons)


def _fits(auto: Auto, gpu: Gpu | None, present: dict[str, str]) -> bool:
    if (auto.gpu == "none") != (gpu is None):
        return False
    if gpu and not versions.within(gpu.capability or "", auto.gpu):
        return False
    wanted = filter(None, map(versions.requirement, auto.when))
    return all(
        versions.within(present.get(versions.name_in(each.name), ""), each.specifier) for each in wanted
    )
