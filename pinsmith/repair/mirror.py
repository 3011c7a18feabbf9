"""A private copy of a site folder. Some packages rewrite their own files when they are imported."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from pinsmith.image.collector import STATE

_LARGE = 4 * 1024 * 1024  # such files are libraries and weights: most of the bytes, and never rewritten
_SKIPPED = (STATE, "__pycache__")


def mirror(site: str, root: str) -> str:
    """Make a copy of `site` below `root`, or bring the copy up to date. Return its path."""
    original = Path(site)
    copy = mirror_path(site, root)
    if not copy.exists():
        copy.mkdir(parents=True)
        # conda's compiled modules find their libraries at `../../..`, so the copy gets the same neighbours.
        for real_parent, parent in zip(original.parents[:3], copy.parents, strict=False):
            for neighbour in _entries(str(real_parent)):
                if not os.path.lexists(parent / neighbour):
                    (parent / neighbour).symlink_to(real_parent / neighbour)
    _update(site, str(copy), frozenset())
    return str(copy)


def mirror_path(site: str, root: str) -> Path:
    """Return where `mirror` puts the copy."""
    return Path(root, *Path(site).parts[-3:])  # lib/python3.12/site-packages


def _update(source: str, copy: str, above: frozenset[str]) -> None:
    """Make `copy` equal to `source`. `above` holds the real paths of the parents, to stop a loop of links."""
    real = os.path.realpath(source)
    wanted = {} if real in above else _entries(source)
    present = _entries(copy)
    for name, entry in list(present.items()):
        if name not in wanted or not _is_current(entry, wanted[name]):
            _delete(present.pop(name))
    for name, entry in wanted.items():
        path = os.path.join(copy, name)
        if os.path.isdir(entry):
            os.makedirs(path, exist_ok=True)
            _update(entry.path, path, above | {real})
        elif name not in present:
            _copy_file(entry, path)


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries if entry.name not in _SKIPPED}
    except OSError:
        return {}


def _is_current(copy: os.DirEntry[str], source: os.DirEntry[str]) -> bool:
    if copy.is_symlink():
        return os.readlink(copy) == source.path
    if copy.is_dir():
        return os.path.isdir(source)
    copied, original = copy.stat(), source.stat()
    return (copied.st_size, copied.st_mtime_ns) == (original.st_size, original.st_mtime_ns)


def _delete(entry: os.DirEntry[str]) -> None:
    if entry.is_dir(follow_symlinks=False):
        shutil.rmtree(entry)
    else:
        os.unlink(entry)


def _copy_file(source: os.DirEntry[str], path: str) -> None:
    if os.path.isfile(source) and os.access(source, os.R_OK | os.W_OK) and source.stat().st_size < _LARGE:
        shutil.copy2(source, path)
    else:
        os.symlink(source.path, path)
