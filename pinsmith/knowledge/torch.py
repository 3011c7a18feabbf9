"""torch's releases and builds, and the compiled companions that must match them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pinsmith.base.versions import numbers, split_label, within
from pinsmith.image import builds
from pinsmith.image.snapshot import BuildFacts, Interpreter, Package, Snapshot
from pinsmith.knowledge import toml

TORCH = "torch"
ANY_BUILD = "any"  # of a wheel that has no CUDA code
_OFFICIAL_LABEL = re.compile(r"cu\d+|cpu|xpu|rocm[\d.]+")


class TorchRelease(NamedTuple):
    """One minor release of torch."""

    minor: str
    versions: tuple[str, ...]
    python: str
    default: str  # the build that PyPI has for Linux
    builds: tuple[str, ...]
    companions: dict[str, str]  # name -> the versions that go with it


class Companion(NamedTuple):
    """A compiled package that works only with the torch that it was built for."""

    name: str
    breaks: str
    symptom: tuple[str, ...]
    source: str
    on_torch_index: bool  # comes from the same index as torch, in the same build
    default_builds: dict[str, str]  # versions -> PyPI's build, where not that of the matching torch
    takes_down: tuple[str, ...]
    also_on_torch_index: bool = False  # which has the builds that the default index lacks
    optional_for: tuple[str, ...] = ()  # packages that require it, and go on without it
    build_file: str = ""
    same_cuda_minor: str = ""  # its versions that insist on torch's CUDA minor, not just the major


class Architectures(NamedTuple):
    """The compute capabilities that some builds of torch have kernels for."""

    builds: tuple[str, ...]
    capabilities: tuple[str, ...]
    torch: str = ""
    machine: str = "x86_64"


@dataclass(frozen=True)
class TorchTable:
    """The table in profiles/tables/torch.toml."""

    index: str  # with {build} for the label
    build_file: str
    releases: tuple[TorchRelease, ...]  # oldest first
    companions: dict[str, Companion]
    architectures: tuple[Architectures, ...]
    driver_floors: dict[str, str]  # CUDA major -> the oldest driver that runs it
    need_compiler: tuple[str, ...]  # packages that compile C at run time
    cuda_variables: dict[str, str]  # variable -> the package whose CUDA version it forces
    libraries: dict[str, str]  # a CUDA library -> the wheel that brings torch's copy
    several_cuda_builds: tuple[str, ...]  # packages that publish wheels for more than one CUDA
    runtime_wheel: str  # brings CUDA's runtime library
    runtime_folder: str  # where it puts that, with {major}
    device_plugins: dict[str, str]  # package -> the device that it lets torch use
    vendor_copies: dict[str, str]  # a vendor's package -> the package that has the same files
    cpu_by_default: dict[str, str]  # machine -> the releases for which the default index has a CPU build
    rebuilds: dict[str, str]  # a version of torch -> the build tag of its fixed wheel
    preloading_torch: str  # the releases that load `preloaded_libraries` by their full path
    preloaded_libraries: tuple[str, ...]
    jetsons: dict[str, str]  # capability -> the first CUDA in which it runs other GPUs' code

    @property
    def family(self) -> set[str]:
        """torch, and the companions that come from its index, in its builds."""
        return {TORCH, *(name for name, companion in self.companions.items() if companion.on_torch_index)}

    @property
    def build_files(self) -> dict[str, str]:
        """For each compiled package, the file in it that tells its build."""
        files = {TORCH: self.build_file}
        for name, companion in self.companions.items():
            if companion.build_file:
                files[name] = companion.build_file
        return files

    def release(self, torch: str) -> TorchRelease | None:
        """Return the minor release that a version of torch belongs to, if the table has it."""
        minor = numbers(torch)[:2]
        for release in self.releases:
            if numbers(release.minor) == minor:
                return release
        return None

    def pairing(self, name: str, torch: str) -> str | None:
        """Return the range of a companion that goes with this version of torch, if the table has one."""
        release = self.release(torch)
        if release is None or name not in release.companions:
            return None
        public, _ = split_label(torch)
        parts = numbers(public)
        patch = parts[2] if len(parts) > 2 else 0
        return release.companions[name].format(patch=patch)

    def releases_for(self, companion: Package) -> list[TorchRelease]:
        """Return the releases of torch that this version of a companion goes with, oldest first."""
        releases = []
        for release in self.releases:
            pairings = (self.pairing(companion.name, torch) for torch in release.versions)
            if any(pairing and within(companion.version, pairing) for pairing in pairings):
                releases.append(release)
        return releases

    def build_of(self, package: Package, python: Interpreter) -> BuildFacts | None:
        """Return what a package was built for, or None if that is not known. The best source decides:

        1. What the probe read from the package's files.
        2. The label in its version, or in the name of its wheel.
        3. The build of the default index's wheel of that version.
        """
        if package.build and package.build != BuildFacts():
            return package.build
        named = builds.from_name(package)
        if named:
            return named
        if package.build:
            return package.build  # its files name no build, so it is not the default index's wheel
        machine = python.markers.get("platform_machine", "")
        if python.markers.get("sys_platform") != "linux" or machine not in self.cpu_by_default:
            return None
        if package.name == TORCH:
            label = self._default_label(self.release(package.version), machine)
        else:
            label = self._default_companion_label(package, machine)
        return builds.from_label(label)

    def _default_label(self, release: TorchRelease | None, machine: str) -> str | None:
        """Return the build of the default index's torch for this Linux machine."""
        if release is None:
            return None
        if within(release.minor, self.cpu_by_default[machine]):
            return "cpu"
        return release.default

    def _default_companion_label(self, package: Package, machine: str) -> str | None:
        companion = self.companions.get(package.name)
        if companion is None:
            return None
        if not companion.on_torch_index and not _is_default_wheel(package, companion, machine):
            return None
        for version_range, label in companion.default_builds.items():
            if within(package.version, version_range):
                return None if label == ANY_BUILD else label
        if not companion.on_torch_index:
            return None
        # It has the same build as the torch that it goes with.
        oldest_release = next(iter(self.releases_for(package)), None)
        return self._default_label(oldest_release, machine)

    def other_device(self, snapshot: Snapshot) -> str | None:
        """Return the device that the image's torch is for, if that is neither CUDA nor the CPU."""
        torch = snapshot.packages.get(TORCH)
        if torch is None:
            return None
        build = self.build_of(torch, snapshot.python) or BuildFacts()
        label = build.label or ""
        if build.hip or label.startswith("rocm"):
            return "ROCm"
        if label == "xpu":
            return "XPU"
        device = self._plugin_device(snapshot)
        if device:
            return device
        if build.cuda or build.cpu_only:
            return None
        return f"an unknown device ({label})"

    def _plugin_device(self, snapshot: Snapshot) -> str | None:
        """Return the device that an installed plugin gives torch, unless there is an NVIDIA card."""
        if snapshot.hardware.gpus:
            return None
        for plugin, device in self.device_plugins.items():
            if plugin in snapshot.packages:
                return device
        return None

    def is_rebuild(self, wheel_name: str) -> bool:
        """Return whether this file is a fixed wheel of torch, such as `torch-2.10.0-3-cp312-...whl`."""
        prefixes = tuple(f"{TORCH}-{version}-{tag}-" for version, tag in self.rebuilds.items())
        return wheel_name.startswith(prefixes)

    def runs_on(self, capability: str, built_for: tuple[str, ...], cuda: str) -> bool:
        """Return whether a GPU can run code that was built for these compute capabilities.

        Code for X.Y runs on the same major, from minor Y up. With an old CUDA, a Jetson needs its own code.
        """
        if numbers(cuda) < numbers(self.jetsons.get(capability, "0")):
            return capability in built_for
        gpu = numbers(capability)
        return any(code[:1] == gpu[:1] and code <= gpu for code in map(numbers, built_for))

    def capabilities(self, torch: str, build: BuildFacts, machine: str) -> tuple[str, ...] | None:
        """Return the compute capabilities that an official build has kernels for, if they are known."""
        for row in self.architectures:
            if build.label in row.builds and row.machine == machine and within(torch, row.torch):
                return row.capabilities
        return None

    def is_old_driver(self, driver: str) -> bool:
        """Return whether some CUDA needs a newer driver. Only then can cuda-compat matter."""
        return any(numbers(driver) < numbers(floor) for floor in self.driver_floors.values())

    def driver_floor(self, build: BuildFacts) -> str | None:
        """Return the oldest driver that runs this build's CUDA, if that is known."""
        return self.driver_floors.get(build.cuda_major)


