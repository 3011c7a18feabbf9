"""torch's releases and builds, and the compiled companions that must match them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from pinsmith.base.versions import numbers, version, within
from pinsmith.image import builds
from pinsmith.image.snapshot import Build, Interpreter, Package, Snapshot
from pinsmith.knowledge import toml

TORCH = "torch"
ANY_BUILD = "any"  # of a wheel that has no CUDA code
_OFFICIAL_LABEL = re.compile(r"cu\d+|cpu|xpu|rocm[\d.]+")


class Release(NamedTuple):
    """One minor release of torch."""

    minor: str
    versions: tuple[str, ...]
    python: str
    default: str  # the build that PyPI has for Linux
    builds: tuple[str, ...]
    companions: dict[str, str]  # name -> the versions that go with it


class Companion(NamedTuple):
    name: str
    breaks: str
    symptom: tuple[str, ...]
    source: str
    build_file: str
    on_torch_index: bool  # comes from the same index as torch, in the same build
    same_cuda_minor: str  # its versions that insist on torch's CUDA minor, not just the major
    default_builds: dict[str, str]  # versions -> PyPI's build, where not that of the matching torch
    takes_down: tuple[str, ...]
    also_on_torch_index: bool = False  # which has the builds that the default index lacks


class Architectures(NamedTuple):
    builds: tuple[str, ...]
    torch: str
    machine: str
    capabilities: tuple[str, ...]


@dataclass(frozen=True)
class TorchTable:
    index: str  # with {build} for the label
    build_file: str
    releases: tuple[Release, ...]  # oldest first
    companions: dict[str, Companion]
    architectures: tuple[Architectures, ...]
    driver_floors: dict[str, str]  # CUDA major -> the oldest driver that runs it
    need_compiler: tuple[str, ...]  # packages that compile C at run time
    cuda_variables: dict[str, str]  # variable -> the package whose CUDA version it forces
    libraries: dict[str, str]  # a CUDA library -> the wheel that brings torch's copy
    several_cuda_builds: tuple[str, ...]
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
        return {TORCH, *(name for name, each in self.companions.items() if each.on_torch_index)}

    @property
    def build_files(self) -> dict[str, str]:
        files = {name: companion.build_file for name, companion in self.companions.items()}
        return {TORCH: self.build_file} | {name: file for name, file in files.items() if file}

    def release(self, torch: str) -> Release | None:
        return next((row for row in self.releases if numbers(row.minor) == numbers(torch)[:2]), None)

    def pairing(self, name: str, torch: str) -> str | None:
        """The versions of a companion that go with this torch, where the table says."""
        release = self.release(torch)
        if release is None or name not in release.companions:
            return None
        return release.companions[name].format(patch=(*numbers(torch.partition("+")[0]), 0)[2])

    def releases_for(self, companion: Package) -> list[Release]:
        pairs = (
            (row, self.pairing(companion.name, torch)) for row in self.releases for torch in row.versions
        )
        return [row for row, pairing in pairs if pairing and within(companion.version, pairing)]

    def build_of(self, package: Package, python: Interpreter) -> Build | None:
        """What the probe read, or the name says, or else what PyPI's wheel of that version is."""
        named = builds.from_name(package)
        if package.build and not (named and package.build == Build()):
            return package.build
        if named or python.markers.get("sys_platform") != "linux":
            return named
        return builds.from_label(self._default_label(package, python.markers.get("platform_machine", "")))

    def _default_label(self, package: Package, machine: str) -> str | None:
        """The build of the default index's wheel for this Linux machine."""
        if machine not in self.cpu_by_default:
            return None
        if package.name == TORCH:
            release = self.release(package.version)
            return self._label_of(release, machine) if release else None
        companion = self.companions.get(package.name)
        if companion is None:
            return None
        if not companion.on_torch_index and not _is_default_wheel(package, companion, machine):
            return None
        for span, label in companion.default_builds.items():
            if within(package.version, span):
                return None if label == ANY_BUILD else label
        releases = self.releases_for(package) if companion.on_torch_index else []
        return self._label_of(releases[0], machine) if releases else None

    def _label_of(self, release: Release, machine: str) -> str:
        return "cpu" if within(release.minor, self.cpu_by_default[machine]) else release.default

    def other_device(self, snapshot: Snapshot) -> str | None:
        """What the image's torch is for, if that is neither CUDA nor the CPU. pinsmith leaves it alone."""
        torch = snapshot.packages.get(TORCH)
        if torch is None:
            return None
        build = self.build_of(torch, snapshot.python)
        if build and (build.hip or (build.label or "").startswith("rocm")):
            return "ROCm"
        if build and build.label == "xpu":
            return "XPU"
        if not snapshot.hardware.gpus:
            for plugin, device in self.device_plugins.items():
                if plugin in snapshot.packages:
                    return device
        if build and not build.cuda and not build.cpu_only:
            return f"an unknown device ({build.label})"
        return None

    def is_rebuild(self, wheel_name: str) -> bool:
        """Whether this file is a fixed wheel of torch, such as `torch-2.10.0-3-cp312-...whl`."""
        return any(wheel_name.startswith(f"{TORCH}-{v}-{tag}-") for v, tag in self.rebuilds.items())

    def runs_on(self, capability: str, built_for: tuple[str, ...], cuda: str) -> bool:
        """Code for X.Y runs on the same major, from minor Y up. Before some CUDA, a Jetson needs its own."""
        if numbers(cuda) < numbers(self.jetsons.get(capability, "0")):
            return capability in built_for
        gpu = numbers(capability)
        return any(code[:1] == gpu[:1] and code <= gpu for code in map(numbers, built_for))

    def capabilities(self, torch: str, build: Build, machine: str) -> tuple[str, ...] | None:
        """The compute capabilities that an official build has kernels for."""
        for row in self.architectures:
            if build.label in row.builds and row.machine == machine and within(torch, row.torch):
                return row.capabilities
        return None

    def is_old_driver(self, driver: str) -> bool:
        """Whether some CUDA needs a newer driver. Only then can cuda-compat matter."""
        return any(numbers(driver) < numbers(floor) for floor in self.driver_floors.values())

    def driver_floor(self, build: Build) -> str | None:
        return self.driver_floors.get((build.cuda or "").partition(".")[0])


