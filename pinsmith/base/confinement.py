"""Keep the readers of a stranger's files away from the rest of this machine. Standard library only.

Such a file can name any path, by a link or by `-r`, and any variable. An error message would then quote it.
Every reader goes through `text.read_bytes` and `credentials.expand`, which ask here.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_folders: ContextVar[tuple[str, ...] | None] = ContextVar("folders", default=None)


@contextmanager
def confined_to(folders: Iterable[str]) -> Iterator[None]:
    """Until the block ends, read only regular files in these folders, and fill in no variable."""
    token = _folders.set(tuple(os.path.join(os.path.realpath(folder), "") for folder in folders))
    try:
        yield
    finally:
        _folders.reset(token)


def is_confined() -> bool:
    """Return whether the files that are being read are not trusted."""
    return _folders.get() is not None


def allows(path: str | os.PathLike[str]) -> bool:
    """Return whether a path, with its links resolved, may be read."""
    folders = _folders.get()
    if folders is None:
        return True
    real = os.path.join(os.path.realpath(path), "")
    in_git_folder = f"{os.sep}.git{os.sep}" in real  # CI keeps its token there
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return real.startswith(folders) and not in_git_folder and not is_special
