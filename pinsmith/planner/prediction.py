"""The Snapshot that a set of changes should produce."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.checks.case import Case
from pinsmith.image import records
from pinsmith.image.snapshot import Build, Package, Snapshot
from pinsmith.knowledge.torch import TORCH


def predict(
    case: Case, added: Sequence[Package], removed: frozenset[str], env: dict[str, str | None]
) -> Snapshot:
    """The image with these packages added and removed, and these variables set."""
    snapshot = case.snapshot
    touched = removed | {package.name for package in added}
    copies = [*snapshot.packages.values(), *snapshot.hidden]
    staying = [
        p
        for p in copies
        if p.name not in touched or (p.location and p.location not in snapshot.python.removable)
    ]
    if any(package.name == TORCH for package in added):
        staying = [_built_for_present_torch(case, package) for package in staying]
    packages: dict[str, Package] = {}
    hidden = []
    for package in (*(replace(package, location=snapshot.python.target) for package in added), *staying):
        if packages.setdefault(package.name, package) is not package:
            hidden.append(package)
    recorded = (
        *snapshot.choices.requirements,
        *(strip_credentials(requirement.text) for requirement in case.asked),
    )
    return replace(
        snapshot,
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        env=snapshot.env | env,
        choices=replace(snapshot.choices, requirements=recorded),
    )


def _built_for_present_torch(case: Case, package: Package) -> Package:
    """A companion that does not say what it was built for was built for the torch that it is beside."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None or package.name not in case.knowledge.torch.companions or case.build_of(package):
        return package
    if case.knowledge.torch.releases_for(package) or versions.version(torch.version) is None:
        return package  # its version tells, or nothing does
    build = case.build_of(torch) or Build()
    release = ".".join(torch.version.split(".")[:2])
    return replace(package, build=Build(cuda=build.cuda, hip=build.hip, torch=release))


def left_behind(before: Case, after: Case) -> list[str]:
    """Kept packages that need torch and hold compiled code, when torch's release or CUDA changes.

    Whether that code links to torch is not known. The companions, for which it is, have their own check.
    """
    old, new = _torch_abi(before), _torch_abi(after)
    if old is None or new is None or old == new:
        return []
    names = []
    for name, package in after.snapshot.packages.items():
        if name in before.knowledge.torch.companions or package != before.snapshot.packages.get(name):
            continue
        needs_torch = any(dependency.name == TORCH for dependency in before.graph.dependencies(name))
        if needs_torch and _has_compiled_code(package):
            names.append(name)
    return names


def _has_compiled_code(package: Package) -> bool:
    if not package.location or not package.info:
        return False
    return any(entry.path.endswith(".so") for entry in records.entries(package.location, package.info) or ())


def _torch_abi(case: Case) -> tuple[object, ...] | None:
    """What compiled code depends on: torch's minor release, and its CUDA major."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None:
        return None
    build = case.build_of(torch) or Build()
    return versions.numbers(torch.version)[:2], versions.numbers(build.cuda or "")[:1]
