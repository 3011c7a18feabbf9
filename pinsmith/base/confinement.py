"""Keep the readers of a stranger's files away from the rest of this machine. Standard library only.

Such a file can name any path, by a link or by `-r`, and any variable. An error message would then quote it.
Every reader goes through `text.read_bytes` and `credentials.expand`, which ask here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_CREDENTIALS = r"\.env(\..*)?|.*\.env|[._]netrc|\.pypirc|\.git-credentials"  # names of files


class _Limits(NamedTuple):
    folders: tuple[str, ...]
    named: Collection[str]
    is_private: Callable[[str], bool]


_limits: ContextVar[_Limits | None] = ContextVar("limits", default=None)


@contextmanager
def confined_to(
    folders: Iterable[str], named: Collection[str] = (), is_private: Callable[[str], bool] = lambda _: False
) -> Iterator[None]:
    """Until the block ends, read only regular files in these folders, and fill in no variable.

    The paths that the user `named` may be anywhere. `is_private` keeps out more files, by their real path.
    """
    real = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
    token = _limits.set(_Limits(real, named, is_private))
    try:
        yield
    finally:
        _limits.reset(token)


def is_confined() -> bool:
    """Return whether the files that are being read are not trusted."""
    return _limits.get() is not None


def allows(path: str | os.PathLike[str]) -> bool:
    """Return whether a path, with its links resolved, may be read."""
    limits = _limits.get()
    if limits is None or os.fspath(path) in limits.named:
        return True
    real = os.path.realpath(path)
    in_git_folder = ".git" in real.split(os.sep)  # CI keeps its token there
    if in_git_folder or not os.path.join(real, "").startswith(limits.folders):
        return False
    if os.path.isfile(real):
        return not re.fullmatch(_CREDENTIALS, os.path.basename(real)) and not limits.is_private(real)
    return os.path.isdir(real) or not os.path.exists(real)
