"""Apply a plan to the image's files, all or nothing.

1. `prepare` has uv install the new packages into a staging folder, and compares them with their RECORDs.
2. It works out which files leave and which arrive, and refuses if any of them cannot be moved.
3. `applied` writes that into a journal, sets the old files aside, and moves the new ones in.
4. The caller verifies the image. If that passes, the journal is kept for `undo`.
5. If anything fails, `recovery` puts the old files back. After a kill, the next command does that.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pinsmith.base.credentials import is_secret
from pinsmith.base.errors import OperationFailed, PinsmithError
from pinsmith.base.text import size
from pinsmith.image import records
from pinsmith.image.collector import CHOICES
from pinsmith.image.records import Entry
from pinsmith.image.snapshot import Choices, Package, to_json
from pinsmith.index.pins import Pin
from pinsmith.index.uv import Uv
from pinsmith.planner.plan import Plan, Step
from pinsmith.transaction import files, filesystem, journal, recovery, staging_area
from pinsmith.transaction.files import Departure
from pinsmith.transaction.journal import VARIABLES, Journal, Replacement, StoredJournal, relative
from pinsmith.transaction.later_work import fingerprint
from pinsmith.transaction.state import Stacking, State


@dataclass(frozen=True)
class Prepared:
    """Everything is on the image's file system, and the image is untouched."""

    journal: Journal
    staged: dict[str, str]  # incoming path, as the journal spells it -> where the file is now


def prepare(
    plan: Plan, state: State, uv: Uv, own_files: Mapping[str, str], bytecode: bool = True
) -> Prepared:
    """Stage the plan, and work out every file that it moves.

    `own_files` are pinsmith's, by path within site-packages, and come and go with the packages.
    """
    site, snapshot = state.site, plan.before
    _check_space(plan, site)
    staged_site = staging_area.stage_verified(plan, uv, os.path.join(state.new_folder(), "prefix"), bytecode)
    _write_own_files(own_files, staged_site, site)

    incoming = files.incoming(staged_site, site, snapshot.python)
    departure = files.departure(snapshot, {change.name for change in plan.changes}, incoming)
    incoming = files.spare_unowned(incoming, departure.owned, site, staged_site, uv.tell)
    for owner, overwritten in _overwritten(departure, incoming).items():
        incoming |= _fetch_again(owner, overwritten, plan, state, uv)
    outgoing = departure.files.union(filter(filesystem.is_file, incoming))
    filesystem.require_writable([*outgoing, *incoming])

    entry = _journal(plan, state, staged_site, incoming, sorted(outgoing), departure)
    _refuse_folders_in_the_way(incoming, outgoing)
    return Prepared(entry, {relative(path, site): source for path, source in incoming.items()})


@contextmanager
def applied(prepared: Prepared, state: State, keep_backup: bool) -> Iterator[None]:
    """The image is changed inside the block, which verifies it. If anything raises, it is put back."""
    stored = StoredJournal(prepared.journal, state.new_folder("journal"), state.site)
    try:
        journal.write(stored.journal, stored.folder)
        staged = journal.park_records(stored, prepared.staged)
        state.begin(stored.folder)
        journal.carry_out(stored, staged)
        yield
        _finish(stored.journal, state, keep_backup)
    except BaseException:
        recovery.roll_back(state)
        raise


def _finish(entry: Journal, state: State, keep_backup: bool) -> None:
    """Only a change of packages replaces the backup of the last one."""
    if state.stacking is not Stacking.REPLACE:
        state.commit(keep_last=True)
    elif entry.packages:
        state.commit()
        if not keep_backup:
            state.forget_last()
    elif keep_backup and journal.VARIABLES in entry.incoming:
        state.commit(keep_last=True)
    else:
        state.close()


def _journal(
    plan: Plan,
    state: State,
    staged_site: str,
    incoming: Mapping[str, str],
    outgoing: list[str],
    departure: Departure,
) -> Journal:
    site, python = state.site, plan.before.python
    roots = {*python.removable, *python.prefixes.values(), site, state.folder}
    new_folders = [folder for folder in _folders(incoming, roots) if not os.path.isdir(folder)]
    old_folders = {relative(folder, site): os.stat(folder) for folder in _folders(outgoing, roots)}
    return Journal(
        packages=tuple(_replacements(plan, staged_site)),
        outgoing=tuple(relative(path, site) for path in outgoing),
        incoming=tuple(sorted(relative(path, site) for path in incoming)),
        new_folders=tuple(relative(folder, site) for folder in new_folders),
        old_folders={path: status.st_mode for path, status in old_folders.items()},
        folder_owners={path: (status.st_uid, status.st_gid) for path, status in old_folders.items()},
        digests=_digests(plan, staged_site, incoming, site),
        claims=_claims(departure, outgoing, site),
        installed={relative(folder, site): _infos(folder) for folder in python.removable},
        joins_previous=state.stacking is Stacking.JOIN,
    )


def _replacements(plan: Plan, staged_site: str) -> Iterator[Replacement]:
    infos = staging_area.infos_in(staged_site)
    for change in plan.changes:
        info = infos.get(change.name)
        yield Replacement(change.name, change.before, change.after, info and fingerprint(staged_site, info))


