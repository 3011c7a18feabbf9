"""What training needs from the machine besides packages."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress

from pinsmith.base import folders
from pinsmith.base.text import read
from pinsmith.image import loader
from pinsmith.image.collector import can_write
from pinsmith.image.snapshot import Host

_CUDA_LIBRARY = re.compile(r"lib(cu|nvJ|nccl)\w*\.so\.\d+")
_SYSTEM_MOUNT = re.compile(r"/(proc|sys|dev|etc|run|usr|lib|lib64|bin|sbin|var|boot|snap)(/|$)|/$")


def examine(python_h: bool) -> Host:
    """Look at the compilers, the user, the folders and the CUDA libraries of this machine."""
    places = {"home": folders.home(), "cache": os.environ.get("HF_HOME") or folders.cache()}
    with suppress(FileNotFoundError):
        places["cwd"] = os.getcwd()
    uid = os.getuid() if hasattr(os, "getuid") else None
    compilers = [os.environ.get("CC", "").partition(" ")[0], "gcc", "clang"]  # where Triton looks
    return Host(
        c_compiler=any(shutil.which(name) for name in compilers if name),
        python_h=python_h,
        uid=uid,
        uid_has_name=uid is None or _has_name(uid),
        unwritable=_unwritable(places),
        cuda_libraries=_cuda_libraries(),
        mounts=_mounts(),
        cuda_runtimes=cuda_runtimes(_libraries_on_path()),
    )


def _unwritable(places: dict[str, str | None]) -> dict[str, str]:
    """The places that cannot be written. One that does not exist for this user has an empty path."""
    return {role: path or "" for role, path in places.items() if not path or not can_write(path)}


def _has_name(uid: int) -> bool:
    """Whether `getpass.getuser()` would work, which torch calls to name its cache."""
    import pwd

    if any(os.environ.get(name) for name in ("LOGNAME", "USER", "LNAME", "USERNAME")):
        return True
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False


def _libraries_on_path() -> list[str]:
    found = []
    for folder in loader.path_folders():
        with suppress(OSError):
            for name in filter(_CUDA_LIBRARY.fullmatch, sorted(os.listdir(folder))):
                real = os.path.basename(os.path.realpath(os.path.join(folder, name)))
                found.append(os.path.join(folder, real))
    return list(dict.fromkeys(found))


def _cuda_libraries() -> tuple[str, ...]:
    """Those of a toolkit. A package's own copy hides any that come after it."""
    found, hidden = [], set()
    for path in _libraries_on_path():
        name = os.path.basename(path).partition(".so")[0]
        if "-packages/" in path:
            hidden.add(name)
        elif name not in hidden:
            found.append(path)
    return tuple(found)


def cuda_runtimes(libraries: Iterable[str]) -> tuple[str, ...]:
    """The CUDA majors of the runtime libraries among these paths."""
    majors = re.findall(r"/libcudart\.so\.(\d+)", "\n".join(libraries))
    return tuple(sorted(set(majors)))


def _mounts() -> tuple[str, ...]:
    rows = (line.split() for line in (read("/proc/self/mounts") or "").splitlines())
    points = {row[1] for row in rows if len(row) > 2 and row[2] not in ("tmpfs", "overlay")}
    return tuple(sorted(point for point in points if not _SYSTEM_MOUNT.match(point)))
