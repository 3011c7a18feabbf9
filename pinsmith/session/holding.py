"""Keep other pinsmiths out of an image, and roll back what a killed run left. Standard library only."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, NotRestored
from pinsmith.base.progress import Progress
from pinsmith.image.target import Collection, find_python
from pinsmith.transaction import recovery
from pinsmith.transaction.recovery import Restored
from pinsmith.transaction.state import State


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
