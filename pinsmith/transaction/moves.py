"""Carry out a journal, and take it back. Standard library only.

A package's metadata leaves first and arrives last. So after a kill, pip never takes half a package for
a whole one.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from pinsmith.transaction import filesystem
from pinsmith.transaction.filesystem import is_bytecode, is_file
from pinsmith.transaction.journal import SAVED, StoredJournal


def metadata_last(paths: Iterable[str]) -> list[str]:
    """The paths in the order of arrival: a package's files, then its .dist-info, then its RECORD."""

    def position(path: str) -> tuple[bool, bool, str]:
        is_metadata = ".dist-info" in path or ".egg-info" in path
        return is_metadata, is_metadata and path.endswith("/RECORD"), path

    return sorted(paths, key=position)


def park_records(stored: StoredJournal, staged: Mapping[str, str]) -> dict[str, str]:
    """Move each new RECORD into the journal's folder. Returns `staged` with their new places."""
    places = dict(staged)
    for path, name in stored.new_records.items():
        places[path] = stored.parked_record(name)
        filesystem.move(staged[path], places[path])
    return places


def apply(stored: StoredJournal, staged: Mapping[str, str]) -> None:
    """Set the old files aside, and move the new ones in. `staged` says where each new file is."""
    journal = stored.journal
    set_aside(stored, journal.outgoing)
    filesystem.prune(map(stored.in_image, journal.old_folders), stored.folder)
    _make_folders(stored, journal.incoming)
    for path in metadata_last(journal.incoming):
        _move(staged[path], stored.in_image(path))


def set_aside(stored: StoredJournal, paths: Iterable[str]) -> None:
    """Move these outgoing files from the image into the journal's folder."""
    for path in reversed(metadata_last(paths)):
        _move(stored.in_image(path), stored.backup_of(path))


def take_out(stored: StoredJournal, paths: Collection[str]) -> None:
    """Remove these incoming files from the image, with their bytecode."""
    can_park = os.path.isdir(os.path.dirname(stored.parked_record("any")))
    for path in reversed(metadata_last(paths)):
        if can_park and path in stored.new_records:
            filesystem.move(stored.in_image(path), stored.parked_record(stored.new_records[path]))
        else:
            _remove(stored.in_image(path))
    for compiled in filesystem.bytecode_of(map(stored.in_image, paths)):
        _remove(compiled)


def save(stored: StoredJournal, paths: Iterable[str]) -> list[str]:
    """Move these files to a folder that pinsmith never empties. Returns their new paths."""
    copies = []
    for path in paths:
        copy = saved_name(path, stored.site)
        filesystem.make_folder(os.path.dirname(copy))
        filesystem.move(stored.in_image(path), copy)
        copies.append(copy)
    return copies


def saved_name(path: str, site: str) -> str:
    """An unused place for a file that was in the way. `path` is as a journal spells it."""
    inside = [part for part in path.split(os.sep) if part != ".."]
    return filesystem.unused_name(os.path.join(site, SAVED, *inside))


def put_back(stored: StoredJournal, paths: Collection[str]) -> None:
    """Remove the folders that are no longer needed, and move these outgoing files back into the image."""
    journal = stored.journal
    for path in (*journal.incoming, *journal.outgoing):
        with suppress(OSError):
            os.unlink(stored.in_image(path) + filesystem.DRAFT)
    filesystem.prune(map(stored.in_image, (*journal.new_folders, *journal.old_folders)), stored.folder)
    _make_folders(stored, paths)
    for path in metadata_last(paths):
        _move(stored.backup_of(path), stored.in_image(path))


def _make_folders(stored: StoredJournal, files: Iterable[str]) -> None:
    """Make the folders for these files. One that was there before gets its mode and its owner again."""
    journal = stored.journal
    missing = {path for path in journal.old_folders if not os.path.isdir(stored.in_image(path))}
    for folder in sorted({os.path.dirname(path) for path in files}):
        try:
            filesystem.make_folder(stored.in_image(folder))
        except PermissionError:
            if os.path.basename(folder) != filesystem.BYTECODE:
                raise
    for path in sorted(missing):
        folder = stored.in_image(path)
        if os.path.isdir(folder):
            os.chmod(folder, journal.old_folders[path])
            if path in journal.folder_owners:
                filesystem.give_to(folder, *journal.folder_owners[path])


def _move(source: str, destination: str) -> None:
    """Bytecode may be another user's, or may have gone meanwhile. Python does without it."""
    try:
        filesystem.move(source, destination)
    except (PermissionError, FileNotFoundError):
        if not (is_bytecode(source) or is_bytecode(destination)):
            raise


def _remove(path: str) -> None:
    try:
        if is_file(path):
            os.unlink(path)
    except PermissionError:
        if not is_bytecode(path):
            raise
