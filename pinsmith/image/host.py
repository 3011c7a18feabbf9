"""What training needs from the machine besides packages."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress

from pinsmith.image.collector import can_write, read
from pinsmith.image.snapshot import Host

_CUDA_LIBRARY = re.compile(r"lib(cu|nvJ|nccl)\w*\.so\.\d+")
_SYSTEM_MOUNT = re.compile(r"/(proc|sys|dev|etc|run|usr|lib|lib64|bin|sbin|var|boot|snap)(/|$)|/$")


def examine(python_h: bool) -> Host:
    home = os.path.expanduser("~")
    cache = os.environ.get("HF_HOME") or os.environ.get("XDG_CACHE_HOME") or os.path.join(home, ".cache")
    folders = {"home": home, "cache": cache}
    with suppress(FileNotFoundError):
        folders["cwd"] = os.getcwd()
    uid = os.getuid() if hasattr(os, "getuid") else None
    compilers = [os.environ.get("CC", "").partition(" ")[0], "gcc", "clang"]  # where Triton looks
    return Host(
        c_compiler=any(shutil.which(name) for name in compilers if name),
        python_h=python_h,
        uid=uid,
        uid_has_name=uid is None or _has_name(uid),
        unwritable={role: path for role, path in folders.items() if not can_write(path)},
        cuda_libraries=_cuda_libraries(),
        mounts=_mounts(),
    )


def _has_name(uid: int) -> bool:
    """Whether `getpass.getuser()` would work, which torch calls to name its cache."""
    import pwd

    if any(os.environ.get(name) for name in ("LOGNAME", "USER", "LNAME", "USERNAME")):
        return True
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False


def _cuda_libraries() -> tuple[str, ...]:
    found: dict[str, str] = {}
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        with suppress(OSError):
            for name in filter(_CUDA_LIBRARY.fullmatch, sorted(os.listdir(folder))):
                real = os.path.basename(os.path.realpath(os.path.join(folder, name)))
                found.setdefault(name, os.path.join(folder, real))
    return tuple(path for path in found.values() if "-packages/" not in path)


def _mounts() -> tuple[str, ...]:
    rows = (line.split() for line in (read("/proc/self/mounts") or "").splitlines())
    points = {row[1] for row in rows if len(row) > 2 and row[2] not in ("tmpfs", "overlay")}
    return tuple(sorted(point for point in points if not _SYSTEM_MOUNT.match(point)))
