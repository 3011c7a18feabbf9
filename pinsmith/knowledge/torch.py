"""torch's releases and builds, and the compiled companions that must match them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from pinsmith.image import builds
from pinsmith.image.snapshot import Build, Interpreter, Package
from pinsmith.knowledge import toml
from pinsmith.knowledge.versions import numbers, version, within

TORCH = "torch"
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
        if build := package.build or builds.from_name(package):
            return build
        if (python.markers.get("sys_platform"), python.markers.get("platform_machine")) != (
            "linux",
            "x86_64",
        ):
            return None
        return builds.from_label(self.default_label(package))

    def default_label(self, package: Package) -> str | None:
        if package.name == TORCH:
            return release.default if (release := self.release(package.version)) else None
        companion = self.companions.get(package.name)
        if companion is None or not companion.on_torch_index:
            return None
        stated = [label for span, label in companion.default_builds.items() if within(package.version, span)]
        return next(iter(stated + [row.default for row in self.releases_for(package)]), None)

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


def runs_on(capability: str, built_for: tuple[str, ...]) -> bool:
    """Code for X.Y runs on the same major, from minor Y up."""
    gpu = numbers(capability)
    return any(code[0] == gpu[0] and code <= gpu for code in map(numbers, built_for))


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
    )
