"""Write a file whole or not at all, so that a failure keeps the old one and two writers cannot mix."""

from __future__ import annotations

import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pinsmith.base.errors import OperationFailed

_STDOUT = 1


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary file to write. It takes the place of `path` if the block raises nothing.

    A link is followed, and an old file keeps its mode and owner. A rename would spoil a pipe, a device or a
    file with two names, so the content is copied into those instead.
    """
    real = os.path.realpath(path)
    can_replace = _can_replace(path, real)
    folder = None
    if can_replace:
        folder = os.path.dirname(real)  # a rename works only within one file system
        os.makedirs(folder, exist_ok=True)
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
    if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1:
        return False
    if _open_descriptor(path) is not None:
        return False
    if hasattr(os, "geteuid") and os.geteuid() not in (0, status.st_uid):
        return False  # we could not give the new file to the old one's owner
    return os.access(real, os.W_OK) and os.access(os.path.dirname(real), os.W_OK)


def _open_descriptor(path: str | Path) -> int | None:
    """Return 1 or 2 if the path names standard output or standard error, as /dev/stdout does."""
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
    if descriptor is None and os.path.isfile(path):
        _overwrite(path, draft.read_bytes())
        return
    destination = path if descriptor is None else os.dup(descriptor)  # so that `>>` still appends
    with open(draft, "rb") as source, open(destination, "wb") as file:
        shutil.copyfileobj(source, file)


def _overwrite(path: str | Path, new: bytes) -> None:
    """Write the part that needs more room first. If the disk is full, no old byte has changed yet."""
    with open(path, "r+b", buffering=0) as file:
        old_size = file.seek(0, os.SEEK_END)
        try:
            _write_all(file, new[old_size:])
        except BaseException:
            file.truncate(old_size)
            raise
        file.seek(0)
        _write_all(file, new[:old_size])
        file.truncate(len(new))


def _write_all(file: io.FileIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]
    os.fsync(file.fileno())  # a network disk may report that it is full only now


def is_folder(path: str) -> bool:
    """Say whether the path names a folder. One that ends in a slash need not exist yet."""
    return os.path.isdir(path) or path.endswith(os.sep)


def is_standard_output(path: str) -> bool:
    """Say whether what is saved to the path would mix with what is printed, as with /dev/stdout."""
    try:
        is_same = os.path.samestat(os.stat(path), os.fstat(_STDOUT))
        return is_same and not os.path.samefile(path, os.devnull)
    except OSError:
        return False


def save(path: str, text: str) -> None:
    """Write the file whole, or leave the old one as it was."""
    try:
        with atomic_write(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise OperationFailed(f"cannot write {path}: {error.strerror}", "Choose another path.") from None
