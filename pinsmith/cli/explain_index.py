"""Let `explain` ask the package index which way to go, for a few seconds at most."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pinsmith.base.errors import PinsmithError
from pinsmith.diagnosis import dating
from pinsmith.diagnosis.blame import Blame
from pinsmith.session.context import Context
from pinsmith.source.module_index import ModuleIndex

_MOST_SECONDS = 6


class _TimeIsUp(BaseException):
    """It is no Exception, so that no retry on the way catches it."""


def with_index(blame: Blame, context: Context, module_index: ModuleIndex) -> Blame:
    """Return the blame with the best way that the index gives in time. Without an index, it is unchanged."""
    if not dating.needs_index(blame, module_index):
        return blame
    from pinsmith.repair.releases import Releases
    from pinsmith.session.resolving import open_index_session

    os.environ.setdefault("UV_HTTP_RETRIES", "0")  # the answer is not worth a wait for a dead index
    opened = open_index_session(context.options, context.snapshot, context.requested)
    with suppress(PinsmithError, OSError, _TimeIsUp), opened as session, _time_limit(_MOST_SECONDS):
        releases = Releases(session.resolver)
        for way in dating.better_ways(blame, releases, lambda _: None, module_index):
            blame = replace(blame, way=way)
    return blame


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    """Interrupt the block after some time. That also ends the uv that it is waiting for."""
    if os.name != "posix":
        yield
        return

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)
