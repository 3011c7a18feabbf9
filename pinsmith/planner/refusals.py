"""Changes that a plan must not make, even if uv can resolve them."""

from __future__ import annotations

from collections.abc import Sequence

from pinsmith.base import versions
from pinsmith.base.errors import NoPlan
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.held import SOURCE_TREE


def check_fixes(
    case: Case, requirements: Sequence[Requirement], removed: frozenset[str], reinstall: frozenset[str]
) -> None:
    """Raise NoPlan if the fixes touch a package that pinsmith may not touch, or contradict the job."""
    snapshot = case.snapshot
    for name in sorted((removed | reinstall) & snapshot.packages.keys()):
        package = snapshot.packages[name]
        if package.from_source_tree:
            raise NoPlan(f"{package} is {SOURCE_TREE}", f"Reinstall or remove {name} yourself.")
        if name in removed and package.location and package.location not in snapshot.python.removable:
            message = f"{package} cannot be removed from {package.location}"
            raise NoPlan(message, f"Remove {name} as its owner.")
    for requirement in requirements:
        if requirement.name in removed or requirement.name in case.goal.omits:
            raise NoPlan(f"{requirement} is to be left out as well", "Drop one of the two.")


def check_other_device(case: Case, pins: dict[str, Pin]) -> None:
    """Raise NoPlan if the pins would damage a kept torch that is not for an NVIDIA GPU."""
    if case.other_device and TORCH not in pins:
        _check_vendor_copies(case, pins)
        _check_cuda_wheels(case, pins)


def _check_vendor_copies(case: Case, pins: dict[str, Pin]) -> None:
    """A vendor may ship a package under another name. Both then write the same files."""
    installed = case.snapshot.packages
    asked = {requirement.name for requirement in case.asked}
    for copy, name in case.knowledge.torch.vendor_copies.items():
        if copy in installed and name in pins and name not in asked:
            raise NoPlan(
                f"{name} would overwrite {installed[copy]}, which torch needs for {case.other_device}",
                f"Pass --omit {name}, so that the job uses the vendor's copy.",
            )


def _check_cuda_wheels(case: Case, pins: dict[str, Pin]) -> None:
    build = case.build_of(case.snapshot.packages[TORCH])
    if build is None or build.cuda or build.cpu_only:
        return  # torch gets its device from a plugin, which may well want the default wheels
    for name in case.knowledge.torch.several_cuda_builds:
        pin = pins.get(name)
        if pin is None or pin.url or name in case.goal.overridden:
            continue
        _, label = versions.split_label(pin.version)
        if not label:
            raise NoPlan(
                f"the index's {pin} is built for CUDA, and torch is for {case.other_device}",
                f"Install the vendor's {name} first, or take this one anyway with --override {pin}.",
            )
