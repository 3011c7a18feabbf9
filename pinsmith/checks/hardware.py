"""Check that torch's build can run on this GPU and driver."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, FindingKind, Skipped, installing
from pinsmith.image import builds
from pinsmith.image.snapshot import BuildFacts, Gpu, Package, Snapshot
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.torch import TORCH, TorchRelease, TorchTable, is_official

NO_GPU, DRIVER_MISMATCH, PLATFORM_TORCH = "no-gpu", "driver-mismatch", "platform-torch"
_DRIVER_SOURCE = "https://docs.nvidia.com/deploy/cuda-compatibility/"
_KERNELS_SOURCE = "https://github.com/pytorch/pytorch/issues/182250"


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Check torch's build against the GPUs, the driver and the hosted platform."""
    goal = case.goal
    is_unused = goal.has_project and goal.named_profile is None and TORCH not in case.closure
    for result in _check_torch(case):
        if is_unused and isinstance(result, Finding) and result.severity == ERROR:
            why = f"{result.why} The job is not seen to use torch.".strip()
            result = replace(result, severity=WARNING, why=why, bystander=True)
        yield result


def _check_torch(case: Case) -> Iterator[Finding | Skipped]:
    if case.other_device:
        yield from _check_other_device(case)
        return
    yield from _check_gpu_is_usable(case)
    snapshot, table = case.with_attached_gpu, case.knowledge.torch
    torch = snapshot.packages.get(TORCH)
    if torch is None:
        return
    yield from _check_platform(case, torch)
    if snapshot.hardware.gpus is None:
        detail = snapshot.hardware.detail or "the GPU is not known"
        yield Skipped("torch-gpu", f"{detail}; pass --gpu")
    build = case.build_of(torch)
    if build is None:
        yield Skipped("torch-gpu", f"the build of {torch} is not known")
        return
    for result in misfits(snapshot, table, torch, build):
        if isinstance(result, Finding) and result.subjects[0] == TORCH:
            result = _with_fitting_build(result, snapshot, table, torch)
        yield result


def _with_fitting_build(finding: Finding, snapshot: Snapshot, table: TorchTable, torch: Package) -> Finding:
    """If another build of torch would run here, make the nearest such build the finding's fix."""
    nearest = next(fitting_builds(snapshot, table, torch.version), None)
    if nearest is None:
        return finding
    return replace(finding, fix=f"install torch=={nearest}", kind=FindingKind.TORCH_BUILD)


def _check_other_device(case: Case) -> Iterator[Finding | Skipped]:
    torch, gpus = case.snapshot.packages[TORCH], case.snapshot.hardware.gpus
    reason = f"{torch} is for {case.other_device}, and pinsmith examines only NVIDIA's GPUs"
    yield Skipped("torch-gpu", reason)
    build = case.build_of(torch)
    # In a list, an unknown label may still be a CUDA build. Only the probe can read whether it is.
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


def _check_gpu_is_usable(case: Case) -> Iterator[Finding]:
    """Report a broken driver or a missing GPU. No package can fix those."""
    hardware, profile = case.snapshot.hardware, case.goal.profile
    if hardware.driver_mismatch and (profile is None or profile.gpu):
        yield driver_mismatch()
    elif hardware.gpus == () and profile and profile.gpu and not profile.gpu_optional:
        yield _no_gpu_finding(case, profile, profile.gpu)


def driver_mismatch() -> Finding:
    """Return the finding for a driver that was updated while its old kernel module stayed loaded."""
    return Finding(
        DRIVER_MISMATCH,
        ERROR,
        ("driver",),
        "the NVIDIA driver's libraries and its kernel module have different versions",
        "CUDA will not start.",
        "reboot the host; in a container, remove any NVIDIA driver package from the image",
    )


def _check_platform(case: Case, torch: Package) -> Iterator[Finding]:
    platform, python = case.platform, case.snapshot.python.version
    if platform is None:
        return
    if torch.parsed_version and not versions.within(torch.version, platform.torch):
        what = f"a {platform.title} runs torch{platform.torch}, but torch is {torch.version}"
        fix = installing(TORCH + platform.torch)
        yield Finding(PLATFORM_TORCH, ERROR, (TORCH,), what, fix=fix, kind=FindingKind.TORCH_BUILD)
    if python and platform.pythons and versions.minor(python) not in platform.pythons:
        what = f"a {platform.title} supports Python {listed(platform.pythons)}, but Python is {python}"
        fix = f"use Python {platform.pythons[-1]}"
        yield Finding("platform-python", WARNING, ("python",), what, fix=fix)


def misfits(
    snapshot: Snapshot, table: TorchTable, torch: Package, build: BuildFacts
) -> Iterator[Finding | Skipped]:
    """Yield the reasons why this build of torch would not run here, and what could not be checked."""
    gpus = snapshot.hardware.gpus
    if gpus == ():
        return
    title = f"torch {torch.public_version}+{build.label}" if build.label else str(torch)
    if build.cuda:
        machine = snapshot.python.markers.get("platform_machine", "")
        kernels = table.capabilities(torch.version, build, machine) if is_official(torch) else None
        yield from _check_driver(snapshot, table, title, build)
        yield from _check_kernels(snapshot, table, title, build.cuda, kernels)
    elif gpus:
        problem = "a CPU-only build" if build.cpu_only else "not built for CUDA"
        yield Finding(
            "torch-cpu-only",
            ERROR,
            (TORCH, "gpu"),
            what=f"{title} is {problem}, beside {gpus[0].name}",
            why="torch will not see the GPU, and training will fail or crawl.",
            fix="install a CUDA build of torch",
            kind=FindingKind.TORCH_BUILD,
        )


