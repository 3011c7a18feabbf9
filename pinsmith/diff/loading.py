"""Load the images to compare: snapshots, lists, locks, folders of snapshots, and live interpreters."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from glob import escape, glob

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.checks.case import Case
from pinsmith.diff.compare import Group, compare
from pinsmith.image import saved
from pinsmith.image.snapshot import Snapshot
from pinsmith.lock import reader
from pinsmith.session.context import load_context
from pinsmith.session.options import Options


def run(options: Options, given: Sequence[str]) -> list[Group]:
    """One image is compared with the live one, or with the one that --python or --from names."""
    paths = [path for each in given for path in _within(each)]
    if len(paths) == 1 and paths != list(given) and not (options.python or options.source):
        raise BadInput(f"{given[0]} holds only one snapshot", "Check that every node wrote its own.")
    paths += filter(None, [options.source, options.python])
    # One goal for all: what an image remembers of its last install would judge each by another measure.
    options = replace(options, source=None, python=None, forget=True)
    base = load_context(replace(options, source="empty")).case
    images = [(path, _case(path, options, base)) for path in paths]
    if len(images) == 1:
        live = load_context(options).case
        images.append((live.snapshot.python.executable or "", replace(live, goal=base.goal)))
    return compare(images)


def _is_live(path: str) -> bool:
    is_program = re.fullmatch(r"(python|pypy)[\d.]*t?(\.exe)?", os.path.basename(path))
    return bool(is_program) or os.path.exists(os.path.join(path, "bin", "python"))


def _within(path: str) -> Iterator[str]:
    if not os.path.isdir(path) or _is_live(path):
        yield path
    elif found := sorted(glob(os.path.join(escape(path), "*.json"))):
        yield from found
    else:
        raise BadInput(
            f"{path} holds no snapshots", advice("Save some with: ", Command("probe", ("--output", path)))
        )


def _case(path: str, options: Options, base: Case) -> Case:
    if _is_live(path):
        return replace(base, snapshot=load_context(replace(options, python=path)).snapshot)
    is_lock = path != "empty" and os.path.isfile(path) and reader.is_lock(read_text(path))
    snapshot = _locked(path) if is_lock else saved.load(path)
    # The flags fill in what a file cannot tell; overriding with them would hide real differences.
    stated, hardware = base.snapshot, snapshot.hardware
    if stated.python.version and not snapshot.python.version:
        snapshot = saved.with_python_version(snapshot, stated.python.version)
    gpus = stated.hardware.gpus if hardware.gpus is None else hardware.gpus
    hardware = replace(hardware, gpus=gpus, driver=hardware.driver or stated.hardware.driver)
    return replace(base, snapshot=replace(snapshot, hardware=hardware))


def _locked(path: str) -> Snapshot:
    lock, snapshot = reader.load(path), saved.load("empty")
    if exact := re.fullmatch(r"==\s*(3\.\d+)\.\*", lock.python):
        snapshot = saved.with_python_version(snapshot, exact[1])
    return replace(snapshot, packages=lock.packages_for(snapshot.python), origin=path)
