"""Work out what a stage did to files: from its notes, and from a look through the folders.

1. Go through the notes in order. The first note about a path says whether it was there before.
2. Look through the folders that the stage may have written to, since native code leaves no notes.
3. A change that is in no notes, of this job or another, is one that nobody was seen to make.
"""

from __future__ import annotations

import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from pinsmith.base import folders
from pinsmith.knowledge.effects import effects_table
from pinsmith.observer.notes import Stage

_ANEW = ("replace", "rewrite")  # ways to write; the second follows a read
_SEARCH_SECONDS = 20
_LARGE_FOLDER = 5000  # entries; such a folder is a data set, and its files are looked at only if it changed


class FileChanges:
    """What one stage was seen to do to files. Every path is a real one, with no link on the way."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._table = stage, effects_table()
        self._home = os.path.realpath(stage.first.folder)
        self._cache_folders = self._beside_home([folders.cache() or "~/.cache", *self._table.cache_folders])
        self._named_caches = self._beside_home(self._values_of(self._table.cache_variables))
        self._of_user = {self._real(path) for (path,) in stage.facts("by user")} | self._named_paths()
        self._shared_folders = {self._temporary_folder(), *map(self._real, self._table.shared_folders)}
        self.touched: set[str] = set()
        self.overwritten: list[str] = []  # the user's files that it wrote anew
        self.harmed: dict[str, str] = {}  # a sentence for each that it removed, moved or appended to
        self._own: set[str] = set()  # not there before
        self._left_alone: set[str] = set()  # logs, downloads and temporary files
        self._whole: set[str] = set()  # what it renamed; the notes have the old names of a folder's content
        self._folders: set[str] = set()  # those that it asked for, new or not
        for kind, facts in stage.notes:
            if kind in ("write", "create", "temporary", "alter", "remove", "rename"):
                getattr(self, f"_on_{kind}")(*facts)

    def _on_write(self, path: str, how: str, before: tuple[int, int] | None, callers: list[str]) -> None:
        path = self._touch(os.path.realpath(path))
        is_logged = set(callers[:1]) & set(self._table.log_writers) and not _is_named(path, self._table.data)
        if how == "rewrite" and before and self._is_users(path) and _size_of(path) != before[0]:
            self.harmed[path] = f"it read {self.shown(path)}, and wrote it anew"  # as a queue is emptied
        elif is_logged or _is_named(path, self._table.logs):
            self._left_alone.add(path)
        if before is None:
            self._own.add(path)
        elif self._is_users(path) and not self._is_log(path) and _has_changed(path, how, before):
            if how in _ANEW:
                self.overwritten.append(path)
            else:
                self.harmed[path] = f"it changed {self.shown(path)}"

    def _on_create(self, path: str, was_there: bool) -> None:
        path = self._touch(path)
        self._folders.add(os.path.realpath(path))
        if not was_there:
            self._own.add(path)

    def _on_temporary(self, path: str) -> None:
        path = self._touch(path)
        self._own.add(path)
        if os.path.dirname(path) in self._shared_folders - {self._home}:
            self._left_alone.add(path)

    def _on_alter(self, path: str) -> None:
        path = self._touch(os.path.realpath(path))
        if self._is_users(path) and not self._is_log(path):
            self.overwritten.append(path)

    def _on_remove(self, path: str) -> None:
        path = self._touch(path)
        if self._is_users(path):
            self.harmed[path] = f"it removed {self.shown(path)}"

    def _on_rename(self, old: str, new: str, was_there: bool) -> None:
        old, new = self._touch(old), self._touch(new)
        self._whole.add(new)
        if self._is_users(old):
            self.harmed[old] = f"it moved {self.shown(old)}"
        elif was_there and self._is_users(new) and not self._is_log(new):
            self.overwritten.append(new)
        elif not was_there:
            self._own.add(new)
            if self._is_cache(old):  # a finished download
                self._left_alone.add(new)

    def _touch(self, path: str) -> str:
        """A link itself can be removed or renamed, so only the folders above it are resolved."""
        parent, name = os.path.split(path.rstrip("/"))
        path = os.path.normpath(os.path.join(os.path.realpath(parent), name))
        self.touched.add(path)
        return path

    def _is_users(self, path: str) -> bool:
        return self._own.isdisjoint(_with_parents(path)) and not self._is_cache(path)

    def is_data(self, path: str) -> bool:
        """Whether a path is neither a cache nor a log."""
        return not (self._is_cache(path) or self._is_log(path))

    def _is_cache(self, path: str) -> bool:
        """A variable such as HF_HOME may name a whole volume. What the user's code touches there is data."""
        if self._has_part(path, self._table.caches):
            return True
        if any(_is_within(path, folder) for folder in self._cache_folders):
            return True
        for parent in _with_parents(path):
            if parent in self._named_caches or parent in self._of_user:
                return parent in self._named_caches
        return False

    def _is_log(self, path: str) -> bool:
        is_log = path in self._left_alone or _is_named(path, self._table.logs)
        return is_log or self._has_part(path, self._table.tracker_folders)

    def _is_left_alone(self, path: str) -> bool:
        return self._is_cache(path) or not self._left_alone.isdisjoint(_with_parents(path))

    def _has_part(self, path: str, patterns: Sequence[str]) -> bool:
        """The names above the working folder say nothing: a project may lie in a folder named wandb."""
        parts = os.path.relpath(path, self._home).split("/")
        return any(fnmatchcase(part, pattern) for part in parts for pattern in patterns)

    def _beside_home(self, paths: Iterable[str]) -> set[str]:
        """A project may lie in a cache folder. That folder is then none."""
        return {folder for folder in map(self._real, paths) if not _is_within(self._home, folder)}

    def _named_paths(self) -> set[str]:
        """The paths in the stage's arguments and variables, and in its own code."""
        named = list(self._values_of(self._table.output_variables))
        for process in self._stage.processes:
            words = [word for word in process.argv[1:] if "/" in word and "\n" not in word]
            named += [word.rpartition("=")[2] for word in words]
            named += process.ending.paths if process.ending else ()
        return {self._real(path) for path in named if "\0" not in path}

    def _values_of(self, patterns: Sequence[str]) -> Iterator[str]:
        for process in self._stage.processes:
            for name, value in process.variables.items():
                if any(fnmatchcase(name, pattern) for pattern in patterns):
                    yield value

    def _temporary_folder(self) -> str:
        return self._real(self._stage.first.variables.get("TMPDIR", "/tmp"))

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self._home, os.path.expanduser(path)))

    def shown(self, path: str) -> str:
        """A path as the user would write it."""
        return os.path.relpath(path, self._home) if _is_within(path, self._home) else path

    @property
    def new(self) -> list[str]:
        """The files and folders that it made and left, without those inside such a folder."""
        made = set()
        for path in self._own:
            if os.path.lexists(path) and not self._is_left_alone(path) and not self._is_log(path):
                made.add(path)
        return sorted(path for path in made if made.isdisjoint(_with_parents(os.path.dirname(path))))

    def checkpoint(self, paths: Iterable[str]) -> str | None:
        """The first of these paths that is a checkpoint."""
        for path in sorted(paths):
            is_there = _is_named(path, self._table.checkpoints) and os.path.lexists(path)
            if is_there and not self._is_left_alone(path):
                return path
        return None

    @property
    def written(self) -> set[str]:
        """What it made or wrote anew."""
        return {*self._own, *self.overwritten}

    def unexplained(self, changed: set[str], of_others: set[str]) -> list[str]:
        """Step 3. `of_others` has the paths that other processes were seen to touch."""
        new = set(self.new)
        shared = [path for path in of_others if not new.isdisjoint(_with_parents(path)) and path in changed]
        seen = self.touched | of_others
        parents = {os.path.dirname(path) for path in seen | changed}
        unseen = []
        for path in changed - seen - parents:
            is_own = self._is_left_alone(path) or not self._whole.isdisjoint(_with_parents(path))
            if not is_own and not self._is_log(path):
                unseen.append(path)
        return sorted([*shared, *unseen])

    def strangers_in_new_folders(self) -> list[str]:
        """What others have put into the folders that the stage made."""
        inside: set[str] = set()
        for top in self.new:
            for folder, subfolders, names in os.walk(top) if not os.path.islink(top) else ():
                inside.update(os.path.join(folder, name) for name in (*subfolders, *names))
        return self.unexplained(inside, set())

    def search(self) -> set[str] | None:
        """Step 2. Return all that changed since the stage began, or None if there is too much to look at."""
        began = self._stage.first.began
        deadline = time.monotonic() + _SEARCH_SECONDS
        queue = deque([(self._home, True), *self._other_places()])
        changed, visited = set(), set()
        while queue:
            if time.monotonic() > deadline:
                return None
            path, is_deep = queue.popleft()
            if (path, is_deep) in visited:
                continue
            visited.add((path, is_deep))
            is_changed = _has_changed_since(path, began)
            if is_changed:
                changed.add(path)
            files, subfolders = _entries(path, is_changed)
            subfolders = list(filter(self._is_searched, subfolders))
            changed.update(file for file in [*files, *subfolders] if _has_changed_since(file, began))
            if is_deep:
                queue.extend((folder, True) for folder in subfolders)
        return changed

    def _other_places(self) -> Iterator[tuple[str, bool]]:
        """Each path that the stage names, and whether to look into its subfolders too."""
        for path in self._folders | self._named_paths():
            is_there = os.path.exists(path)
            place = path if is_there else os.path.dirname(path)  # the start of a name, such as "/out/step-"
            if self._is_searched(place):
                yield place, is_there
        for path in self.touched:
            if not self._is_left_alone(path) and self._is_searched(os.path.dirname(path)):
                yield os.path.dirname(path), False

    def _is_searched(self, folder: str) -> bool:
        table = self._table
        systems = [system for system in table.system_folders if not _is_within(self._home, system)]
        if folder in self._shared_folders or any(_is_within(folder, system) for system in systems):
            return False
        is_environment = any(os.path.exists(f"{folder}/{name}") for name in ("pyvenv.cfg", "conda-meta"))
        return not (
            is_environment or self._is_left_alone(folder) or self._has_part(folder, table.not_searched)
        )


