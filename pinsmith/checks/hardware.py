"""Whether torch's build can run on this GPU and driver."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped
from pinsmith.image import builds
from pinsmith.image.snapshot import Build, Package, Snapshot
from pinsmith.knowledge import versions
from pinsmith.knowledge.torch import TORCH, TorchTable, is_official, runs_on

NO_GPU = "no-gpu"
_DRIVERS = "https://docs.nvidia.com/deploy/cuda-compatibility/"
_ARCHITECTURES = "https://github.com/pytorch/pytorch/issues/182250"


def check(case: Case) -> Iterator[Finding | Skipped]:
    snapshot, table = case.snapshot, case.knowledge.torch
    hardware = snapshot.hardware
    if hardware.gpus == () and case.goal.profile and case.goal.profile.gpu:
        yield _no_gpu(case)
    torch = snapshot.packages.get(TORCH)
    if torch is None:
        return
    build = case.build_of(torch)
    if hardware.gpus is None:
        yield Skipped("torch-gpu", f"{hardware.detail or 'the GPU is not known'}; pass --gpu")
    if build is None:
        yield Skipped("torch-gpu", f"the build of {torch} is not known")
        return
    for result in misfits(snapshot, table, torch, build):
        if isinstance(result, Finding):
            fitting = next(fitting_builds(snapshot, table, torch.version), None)
            result = replace(result, fix=f"install torch=={fitting}" if fitting else result.fix)
        yield result


def misfits(
    snapshot: Snapshot, table: TorchTable, torch: Package, build: Build
) -> Iterator[Finding | Skipped]:
    hardware = snapshot.hardware
    if hardware.gpus == ():
        return
    name = f"torch {torch.version.partition('+')[0]}+{build.label}" if build.label else str(torch)
    if not build.cuda:
        if hardware.gpus:
            kind = "a CPU-only build" if build.cpu_only else "not built for CUDA"
            what = f"{name} is {kind}, beside {hardware.gpus[0].name}"
            why = "torch will not see the GPU, and training will fail or crawl."
            yield Finding("torch-cpu-only", ERROR, (TORCH, "gpu"), what, why, "install a CUDA build of torch")
        return
    yield from _driver(snapshot, table, name, build)
    machine = snapshot.python.markers.get("platform_machine", "")
    kernels = table.capabilities(torch.version, build, machine) if is_official(torch) else None
    for gpu in {gpu.capability: gpu for gpu in hardware.gpus or ()}.values():
        if kernels is None or gpu.capability is None:
            unknown = f"which GPUs {name} has kernels for" if gpu.capability else f"what {gpu.name} can run"
            yield Skipped("torch-gpu", f"it is not known {unknown}")
        elif not runs_on(gpu.capability, kernels):
            yield Finding(
                "torch-gpu-architecture",
                ERROR,
                (TORCH, "gpu"),
                f"{name} has no kernels for {gpu.name} (compute capability {gpu.capability})",
                f"It covers {kernels[0]} to {kernels[-1]}; the first CUDA operation will fail.",
                "use another GPU",
                _ARCHITECTURES,
            )


def _driver(snapshot: Snapshot, table: TorchTable, name: str, build: Build) -> Iterator[Finding | Skipped]:
    driver, floor = snapshot.hardware.driver, table.driver_floor(build)
    if floor is None:
        yield Skipped("torch-driver", f"it is not known which driver CUDA {build.cuda} needs")
    elif driver is None:
        yield Skipped("torch-driver", "the driver's version is not known; pass --driver")
    elif not _reaches(driver, floor):
        bridged = _reaches(snapshot.hardware.compat_driver or "0", floor)
        yield Finding(
            "torch-driver",
            WARNING if bridged else ERROR,
            (TORCH, "driver"),
            f"{name} needs driver {floor} or newer, but the driver is {driver}",
            "cuda-compat bridges that on data-centre GPUs only." if bridged else "CUDA will not start.",
            "update the driver",
            _DRIVERS,
        )


def _reaches(driver: str, floor: str) -> bool:
    """A driver given as just `525` is compared on what was given."""
    given = versions.numbers(driver)
    return given >= versions.numbers(floor)[: len(given)]


def runs(snapshot: Snapshot, table: TorchTable, torch: Package, build: Build) -> bool:
    results = misfits(snapshot, table, torch, build)
    return not any(isinstance(result, Finding) and result.severity == ERROR for result in results)


def fitting_builds(snapshot: Snapshot, table: TorchTable, near: str) -> Iterator[str]:
    """Every torch, as `2.10.0+cu128`, that suits the image's Python, GPU and driver.

    The release `near` comes first, then newer ones, then older ones; within a release, PyPI's build.
    """
    python, start = snapshot.python.version, versions.numbers(near.partition("+")[0])[:3]
    pairs = [(version, release) for release in table.releases for version in release.versions]
    newer = [pair for pair in pairs if versions.numbers(pair[0]) >= start]
    for version, release in [*newer, *reversed(pairs[: len(pairs) - len(newer)])]:
        if python and not versions.within(python, release.python):
            continue
        others = sorted(set(release.builds) - {release.default}, key=versions.numbers, reverse=True)
        for label in (release.default, *others):
            if runs(snapshot, table, Package(TORCH, version), builds.from_label(label) or Build()):
                yield f"{version}+{label}"


def _no_gpu(case: Case) -> Finding:
    platform = case.knowledge.machines.platform(case.snapshot.platform)
    if platform and platform.gpu_on_demand:
        return Finding(
            NO_GPU, NOTE, ("gpu",), f"no GPU is visible yet: a {platform.title} attaches one on demand"
        )
    profile, detail = case.goal.profile, case.snapshot.hardware.detail
    assert profile and profile.gpu
    planned = shlex.quote(profile.gpu)
    return Finding(
        NO_GPU,
        ERROR,
        ("gpu",),
        f"{profile} needs a GPU, and none is visible" + (f" ({detail})" if detail else ""),
        fix=f"attach a GPU; where it comes later, as in docker build, pass --gpu {planned}",
    )
