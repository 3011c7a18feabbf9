"""Find a checkpoint that a failed start saved. A second start could overwrite it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pinsmith.base.text import read
from pinsmith.knowledge import toml

_PATH_IN_CODE = re.compile(r"""["']((?:/|~/|\.\./)[^"'\n{}]{1,300})""")
_MOST_ENTRIES = 100_000  # in one folder tree; a data set can have millions
_CLOCK_TICK = 0.02  # a file's time comes from a coarser clock than time.time()


def saved_since(began: float, command: Sequence[str]) -> str | None:
    """A checkpoint that was written after this time, in a folder that the command is likely to write to."""
    table = toml.table_named("checkpoints")
    names, skipped = table.texts("names"), table.texts("skipped_folders")
    for folder in dict.fromkeys(_likely_folders(command)):
        for path in _entries(folder, skipped):
            is_checkpoint = any(fnmatchcase(os.path.basename(path), name) for name in names)
            if is_checkpoint and _changed_at(path) >= began - _CLOCK_TICK:
                return path
    return None


def _likely_folders(command: Sequence[str]) -> Iterator[str]:
    """The working folder, and each path in the command's arguments or in a script that it names."""
    yield os.curdir
    paths = [word.rpartition("=")[2] for word in command[1:]]
    for word in command:
        is_script = word.endswith((".py", ".sh", ".yaml", ".yml", ".json")) and os.path.isfile(word)
        paths += _PATH_IN_CODE.findall((read(word) or "") if is_script else word)
    for path in map(os.path.expanduser, paths):
        if os.path.lexists(path) and os.path.abspath(path) != os.sep:
            yield path


def _entries(top: str, skipped: Sequence[str]) -> Iterator[str]:
    yield top
    seen = 0
    for parent, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not any(fnmatchcase(name, skip) for skip in skipped)]
        for name in (*folders, *files):
            yield os.path.join(parent, name)
        seen += len(folders) + len(files)
        if seen > _MOST_ENTRIES:
            return


def _changed_at(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0
