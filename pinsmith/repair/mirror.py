"""A private copy of a site folder. Some packages rewrite their own files when they are imported.

To copy a whole image takes longer than most trials. So a mirror starts as one link for each package:

1. `fill` replaces every link with a copy. That is for the user's command, which may write anywhere.
2. Otherwise `guard`, which runs in the copy's Python, copies each package just before it is imported.
3. Large shared libraries and bytecode stay links. `guard` copies one before Python writes to it.

The image's Python runs this file too, so it needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_LARGE = 4 * 1024 * 1024
_BINARY_MARKS = (b"\x7fELF", b"!<ar", b"\xcf\xfa\xed\xfe")  # a shared library, a static one, and macOS's
_BYTECODE = "__pycache__"
_HEADERS = "include"  # torch has 10,000 files there, and no import reads them
_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGES_OF_A_FILE = ("os.chmod", "os.truncate", "sqlite3.connect")
_CHANGES_OF_A_FOLDER = ("os.mkdir", "os.remove", "os.rename", "os.rmdir")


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
    for name in _entries(mirror):
        _own_package(site, mirror, name, links_headers=False)


def guard(mirrors: Mapping[str, str], scratch: str) -> None:
    """Steps 2 and 3. `mirrors` has the mirror of each site folder, and all of them lie in `scratch`."""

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

    sys.meta_path.insert(0, CopyBeforeImport)
    sys.addaudithook(copy_before_write)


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
        if name in present and (name == _BYTECODE or not present[name].is_dir(follow_symlinks=False)):
            continue
        if name == _BYTECODE:
            _lend_bytecode(entry.path, path)
        elif name == _HEADERS and links_headers:
            os.symlink(entry.path, path)
        elif os.path.isdir(entry):
            _copy_folder(entry.path, path, links_headers, (*above, inode))
        else:
            _copy_file(entry, path)


def _lend_bytecode(source: str, copy: str) -> None:
    """Python replaces stale bytecode by a rename, so it never writes through these links."""
    os.makedirs(copy, exist_ok=True)
    for name, entry in _entries(source).items():
        os.symlink(entry.path, os.path.join(copy, name))


def _drop_changed(copy: str, wanted: Mapping[str, os.DirEntry[str]]) -> dict[str, os.DirEntry[str]]:
    """Delete the entries that are not as wanted, and return the others. Bytecode stays for the next trial."""
    kept = {}
    for name, entry in _entries(copy).items():
        if name == _BYTECODE or (name in wanted and _is_current(entry, wanted[name])):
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
