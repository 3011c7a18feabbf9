"""Whether torch's build can run on this GPU and driver."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped, installing
from pinsmith.image import builds
from pinsmith.image.snapshot import Build, Gpu, Package, Snapshot
from pinsmith.knowledge.torch import TORCH, TorchTable, is_official

NO_GPU, DRIVER_MISMATCH, PLATFORM_TORCH = "no-gpu", "driver-mismatch", "platform-torch"
_DRIVERS = "https://docs.nvidia.com/deploy/cuda-compatibility/"
_ARCHITECTURES = "https://github.com/pytorch/pytorch/issues/182250"


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Hold torch's build against the GPUs, the driver and the hosted platform."""
    if case.other_device:
        yield from _other_device(case)
        return
    yield from _machine(case)
    snapshot, table = case.with_attached_gpu, case.knowledge.torch
    hardware = snapshot.hardware
    torch = snapshot.packages.get(TORCH)
    if torch is None:
        return
    yield from _platform(case, torch)
    build = case.build_of(torch)
    if hardware.gpus is None:
        yield Skipped("torch-gpu", f"{hardware.detail or 'the GPU is not known'}; pass --gpu")
    if build is None:
        yield Skipped("torch-gpu", f"the build of {torch} is not known")
        return
    for result in misfits(snapshot, table, torch, build):
        if isinstance(result, Finding) and result.subjects[0] == TORCH:
            fitting = next(fitting_builds(snapshot, table, torch.version), None)
            result = replace(result, fix=f"install torch=={fitting}" if fitting else result.fix)
        yield result


def _other_device(case: Case) -> Iterator[Finding | Skipped]:
    torch, gpus = case.snapshot.packages[TORCH], case.snapshot.hardware.gpus
    yield Skipped(
        "torch-gpu", f"{torch} is for {case.other_device}, and pinsmith examines only NVIDIA's GPUs"
    )
    build = case.build_of(torch)
    # An unknown label in a list may well be a CUDA build. The probe reads whether it is.
    is_sure = torch.build or is_official(torch) or (build and build.hip)
    if gpus and is_sure:
        yield Finding(
            "torch-other-device",
            WARNING,
            (TORCH, "gpu"),
            f"{torch} is for {case.other_device}, and cannot use {gpus[0].name}",
            "pinsmith keeps it, since the machine may have that device too.",
            "to train on the NVIDIA card, name a CUDA build: --override torch==VERSION+BUILD",
        )


def _machine(case: Case) -> Iterator[Finding]:
    """What no package can fix."""
    hardware, profile = case.snapshot.hardware, case.goal.profile
    if hardware.driver_mismatch and (profile is None or profile.gpu):
        yield driver_mismatch()
    elif hardware.gpus == () and profile and profile.gpu:
        yield _no_gpu(case)


def driver_mismatch() -> Finding:
    """The finding for a driver that was updated while its old kernel module stayed loaded."""
    return Finding(
        DRIVER_MISMATCH,
        ERROR,
        ("driver",),
        "the NVIDIA driver's libraries and its kernel module have different versions",
        "CUDA will not start.",
        "reboot the host; in a container, remove any NVIDIA driver package from the image",
    )


def _platform(case: Case, torch: Package) -> Iterator[Finding]:
    platform, python = case.platform, case.snapshot.python.version
    if platform is None:
        return
    if versions.version(torch.version) and not versions.within(torch.version, platform.torch):
        what = f"a {platform.title} runs torch{platform.torch}, but torch is {torch.version}"
        yield Finding(PLATFORM_TORCH, ERROR, (TORCH,), what, fix=installing(TORCH + platform.torch))
    if python and platform.pythons and ".".join(python.split(".")[:2]) not in platform.pythons:
        what = f"a {platform.title} supports Python {listed(platform.pythons)}, but Python is {python}"
        fix = f"use Python {platform.pythons[-1]}"
        yield Finding("platform-python", WARNING, ("python",), what, fix=fix)


def misfits(
    snapshot: Snapshot, table: TorchTable, torch: Package, build: Build
) -> Iterator[Finding | Skipped]:
    """Why this build of torch would not run here, and what could not be checked."""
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
    unfit = []
    for gpu in dict.fromkeys(hardware.gpus or ()):
        if kernels is None or gpu.capability is None:
            unknown = f"which GPUs {name} has kernels for" if gpu.capability else f"what {gpu.name} can run"
            yield Skipped("torch-gpu", f"it is not known {unknown}")
        elif not table.runs_on(gpu.capability, kernels, build.cuda):
            unfit.append(gpu)
    if kernels and unfit:
        yield _no_kernels(snapshot, name, kernels, unfit)


def _no_kernels(snapshot: Snapshot, torch: str, kernels: tuple[str, ...], unfit: list[Gpu]) -> Finding:
    """An error for a card that will train, and a warning for any other, such as a display card."""
    training = [gpu for gpu in unfit if gpu in snapshot.hardware.training_gpus]
    gpu = (training or unfit)[0]
    what = f"{torch} has no kernels for {gpu.name} (compute capability {gpu.capability})"
    others = _numbers_without(snapshot, unfit)
    fix = f"set CUDA_VISIBLE_DEVICES={others}" if others else "use another GPU"
    if training:
        why = f"It covers {kernels[0]} to {kernels[-1]}; the first CUDA operation will fail."
        return Finding("torch-gpu-architecture", ERROR, (TORCH, "gpu"), what, why, fix, _ARCHITECTURES)
    why = "A job on one GPU takes another card. One that uses every GPU, as Trainer does, will fail."
    return Finding("torch-gpu-architecture", WARNING, ("gpu", TORCH), what, why, fix, _ARCHITECTURES)


def _numbers_without(snapshot: Snapshot, unfit: list[Gpu]) -> str:
    """The value of CUDA_VISIBLE_DEVICES that hides these cards."""
    gpus, setting = snapshot.hardware.gpus or (), snapshot.env.get("CUDA_VISIBLE_DEVICES")
    entries = setting.split(",") if setting else map(str, range(len(gpus)))
    return ",".join(entry.strip() for entry, gpu in zip(entries, gpus, strict=False) if gpu not in unfit)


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
    platform = case.platform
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
