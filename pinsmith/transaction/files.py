"""Which files a plan takes out of the image, and which it puts in."""

from __future__ import annotations

import csv
import os
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.image import records
from pinsmith.image.records import Entry
from pinsmith.image.snapshot import Interpreter, Package, Snapshot
from pinsmith.transaction import filesystem, journal, ownership
from pinsmith.transaction.filesystem import bytecode_of, is_file, is_inside, walk
from pinsmith.transaction.journal import OWN_FILES
from pinsmith.transaction.staging_area import infos_in


@dataclass(frozen=True)
class Departure:
    """The files that a change touches, by the installed package that owns them."""

    leaving: dict[Package, list[Entry]]  # all the files of the packages that go
    staying: dict[Package, list[Entry]]  # those that a package which stays owns too

    @property
    def files(self) -> set[str]:
        """The files that go. One that two wheels share, as NCCL's for CUDA 12 and 13 do, stays."""
        paths = _paths(self.leaving) - _paths(self.staying)
        return paths.union(bytecode_of(paths))

    @property
    def owned(self) -> set[str]:
        """Every one of the files that has an owner."""
        return _paths(self.leaving) | _paths(self.staying)


def _prefix_of(site: str, python: Interpreter) -> str:
    """The folder that takes the scripts and data of the packages in this site folder."""
    return python.prefixes.get(site) or records.usual_prefix(site)


def info_of(package: Package) -> str:
    """The path of an installed package's .dist-info or .egg-info."""
    return os.path.join(package.location or "", package.info or "")


def incoming(staged_site: str, site: str, python: Interpreter) -> dict[str, str]:
    """Map each destination in the image to the staged file that goes there."""
    staged_prefix, prefix = records.usual_prefix(staged_site), _prefix_of(site, python)
    moves = {}
    for path in walk(staged_prefix):
        if path.startswith(staged_site + os.sep):
            moves[site + path.removeprefix(staged_site)] = path
            continue
        parts = os.path.relpath(path, staged_prefix).split(os.sep)
        if parts[0] == "lib64":  # compiled packages, where the platform keeps them apart
            moves[os.path.join(site, *parts[3:])] = path
        elif parts != [".lock"]:  # uv's own
            moves[os.path.join(prefix, *parts)] = path
    return moves


def departure(snapshot: Snapshot, names: Collection[str], arriving: Collection[str] = ()) -> Departure:
    """Find the owners of the files that leave with these packages, and of those at the `arriving` paths."""
    python = snapshot.python
    leaving, others = {}, []
    for package in (*snapshot.packages.values(), *snapshot.hidden):
        if package.location not in python.removable:
            continue  # a copy in a read-only folder stays, hidden by the new one
        if package.name in names:
            leaving[package] = _existing_files(package, python)
        else:
            others.append(package)
    touched = _paths(leaving).union(filter(is_file, arriving))
    return Departure(leaving, _claims_on(touched, others, python))


def _claims_on(paths: set[str], packages: list[Package], python: Interpreter) -> dict[Package, list[Entry]]:
    """Each of the packages that owns some of the paths, with those paths."""
    if not paths:
        return {}
    # Parsing every row of every RECORD would take seconds, so only these top-level names are read.
    tops = {location: _top_level_names(paths, location) for location in python.removable}
    claims = {}
    for package in packages:
        location = package.location or ""
        entries = ownership.files_of(info_of(package), _prefix_of(location, python), tops[location])
        claimed = [entry for entry in entries if entry.path in paths]
        if claimed:
            claims[package] = claimed
    return claims


def _top_level_names(paths: set[str], location: str) -> set[str]:
    """How the rows for these paths would start, in a RECORD in this folder."""
    inside = {path for path in paths if path.startswith(location + os.sep)}
    names = {path[len(location) + 1 :].partition(os.sep)[0] for path in inside}
    if inside != paths:
        names.add(os.pardir)
    return names


def _existing_files(package: Package, python: Interpreter) -> list[Entry]:
    location, info = package.location or "", info_of(package)
    prefix = _prefix_of(location, python)
    entries = {path: Entry(path, "") for path in (info, *walk(info))}
    for entry in ownership.files_of(info, prefix):
        # A RECORD is not trusted beyond its environment.
        if is_inside(entry.path, location) or is_inside(entry.path, prefix):
            entries[entry.path] = entry
    existing = [entry for entry in entries.values() if is_file(entry.path)]
    _refuse_linked_work(package, existing)
    return existing


def _refuse_linked_work(package: Package, entries: list[Entry]) -> None:
    """A package's folder may be a link to another disk, which is fine, or to somebody's own source code."""
    location = package.location or ""
    folders = {os.path.dirname(entry.path) for entry in entries if is_inside(entry.path, location)}
    linked = {folder for folder in folders if not is_inside(os.path.realpath(folder), location)}
    for entry in entries:
        if os.path.dirname(entry.path) in linked and not records.is_intact(entry):
            raise OperationFailed(
                f"{entry.path} leads to {os.path.realpath(entry.path)}, which is not a file of {package}",
                "Remove that link from the environment, and run this again.",
            )


def _paths(entries_by_package: dict[Package, list[Entry]]) -> set[str]:
    return {entry.path for entries in entries_by_package.values() for entry in entries}


def spare_unowned(
    incoming: Mapping[str, str],
    owned: Collection[str],
    site: str,
    staged_site: str,
    tell: Callable[[str], None],
) -> dict[str, str]:
    """Change `incoming` (destination -> staged file) so that no such file is lost.

    A script or data file stays, and the package does without its own. A module would break the package,
    so a copy of it goes into the folder of saved files.
    """
    result, left, saved = dict(incoming), [], []
    for path in _unowned(incoming, owned, site):
        if filesystem.is_inside(path, site):
            copy = journal.saved_name(journal.relative(path, site), site)
            result[copy] = _staged_copy(path, staged_site)
            saved.append(path)
        else:
            _drop_from_records(result.pop(path), staged_site)
            left.append(path)
    if left:
        tell(f"Not replacing {listed(left, 3)}, which no package owns.")
    if saved:
        folder = os.path.join(site, journal.SAVED)
        tell(f"Replacing {listed(saved, 3)}, which no package owns. A copy is kept in {folder}.")
    return result


def _unowned(incoming: Mapping[str, str], owned: Collection[str], site: str) -> list[str]:
    own = {os.path.join(site, path) for path in OWN_FILES}
    unowned = []
    for path, staged in incoming.items():
        if path in owned or path in own or filesystem.is_bytecode(path) or not filesystem.is_file(path):
            continue
        if not filesystem.is_start_of(path, staged):  # as a killed installer leaves its files
            unowned.append(path)
    return sorted(unowned)


def _staged_copy(path: str, staged_site: str) -> str:
    copy = os.path.join(staged_site, f"saved-{os.urandom(8).hex()}")
    shutil.copy2(path, copy, follow_symlinks=False)
    status = os.lstat(path)
    filesystem.give_to(copy, status.st_uid, status.st_gid)
    return copy


def _drop_from_records(staged: str, staged_site: str) -> None:
    """Otherwise the next upgrade, by any installer, would take the file for the package's."""
    for info in infos_in(staged_site).values():
        record = os.path.join(staged_site, info, "RECORD")
        with open(record, encoding="utf-8", newline="") as file:
            rows = list(filter(None, csv.reader(file)))
        others = [row for row in rows if records.locate(row[0], staged_site) != staged]
        if others != rows:
            os.unlink(record)  # it may be a hard link into uv's cache
            with open(record, "w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(others)