def is_official(package: Package) -> bool:
    """False for nightlies and vendors' builds, about which the tables know nothing."""
    parsed = version(package.version)
    if parsed is None or parsed.is_prerelease:
        return False
    return parsed.local is None or bool(_OFFICIAL_LABEL.fullmatch(parsed.local))


def _is_default_wheel(package: Package, companion: Companion, machine: str) -> bool:
    """Whether a companion without a label can be taken for the wheel that `default_builds` describes."""
    if machine != "x86_64" or package.url or package.installer == "conda":
        return False
    # A list cannot tell the default index's wheel from another index's, unless those have labels.
    return package.requires is not None or companion.also_on_torch_index


def load() -> TorchTable:
    table = toml.table_named("torch")
    releases = (
        Release(
            minor,
            row.texts("versions"),
            row.required("python"),
            row.required("default"),
            row.texts("builds"),
            row.table("companions").data,
        )
        for minor, row in table.table("releases").tables()
    )
    companions = (
        Companion(
            name,
            row.required("breaks"),
            row.texts("symptom"),
            row.required("source"),
            row.text("build_file"),
            row.flag("on_torch_index"),
            row.text("same_cuda_minor"),
            row.table("default_builds").data,
            row.texts("takes_down"),
            row.flag("also_on_torch_index"),
        )
        for name, row in table.table("companions").tables()
    )
    architectures = (
        Architectures(
            row.texts("builds"), row.text("torch"), row.get("machine", str, "x86_64"), row.texts("sm")
        )
        for row in table.rows("architectures")
    )
    return TorchTable(
        table.required("index"),
        table.required("build_file"),
        tuple(releases),
        {companion.name: companion for companion in companions},
        tuple(architectures),
        table.table("driver_floors").data,
        table.texts("need_compiler"),
        table.table("cuda_variables").data,
        table.table("libraries").data,
        table.texts("several_cuda_builds"),
        table.table("device_plugins").data,
        table.table("vendor_copies").data,
        table.table("cpu_by_default").data,
        table.table("rebuilds").data,
        table.table("preloads").required("torch"),
        table.table("preloads").texts("libraries"),
        table.table("jetsons").data,
    )
