"""A private copy of a site folder. Some packages rewrite their own files when they are imported.

To copy a whole image takes longer than most trials. So a mirror starts as one link for each package:

1. `fill` replaces every link with a copy. That is for the user's command, which may write anywhere.
2. For a proof, `guard` has the kernel refuse every write to the image. Nothing needs to be copied then.
   Where the kernel cannot do that, it copies each package just before it is imported.
3. If Python is about to write through a link that is left, `guard` puts a copy in its place.
4. New bytecode goes to a folder of its own, for the next trial and then for the image.

`guard` runs in the image's Python, so this file needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from typing import Any

READ_ONLY = "PINSMITH_READ_ONLY"  # the variable that asks for step 2
_LARGE = 4 * 1024 * 1024
_BINARY_MARKS = (b"\x7fELF", b"!<ar", b"\xcf\xfa\xed\xfe")  # a shared library, a static one, and macOS's
_BYTECODE = "__pycache__"
_HEADERS = "include"  # torch has 10,000 files there, and no import reads them
_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGES_OF_A_FILE = ("os.chmod", "os.truncate", "sqlite3.connect")
_CHANGES_OF_A_FOLDER = ("os.mkdir", "os.remove", "os.rename", "os.rmdir")
# Linux's Landlock: its three system calls, and its rights to change a file and a folder.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_FILE_RIGHTS, _FOLDER_RIGHTS = 0x4002, 0x7FF2
_NO_NEW_PRIVILEGES = 38


def refresh(site: str, mirror: str, skipped: str) -> None:
    """Make the mirror, or take back what a trial has changed in it. The entry `skipped` is left out."""
    os.makedirs(mirror, exist_ok=True)
    wanted = _entries(site)
    wanted.pop(skipped, None)
    wanted.pop(_BYTECODE, None)
    present = _drop_changed(mirror, wanted)
    for name, entry in wanted.items():
        path = os.path.join(mirror, name)
        if name in present:
            if present[name].is_dir(follow_symlinks=False):
                _copy_folder(entry.path, path)
        elif os.path.isdir(entry):
            os.symlink(entry.path, path)
        else:
            _copy_file(entry, path)


def fill(site: str, mirror: str) -> None:
    """Step 1."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: _own_package(site, mirror, name, links_headers=False), _entries(mirror)))


