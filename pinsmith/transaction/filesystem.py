"""File operations that keep owners, work across file systems, and can be killed. Standard library only."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed

BYTECODE = "__pycache__"
DRAFT = ".pinsmith-draft"  # ends the name of a file that is still being copied


def is_file(path: str) -> bool:
    """Whether the path is a file or a link, and not a real folder."""
    return os.path.islink(path) or os.path.isfile(path)


def is_inside(path: str, folder: str) -> bool:
    """Whether the path is the folder, or lies below it. Links are not followed."""
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def is_bytecode(path: str) -> bool:
    """Whether Python makes this file again when it is missing."""
    return os.path.basename(os.path.dirname(path)) == BYTECODE


def walk(folder: str) -> Iterator[str]:
    """Every file and link below the folder."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for name in (*names, *links):
            yield os.path.join(parent, name)


def bytecode_of(paths: Iterable[str]) -> list[str]:
    """The compiled files of these sources. Left behind, they keep a removed package's folder importable."""
    modules_by_cache: dict[str, set[str]] = {}
    for path in paths:
        if path.endswith(".py"):
            parent, name = os.path.split(path)
            modules_by_cache.setdefault(os.path.join(parent, BYTECODE), set()).add(name.partition(".")[0])
    compiled = []
    for cache, modules in modules_by_cache.items():
        with suppress(OSError):
            for name in os.listdir(cache):
                if name.partition(".")[0] in modules:
                    compiled.append(os.path.join(cache, name))
    return compiled


def is_start_of(part: str, whole: str) -> bool:
    """Whether `whole` holds every byte of `part`, so that nothing is lost when it replaces `part`."""
    if os.path.islink(part) or not os.path.isfile(part):
        return False
    with open(part, "rb") as short, open(whole, "rb") as long:
        while block := short.read(1 << 20):
            if block != long.read(len(block)):
                return False
    return True


def unused_name(path: str) -> str:
    """The path or, if something is there, the path with a number after it."""
    candidate, number = path, 1
    while os.path.lexists(candidate):
        number += 1
        candidate = f"{path}.{number}"
    return candidate


def give_to(path: str, uid: int, gid: int) -> None:
    """Set the owner. Only root may, and some file systems have no owners; neither is a failure."""
    if os.geteuid() == 0:
        with suppress(OSError):
            os.chown(path, uid, gid, follow_symlinks=False)


def give_to_owner_of(path: str, model: str) -> None:
    """Set the owner to that of another path."""
    status = os.stat(model)
    give_to(path, status.st_uid, status.st_gid)


def make_folder(folder: str) -> None:
    """Make a folder and its parents. Each belongs to the owner of the one above, also when root makes it."""
    if os.path.isdir(folder):
        return
    parent = os.path.dirname(folder)
    make_folder(parent)
    os.mkdir(folder)
    give_to_owner_of(folder, parent)


def move(source: str, destination: str) -> None:
    """Move a file. The destination appears whole or not at all, across file systems too."""
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft, status = destination + DRAFT, os.lstat(source)
        remove(draft)
        shutil.copy2(source, draft, follow_symlinks=False)
        give_to(draft, status.st_uid, status.st_gid)
        os.replace(draft, destination)
        os.unlink(source)


def remove(path: str) -> None:
    """Delete a file, if there is one."""
    if is_file(path):
        os.unlink(path)


def prune(folders: Iterable[str], trash: str) -> None:
    """Remove those of the folders that are empty.

    Another user's `__pycache__` cannot be emptied, and would keep its package importable. So a folder that
    holds nothing else is moved into `trash`.
    """
    for folder in sorted(folders, key=len, reverse=True):
        cache = os.path.join(folder, BYTECODE)
        with suppress(OSError):
            os.rmdir(cache)
        with suppress(OSError):
            names = os.listdir(folder)
            if not names:
                os.rmdir(folder)
            elif names == [BYTECODE] and not os.path.islink(folder) and not os.access(cache, os.W_OK):
                os.rename(folder, unused_name(os.path.join(trash, "bytecode")))


def require_writable(paths: Iterable[str]) -> None:
    """Refuse unless each of these files can be made, replaced or removed. Bytecode never counts."""
    files_by_folder: dict[str, list[str]] = {}
    for path in paths:
        if not is_bytecode(path):
            files_by_folder.setdefault(os.path.dirname(path), []).append(path)
    refused = set()
    for folder, files in files_by_folder.items():
        nearest = _nearest_folder(folder)
        if not os.access(nearest, os.W_OK | os.X_OK) or _holds_anothers_file(nearest, files):
            refused.add(nearest)
    if refused:
        raise OperationFailed(
            f"{listed(sorted(refused), 3)} cannot be written. Nothing was changed.",
            "Run as the owner, or make it writable.",
        )


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _holds_anothers_file(folder: str, files: Iterable[str]) -> bool:
    """In a sticky folder, a user may replace only their own files."""
    status, user = os.stat(folder), os.geteuid()
    if not status.st_mode & stat.S_ISVTX or user in (0, status.st_uid):
        return False
    return any(os.path.lexists(path) and os.lstat(path).st_uid != user for path in files)