def _check_kernels(
    snapshot: Snapshot, table: TorchTable, title: str, cuda: str, kernels: tuple[str, ...] | None
) -> Iterator[Finding | Skipped]:
    """`kernels` holds the compute capabilities that the build has code for, if they are known."""
    unsupported = []
    for gpu in dict.fromkeys(snapshot.hardware.gpus or ()):
        if not gpu.capability:
            yield Skipped("torch-gpu", f"it is not known what {gpu.name} can run")
        elif kernels is None:
            yield Skipped("torch-gpu", f"it is not known which GPUs {title} has kernels for")
        elif not table.runs_on(gpu.capability, kernels, cuda):
            unsupported.append(gpu)
    if kernels and unsupported:
        yield _no_kernels_finding(snapshot, title, kernels, unsupported)


def _no_kernels_finding(
    snapshot: Snapshot, title: str, kernels: tuple[str, ...], unsupported: list[Gpu]
) -> Finding:
    """This is an error for a card that will train, and a warning for any other, such as a display card."""
    training = [gpu for gpu in unsupported if gpu in snapshot.hardware.training_gpus]
    if training:
        gpu, severity, subjects = training[0], ERROR, (TORCH, "gpu")
        why = f"It covers {kernels[0]} to {kernels[-1]}; the first CUDA operation will fail."
    else:
        gpu, severity, subjects = unsupported[0], WARNING, ("gpu", TORCH)
        why = "A job on one GPU takes another card. One that uses every GPU, as Trainer does, will fail."
    what = f"{title} has no kernels for {gpu.name} (compute capability {gpu.capability})"
    others = _visible_devices_without(snapshot, unsupported)
    fix = f"set CUDA_VISIBLE_DEVICES={others}" if others else "use another GPU"
    return Finding("torch-gpu-architecture", severity, subjects, what, why, fix, _KERNELS_SOURCE)


def _visible_devices_without(snapshot: Snapshot, unwanted: list[Gpu]) -> str:
    """Return the value of CUDA_VISIBLE_DEVICES that hides these cards."""
    gpus = snapshot.hardware.gpus or ()
    setting = snapshot.env.get("CUDA_VISIBLE_DEVICES")
    entries = [str(number) for number in range(len(gpus))]
    if setting:
        entries = setting.split(",")
    kept = []
    for entry, gpu in zip(entries, gpus, strict=False):
        if gpu not in unwanted:
            kept.append(entry.strip())
    return ",".join(kept)


def _check_driver(
    snapshot: Snapshot, table: TorchTable, title: str, build: BuildFacts
) -> Iterator[Finding | Skipped]:
    driver, floor = snapshot.hardware.driver, table.driver_floor(build)
    if floor is None:
        yield Skipped("torch-driver", f"it is not known which driver CUDA {build.cuda} needs")
    elif driver is None:
        yield Skipped("torch-driver", "the driver's version is not known; pass --driver")
    elif not _is_at_least(driver, floor):
        if _is_at_least(snapshot.hardware.compat_driver or "0", floor):
            severity, why = WARNING, "cuda-compat bridges that on data-centre GPUs only."
        else:
            severity, why = ERROR, "CUDA will not start."
        what = f"{title} needs driver {floor} or newer, but the driver is {driver}"
        yield Finding(
            "torch-driver", severity, (TORCH, "driver"), what, why, "update the driver", _DRIVER_SOURCE
        )


def _is_at_least(driver: str, floor: str) -> bool:
    """Compare only the numbers that were given, so that the driver `525` meets the floor `525.60.13`."""
    given = versions.numbers(driver)
    return given >= versions.numbers(floor)[: len(given)]


def runs(snapshot: Snapshot, table: TorchTable, torch: Package, build: BuildFacts) -> bool:
    """Return whether this build of torch would run here, as far as is known."""
    results = misfits(snapshot, table, torch, build)
    return not any(isinstance(result, Finding) and result.severity == ERROR for result in results)


def fitting_builds(snapshot: Snapshot, table: TorchTable, near: str) -> Iterator[str]:
    """Yield every torch, as `2.10.0+cu128`, that suits the image's Python, GPU and driver.

    The version `near` comes first, then newer ones, then older ones. Within a version, PyPI's build is first.
    """
    python = snapshot.python.version
    for version, release in _versions_by_distance(table, near):
        if python and not versions.within(python, release.python):
            continue
        other_labels = sorted(set(release.builds) - {release.default}, key=versions.numbers, reverse=True)
        for label in (release.default, *other_labels):
            build = builds.from_label(label) or BuildFacts()
            if runs(snapshot, table, Package(TORCH, version), build):
                yield f"{version}+{label}"


def _versions_by_distance(table: TorchTable, near: str) -> list[tuple[str, TorchRelease]]:
    public, _ = versions.split_label(near)
    start = versions.numbers(public)[:3]
    newer, older = [], []
    for release in table.releases:
        for version in release.versions:
            if versions.numbers(version) >= start:
                newer.append((version, release))
            else:
                older.append((version, release))
    return [*newer, *reversed(older)]


def _no_gpu_finding(case: Case, profile: Profile, planned_gpu: str) -> Finding:
    platform = case.platform
    if platform and platform.gpu_on_demand:
        what = f"no GPU is visible yet: a {platform.title} attaches one on demand"
        return Finding(NO_GPU, NOTE, ("gpu",), what)
    what = f"{profile} needs a GPU, and none is visible"
    if case.snapshot.hardware.detail:
        what += f" ({case.snapshot.hardware.detail})"
    fix = f"attach a GPU; where it comes later, as in docker build, pass --gpu {shlex.quote(planned_gpu)}"
    return Finding(NO_GPU, ERROR, ("gpu",), what, fix=fix)
