"""The journal of one transaction, and the two things done with it: apply and restore.

Standard library only: pinsmith may live in the image, whose other packages may be half replaced.

Outgoing file number N is set aside as `files/N`. Whether that exists says whether the file still has
to come back, so restoring needs no other bookkeeping, and can itself be killed and run again.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pinsmith.image import serial
from pinsmith.text import read_text

_NAME = "journal.json"
_DRAFT = ".pinsmith-draft"


@dataclass(frozen=True)
class Replacement:
    name: str
    before: str | None = None
    after: str | None = None
    record: str | None = None  # the hash of the RECORD that was installed


@dataclass(frozen=True)
class Journal:
    """Paths are relative to the site folder, so that a copy of the environment restores itself."""

    packages: tuple[Replacement, ...] = ()
    outgoing: tuple[str, ...] = ()
    incoming: tuple[str, ...] = ()
    new_folders: tuple[str, ...] = ()
    old_folders: dict[str, int] = field(default_factory=dict)  # those that may be emptied -> their mode


def read(folder: str) -> Journal:
    path = os.path.join(folder, _NAME)
    return serial.from_json(Journal, read_text(path, limit=1 << 28), path)


def write(journal: Journal, folder: str) -> None:
    os.makedirs(os.path.join(folder, "files"))
    with open(os.path.join(folder, _NAME), "w", encoding="utf-8") as file:
        json.dump(serial.to_json(journal), file)
        file.flush()
        os.fsync(file.fileno())


def apply(journal: Journal, folder: str, site: str, staged: Mapping[str, str]) -> None:
    """`staged` says where each incoming file is now."""
    for number, path in enumerate(journal.outgoing):
        _move(_at(site, path), os.path.join(folder, "files", str(number)))
    _prune(_at(site, path) for path in journal.old_folders)
    for parent in sorted({os.path.dirname(path) for path in journal.incoming}):
        os.makedirs(_at(site, parent), exist_ok=True)
    for path in journal.incoming:
        _move(staged[path], _at(site, path))


def restore(journal: Journal, folder: str, site: str) -> None:
    outgoing = set(journal.outgoing)
    for path in journal.incoming:
        for leftover in (path + _DRAFT, *([] if path in outgoing else [path])):
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                os.unlink(_at(site, leftover))
    for compiled in bytecode_of(_at(site, path) for path in journal.incoming if path not in outgoing):
        os.unlink(compiled)
    new = [_at(site, path) for path in journal.new_folders]
    _prune([*new, *(os.path.join(path, "__pycache__") for path in new)])
    for path, mode in sorted(journal.old_folders.items()):
        if not os.path.isdir(_at(site, path)):
            os.makedirs(_at(site, path))
        if os.stat(_at(site, path)).st_mode != mode:
            os.chmod(_at(site, path), mode)
    for number, path in enumerate(journal.outgoing):
        if os.path.lexists(kept := os.path.join(folder, "files", str(number))):
            _move(kept, _at(site, path))


def bytecode_of(paths: Iterable[str]) -> list[str]:
    """The compiled files of these sources. Left behind, they keep a removed package's folder importable."""
    stems: dict[str, set[str]] = {}
    for path in paths:
        if path.endswith(".py"):
            parent, name = os.path.split(path)
            stems.setdefault(os.path.join(parent, "__pycache__"), set()).add(name.partition(".")[0])
    found = []
    for cache, wanted in stems.items():
        with suppress(FileNotFoundError, NotADirectoryError):
            found += [
                os.path.join(cache, name) for name in os.listdir(cache) if name.partition(".")[0] in wanted
            ]
    return found


def _at(site: str, path: str) -> str:
    return os.path.normpath(os.path.join(site, path)) if path.startswith("..") else f"{site}/{path}"


def _prune(folders: Iterable[str]) -> None:
    for folder in sorted(folders, key=len, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def _move(source: str, destination: str) -> None:
    """The destination appears whole or not at all, across file systems too."""
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with suppress(FileNotFoundError):
            os.unlink(destination + _DRAFT)
        shutil.copy2(source, destination + _DRAFT, follow_symlinks=False)
        os.replace(destination + _DRAFT, destination)
        os.unlink(source)
