"""The changes that one `run --fix` makes to the image.

Each is a finished transaction, so no journal is open and no mutex is held while the job runs. They are
joined: one `pinsmith undo` takes back all of them, with the install that came first.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pinsmith.base.progress import Progress
from pinsmith.index.session import IndexSession
from pinsmith.repair.model import Repair
from pinsmith.repair.repair import apply_repair, take_back
from pinsmith.session.context import Context
from pinsmith.session.mutex import hold_image, refuse_if_busy
from pinsmith.session.options import InstallOptions
from pinsmith.transaction.state import Stacking, State


class Changes:
    """A stack of repairs on one image. `follows_install` says that this command has installed already."""

    def __init__(
        self, python: str, install_options: InstallOptions, follows_install: bool, progress: Progress
    ) -> None:
        self._python, self._install_options, self._progress = python, install_options, progress
        self._follows_install = follows_install
        self._applied: list[str | None] = []  # the id of each transaction
        self.unconfirmed: Repair | None = None  # the newest repair, until a start has confirmed it
        self._state: State | None = None  # while the image is locked

    @contextmanager
    def locked(self) -> Iterator[State]:
        """Keep other pinsmiths out of the image. This may be nested."""
        if self._state:
            yield self._state
            return
        with hold_image(self._python, self._progress) as held:
            self._state = held.state
            try:
                yield held.state
            finally:
                self._state = None

    def push(
        self, context: Context, index_session: IndexSession, repair: Repair, needs_a_start: bool
    ) -> None:
        """Apply a repair that was found for the image of `context`. The job will compile what it imports."""
        install_options = replace(self._install_options, verify=False, backup=True, bytecode=False)
        with self.locked() as state:
            is_first = not (self._follows_install or self._applied)
            state.stacking = Stacking.KEEP if is_first else Stacking.JOIN
            before = state.last_id
            try:
                apply_repair(context, index_session, repair, state, install_options, self._progress)
            finally:  # a signal may come just after the change
                if state.last_id != before:
                    self._applied.append(state.last_id)
                    self.unconfirmed = repair if needs_a_start else None

    def take_back_unconfirmed(self) -> None:
        """Take back the repair that no start has confirmed, if there is one."""
        if self.unconfirmed is None:
            return
        with self.locked() as state:
            refuse_if_busy(state.site)
            take_back(state, self._applied[-1])
            self._applied.pop()
            self.unconfirmed = None

    def finish(self) -> None:
        """Drop the backups if the user asked for none. A repair could be taken back until now."""
        if self._applied and not self._install_options.backup:
            with self.locked() as state:
                if state.last_id == self._applied[-1]:
                    state.forget_last()
