"""What the machine lacks besides packages. Each finding is a warning, with the line that fixes it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding, Skipped
from pinsmith.image.snapshot import Host, Package
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH

_APT_INSTALL = "apt-get update && apt-get install -y"
_LIBRARY_PATH = "LD_LIBRARY_PATH"
_DRIVER_LIBRARY = "libcuda"


class _Folder(NamedTuple):
    """How to report a folder that training must be able to write to."""

    title: str
    variable: str = "PWD"
    why: str = ""
    fix: str = ""


_FOLDERS = {
    "home": _Folder("the home folder", "HOME", "Triton and torch keep their caches there.", "ENV HOME=/tmp"),
    "cache": _Folder(
        "the cache folder",
        "HF_HOME",
        "Every download from the Hub will fail.",
        "ENV HF_HOME=/tmp/huggingface",
    ),
    "cwd": _Folder(
        "the working directory", "PWD", "Checkpoints and unsloth's compiled cache go there.", "WORKDIR /tmp"
    ),
}


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Check the compilers, the CUDA libraries, the user and the folders of an image that has torch."""
    if TORCH not in case.snapshot.packages:
        return
    yield from _check_cuda_variables(case)
    host = case.snapshot.host
    if host is None:
        yield Skipped("host", "a package list says nothing of compilers, users or folders")
        return
    yield from _check_compiler(case, host)
    yield from _check_toolkit(case, host)
    if not host.uid_has_name:
        yield Finding(
            "uid-without-name",
            WARNING,
            ("USER",),
            what=f"uid {host.uid} has no entry in /etc/passwd",
            why="torch asks for the user's name to place its compile cache, and raises KeyError.",
            fix=f"ENV USER=user, or RUN useradd -m -u {host.uid} user",
        )
    for role, path in host.unwritable.items():
        yield _unwritable_finding(role, path)


def _unwritable_finding(role: str, path: str) -> Finding:
    folder = _FOLDERS.get(role, _Folder(title=role))
    what = f"{folder.title}, {path}, cannot be written"
    if not path:
        what = f"{folder.title} is not known: HOME is not set"
    return Finding(f"unwritable-{role}", WARNING, (folder.variable,), what, folder.why, folder.fix)


def _check_compiler(case: Case, host: Host) -> Iterator[Finding]:
    names = [name for name in case.knowledge.torch.need_compiler if name in case.snapshot.packages]
    if not names or case.snapshot.hardware.gpus == ():
        return
    name = names[0]
    why = f"{name} compiles a launcher for its first kernel, so training will stop at its first step."
    if not host.c_compiler:
        fix = f"{_APT_INSTALL} gcc libc6-dev"
        yield Finding("no-c-compiler", WARNING, (name,), "there is no C compiler", why, fix)
    if not host.python_h:
        python = case.snapshot.python.markers.get("python_version", "3")
        fix = f"{_APT_INSTALL} python{python}-dev"
        yield Finding("no-python-h", WARNING, (name, "python"), "Python.h is missing", why, fix)


def _check_cuda_variables(case: Case) -> Iterator[Finding]:
    """Warn of a variable that makes a package load its library for another CUDA than torch's."""
    build = case.build_of(case.snapshot.packages[TORCH])
    if build is None or build.cuda is None:
        return
    for variable, package in case.knowledge.torch.cuda_variables.items():
        value = case.snapshot.env.get(variable)
        if value and package in case.snapshot.packages and value != build.cuda.replace(".", ""):
            yield Finding(
                f"{package}-cuda-variable",
                WARNING,
                (variable, package),
                what=f"{variable} is {value}, but torch was built for CUDA {build.cuda}",
                why=f"{package} will load a library for the wrong CUDA, or find none.",
                fix=f'unset {variable}, or ENV {variable}=""',
                fixes=(Fix(env=((variable, None),)),),
            )


class _Library(NamedTuple):
    """A file such as /usr/local/cuda/lib64/libcublasLt.so.12.9.1."""

    folder: str
    name: str  # libcublasLt
    version: str  # 12.9.1


def _check_toolkit(case: Case, host: Host) -> Iterator[Finding]:
    """Warn of the first library on LD_LIBRARY_PATH that would be loaded in place of torch's own copy.

    torch finds some of its CUDA libraries through RUNPATH, and the loader searches the variable before that.
    """
    setting = case.snapshot.env.get(_LIBRARY_PATH) or ""
    entries = [entry for entry in setting.split(":") if entry]
    libraries = [_parse_path(path) for path in host.cuda_libraries]
    if _LIBRARY_PATH in case.snapshot.env:  # a plan may have changed it since the probe
        folders = {entry.rstrip("/") for entry in entries}
        libraries = [library for library in libraries if library.folder in folders]

    shadowed = _shadowed_packages(case, libraries)
    for library in _first_copies(libraries):
        if library in shadowed:
            toolkits = {shadowing.folder for shadowing in shadowed}
            yield _toolkit_finding(library, shadowed[library], toolkits, entries, libraries)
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


def _toolkit_finding(
    library: _Library, own_copy: Package, toolkits: set[str], entries: list[str], libraries: list[_Library]
) -> Finding:
    new_value = ":".join(entry for entry in entries if entry.rstrip("/") not in toolkits)
    fixes: tuple[Fix, ...] = (Fix(env=((_LIBRARY_PATH, new_value or None),)),)
    if any(other.name == _DRIVER_LIBRARY and other.folder in toolkits for other in libraries):
        fixes = ()  # without that folder, the driver might not be found
    return Finding(
        "cuda-toolkit-shadows-torch",
        WARNING,
        (_LIBRARY_PATH, TORCH),
        what=f"{_LIBRARY_PATH} puts {library.name} {library.version} ahead of torch's own {own_copy.version}",
        why="Mixed CUDA libraries fail with CUBLAS_STATUS_INVALID_VALUE or an undefined symbol.",
        fix=f'ENV {_LIBRARY_PATH}="{new_value}"',
        source="https://github.com/vllm-project/vllm/issues/35608",
        fixes=fixes,
    )
