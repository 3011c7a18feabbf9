"""The journal of one transaction: what it takes out of the image, and what it puts in.

Standard library only: pinsmith may live in the image, whose other packages may be half replaced.

A journal's folder holds:

    journal.json    the Journal
    files/N         outgoing file number N, from when it is set aside until it is put back
    records/NAME    the RECORD of the new package NAME, whenever that package is not in the image

So the folder itself says how far the work got. Restoring needs no other bookkeeping, and can be killed
and run again.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from pinsmith.base.text import normalise, read_text
from pinsmith.image import snapshot
from pinsmith.image.collector import CHOICES, JOURNAL, STATE
from pinsmith.transaction import filesystem
from pinsmith.transaction.filesystem import is_bytecode, is_file

SAVED = os.path.join(STATE, "saved")  # for files that were in the way, and that no package owns
VARIABLES = "pinsmith-env.pth"
OWN_FILES = (CHOICES, VARIABLES)


@dataclass(frozen=True)
class Replacement:
    """One package that the transaction adds, removes or replaces."""

    name: str
    before: str | None = None
    after: str | None = None
    record: str | None = None  # the fingerprint of the RECORD that was installed


@dataclass(frozen=True)
class Journal:
    """Paths are relative to the site folder, so that a copy of the environment restores itself."""

    packages: tuple[Replacement, ...] = ()
    outgoing: tuple[str, ...] = ()
    incoming: tuple[str, ...] = ()
    new_folders: tuple[str, ...] = ()
    old_folders: dict[str, int] = field(default_factory=dict)  # those that may be emptied -> their mode
    # The rest is optional in format 1. `later_work` works out what it can without it.
    folder_owners: dict[str, tuple[int, ...]] = field(default_factory=dict)  # old folder -> uid and gid
    digests: dict[str, str] = field(default_factory=dict)  # incoming file -> its hash, as in a RECORD
    claims: dict[str, tuple[int, ...]] = field(default_factory=dict)  # .dist-info -> its outgoing files
    installed: dict[str, tuple[str, ...]] | None = None  # site folder -> the .dist-infos that it had before
    joins_previous: bool = False  # one `undo` takes back this transaction and the one before it


@dataclass(frozen=True)
class StoredJournal:
    """A Journal, with the folder that holds it and the image that it is about."""

    journal: Journal
    folder: str
    site: str

    def in_image(self, path: str) -> str:
        """The absolute form of one of the journal's paths."""
        if path.startswith("."):
            return os.path.normpath(os.path.join(self.site, path))
        return f"{self.site}/{path}"  # nearly all are like this, and there can be 100,000

    def backup_of(self, path: str) -> str:
        """Where an outgoing file is set aside."""
        return f"{self.folder}/files/{self._numbers[path]}"

    def is_outgoing(self, path: str) -> bool:
        """Whether a file was at this path before the transaction."""
        return path in self._numbers

    def is_set_aside(self, path: str) -> bool:
        """Whether this is an outgoing file that still has to come back."""
        return path in self._numbers and os.path.lexists(self.backup_of(path))

    def parked_record(self, name: str) -> str:
        """Where a new package's RECORD waits while the package is not in the image."""
        return os.path.join(self.folder, "records", name)

    @cached_property
    def new_records(self) -> dict[str, str]:
        """The RECORD of each new package -> the package's name."""
        names = {package.name for package in self.journal.packages}
        records = {}
        for path in self.journal.incoming:
            info, _, file = path.partition("/")
            if file == "RECORD" and info.endswith(".dist-info") and name_of(info) in names:
                records[path] = name_of(info)
        return records

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {path: number for number, path in enumerate(self.journal.outgoing)}


def name_of(info: str) -> str:
    """The package that a .dist-info or .egg-info is named after."""
    stem = os.path.splitext(os.path.basename(info))[0]
    return normalise(stem.partition("-")[0])


def relative(path: str, site: str) -> str:
    """An absolute path as a journal spells it."""
    if path.startswith(site + os.sep):
        return path[len(site) + 1 :]
    return os.path.relpath(path, site)


def read(folder: str) -> Journal:
    """Read the journal that is in a folder."""
    path = os.path.join(folder, JOURNAL)
    return snapshot.from_json(Journal, read_text(path, limit=1 << 28), path)


def write(journal: Journal, folder: str) -> None:
    """Write a journal into an empty folder, and wait until it is on the disk."""
    filesystem.make_folder(os.path.join(folder, "files"))
    filesystem.make_folder(os.path.join(folder, "records"))
    path = os.path.join(folder, JOURNAL)
    with open(path, "w", encoding="utf-8") as file:
        json.dump(snapshot.to_json(journal), file)
        file.flush()
        os.fsync(file.fileno())
    filesystem.give_to_owner_of(path, folder)


# Carry out a journal, and take it back. Standard library only.
#
# A package's metadata leaves first and arrives last. So after a kill, pip never takes half a package for
# a whole one.


def _metadata_last(paths: Iterable[str]) -> list[str]:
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


def carry_out(stored: StoredJournal, staged: Mapping[str, str]) -> None:
    """Set the old files aside, and move the new ones in. `staged` says where each new file is."""
    journal = stored.journal
    set_aside(stored, journal.outgoing)
    filesystem.prune(map(stored.in_image, journal.old_folders), stored.folder)
    _make_folders(stored, journal.incoming)
    for path in _metadata_last(journal.incoming):
        _move(staged[path], stored.in_image(path))


def set_aside(stored: StoredJournal, paths: Iterable[str]) -> None:
    """Move these outgoing files from the image into the journal's folder."""
    for path in reversed(_metadata_last(paths)):
        _move(stored.in_image(path), stored.backup_of(path))


def take_out(stored: StoredJournal, paths: Collection[str]) -> None:
    """Remove these incoming files from the image, with their bytecode."""
    can_park = os.path.isdir(os.path.dirname(stored.parked_record("any")))
    for path in reversed(_metadata_last(paths)):
        if can_park and path in stored.new_records:
            filesystem.move(stored.in_image(path), stored.parked_record(stored.new_records[path]))
        else:
            _remove(stored.in_image(path))
    for compiled in filesystem.bytecode_of(map(stored.in_image, paths)):
        _remove(compiled)


def save_files(stored: StoredJournal, paths: Iterable[str]) -> list[str]:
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
    for path in _metadata_last(paths):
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