def is_official(package: Package) -> bool:
    """Return False for nightlies and vendors' builds, about which the tables know nothing."""
    parsed = package.parsed_version
    if parsed is None or parsed.is_prerelease:
        return False
    return parsed.local is None or bool(_OFFICIAL_LABEL.fullmatch(parsed.local))


def _is_default_wheel(package: Package, companion: Companion, machine: str) -> bool:
    """Whether a companion without a label can be taken for the wheel that `default_builds` describes."""
    if machine != "x86_64" or package.url or package.installer == "conda":
        return False
    # A list cannot tell the default index's wheel from another index's, unless those have labels.
    return package.requires is not None or companion.also_on_torch_index


@cache
def load() -> TorchTable:
    """Read the shipped table."""
    table = toml.table_named("torch")
    releases, companions = table.table("releases").tables(), table.table("companions").tables()
    architectures = table.rows("architectures")
    return table.record(
        TorchTable,
        releases=tuple(row.record(TorchRelease, minor=minor) for minor, row in releases),
        companions={name: row.record(Companion, name=name) for name, row in companions},
        architectures=tuple(row.record(Architectures, capabilities=row.texts("sm")) for row in architectures),
        preloading_torch=table.table("preloads").required("torch"),
        preloaded_libraries=table.table("preloads").texts("libraries"),
    )