def _entries(folder: str, is_changed: bool) -> tuple[list[str], list[str]]:
    """The files and the subfolders of a folder. A link stands for its target, which may be on a volume."""
    files: list[str] = []
    subfolders: list[str] = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            (subfolders if entry.is_dir() else files).append(path)
    if len(files) > _LARGE_FOLDER and not is_changed:
        files = []
    return files, subfolders


def _has_changed_since(path: str, began: float) -> bool:
    """Both times must be new: a hard link elsewhere changes one, and an archive can set the other."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    is_data = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return is_data and min(status.st_mtime, status.st_ctime) >= began


def _has_changed(path: str, how: str, before: tuple[int, int]) -> bool:
    try:
        now = os.stat(path)
    except OSError:
        return True
    if before[0] == now.st_size == 0:
        return False  # a lock file
    return how in _ANEW or (now.st_size, now.st_mtime_ns) != before


def _size_of(path: str) -> int | None:
    return os.path.getsize(path) if os.path.exists(path) else None


def _is_named(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(os.path.basename(path), pattern) for pattern in patterns)


def _is_within(path: str, folder: str) -> bool:
    return bool(folder) and (path == folder or path.startswith(folder.rstrip("/") + "/"))


def _with_parents(path: str) -> Iterator[str]:
    while path not in ("", "/"):
        yield path
        path = os.path.dirname(path)
