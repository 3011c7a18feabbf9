"""Which shared libraries the dynamic loader would find. None is loaded, so CUDA does not start."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

_TIMEOUT = 5


def path_folders() -> list[str]:
    """Return the folders on LD_LIBRARY_PATH, in order."""
    return [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]


def cached_libraries() -> list[str]:
    """Return the paths in ldconfig's cache, in the loader's order. This starts a process."""
    program = shutil.which("ldconfig") or "/sbin/ldconfig"  # only root has /sbin on PATH
    try:
        done = subprocess.run(
            [program, "-p"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r" => (/.*)", done.stdout)


def find(name: str) -> str | None:
    """Return the real file that the loader takes for a library: from LD_LIBRARY_PATH, or its cache."""
    for folder in path_folders():
        path = os.path.join(folder, name)
        if os.path.exists(path):
            return os.path.realpath(path)
    for path in cached_libraries():
        if os.path.basename(path) == name and os.path.exists(path):
            return os.path.realpath(path)
    return None
