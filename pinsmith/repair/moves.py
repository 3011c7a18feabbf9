"""The search's values: a move, a task that may give the next move, and an attempt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.diagnosis.clues import unique
from pinsmith.knowledge.rules import Fix
from pinsmith.repair.candidates import Candidate, Diagnosis
from pinsmith.repair.sizes import Size
from pinsmith.repair.trial import Trial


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
    heeds_looks: bool = True  # it skips releases whose source shows no change that matters
    stays_small: bool = True  # it skips releases that would move many packages
    lead: Version | None = None  # the release to try, once `leads` has found it

    def moves_with(self, fix: Fix) -> tuple[Move, ...]:
        """Return the moves so far, and this task's candidate, made with `fix`."""
        return (*self.moves, Move(self.candidate, fix, self.diagnosis))

    def fix_for(self, version: Version) -> Fix:
        """Return the fix that puts the candidate's package at this version."""
        return Fix(install=(f"{self.candidate.name}=={version}",))

    def turns_back(self, far: Version) -> bool:
        """Return whether an earlier move took the package the other way. Its failure would come back."""
        name = self.candidate.name
        near = self.diagnosis.installed_version(name)
        for move in self.moves:
            start = move.before.installed_version(name)
            if move.candidate.name == name and start and near and (start < near) != (near < far):
                return True
        return False

    def ends_differently(self, trial: Trial) -> bool:
        """Return whether the trial ended in another way than the failure that this task is for."""
        return trial.run.signature != self.diagnosis.run.signature


@dataclass(frozen=True)
class Attempt:
    """A trial, and the moves that it tried. It is a solution if the trial passed."""

    trial: Trial
    moves: tuple[Move, ...]
    size: Size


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