def guard(mirrors: Mapping[str, str], scratch: str) -> None:
    """Steps 2 to 4. `mirrors` has the mirror of each site folder, and all of them lie in `scratch`."""
    if SourceFileLoader.set_data.__module__ == __name__:
        return  # Python reads a virtual environment's startup files twice

    class CopyBeforeImport:
        @staticmethod
        def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> None:
            if path is None:
                for site, mirror in mirrors.items():
                    _own_package(site, mirror, name, links_headers=True)

    def copy_before_write(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES_OF_A_FILE or (event == "open" and arguments[2] & _WRITING):
            paths, follows_link = arguments[:1], True
        elif event in _CHANGES_OF_A_FOLDER:
            paths, follows_link = arguments[:2], False
        else:
            return
        for path in paths:
            if isinstance(path, (str, os.PathLike)) and str(path).startswith(scratch):
                _own_path(str(path), follows_link, mirrors)

    if not (os.environ.get(READ_ONLY) and _forbid_writes([os.path.realpath(site) for site in mirrors])):
        sys.meta_path.insert(0, CopyBeforeImport)
    sys.addaudithook(copy_before_write)
    _divert_bytecode(scratch)


def bytecode_folder(scratch: str) -> str:
    """Return the folder of step 4. The paths in it are those below `scratch`."""
    return os.path.join(scratch, "bytecode")


def _divert_bytecode(scratch: str) -> None:
    get_data, set_data = SourceFileLoader.get_data, SourceFileLoader.set_data

    def diverted(path: str) -> str:
        if isinstance(path, str) and path.startswith(scratch) and path.endswith(".pyc"):
            return bytecode_folder(scratch) + path[len(scratch) :]
        return path

    def read(loader: SourceFileLoader, path: str) -> bytes:
        return get_data(loader, diverted(path) if os.path.exists(diverted(path)) else path)

    def write(loader: SourceFileLoader, path: str, data: bytes, **more: Any) -> None:
        set_data(loader, diverted(path), data, **more)

    SourceFileLoader.get_data, SourceFileLoader.set_data = read, write  # type: ignore[method-assign, assignment]


def _forbid_writes(sites: Sequence[str]) -> bool:
    """Take from this process and its children the right to write there. Return whether that has worked.

    Landlock only grants rights. So they are granted for all that lies beside the way to each folder.
    """
    if sys.platform != "linux":
        return False
    try:
        import ctypes
        import struct
    except ImportError:
        return False
    system = ctypes.CDLL(None)
    rules = system.syscall(_CREATE_RULESET, struct.pack("=Q", _FOLDER_RIGHTS), ctypes.c_size_t(8), 0)
    if rules < 0:
        return False
    for entry in _beside(os.sep, sites):
        with suppress(OSError):
            opened = os.open(entry.path, os.O_PATH | os.O_NOFOLLOW)
            rights = _FOLDER_RIGHTS if entry.is_dir() else _FILE_RIGHTS
            system.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", rights, opened), 0)
            os.close(opened)
    system.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    is_restricted: bool = system.syscall(_RESTRICT_SELF, rules, 0) == 0
    os.close(rules)
    return is_restricted


def _beside(folder: str, sites: Sequence[str]) -> list[os.DirEntry[str]]:
    """Return the entries below `folder` that hold none of the sites, and lie in none."""
    found = []
    for entry in _entries(folder).values():
        if any(site.startswith(entry.path + os.sep) for site in sites):
            found += _beside(entry.path, sites)
        elif entry.path not in sites and not entry.is_symlink():
            found.append(entry)
    return found


def _own_package(site: str, mirror: str, name: str, links_headers: bool) -> None:
    """Replace the link to a folder with a copy of it."""
    path = os.path.join(mirror, name)
    if os.path.islink(path) and os.path.isdir(path):
        with suppress(FileNotFoundError):  # another process may have been quicker
            os.unlink(path)
            _copy_folder(os.path.join(site, name), path, links_headers)


def _own_path(path: str, follows_link: bool, mirrors: Mapping[str, str]) -> None:
    """If a write to `path` would reach the image, replace each link on the way with a copy."""
    real = os.path.realpath(path if follows_link else os.path.dirname(path))
    for site, mirror in mirrors.items():
        parts = os.path.relpath(real, os.path.realpath(site)).split(os.sep)
        if parts[0] == os.pardir:
            continue
        for name in parts:
            _own_package(site, mirror, name, links_headers=False)
            site, mirror = os.path.join(site, name), os.path.join(mirror, name)
        if os.path.islink(mirror):
            os.unlink(mirror)
            shutil.copy2(site, mirror)


def _copy_folder(source: str, copy: str, links_headers: bool = False, above: tuple[int, ...] = ()) -> None:
    """Make `copy` equal to `source`. `above` holds the inodes of the parents, to stop a loop of links."""
    os.makedirs(copy, exist_ok=True)
    inode = os.stat(source).st_ino
    if inode in above:
        return
    wanted = _entries(source)
    present = _drop_changed(copy, wanted)
    for name, entry in wanted.items():
        path = os.path.join(copy, name)
        if name in present and not present[name].is_dir(follow_symlinks=False):
            continue
        if name not in present and (name == _BYTECODE or (name == _HEADERS and links_headers)):
            os.symlink(entry.path, path)
        elif os.path.isdir(entry):
            _copy_folder(entry.path, path, links_headers, (*above, inode))
        else:
            _copy_file(entry, path)


def _drop_changed(copy: str, wanted: Mapping[str, os.DirEntry[str]]) -> dict[str, os.DirEntry[str]]:
    """Delete the entries that are not as wanted, and return the others."""
    kept = {}
    for name, entry in _entries(copy).items():
        if name in wanted and _is_current(entry, wanted[name]):
            kept[name] = entry
        elif entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry)
        else:
            os.unlink(entry)
    return kept


def _is_current(copy: os.DirEntry[str], source: os.DirEntry[str]) -> bool:
    if copy.is_symlink():
        return os.readlink(copy) == source.path
    if copy.is_dir():
        return os.path.isdir(source)
    copied, original = copy.stat(), source.stat()
    return (copied.st_size, copied.st_mtime_ns) == (original.st_size, original.st_mtime_ns)


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:
        return {}


def _copy_file(source: os.DirEntry[str], path: str) -> None:
    """What this user cannot write needs no copy."""
    if not source.is_file() or not os.access(source, os.R_OK | os.W_OK) or _is_large_library(source):
        os.symlink(source.path, path)
        return
    status = source.stat()
    shutil.copyfile(source, path)
    os.chmod(path, status.st_mode)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # or its bytecode would count as stale


def _is_large_library(file: os.DirEntry[str]) -> bool:
    """These are most of an image's bytes: gigabytes, with CUDA."""
    if file.stat().st_size < _LARGE:
        return False
    with open(file, "rb") as opened:
        return opened.read(4) in _BINARY_MARKS