def _digests(plan: Plan, staged_site: str, incoming: Mapping[str, str], site: str) -> dict[str, str]:
    verified = staging_area.verified_digests(plan, staged_site)
    digests = {}
    for path, staged in incoming.items():
        if os.path.isfile(staged) and not filesystem.is_bytecode(path):
            digests[relative(path, site)] = verified.get(staged) or records.digest_of(staged)
    return digests


def _claims(departure: Departure, outgoing: list[str], site: str) -> dict[str, tuple[int, ...]]:
    numbers = {path: number for number, path in enumerate(outgoing)}
    claims = {}
    for package, entries in (departure.leaving | departure.staying).items():
        owned = tuple(numbers[entry.path] for entry in entries if entry.path in numbers)
        claims[relative(files.info_of(package), site)] = owned
    return claims


def _infos(folder: str) -> tuple[str, ...]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return tuple(sorted(name for name in names if name.endswith((".dist-info", ".egg-info"))))


def _write_own_files(own_files: Mapping[str, str], staged_site: str, site: str) -> None:
    for path, text in own_files.items():
        draft = os.path.join(staged_site, path)
        os.makedirs(os.path.dirname(draft), exist_ok=True)
        with open(draft, "w", encoding="utf-8") as file:
            file.write(text)
        filesystem.give_to_owner_of(draft, site)


def _check_space(plan: Plan, site: str) -> None:
    """A lower bound. Running out later is harmless too, since that happens while staging."""
    free = shutil.disk_usage(site).free
    if free < plan.download_size:
        message = f"the disk is full: {site} has {size(free)} free, of the {size(plan.download_size)} needed"
        raise OperationFailed(message, "Free some space, or install elsewhere with --venv DIR.")


def _refuse_folders_in_the_way(incoming: Iterable[str], outgoing: set[str]) -> None:
    """A file cannot take the place of a folder that holds somebody's files."""
    for path in filter(os.path.isdir, incoming):
        if path not in outgoing and not outgoing.issuperset(filesystem.walk(path)):
            message = f"a new package has a file where the folder {path} is. Nothing was changed."
            raise OperationFailed(message, "Move that folder away, and run this again.")


def _folders(paths: Iterable[str], roots: set[str]) -> list[str]:
    """The folders that hold these files, up to the environment's own."""
    found: set[str] = set()
    for folder in {os.path.dirname(path) for path in paths}:
        while folder not in found and not any(filesystem.is_inside(root, folder) for root in roots):
            found.add(folder)
            folder = os.path.dirname(folder)
    return sorted(found)


def _overwritten(departure: Departure, incoming: Mapping[str, str]) -> dict[Package, list[Entry]]:
    """The shared files that would stay with the content of a package that leaves."""
    shared = [entry for entries in departure.staying.values() for entry in entries if entry.digest]
    broken = records.broken_paths(entry for entry in shared if entry.path not in incoming)
    by_owner = {}
    for owner, entries in departure.staying.items():
        own = [entry for entry in entries if entry.path in broken]
        if own:
            by_owner[owner] = own
            broken.difference_update(entry.path for entry in own)  # one owner's copy is enough
    return by_owner


def _fetch_again(
    owner: Package, overwritten: list[Entry], plan: Plan, state: State, uv: Uv
) -> dict[str, str]:
    """A departing wheel had overwritten files of one that stays, so get that one's own again."""
    step = Step("", (Pin(owner.name, owner.version, owner.url),))
    try:
        staged_site = staging_area.stage(
            [step], plan.before, uv, os.path.join(state.new_folder(), "prefix"), False
        )
    except PinsmithError as error:
        uv.tell(f"{owner} keeps another package's copy of {overwritten[0].path}: {error.message}")
        return {}
    fetched = files.incoming(staged_site, owner.location or "", plan.before.python)
    return {entry.path: fetched[entry.path] for entry in overwritten if entry.path in fetched}


def own_files_for(now: Choices, wanted: Choices) -> dict[str, str]:
    """Return the files that must be written to get from `now` to `wanted`, as path -> text."""
    files = {}
    wanted = replace(wanted, persisted_env=_storable(wanted.persisted_env, now.persisted_env))
    if wanted != now:
        files[CHOICES] = json.dumps(to_json(wanted), indent=2) + "\n"
    if wanted.persisted_env != now.persisted_env:
        files[VARIABLES] = _pth_file(wanted.persisted_env)
    return files


def _pth_file(variables: dict[str, str | None]) -> str:
    """Python runs a line of a .pth file that starts with `import`, at every start."""
    statements = ["import os"]
    for name, value in variables.items():
        if value is None:
            statements.append(f"os.environ.pop({name!a}, None)")
        else:
            statements.append(f"os.environ[{name!a}] = {value!a}")
    return "# Written by `pinsmith install --persist-env`.\n" + "; ".join(statements) + "\n"


def _storable(wanted: dict[str, str | None], stored: dict[str, str | None]) -> dict[str, str | None]:
    """Every user of the image can read these files, so no secret is added.

    One that an older release stored stays until the next --persist-env, since the job may need it.
    """
    return {
        name: value
        for name, value in wanted.items()
        if not is_secret(name, value) or stored.get(name) == value
    }
