"""Folders: the user's home and cache, which a container's user may lack, scratch folders, and searches."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase

from pinsmith.base.progress import may_be_slow

_CLEANUP_WAIT = 0.5  # seconds


def home() -> str | None:
    """The home folder, or None if neither HOME nor the user database names one."""
    path = os.path.expanduser("~")  # gives back "~" when it does not know
    return path if os.path.isabs(path) else None


def in_home(*parts: str) -> str | None:
    """A path inside the home folder, or None if there is no home folder."""
    folder = home()
    return os.path.join(folder, *parts) if folder else None


def cache(*parts: str) -> str | None:
    """A path inside the user's cache folder, or None if there is no such folder."""
    named = os.path.expanduser(os.environ.get("XDG_CACHE_HOME", ""))
    if os.path.isabs(named):  # the XDG standard says to ignore a relative path
        return os.path.join(named, *parts)
    return in_home(".cache", *parts)


def hugging_face(*parts: str) -> str | None:
    """A path inside Hugging Face's own folder, or None if there is no such folder."""
    folder = os.path.expanduser(os.environ.get("HF_HOME", "")) or cache("huggingface")
    return os.path.join(folder, *parts) if folder else None


def in_hub_cache(repository: str) -> str | None:
    """The folder in which the Hub's cache keeps a model, or None if there is no cache."""
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or hugging_face("hub")
    if not folder:
        return None
    return os.path.join(os.path.expanduser(folder), "models--" + repository.replace("/", "--"))


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder. There are none if it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def nearest_pyproject(folder: str) -> str | None:
    """The first pyproject.toml from this absolute folder up."""
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path):
            return path
        parent = os.path.dirname(folder)
        if parent == folder:
            return None
        folder = parent


def matched_lengths(pattern: Sequence[str], names: Sequence[str]) -> set[int]:
    """How many of the first names of a path a pattern can match. Its part `**` takes any number.

    Unlike a regular expression, this stays quick with any number of stars.
    """
    lengths = {0}
    for part in pattern:
        if part == "**":
            lengths = set(range(min(lengths), len(names) + 1))
        else:
            lengths = {n + 1 for n in lengths if n < len(names) and fnmatchcase(names[n], part)}
        if not lengths:
            break
    return lengths


@contextmanager
def scratch(must_go: bool = False) -> Iterator[str]:
    """Make a private temporary folder, and `discard` it when the block ends."""
    import tempfile  # here, since the gate does not need it

    folder = tempfile.mkdtemp(prefix="pinsmith-")
    try:
        yield folder
    finally:
        discard(folder, must_go)


def discard(folder: str, must_go: bool = False) -> None:
    """Delete a folder. On a busy disk that takes minutes, so a process of its own finishes the work.

    `must_go` waits for the end, as a step of `docker build` must, whose processes end with it.
    """
    if os.name == "posix" and not must_go:
        quiet = subprocess.DEVNULL
        with suppress(OSError):  # there is no rm
            child = subprocess.Popen(
                ["/bin/rm", "-rf", "--", folder],
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )
            with suppress(subprocess.TimeoutExpired):
                child.wait(_CLEANUP_WAIT)
            return
    with may_be_slow("Deleting temporary files"):
        shutil.rmtree(folder, ignore_errors=True)
