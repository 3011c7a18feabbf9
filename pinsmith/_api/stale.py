"""Find the packages whose code in this process is no longer the code on disk.

1. Before an install, note a checksum of each loaded module's file, without its `__version__` line.
2. Afterwards, a package is stale if one of those files differs. A release that changes only data, such as
   certifi's list of certificates, leaves them the same.
3. Something else, such as pip, may have changed a package before step 1. Then only `__version__` can tell.
"""

from __future__ import annotations

import os
import re
import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pinsmith.base.text import normalise

_VERSION_LINE = re.compile(rb"\n__version__ *=.*")
_SITE_FOLDER = "-packages/"  # site-packages, or Debian's dist-packages
_START_TIME_FIELD = 19  # in /proc/self/stat, counted from the field after the program's name


@dataclass(frozen=True)
class _Seen:
    checksum: int | None
    is_as_loaded: bool  # the file is older than this process, so it is what was imported


@dataclass(frozen=True)
class Stale:
    """The names of the stale packages."""

    in_job: list[str]
    others: list[str]


_seen: dict[str, _Seen] = {}  # by path; it lasts, so that a second call gives the same answer
_removed: set[str] = set()


def note_loaded_code() -> None:
    """Step 1."""
    began = _process_start_time()
    for path in _loaded_files():
        if path not in _seen:
            _seen[path] = _Seen(_checksum(path), 0 < _changed_at(path) < began)


def find(packages: Mapping[str, Mapping[str, Any]], removed: Sequence[str]) -> Stale:
    """Steps 2 and 3. `packages` is the image, as `_require` describes it."""
    began = _process_start_time()
    modules = {normalise(name): module for name, module in list(sys.modules.items()) if "." not in name}

    _removed.update(name for name in removed if name in modules)
    in_job = set(_removed)
    others: set[str] = set()
    for name, package in packages.items():
        if _changed_at(package["metadata"]) < began:
            continue
        if _has_other_code(package["metadata"]) or _has_stale_version(modules.get(name), package):
            (in_job if package["in_job"] else others).add(name)
    return Stale(sorted(in_job), sorted(others))


def _has_other_code(metadata: str) -> bool:
    """Whether a loaded file of this package has changed, is gone, or is hidden by a new copy."""
    files = _files_of(metadata)
    tops = {file.partition("/")[0] for file in files}
    for path, seen in _seen.items():
        folder, file = _split(path)
        if file in files:
            if not _is_same_folder(folder, os.path.dirname(metadata)) or _checksum(path) != seen.checksum:
                return True
        elif file.partition("/")[0] in tops and not os.path.exists(path):
            return True
    return False


def _is_same_folder(one: str, other: str) -> bool:
    return one == other or os.path.realpath(one) == os.path.realpath(other)


def _has_stale_version(module: object, package: Mapping[str, Any]) -> bool:
    running = getattr(module, "__version__", None)
    if not isinstance(running, str):
        return False
    if running.partition("+")[0] == package["version"]:  # `versions.split_label` would import packaging
        return False
    seen = _seen.get(getattr(module, "__file__", None) or "")
    has_same_code = seen is not None and seen.is_as_loaded
    return package["asked"] or not has_same_code  # a job may read the version of what it asked for


def _loaded_files() -> Iterator[str]:
    for module in list(sys.modules.values()):
        with suppress(AttributeError):  # past any `__getattr__`, with which a lazy module would load itself
            path = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(path, str) and _SITE_FOLDER in path:
                yield path


def _split(path: str) -> tuple[str, str]:
    """Split a path after site-packages."""
    folder, marker, file = path.rpartition(_SITE_FOLDER)
    return folder + marker.rstrip("/"), file


def _files_of(metadata: str) -> set[str]:
    record = os.path.join(metadata, "RECORD")
    with suppress(OSError), open(record, encoding="utf-8", errors="replace") as file:
        return {line.partition(",")[0] for line in file}
    return set()


def _checksum(path: str) -> int | None:
    """A compiled module can be large, so its inode stands for its content."""
    try:
        if not path.endswith(".py"):
            return os.stat(path).st_ino
        with open(path, "rb") as file:
            return zlib.crc32(_VERSION_LINE.sub(b"", b"\n" + file.read()))
    except OSError:
        return None


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return 0


def _process_start_time() -> float:
    """Return when this process began, or 0 if the system does not say."""
    with suppress(OSError, AttributeError), open("/proc/self/stat", encoding="utf-8") as file:
        fields = file.read().rpartition(")")[2].split()
        ticks = int(fields[_START_TIME_FIELD]) + 1  # rounded up: nothing is imported in the first tick
        seconds_after_boot = ticks / os.sysconf("SC_CLK_TCK")
        boot_time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return boot_time + seconds_after_boot
    return 0
