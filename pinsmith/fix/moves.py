"""The search's values: a move, a task that may give the next move, and an attempt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.explain.clues import unique
from pinsmith.fix.candidates import Candidate, Diagnosis
from pinsmith.fix.sandbox import Trial
from pinsmith.knowledge.rules import Fix

_SIZE_OF_ADDED = 1
_SIZE_OF_MOVED = 3  # moving or removing a package risks more than adding one
_LARGEST_SMALL = 3 * _SIZE_OF_MOVED


@dataclass(frozen=True)
class Move:
    """One change, and the failure that it was made for."""

    candidate: Candidate
    fix: Fix
    before: Diagnosis


@dataclass(frozen=True)
class Task:
    """A candidate that waits in the queue."""

    cost: float
    moves: tuple[Move, ...]  # those that led to the diagnosis
    diagnosis: Diagnosis
    candidate: Candidate
    was_put_off: bool = False  # for being heavy or unlikely; that happens only once
    is_retry: bool = False  # its far end gave another failure
    keeps_bounds: bool = True  # it stays within what the other installed packages accept

    def moves_with(self, fix: Fix) -> tuple[Move, ...]:
        """Return the moves so far, and this task's candidate, made with `fix`."""
        return (*self.moves, Move(self.candidate, fix, self.diagnosis))

    def ends_differently(self, trial: Trial) -> bool:
        """Return whether the trial ended in another way than the failure that this task is for."""
        return trial.run.signature != self.diagnosis.run.signature


@dataclass(frozen=True)
class Attempt:
    """A trial, and the moves that it tried. It is a solution if the trial passed."""

    trial: Trial
    moves: tuple[Move, ...]

    @property
    def size(self) -> int:
        """How much it changes in the image."""
        size = 0
        for change in self.trial.plan.changes:
            size += _SIZE_OF_ADDED if change.before is None else _SIZE_OF_MOVED
        return size

    @property
    def is_small(self) -> bool:
        """Whether it is not worth looking for a smaller change."""
        return self.size <= _LARGEST_SMALL


def combined(moves: Sequence[Move]) -> Fix:
    """Join the moves into one fix. A later requirement on a package replaces an earlier one."""
    install: dict[str, str] = {}
    remove: list[str] = []
    reinstall: list[str] = []
    env: list[tuple[str, str | None]] = []
    for move in moves:
        for requirement in move.fix.install:
            install[versions.name_in(requirement)] = requirement
        remove += move.fix.remove
        reinstall += move.fix.reinstall
        env += move.fix.env
    for name in remove:
        install.pop(name, None)
    return Fix(tuple(install.values()), unique(remove), tuple(reinstall), tuple(env))
