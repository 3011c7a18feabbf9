"""Apply a plan, all or nothing: stage, verify, journal, set aside, move in; on any failure, restore."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pinsmith.checks.copies import DAMAGED
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.errors import OperationFailed, PinsmithError
from pinsmith.image import records
from pinsmith.image.records import Entry
from pinsmith.image.snapshot import Package
from pinsmith.installer import files, journal, staging, undo
from pinsmith.installer.journal import Journal, Replacement
from pinsmith.installer.state import State
from pinsmith.planner.plan import Pin, Plan, Step
from pinsmith.text import listed, size
from pinsmith.uv import Uv


@dataclass(frozen=True)
class Prepared:
    """Everything is on the image's file system, and the image is untouched."""

    journal: Journal
    staged: dict[str, str]  # incoming path, as the journal spells it -> where the file is now


def prepare(
    plan: Plan, state: State, uv: Uv, own_files: Mapping[str, str], bytecode: bool = True
) -> Prepared:
    """`own_files` are pinsmith's, by path within site-packages, and come and go with the packages."""
    site, snapshot = state.site, plan.before
    _check_space(plan, site)
    staged_site = _stage_whole(plan, uv, os.path.join(state.scratch(), "prefix"), bytecode)
    for path, text in own_files.items():
        os.makedirs(os.path.dirname(draft := os.path.join(staged_site, path)), exist_ok=True)
        with open(draft, "w", encoding="utf-8") as file:
            file.write(text)
    incoming = files.incoming(staged_site, site)
    infos = undo.infos_in(staged_site)

    outgoing, staying = files.departure(snapshot, {change.name for change in plan.changes}, incoming)
    for owner, shared in staying.items():
        if overwritten := [entry for entry in shared if entry.digest and not records.is_intact(entry)]:
            incoming |= _fetch_again(owner, overwritten, plan, state, uv)
    outgoing |= {path for path in incoming if files.is_file(path)}

    replacements = tuple(
        Replacement(
            change.name, change.before, change.after, undo.fingerprint(staged_site, infos.get(change.name))
        )
        for change in plan.changes
    )

    def relative(path: str) -> str:
        return (
            path.removeprefix(site + os.sep)
            if path.startswith(site + os.sep)
            else os.path.relpath(path, site)
        )

    roots = {*snapshot.python.removable, site, state.folder}
    entry = Journal(
        replacements,
        tuple(sorted(map(relative, outgoing))),
        tuple(sorted(map(relative, incoming))),
        tuple(relative(folder) for folder in _folders(incoming, roots) if not os.path.isdir(folder)),
        {relative(folder): os.stat(folder).st_mode for folder in _folders(outgoing, roots)},
    )
    return Prepared(entry, {relative(path): source for path, source in incoming.items()})


@contextmanager
def applied(prepared: Prepared, state: State, keep_backup: bool) -> Iterator[None]:
    """The image is changed inside the block, which verifies it. If anything raises, it is put back."""
    try:
        state.begin(prepared.journal)
        journal.apply(prepared.journal, state.open, state.site, prepared.staged)
        yield
        state.commit(keep_backup)
    except BaseException:
        state.roll_back()
        raise


def _stage_whole(plan: Plan, uv: Uv, prefix: str, bytecode: bool) -> str:
    """Stage, and verify against RECORD. A rename cannot change a file, so that holds in the image too.

    uv's cache shares its files with every environment made from it, so an edit in one of those, such as
    a certificate appended to certifi's bundle, damages the cache. Such packages are fetched anew.
    """
    site = staging.stage(plan.steps, plan.before, uv, prefix, bytecode)
    waived = plan.goal.ignores
    names = [pin.name for pin in plan.pins if not Finding(DAMAGED, ERROR, (pin.name,), "").is_waived(waived)]
    if damaged := _damaged(site, names):
        uv.tell(f"The cached files of {listed(damaged)} differ from their RECORD; fetching them again.")
        steps = [replace(step, pins=tuple(p for p in step.pins if p.name in damaged)) for step in plan.steps]
        fresh = replace(uv, flags=(*uv.flags, "--no-cache", "--reinstall"))
        staging.stage(steps, plan.before, fresh, prefix, bytecode)
        for name, path in _damaged(site, damaged).items():
            raise OperationFailed(
                f"the wheel of {name} does not match its own RECORD, in {os.path.relpath(path, site)}",
                f"Choose another release, or accept it with --ignore {DAMAGED}:{name}.",
            )
    return site


def _damaged(site: str, names: Iterable[str]) -> dict[str, str]:
    """Package -> one of its files that is missing or changed."""
    infos = undo.infos_in(site)
    claims = {name: records.entries(site, infos.get(name, "")) or [] for name in names}
    broken = records.broken_paths(entry for entries in claims.values() for entry in entries)
    return {name: entry.path for name, entries in claims.items() for entry in entries if entry.path in broken}


def _check_space(plan: Plan, site: str) -> None:
    """A lower bound. Running out later is harmless too, since that happens while staging."""
    free = shutil.disk_usage(site).free
    if free < plan.download_size:
        message = f"the disk is full: {site} has {size(free)} free, of the {size(plan.download_size)} needed"
        raise OperationFailed(message, "Free some space, or install elsewhere with --venv DIR.")


def _folders(paths: Iterable[str], roots: set[str]) -> list[str]:
    """The folders that hold these files, up to the environment's own."""
    found: set[str] = set()
    for folder in {os.path.dirname(path) for path in paths}:
        while folder not in found and not any(
            (root + os.sep).startswith(folder.rstrip(os.sep) + os.sep) for root in roots
        ):
            found.add(folder)
            folder = os.path.dirname(folder)
    return sorted(found)


def _fetch_again(
    owner: Package, overwritten: list[Entry], plan: Plan, state: State, uv: Uv
) -> dict[str, str]:
    """A departing wheel had overwritten files of one that stays, so get that one's own again."""
    step = Step("", (Pin(owner.name, owner.version, owner.url),))
    try:
        staged_site = staging.stage([step], plan.before, uv, os.path.join(state.scratch(), "prefix"), False)
    except PinsmithError as error:
        uv.tell(f"{owner} keeps another package's copy of {overwritten[0].path}: {error.message}")
        return {}
    fetched = files.incoming(staged_site, owner.location or "")
    return {entry.path: fetched[entry.path] for entry in overwritten if entry.path in fetched}
