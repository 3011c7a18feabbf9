"""pinsmith's folder inside the image. Standard library only.

    .pinsmith/lock           held while the image may change
    .pinsmith/journal-ID/    the folder of one transaction (see `journal`)
    .pinsmith/open           a link to the transaction that has not finished
    .pinsmith/last           a link to the last one that did, which `undo` takes back
    .pinsmith/scratch-ID/    downloads and builds
    .pinsmith/saved/         files that were in the way, and that no package owns
    .pinsmith/choices.json   the profile and choices of the last install

Each change of state makes, renames or removes one link or file. No folder is renamed, because overlayfs
refuses that for a folder of an earlier Docker layer. `open` and `last` may also be real folders.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum, auto

from pinsmith.base.errors import OperationFailed
from pinsmith.base.progress import may_be_slow
from pinsmith.image.collector import JOURNAL, STATE
from pinsmith.transaction import filesystem

_OWN_FOLDER = re.compile(r"(?:journal|scratch)-[0-9a-f]{16}")
_SHORT_SCRATCH = re.compile(r"scratch-\w{8}")  # format 1 allows these too, so their content must tell
_PREVIOUS = "previous"  # a link in a journal's folder, to the transaction that `undo` takes back next
_MOST_RACES = 100


class Stacking(Enum):
    """What a new transaction does with the backup of the last one."""

    REPLACE = auto()
    KEEP = auto()  # it is there again once the new one is undone
    JOIN = auto()  # the same, and the user's `undo` takes back both


class State:
    """The state of one site folder. `prefix` holds its scripts, and `markers` describe its Python."""

    def __init__(self, site: str, prefix: str = "", markers: Mapping[str, str] | None = None) -> None:
        self.site, self.prefix, self.markers = site, prefix, markers or {}
        self.folder = os.path.join(site, STATE)
        self.open = os.path.join(self.folder, "open")
        self.last = os.path.join(self.folder, "last")
        self.stacking = Stacking.REPLACE
        self._lock = os.path.join(self.folder, "lock")

    @property
    def has_open(self) -> bool:
        """Whether a transaction has not finished."""
        return _has_journal(self.open)

    @property
    def has_last(self) -> bool:
        """Whether there is a finished transaction to undo."""
        return _has_journal(self.last)

    @property
    def last_id(self) -> str | None:
        """A value that tells the last transaction from every other, or None if there is none."""
        return os.path.realpath(self.last) if self.has_last else None

    def new_folder(self, kind: str = "scratch") -> str:
        """Make a folder on the packages' file system. None is reused: a killed run's uv may still write."""
        folder = os.path.join(self.folder, f"{kind}-{os.urandom(8).hex()}")
        filesystem.make_folder(folder)
        return folder

    def begin(self, folder: str) -> None:
        """Mark the transaction whose journal is in this folder as unfinished."""
        for link in (self.open, self.last):
            if os.path.lexists(link) and not _has_journal(link):
                raise OperationFailed(f"{link} is in the way, and pinsmith did not make it", "Move it away.")
        os.symlink(os.path.basename(folder), self.open)

    def commit(self, keep_last: bool = False) -> None:
        """Make the open transaction the last one. With `keep_last`, a second `undo` reaches the older one."""
        with uninterrupted():
            if self.has_last and keep_last:
                older = os.path.join(os.pardir, self._name_of_last())
                os.symlink(older, os.path.join(self.open, _PREVIOUS))
            if not os.path.islink(self.last):
                self.forget_last()
            os.replace(self.open, self.last)

    def forget_last(self) -> None:
        """Give up the backup of the last transaction."""
        if os.path.islink(self.last):
            os.unlink(self.last)
        elif self.has_last:
            os.unlink(os.path.join(self.last, JOURNAL))
            shutil.rmtree(self.last)

    def reopen(self) -> None:
        """Turn the last transaction back into an unfinished one."""
        os.symlink(os.path.basename(self.last), self.open)

    def close(self) -> None:
        """End the open transaction, and keep nothing of it. This needs no free space."""
        os.unlink(os.path.join(self.open, JOURNAL))
        self._drop_ended()

    def _name_of_last(self) -> str:
        """The journal folder that `last` links to. A real folder is moved to such a name first."""
        if not os.path.islink(self.last):
            folder = self.new_folder("journal")
            shutil.copytree(self.last, folder, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True)
            self.forget_last()
            os.symlink(os.path.basename(folder), self.last)
        return os.readlink(self.last)

    def _drop_ended(self) -> None:
        """Remove `open` and `last` where their journal is gone."""
        previous = os.path.join(self.last, _PREVIOUS)
        for path in (self.open, self.last):
            if not os.path.lexists(path) or _has_journal(path) or not _is_ours(path):
                continue
            if path == self.last and _has_journal(previous):
                draft = os.path.join(self.new_folder(), "link")
                os.symlink(os.path.basename(os.readlink(previous)), draft)
                os.replace(draft, self.last)
            elif os.path.islink(path):
                os.unlink(path)
            else:
                shutil.rmtree(path)

    @may_be_slow("Deleting old backups")
    def _sweep(self) -> None:
        """Remove the folders that pinsmith made, and that nothing links to."""
        self._drop_ended()
        in_use = set()
        folder = os.path.realpath(self.last)
        while os.path.isdir(folder) and folder not in in_use:
            in_use.add(folder)
            folder = os.path.realpath(os.path.join(folder, _PREVIOUS))
        in_use.add(os.path.realpath(self.open))
        for name in os.listdir(self.folder):
            path = os.path.join(self.folder, name)
            if _is_own_folder(path) and os.path.realpath(path) not in in_use:
                shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def mutex(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Keep every other pinsmith out of the image, and leave no empty folder behind."""
        made = [self.folder]
        while not os.path.exists(parent := os.path.dirname(made[-1])):
            made.append(parent)
        filesystem.require_writable([self._lock])
        with locked(self._lock, self._open_lock, on_wait):
            try:
                self._sweep()
                yield
            finally:
                with suppress(OSError):
                    self._sweep()
                    if os.lstat(self._lock).st_size == 0:  # or else it is somebody's file of that name
                        os.unlink(self._lock)
                    for folder in made:
                        os.rmdir(folder)

    def _open_lock(self) -> int:
        filesystem.make_folder(self.folder)
        try:
            return os.open(self._lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except PermissionError:  # another user's pinsmith made it
            return os.open(self._lock, os.O_RDONLY | os.O_NOFOLLOW)


def _has_journal(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, JOURNAL))


