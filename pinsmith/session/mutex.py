"""Keep other pinsmiths out of an image, and roll back what a killed run left. Standard library only."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, NotRestored, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.image.target import Collection, find_python
from pinsmith.observer import processes
from pinsmith.transaction import recovery
from pinsmith.transaction.recovery import Restored
from pinsmith.transaction.state import State

_PATIENCE = 5.0  # seconds; jobs that began together meet the same fault at nearly the same time


@dataclass(frozen=True)
class HeldImage:
    """An image that only this process may change."""

    state: State
    python_version: str
    recovered: Restored | None  # the unfinished transaction that was rolled back


@contextmanager
def hold_image(python: str | None, progress: Progress) -> Iterator[HeldImage]:
    """Hold the image's mutex, and roll back an unfinished install if there is one.

    Probe inside this block, not before it: another pinsmith may have been changing the image.
    """
    if os.name != "posix":
        raise BadInput(
            "pinsmith changes images on Linux and macOS only",
            advice("Use `", Command("plan", ("--format", "requirements")), "`."),
        )
    collected = Collection(find_python(python)).result()
    facts = collected["python"]
    site, version = facts["target"], facts["version"]
    state = State(site, facts["prefixes"][site], facts["markers"])

    unfinished = collected["open_journal"]
    if unfinished and (unfinished != state.open or not facts["writable"]):
        raise NotRestored(
            f"an unfinished install is recorded in {unfinished}",
            advice("Run `", Command("undo"), "` as the owner of that folder."),
        )
    if not facts["writable"]:
        yield HeldImage(state, version, None)  # nothing can change, so there is nothing to guard
        return

    with state.mutex(lambda: progress.tell("Waiting for another pinsmith to finish with this image.")):
        recovered = recovery.roll_back(state)
        if recovered:
            outcome = " ".join(recovered.notes) or "The image is back as it was before that."
            progress.tell(f"An earlier install was interrupted. {outcome}")
        yield HeldImage(state, version, recovered)


class ImageBusy(OperationFailed):
    """A job is at work in the image, so its packages must not change."""


def refuse_if_busy(site: str) -> None:
    """Raise ImageBusy if a Python process of a job that `run` started is at work in this image."""
    deadline = time.monotonic() + _PATIENCE
    while working := processes.at_work(site):
        if time.monotonic() > deadline:
            raise ImageBusy(
                f"another job is running in this image (process {listed(map(str, working), 3)})",
                "Run it again when that job has ended.",
            )
        time.sleep(0.05)


def warn_of_other_users(site: str, progress: Progress) -> None:
    """Name the processes of no job, such as a notebook's kernel, that may have the old packages loaded."""
    using = processes.others_using(site)
    if using:
        progress.tell(
            f"Warning: other Python processes use this image (process {listed(map(str, using), 3)}). "
            "Restart them: they keep the old packages that they have loaded."
        )
