"""Load the images to compare: snapshots, lists, locks, folders of snapshots, and live interpreters."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from glob import escape, glob

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.commands.diff.compare import Group, compare
from pinsmith.image import saved
from pinsmith.image.snapshot import Snapshot
from pinsmith.lock import pylock
from pinsmith.lock.model import Lock
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from pinsmith.session.probing import read_saved


def run(options: Options, given: Sequence[str]) -> list[Group]:
    """Load and compare the images. A single one is compared with `--python`, `--from` or the live image."""
    paths = []
    for argument in given:
        paths += _image_paths(argument)
    from_flags = [path for path in (options.source, options.python) if path]
    is_folder_of_one = len(paths) == 1 and paths != list(given)
    if is_folder_of_one and not from_flags:
        raise BadInput(f"{given[0]} holds only one snapshot", "Check that every node wrote its own.")
    paths += from_flags

    # All images get one Goal. With its own recorded choices, each would be judged in another way.
    options = replace(options, source=None, python=None, forget=True)
    base = load_context(replace(options, source="empty")).case
    images = []
    for path in paths:
        images.append((path, replace(base, snapshot=_load(path, options, base.snapshot))))
    if len(images) == 1:
        live = load_context(options).case
        images.append((live.snapshot.python.executable or "", replace(live, goal=base.goal)))
    return compare(images)


def _is_live(path: str) -> bool:
    """Whether this is an interpreter, or an environment's folder."""
    if re.fullmatch(r"(python|pypy)[\d.]*t?(\.exe)?", os.path.basename(path)):
        return True
    return os.path.exists(os.path.join(path, "bin", "python"))


def _image_paths(argument: str) -> list[str]:
    """The snapshots in a folder, or else the argument itself."""
    if not os.path.isdir(argument) or _is_live(argument):
        return [argument]
    snapshots = sorted(glob(os.path.join(escape(argument), "*.json")))
    if not snapshots:
        hint = advice("Save some with: ", Command("probe", ("--output", argument)))
        raise BadInput(f"{argument} holds no snapshots", hint)
    return snapshots


def _load(path: str, options: Options, stated: Snapshot) -> Snapshot:
    if _is_live(path):
        return load_context(replace(options, python=path)).snapshot
    return _with_stated_facts(_read_file(path, options), stated)


def _read_file(path: str, options: Options) -> Snapshot:
    if path != "empty" and os.path.isfile(path):
        text = read_text(path)
        if pylock.is_lock(text):
            return _snapshot_of(pylock.parse(text, path))
    return read_saved(path, options)


def _snapshot_of(lock: Lock) -> Snapshot:
    snapshot = saved.load("empty")
    one_python = re.fullmatch(r"==\s*(3\.\d+)\.\*", lock.python)
    if one_python:
        snapshot = saved.with_python_version(snapshot, one_python[1])
    return replace(snapshot, packages=lock.packages_for(snapshot.python), origin=lock.path)


def _with_stated_facts(snapshot: Snapshot, stated: Snapshot) -> Snapshot:
    """The flags only fill in what a file cannot tell. Overriding with them would hide real differences."""
    if stated.python.version and not snapshot.python.version:
        snapshot = saved.with_python_version(snapshot, stated.python.version)
    hardware = snapshot.hardware
    if hardware.gpus is None:
        hardware = replace(hardware, gpus=stated.hardware.gpus)
    if not hardware.driver:
        hardware = replace(hardware, driver=stated.hardware.driver)
    return replace(snapshot, hardware=hardware)