def _is_ours(path: str) -> bool:
    """Whether pinsmith made this `open` or `last`. `.pinsmith` may be a link to somebody's own folder."""
    if os.path.islink(path):
        target = os.readlink(path)
        return target == "last" or bool(_OWN_FOLDER.fullmatch(target))
    files = os.path.join(path, "files")
    if not os.path.isdir(files):
        return False
    has_only_backups = all(name.partition(".")[0].isdigit() for name in os.listdir(files))
    others = {name.partition(".")[0] for name in os.listdir(path)} - {
        "files",
        "records",
        "bytecode",
        _PREVIOUS,
    }
    return has_only_backups and not others


def _is_own_folder(path: str) -> bool:
    name = os.path.basename(path)
    if _SHORT_SCRATCH.fullmatch(name) and os.path.isdir(path):
        content = set(os.listdir(path))
        return bool(content) and content <= {"prefix", "prefix.txt", "journal"}
    return bool(_OWN_FOLDER.fullmatch(name))


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


@contextmanager
def locked(path: str, open_it: Callable[[], int], on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold a lock on a file or a folder. `open_it` makes it if need be, and returns a descriptor.

    The kernel drops the lock when its holder dies, so none is ever stale. A holder may remove the path
    before it leaves, so what was locked is compared with what is there now.
    """
    import fcntl

    has_waited = False
    while True:
        descriptor = _open(open_it)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not has_waited:
                    on_wait()
                has_waited = True
                with may_be_slow("Still waiting"):
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            if _is_still_there(descriptor, path):
                yield
                return
        finally:
            os.close(descriptor)


def _open(open_it: Callable[[], int]) -> int:
    """Another pinsmith may make or remove the folder at the same moment. A lasting failure is raised."""
    for _ in range(_MOST_RACES):
        with suppress(FileNotFoundError, FileExistsError):
            return open_it()
    return open_it()


def _is_still_there(descriptor: int, path: str) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    return False


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Let an impatient second Ctrl-C wait until the image is whole again."""
    # Handlers, not a signal mask: any other thread, such as a spinner's, would still take the signal.
    waiting: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {stop: signal.signal(stop, lambda number, _: waiting.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)
    if waiting:
        signal.raise_signal(waiting[0])
