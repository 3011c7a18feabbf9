"""Predict the image that a set of changes will produce."""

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
    """Return the image with these packages added and removed, and these variables set."""
    snapshot = case.snapshot
    added_names = {package.name for package in added}
    staying = _staying(snapshot, removed | added_names)
    if TORCH in added_names:
        staying = [_built_for_present_torch(case, package) for package in staying]

    # Python imports the first copy of a package. A new one comes before any that could not be removed.
    packages = {package.name: replace(package, location=snapshot.python.target) for package in added}
    hidden = []
    for package in staying:
        if package.name in packages:
            hidden.append(package)
        else:
            packages[package.name] = package

    asked = [strip_credentials(requirement.text) for requirement in case.asked]
    return replace(
        snapshot,
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        env=snapshot.env | env,
        choices=replace(snapshot.choices, requirements=(*snapshot.choices.requirements, *asked)),
    )


def _staying(snapshot: Snapshot, outgoing: frozenset[str]) -> list[Package]:
    staying = []
    for package in (*snapshot.packages.values(), *snapshot.hidden):
        is_removable = not package.location or package.location in snapshot.python.removable
        if package.name not in outgoing or not is_removable:
            staying.append(package)
    return staying


def _built_for_present_torch(case: Case, package: Package) -> Package:
    """If a companion does not say which torch it was built for, assume the one that is installed."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None or package.name not in case.knowledge.torch.companions or case.build_of(package):
        return package
    if case.knowledge.torch.releases_for(package) or torch.parsed_version is None:
        return package  # its own version tells which torch it is for, or torch's is not known
    build = case.build_of(torch) or Build()
    release = versions.minor(torch.version)
    return replace(package, build=Build(cuda=build.cuda, hip=build.hip, torch=release))


def may_need_rebuild(before: Case, after: Case) -> list[str]:
    """Name the kept packages that need torch and have compiled code, if torch's release or CUDA changes.

    Whether that code links to torch is not known. The companions do link to it, and have their own check.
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
    entries = records.entries(package.location, package.info) or ()
    return any(entry.path.endswith(".so") for entry in entries)


def _torch_abi(case: Case) -> tuple[object, ...] | None:
    """What compiled code depends on: torch's minor release, and its CUDA major."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None:
        return None
    build = case.build_of(torch) or Build()
    return versions.numbers(torch.version)[:2], versions.numbers(build.cuda or "")[:1]
