"""Keep two pinsmiths apart, and keep signals out of a restore. Standard library only."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pinsmith.base.progress import may_be_slow

_MOST_RACES = 100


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
