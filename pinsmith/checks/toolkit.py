"""A CUDA toolkit on LD_LIBRARY_PATH whose libraries would be loaded in place of torch's own.

torch finds some of its CUDA libraries through RUNPATH, and the loader searches LD_LIBRARY_PATH before that.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.image.snapshot import Host, Package
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH

_VARIABLE = "LD_LIBRARY_PATH"
_DRIVER_LIBRARY = "libcuda"


class _Library(NamedTuple):
    """A file such as /usr/local/cuda/lib64/libcublasLt.so.12.9.1."""

    folder: str
    name: str  # libcublasLt
    version: str  # 12.9.1


def check(case: Case, host: Host) -> Iterator[Finding]:
    """Yield at most one warning, for the first library that would replace torch's own copy."""
    setting = case.snapshot.env.get(_VARIABLE) or ""
    entries = [entry for entry in setting.split(":") if entry]
    libraries = [_parse_path(path) for path in host.cuda_libraries]
    if _VARIABLE in case.snapshot.env:  # a plan may have changed it since the probe
        folders = {entry.rstrip("/") for entry in entries}
        libraries = [library for library in libraries if library.folder in folders]

    shadowed = _shadowed_packages(case, libraries)
    for library in _first_copies(libraries):
        if library in shadowed:
            toolkits = {shadowing.folder for shadowing in shadowed}
            yield _finding(library, shadowed[library], toolkits, entries, libraries)
            return


def _parse_path(path: str) -> _Library:
    folder, file_name = os.path.split(path)
    name, _, version = file_name.partition(".so")
    return _Library(folder, name, version.removeprefix("."))


def _first_copies(libraries: list[_Library]) -> list[_Library]:
    """The loader takes the first copy of each library, so a later copy does no harm."""
    by_name: dict[str, _Library] = {}
    for library in libraries:
        by_name.setdefault(library.name, library)
    return list(by_name.values())


def _shadowed_packages(case: Case, libraries: list[_Library]) -> dict[_Library, Package]:
    """Map each library that could break torch to the package that has torch's own copy."""
    table, packages = case.knowledge.torch, case.snapshot.packages
    torch = packages[TORCH]
    preloads = torch.rebuilt or versions.within(torch.version, table.preloading_torch)
    shadowed: dict[_Library, Package] = {}
    for library in libraries:
        wheel = table.libraries.get(library.name)
        if wheel is None:
            continue
        if preloads and library.name in table.preloaded_libraries:
            continue
        for name, package in packages.items():
            if re.fullmatch(rf"{wheel}(-cu\d+)?", name) and _is_harmful(library, package, preloads):
                shadowed[library] = package
                break
    return shadowed


def _is_harmful(library: _Library, own_copy: Package, preloads: bool) -> bool:
    toolkit_version = versions.numbers(library.version)[:2]
    own_version = versions.numbers(own_copy.version)[:2]
    if len(toolkit_version) < 2:
        return False
    if toolkit_version[:1] != own_version[:1]:
        return False  # another major version has another file name, so torch never asks for it
    if preloads:
        return toolkit_version < own_version  # cuBLAS is safe, and any other library only hurts if older
    return toolkit_version != own_version


def _finding(
    library: _Library, own_copy: Package, toolkits: set[str], entries: list[str], libraries: list[_Library]
) -> Finding:
    new_value = ":".join(entry for entry in entries if entry.rstrip("/") not in toolkits)
    fixes: tuple[Fix, ...] = (Fix(env=((_VARIABLE, new_value or None),)),)
    if any(other.name == _DRIVER_LIBRARY and other.folder in toolkits for other in libraries):
        fixes = ()  # without that folder, the driver might not be found
    return Finding(
        "cuda-toolkit-shadows-torch",
        WARNING,
        (_VARIABLE, TORCH),
        what=f"{_VARIABLE} puts {library.name} {library.version} ahead of torch's own {own_copy.version}",
        why="Mixed CUDA libraries fail with CUBLAS_STATUS_INVALID_VALUE or an undefined symbol.",
        fix=f'ENV {_VARIABLE}="{new_value}"',
        source="https://github.com/vllm-project/vllm/issues/35608",
        fixes=fixes,
    )
