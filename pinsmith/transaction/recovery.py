"""Take a transaction back, and keep what others did since it began. Standard library only.

1. Find the packages to leave as they are: those that somebody else has installed again or removed. If a
   package that came later needs one of the new versions, all the new packages that are whole stay too.
2. Save each file that somebody edited.
3. Remove the new files, except those that a package which stays owns.
4. Put back the old files, except those whose package does not come back.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import NotRestored, PinsmithError, Unfit
from pinsmith.base.progress import may_be_slow
from pinsmith.base.text import listed
from pinsmith.transaction import filesystem, journal, later_work
from pinsmith.transaction.filesystem import is_bytecode, is_file
from pinsmith.transaction.journal import OWN_FILES, Replacement, StoredJournal, name_of
from pinsmith.transaction.later_work import LaterWork, fingerprint
from pinsmith.transaction.state import State, uninterrupted


@dataclass(frozen=True)
class Restored:
    """What taking a transaction back did."""

    packages: tuple[Replacement, ...]  # those that are as they were before
    notes: tuple[str, ...] = ()  # what was left as it is, and why
    joins_previous: bool = False  # the transaction before it belongs to the same command


@may_be_slow("Putting the old files back")
def roll_back(state: State, later: LaterWork | None = None) -> Restored | None:
    """Restore what an unfinished transaction changed. Returns None if there is none."""
    if not state.has_open:
        return None
    with uninterrupted():
        try:
            later = later or look_at(state.open, state)
            restored = _restore(later, state)
            state.close()
        except (OSError, PinsmithError) as error:
            cause = error.message if isinstance(error, PinsmithError) else error
            hint = advice(
                "Fix that, then run `", Command("undo"), f"`. The old files are safe in {state.open}."
            )
            raise NotRestored(f"the image could not be restored yet: {cause}", hint) from None
    return restored


def look_at(folder: str, state: State) -> LaterWork:
    """Read the journal in a folder, to compare the image with it."""
    return LaterWork(StoredJournal(journal.read(folder), folder, state.site), state.prefix)


def _restore(later: LaterWork, state: State) -> Restored:
    stored = later.stored

    # 1. What stays as it is. Everything is decided before the first file moves.
    reasons_to_keep = list(later_work.needing_the_new(later, state.markers))
    kept = _whole_new_packages(later) if reasons_to_keep else {}
    staying = later.taken_over | kept.keys()
    protected = later.newcomers_files.keys() & later.placed
    for files in kept.values():
        protected.update(files, OWN_FILES)
    edited = later.edited - protected
    obsolete = _obsolete_files(later, staying)
    # A kill can leave old files in place, of a package that will not come back.
    unmoved = obsolete - later.placed - later.newcomers_files.keys()
    leftovers = [path for path in unmoved if is_file(stored.in_image(path))]

    # 2 to 4.
    saved = journal.save_files(stored, sorted(edited))
    journal.take_out(stored, later.placed - protected - edited)
    journal.set_aside(stored, leftovers)
    returning = set(stored.journal.outgoing) - protected - obsolete
    journal.put_back(stored, list(filter(stored.is_set_aside, returning)))

    packages = tuple(package for package in stored.journal.packages if package.name not in staying)
    notes = tuple(_notes(later, sorted(kept), reasons_to_keep, saved))
    return Restored(packages, notes, stored.journal.joins_previous)


def _whole_new_packages(later: LaterWork) -> dict[str, list[str]]:
    """Name -> files. They were planned together, so they stay together, and so do the plan's removals."""
    stored = later.stored
    whole = {
        name: later.files_of(os.path.dirname(record))
        for record, name in stored.new_records.items()
        if later.is_whole(record)
    }
    if whole:
        whole |= {package.name: [] for package in stored.journal.packages if package.after is None}
    return whole


def _obsolete_files(later: LaterWork, staying: set[str]) -> set[str]:
    """The outgoing files that no package would own if they came back."""
    changed = {package.name for package in later.stored.journal.packages}
    present = {package.info for package in later.installed}
    wanted, unwanted = set(), set()
    for info, files in later.old_files.items():
        name = name_of(info)
        will_be_there = name not in staying if name in changed else info in present
        if will_be_there:
            wanted.update(files)
        else:
            unwanted.update(files)
    if staying:  # it may be of the old version
        unwanted.update(filter(is_bytecode, later.stored.journal.outgoing))
    return unwanted - wanted


def _notes(later: LaterWork, kept: list[str], needs: list[str], saved: list[str]) -> Iterator[str]:
    if later.taken_over:
        yield f"Left as another installer changed it since: {listed(sorted(later.taken_over))}."
    if kept:
        yield f"Kept the new {listed(kept)}, because {needs[0]}."
    elif needs:
        yield f"{needs[0]}, which was not fully installed. The next install repairs that."
    if saved:
        yield f"Files that had been edited were saved: {listed(saved, 3)}."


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
    later = look_at(state.last, state)
    stored = later.stored
    with may_be_slow("Comparing the image with the last change"):
        objection = next(_objections(later, state), None)
    if objection:
        raise Unfit(
            f"cannot undo: {objection}",
            advice("Run `", Command("install"), "` to repair the image from where it is now."),
        )
    paths = [stored.in_image(path) for path in (*stored.journal.incoming, *stored.journal.outgoing)]
    filesystem.require_writable([*paths, state.open, *map(stored.backup_of, stored.journal.outgoing[:1])])
    state.reopen()
    return roll_back(state, later)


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
    yield from later_work.needing_the_new(later, state.markers)
    yield from later_work.missed_by_the_old(later, state.markers)


def _with_another_record(later: LaterWork) -> Iterator[str]:
    expected = {package.name: package.record for package in later.stored.journal.packages}
    for record, name in later.stored.new_records.items():
        if fingerprint(later.stored.site, os.path.dirname(record)) != expected[name]:
            yield name


def _differs_from_backup(later: LaterWork, path: str) -> bool:
    now, before = later.stored.in_image(path), later.stored.backup_of(path)
    return os.path.isfile(now) and not (os.path.isfile(before) and filecmp.cmp(now, before, shallow=False))
