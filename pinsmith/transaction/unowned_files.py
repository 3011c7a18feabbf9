"""Files that are where a new package wants to write, and that no installed package owns."""

from __future__ import annotations

import csv
import os
import shutil
from collections.abc import Callable, Collection, Mapping

from pinsmith.base.text import listed
from pinsmith.image import records
from pinsmith.transaction import filesystem, journal, moves
from pinsmith.transaction.journal import OWN_FILES
from pinsmith.transaction.record_check import infos_in


def spare(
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
            copy = moves.saved_name(journal.relative(path, site), site)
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
