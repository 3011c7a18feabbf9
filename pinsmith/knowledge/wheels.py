"""The wheels that the makers of some compiled packages publish. profiles/tables/wheels.toml lists them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.knowledge import toml

_USUAL_MACHINE = "x86_64"


class Target(NamedTuple):
    """What a wheel has to be built for."""

    torch: str  # the minor release, such as "2.8"
    build: str  # torch's label, such as "cu128"
    cuda: str  # the major release, such as "12"
    python: str  # such as "3.12"
    machine: str


class WheelRelease(NamedTuple):
    """One row of the table."""

    package: str
    version: str
    tag: str
    torch_by_cuda: dict[str, tuple[str, ...]]
    pythons: tuple[str, ...]
    machines: tuple[str, ...]

    def torch_releases(self, target: Target) -> tuple[str, ...]:
        """Return the releases of torch that it has a wheel for, with the rest of this target."""
        if target.python not in self.pythons or target.machine not in self.machines:
            return ()
        return self.torch_by_cuda.get(target.cuda, ())


@dataclass(frozen=True)
class WheelTable:
    """The whole table."""

    host: str
    file: str
    old_abi_torch: str
    new_abi_builds: tuple[str, ...]
    repositories: dict[str, str]
    releases: tuple[WheelRelease, ...]

    def of(self, package: str) -> list[WheelRelease]:
        """Return the rows of one package, the best first."""
        return [release for release in self.releases if release.package == package]

    def path(self, release: WheelRelease, target: Target) -> str:
        """Return where the wheel is, below the host."""
        has_old_abi = (
            target.machine == _USUAL_MACHINE
            and versions.within(target.torch, self.old_abi_torch)
            and target.build not in self.new_abi_builds
        )
        return self.file.format(
            repository=self.repositories[release.package],
            tag=release.tag,
            module=release.package.replace("-", "_"),
            version=release.version,
            cuda=target.cuda,
            torch=target.torch,
            abi="FALSE" if has_old_abi else "TRUE",
            python="cp" + target.python.replace(".", ""),
            machine=target.machine,
        )


@cache
def load() -> WheelTable:
    """Read the table."""
    table = toml.table_named("wheels")
    return WheelTable(
        host=table.required("host"),
        file=table.required("file"),
        old_abi_torch=table.table("old_abi").range("torch"),
        new_abi_builds=table.table("old_abi").texts("unless_builds"),
        repositories=table.table("repositories").data,
        releases=tuple(map(_release, table.rows("wheels"))),
    )


def _release(row: toml.Table) -> WheelRelease:
    row.allow("package", "version", "tag", "torch", "pythons", "machines", "source")
    return WheelRelease(
        package=row.required("package"),
        version=row.required("version"),
        tag=row.text("tag") or "v" + row.required("version"),
        torch_by_cuda=row.texts_by_key("torch"),
        pythons=row.texts("pythons"),
        machines=row.texts("machines") or (_USUAL_MACHINE,),
    )
