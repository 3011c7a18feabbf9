"""The packages that uv must keep exactly as given."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.checks import windows
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Interpreter, Package
from pinsmith.index.resolver import Held
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.build_search import TorchChoice

SOURCE_TREE = "an editable or VCS install, which is never replaced unasked"


def held_packages(case: Case, torch_choices: dict[str, TorchChoice]) -> dict[str, Held]:
    """Hold what pinsmith may not replace, the libraries of a kept torch, and the torch family."""
    held = {}
    for name, package in case.snapshot.packages.items():
        unreplaceable = _hold_if_unreplaceable(case, package)
        if unreplaceable:
            held[name] = unreplaceable
    if TORCH in torch_choices and torch_choices[TORCH].pin is None:
        held |= _torch_libraries(case)
    for name, choice in torch_choices.items():
        package = with_build_label(case, choice.package)
        if name == TORCH and package.requires is None:
            package = _with_listed_pins(case, package)
        held[name] = Held(package, choice.why)
    return held


def with_build_label(case: Case, package: Package) -> Package:
    """Put the build into the version, so that PyPI's `2.10.0` meets `torch==2.10.0+cu128`."""
    build = case.build_of(package)
    if build is None or not build.label:
        return package
    labelled = f"{package.version}+{build.label}"
    if versions.version(labelled) is None:  # as when it has a label already
        return package
    return replace(package, version=labelled)


def _with_listed_pins(case: Case, torch: Package) -> Package:
    """A list does not say what torch requires. Assume that it pins the compilers that are listed."""
    pins = []
    for name in case.knowledge.torch.need_compiler:
        package = case.snapshot.packages.get(name)
        if package and package.version:
            pins.append(f"{package.name}=={package.version}")
    return replace(torch, requires=tuple(pins))


def _hold_if_unreplaceable(case: Case, package: Package) -> Held | None:
    if package.parsed_version is None:
        return None
    if _hides_new_installs(case.snapshot.python, package):
        return Held(package, f"the copy in {package.location}, which would hide any that pinsmith installs")

    asked = [requirement for requirement in case.asked if requirement.name == package.name]
    if not all(windows.is_met(requirement, package, case) for requirement in asked):
        return None  # the user asks for another version
    if package.from_source_tree:
        return Held(package, SOURCE_TREE, is_checkout=True)
    if any(requirement.parsed.url for requirement in asked):
        return Held(package, str(asked[0].origin))
    return None


def _hides_new_installs(python: Interpreter, package: Package) -> bool:
    """Whether the package cannot be removed, and comes before the target folder on sys.path."""
    if package.location in python.removable:
        return False
    if package.location not in python.path or python.target not in python.path:
        return False
    return python.path.index(package.location) < python.path.index(python.target)


def _torch_libraries(case: Case) -> dict[str, Held]:
    """Hold the CUDA libraries that the installed torch pins exactly, so that no index is asked for them."""
    installed = case.snapshot.packages
    asked = {requirement.name for requirement in case.asked}
    held = {}
    for dependency in case.graph.walk([(TORCH, "")]):
        is_exact = any(clause.operator == "==" for clause in dependency.versions)
        if not is_exact or dependency.name in asked or not case.graph.is_met(dependency):
            continue
        package = installed[dependency.name]
        if package.requires is not None and package.parsed_version:
            held[package.name] = Held(package, f"what {installed[dependency.requirer]} pins")
    return held
