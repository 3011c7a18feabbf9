"""Get the Snapshot that the options name: of a live image, or from a file.

Most imports are inside the functions, so that the probe's children start before anything slow loads.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.image.target import Collection, find_python
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.image.gpus import GpuQuery
    from pinsmith.image.snapshot import Hardware, Snapshot
    from pinsmith.knowledge.goal import Knowledge


@dataclass(frozen=True)
class Probe:
    """The child processes that are looking at a live image."""

    collection: Collection
    gpu_query: GpuQuery | None  # None if the flags say all that nvidia-smi would


def start(options: Options) -> Probe | None:
    """Start probing the live image. Returns None if the options name a saved one."""
    if options.source and options.python:
        raise BadInput("--from and --python name two different images", "Pass one of them.")
    if options.source:
        return None
    collection = Collection(find_python(options.python))
    if options.gpu and (options.driver or options.gpu.lower() == "none"):
        return Probe(collection, None)

    from pinsmith.image.gpus import GpuQuery

    return Probe(collection, GpuQuery())


def finish(probe: Probe | None, options: Options, knowledge: Knowledge) -> Snapshot:
    """Wait for the probe, or read the saved image. Then apply the flags that override or add facts."""
    snapshot = _live_snapshot(probe, knowledge) if probe else _saved_snapshot(options)
    snapshot = replace(snapshot, hardware=_stated_hardware(snapshot.hardware, options, knowledge))
    if options.python_version:
        from pinsmith.image.saved import with_python_version

        snapshot = with_python_version(snapshot, options.python_version)
    if options.files:
        from pinsmith.image.records import with_damage

        if options.source:
            raise BadInput("--files reads the packages' files, which a saved image lacks", "Drop --from.")
        snapshot = with_damage(snapshot)
    return snapshot


def refresh(before: Snapshot, knowledge: Knowledge) -> Snapshot:
    """Read a live image's packages again. The hardware and the variables stay as they were."""
    collection = Collection(before.python.executable or "")
    now = _collected(collection, before.hardware, knowledge)
    return replace(now, env=before.env, platform=before.platform)


def _live_snapshot(probe: Probe, knowledge: Knowledge) -> Snapshot:
    from pinsmith.image.gpus import compat_driver
    from pinsmith.image.snapshot import Hardware

    hardware = probe.gpu_query.result() if probe.gpu_query else Hardware()
    if hardware.driver and knowledge.torch.is_old_driver(hardware.driver):
        hardware = replace(hardware, compat_driver=compat_driver(hardware.driver))
    snapshot = _collected(probe.collection, hardware, knowledge)
    platform = knowledge.machines.platform_of(os.environ)
    return replace(snapshot, platform=platform.name if platform else None)


def _collected(collection: Collection, hardware: Hardware, knowledge: Knowledge) -> Snapshot:
    """The collector's Snapshot, with two slow facts that only some packages need."""
    from pinsmith.image import builds, host, live

    table = knowledge.torch
    snapshot = live.snapshot_of(collection.result(), hardware, table.build_files)
    packages = dict(snapshot.packages)

    # Whether this torch is the later wheel of a version that was published twice.
    torch = packages.get("torch")
    if torch and torch.public_version in table.rebuilds:
        is_rebuilt = builds.wheel_build_tag(torch) == table.rebuilds[torch.public_version]
        packages["torch"] = replace(torch, rebuilt=is_rebuilt)

    # Which CUDA runtimes the system has, for a package that chooses its build by them.
    machine = snapshot.host
    if machine and any(name in packages for name in table.several_cuda_builds):
        runtimes = {*machine.cuda_runtimes, *host.cuda_runtimes(host.cached_libraries())}
        machine = replace(machine, cuda_runtimes=tuple(sorted(runtimes)))
    return replace(snapshot, packages=packages, host=machine)


def read_saved(path: str, options: Options) -> Snapshot:
    """Read any file that `--from` takes. For a lock, the options choose Python, extras and groups."""
    from pinsmith.image import saved
    from pinsmith.requirements import kinds

    if kinds.kind_of(path) in kinds.LOCKS:
        from pinsmith.requirements import locks

        return locks.image_of(path, options.python_version, options.extras, options.groups)
    if kinds.kind_of(path) == kinds.CONDA:
        hint = "Pass it with -r, or give the output of `conda list` to --from."
        raise BadInput(f"{path} says what to install, not what is installed", hint)
    return saved.load(path)


def _saved_snapshot(options: Options) -> Snapshot:
    """Read a saved image, with its GPUs in CUDA's order. An older snapshot has nvidia-smi's order."""
    from pinsmith.image.snapshot import estimated_speed

    snapshot = read_saved(options.source or "", options)
    hardware, env = snapshot.hardware, snapshot.env
    has_fixed_order = env.get("CUDA_VISIBLE_DEVICES") or env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if not hardware.gpus or has_fixed_order:
        return snapshot
    gpus = tuple(sorted(hardware.gpus, key=estimated_speed, reverse=True))
    return replace(snapshot, hardware=replace(hardware, gpus=gpus))


def _stated_hardware(hardware: Hardware, options: Options, knowledge: Knowledge) -> Hardware:
    """Apply `--gpu` and `--driver`."""
    machines = knowledge.machines
    if options.gpu:
        hardware = replace(hardware, gpus=machines.gpus_named(options.gpu), detail=None)
    elif hardware.gpus:
        gpus = []
        for gpu in hardware.gpus:
            capability = gpu.capability or machines.capability_of(gpu.name)  # old drivers do not report it
            gpus.append(replace(gpu, capability=capability))
        hardware = replace(hardware, gpus=tuple(gpus))
    if options.driver:
        if not re.fullmatch(r"\d{3}(\.\d+){0,2}", options.driver):
            hint = "Give nvidia-smi's Driver Version, such as 555.42.06, not its CUDA Version."
            raise BadInput(f"{options.driver!r} is not a driver version", hint)
        hardware = replace(hardware, driver=options.driver)
    return hardware
