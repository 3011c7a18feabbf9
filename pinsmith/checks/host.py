"""What the machine lacks besides packages. Each is a warning, with the line that fixes it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding, Skipped
from pinsmith.image.snapshot import Host, Package
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH

_FOLDERS = {
    "home": ("the home folder", "Triton and torch keep their caches there.", "ENV HOME=/tmp"),
    "cache": ("the cache folder", "Every download from the Hub will fail.", "ENV HF_HOME=/tmp/huggingface"),
    "cwd": ("the working directory", "Checkpoints and unsloth's compiled cache go there.", "WORKDIR /tmp"),
}


def check(case: Case) -> Iterator[Finding | Skipped]:
    snapshot = case.snapshot
    if TORCH not in snapshot.packages:
        return
    yield from _cuda_choice(case)
    if snapshot.host is None:
        yield Skipped("host", "a package list says nothing of compilers, users or folders")
        return
    yield from _compiler(case, snapshot.host)
    yield from _shadowed_libraries(case, snapshot.host)
    if not snapshot.host.uid_has_name:
        what = f"uid {snapshot.host.uid} has no entry in /etc/passwd"
        why = "torch asks for the user's name to place its compile cache, and raises KeyError."
        fix = f"ENV USER=user, or RUN useradd -m -u {snapshot.host.uid} user"
        yield Finding("uid-without-name", WARNING, ("USER",), what, why, fix)
    for role, path in snapshot.host.unwritable.items():
        title, why, fix = _FOLDERS.get(role, (role, "", ""))
        subject = {"home": "HOME", "cache": "HF_HOME"}.get(role, "PWD")
        what = f"{title}, {path}, cannot be written" if path else f"{title} is not known: HOME is not set"
        yield Finding(f"unwritable-{role}", WARNING, (subject,), what, why, fix)


def _compiler(case: Case, host: Host) -> Iterator[Finding]:
    users = [name for name in case.knowledge.torch.need_compiler if name in case.snapshot.packages]
    if not users or case.snapshot.hardware.gpus == ():
        return
    why = f"{users[0]} compiles a launcher for its first kernel, so training will stop at its first step."
    install = "apt-get update && apt-get install -y"
    if not host.c_compiler:
        yield Finding(
            "no-c-compiler", WARNING, (users[0],), "there is no C compiler", why, f"{install} gcc libc6-dev"
        )
    if not host.python_h:
        package = f"python{case.snapshot.python.markers.get('python_version', '3')}-dev"
        yield Finding(
            "no-python-h", WARNING, (users[0], "python"), "Python.h is missing", why, f"{install} {package}"
        )


def _cuda_choice(case: Case) -> Iterator[Finding]:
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
                f"{variable} is {value}, but torch was built for CUDA {build.cuda}",
                f"{package} will load a library for the wrong CUDA, or find none.",
                f'unset {variable}, or ENV {variable}=""',
                fixes=(Fix(env=((variable, None),)),),
            )


def _shadowed_libraries(case: Case, host: Host) -> Iterator[Finding]:
    """torch finds some of its CUDA libraries through RUNPATH, which LD_LIBRARY_PATH outranks."""
    env = case.snapshot.env
    entries = [entry for entry in (env.get("LD_LIBRARY_PATH") or "").split(":") if entry]
    libraries = list(host.cuda_libraries)
    if "LD_LIBRARY_PATH" in env:  # a plan may have changed it since the probe
        folders = {entry.rstrip("/") for entry in entries}
        libraries = [path for path in libraries if os.path.dirname(path) in folders]
    first_copies = {_library_name(path): path for path in reversed(libraries)}
    clashes = {path: own for path in libraries if (own := _shadowed_package(case, path))}
    path = next((path for path in clashes if path in first_copies.values()), None)
    if path is None:
        return
    toolkits = {os.path.dirname(each) for each in clashes}
    rest = ":".join(entry for entry in entries if entry.rstrip("/") not in toolkits)
    fixes: tuple[Fix, ...] = (Fix(env=(("LD_LIBRARY_PATH", rest or None),)),)
    if any(_library_name(each) == "libcuda" and os.path.dirname(each) in toolkits for each in libraries):
        fixes = ()  # without that folder, the driver might not be found
    library, _, found = os.path.basename(path).partition(".so.")
    yield Finding(
        "cuda-toolkit-shadows-torch",
        WARNING,
        ("LD_LIBRARY_PATH", TORCH),
        f"LD_LIBRARY_PATH puts {library} {found} ahead of torch's own {clashes[path].version}",
        "Mixed CUDA libraries fail with CUBLAS_STATUS_INVALID_VALUE or an undefined symbol.",
        f'ENV LD_LIBRARY_PATH="{rest}"',
        "https://github.com/vllm-project/vllm/issues/35608",
        fixes,
    )


def _library_name(path: str) -> str:
    return os.path.basename(path).partition(".so")[0]


def _shadowed_package(case: Case, path: str) -> Package | None:
    """The package with torch's own copy of this library, if this copy could break torch."""
    table, packages = case.knowledge.torch, case.snapshot.packages
    library, _, found = os.path.basename(path).partition(".so.")
    wheel, theirs = table.libraries.get(library), versions.numbers(found)[:2]
    torch = packages[TORCH]
    preloads = torch.rebuilt or versions.within(torch.version, table.preloading_torch)
    if wheel is None or len(theirs) < 2 or (preloads and library in table.preloaded_libraries):
        return None
    for name, package in packages.items():
        if not re.fullmatch(rf"{wheel}(-cu\d+)?", name):
            continue
        ours = versions.numbers(package.version)[:2]
        # Once cuBLAS is safe, only an older library can hurt: it lacks symbols.
        differs = theirs < ours if preloads else theirs != ours
        if differs and theirs[:1] == ours[:1]:
            return package
    return None
