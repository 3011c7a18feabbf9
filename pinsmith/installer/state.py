"""pinsmith's folder inside the image, and the mutex on it. Standard library only.

    .pinsmith/lock           held while the image may change
    .pinsmith/open/          the journal of a transaction that has not finished
    .pinsmith/last/          that of the last one that did, with the files that `undo` puts back
    .pinsmith/choices.json   the profile and choices of the last install

Anything else in there is scratch. Each change of state is one rename.
"""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pinsmith.errors import NotRestored, PinsmithError
from pinsmith.image.collector import CHOICES, OPEN_JOURNAL, STATE
from pinsmith.installer import journal
from pinsmith.installer.journal import Journal


class State:
    def __init__(self, site: str) -> None:
        self.site = site
        self.folder = os.path.join(site, STATE)
        self.open = os.path.join(site, OPEN_JOURNAL)
        self.last = os.path.join(self.folder, "last")
        self._lock = os.path.join(self.folder, "lock")

    def scratch(self) -> str:
        """On the packages' own file system. Never reused: a killed run's uv may still be writing."""
        folder = tempfile.mkdtemp(dir=self.folder, prefix="scratch-")
        os.chmod(folder, 0o755)
        return folder

    def begin(self, entry: Journal) -> None:
        draft = os.path.join(self.scratch(), "journal")
        journal.write(entry, draft)
        os.rename(draft, self.open)

    def commit(self, keep: bool) -> None:
        with uninterrupted():
            self._discard(self.last)
            if keep:
                os.rename(self.open, self.last)
            else:
                self._discard(self.open)

    def reopen(self) -> None:
        """Turn the last transaction back into an unfinished one, for `roll_back`."""
        os.rename(self.last, self.open)

    def roll_back(self) -> Journal | None:
        """Restore what an unfinished transaction changed, if there is one."""
        if not os.path.isdir(self.open):
            return None
        with uninterrupted():
            try:
                entry = journal.read(self.open)
                journal.restore(entry, self.open, self.site)
                self._discard(self.open)
            except (OSError, PinsmithError) as error:
                cause = error.message if isinstance(error, PinsmithError) else error
                hint = f"Mend that, then run `pinsmith undo`. The old files are safe in {self.open}."
                raise NotRestored(f"the image could not be restored yet: {cause}", hint) from None
        return entry

    def _discard(self, folder: str) -> None:
        with suppress(FileNotFoundError):  # a bare rename, since the disk may be full
            os.rename(folder, os.path.join(self.folder, f"scratch-{os.urandom(8).hex()}"))

    def _sweep(self) -> None:
        keep = (self._lock, self.open, self.last, os.path.join(self.site, CHOICES))
        for name in os.listdir(self.folder):
            if (path := os.path.join(self.folder, name)) not in keep:
                shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def mutex(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """The kernel drops the lock when its holder dies, so none is ever stale."""
        made = [self.folder]
        while not os.path.exists(parent := os.path.dirname(made[-1])):
            made.append(parent)
        descriptor = self._acquire(on_wait)
        try:
            self._sweep()
            yield
        finally:
            with suppress(OSError):
                self._sweep()
                os.unlink(self._lock)
                for folder in made:
                    os.rmdir(folder)
            os.close(descriptor)

    def _acquire(self, on_wait: Callable[[], None]) -> int:
        import fcntl

        has_waited = False
        while True:  # a holder removes the file as it leaves, so what was locked may no longer be the lock
            try:
                os.makedirs(self.folder, exist_ok=True)
                descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o666)
            except (FileNotFoundError, FileExistsError):
                if os.path.lexists(self.folder) and not os.path.isdir(self.folder):
                    raise
                continue
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not has_waited:
                    on_wait()
                has_waited = True
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(self._lock)):
                    return descriptor
            os.close(descriptor)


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
