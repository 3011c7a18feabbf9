"""Writing a file whole or not at all, so that a failure keeps the old one and two writers cannot mix."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends well.

    A link is followed, and an old file's mode and owner stay. What a rename would spoil, such as a pipe,
    a device or a file with two names, gets the draft's content instead.
    """
    real = os.path.realpath(path)
    can_replace = _can_replace(path, real)
    if can_replace:
        os.makedirs(os.path.dirname(real), exist_ok=True)
    folder = os.path.dirname(real) if can_replace else None
    with tempfile.TemporaryDirectory(dir=folder, prefix=".pinsmith-") as scratch:
        draft = Path(scratch, "draft")
        yield draft
        if can_replace:
            _replace(draft, real)
        else:
            _write_through(draft, path)


def _can_replace(path: str | Path, real: str) -> bool:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return True
    is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and _open_descriptor(path) is None
    is_ours = not hasattr(os, "geteuid") or os.geteuid() in (0, status.st_uid)
    return is_plain and is_ours and os.access(real, os.W_OK) and os.access(os.path.dirname(real), os.W_OK)


def _open_descriptor(path: str | Path) -> int | None:
    """Standard output or error, if the path is a name for it, as /dev/stdout is."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _replace(draft: Path, real: str) -> None:
    if not os.path.exists(real):
        os.replace(draft, real)
        return
    status = os.stat(real)
    with suppress(OSError, AttributeError):  # some file systems have no owners and no modes
        os.chmod(draft, stat.S_IMODE(status.st_mode))
        os.chown(draft, status.st_uid, status.st_gid)
    try:
        os.replace(draft, real)
    except OSError:  # a file that is mounted into a container
        _write_through(draft, real)


def _write_through(draft: Path, path: str | Path) -> None:
    descriptor = _open_descriptor(path)
    destination = path if descriptor is None else os.dup(descriptor)  # so that `>>` still appends
    with open(draft, "rb") as source, open(destination, "wb") as file:
        shutil.copyfileobj(source, file)
