"""Put the last transaction back, unless that would harm later work. Standard library only."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import Unfit
from pinsmith.base.text import listed
from pinsmith.transaction import dependants, filesystem, recovery
from pinsmith.transaction.later_work import LaterWork, fingerprint
from pinsmith.transaction.recovery import Restored
from pinsmith.transaction.state import State


def undo(state: State, recovered: Restored | None = None) -> Restored | None:
    """Undo the last command that changed the image. Returns None if there is nothing to undo.

    `recovered` is an unfinished transaction that was just rolled back; it counts as the last one.
    `run --fix` makes several transactions, which are undone together.
    """
    restored = recovered or _undo_one(state)
    while restored and restored.joins_previous:
        earlier = _undo_one(state)
        if earlier is None:
            break
        restored = _combined(earlier, restored)
    return restored


def _combined(earlier: Restored, later: Restored) -> Restored:
    packages = {package.name: package for package in earlier.packages}
    for package in later.packages:
        first = packages.get(package.name, package)
        packages[package.name] = replace(package, before=first.before)
    return Restored(tuple(packages.values()), later.notes + earlier.notes, earlier.joins_previous)


def _undo_one(state: State) -> Restored | None:
    if not state.has_last:
        return None
    later = recovery.look_at(state.last, state)
    stored = later.stored
    for objection in _objections(later, state):
        raise Unfit(
            f"cannot undo: {objection}",
            advice("Run `", Command("install"), "` to repair the image from where it is now."),
        )
    paths = [stored.in_image(path) for path in (*stored.journal.incoming, *stored.journal.outgoing)]
    filesystem.require_writable([*paths, state.open, *map(stored.backup_of, stored.journal.outgoing[:1])])
    state.reopen()
    return recovery.roll_back(state, later)


def _objections(later: LaterWork, state: State) -> Iterator[str]:
    stored = later.stored
    changed = {*later.taken_over, *_with_another_record(later), *later.owners_of(later.edited)}
    if changed:
        yield f"{listed(sorted(changed), 20)} changed after pinsmith's last install"
    for path, newcomer in later.newcomers_files.items():
        if (
            stored.is_set_aside(path)
            and not filesystem.is_bytecode(path)
            and _differs_from_backup(later, path)
        ):
            yield f"{newcomer}, which was installed later, has its own {path}, and that would be replaced"
    yield from dependants.needing_the_new(later, state.markers)
    yield from dependants.missed_by_the_old(later, state.markers)


def _with_another_record(later: LaterWork) -> Iterator[str]:
    expected = {package.name: package.record for package in later.stored.journal.packages}
    for record, name in later.stored.new_records.items():
        if fingerprint(later.stored.site, os.path.dirname(record)) != expected[name]:
            yield name


def _differs_from_backup(later: LaterWork, path: str) -> bool:
    now, before = later.stored.in_image(path), later.stored.backup_of(path)
    return os.path.isfile(now) and not (os.path.isfile(before) and filecmp.cmp(now, before, shallow=False))
