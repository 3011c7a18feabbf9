"""What the machine lacks besides packages. Each finding is a warning, with the line that fixes it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pinsmith.checks import toolkit
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding, Skipped
from pinsmith.image.snapshot import Host
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH

_APT_INSTALL = "apt-get update && apt-get install -y"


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
    yield from toolkit.check(case, host)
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
