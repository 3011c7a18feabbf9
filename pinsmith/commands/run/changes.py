"""The changes that one `run --fix` makes to the image.

Each is a finished transaction, so no journal is open and no mutex is held while the job runs. They are
joined: one `pinsmith undo` takes back all of them, with the install that came first.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pinsmith.base.errors import OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.commands.run.marks import why_image_is_busy
from pinsmith.index.uv import Uv
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.session.apply import apply
from pinsmith.session.context import Context, probe_again
from pinsmith.session.holding import hold_image
from pinsmith.session.options import InstallOptions
from pinsmith.transaction import recovery
from pinsmith.transaction.state import Stacking, State


class Changes:
    """A stack of repairs on one image. `follows_install` says that this command has installed already."""

    def __init__(
        self, python: str, install_options: InstallOptions, follows_install: bool, progress: Progress
    ) -> None:
        self._python, self._install_options, self._progress = python, install_options, progress
        self._follows_install = follows_install
        self._applied: list[tuple[str | None, Plan, Fix]] = []  # with the id of each transaction
        self._state: State | None = None  # while the image is locked

    @property
    def repairs(self) -> list[tuple[Plan, Fix]]:
        """The repairs that are in the image, oldest first."""
        return [(plan, fix) for _, plan, fix in self._applied]

    @property
    def variables(self) -> dict[str, str | None]:
        """The variables that those repairs set."""
        return dict(pair for _, fix in self.repairs for pair in fix.env)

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

    def push(self, context: Context, plan: Plan, fix: Fix, uv: Uv) -> None:
        """Apply a plan that was made for the image of `context`. The job's next start verifies it."""
        choices = context.snapshot.choices
        choices = replace(choices, persisted_env=choices.persisted_env | dict(fix.env))
        install_options = replace(self._install_options, verify=False, backup=True)
        with self.locked() as state:
            _refuse_if_busy(state)
            if probe_again(context).packages != context.snapshot.packages:
                raise OperationFailed("something else changed the image's packages", "Run it again.")
            is_first = not (self._follows_install or self._applied)
            state.stacking = Stacking.KEEP if is_first else Stacking.JOIN
            apply(context, plan, uv, state, install_options, choices, self._progress)
            self._applied.append((state.last_id, plan, fix))

    def pop(self) -> None:
        """Take back the newest repair."""
        with self.locked() as state:
            _refuse_if_busy(state)
            if state.last_id != self._applied[-1][0]:
                raise OperationFailed("another install changed the image", "Run it again.")
            state.reopen()
            recovery.roll_back(state)
            self._applied.pop()

    def finish(self) -> None:
        """Drop the backups if the user asked for none. The search needed them until now."""
        if self._applied and not self._install_options.backup:
            with self.locked() as state:
                if state.last_id == self._applied[-1][0]:
                    state.forget_last()


def _refuse_if_busy(state: State) -> None:
    reason = why_image_is_busy(state.site)
    if reason:
        raise OperationFailed(reason, "Run it again when that job has ended.")
