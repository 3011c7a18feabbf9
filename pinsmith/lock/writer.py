"""A Lock as a pylock.toml (PEP 751)."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from pinsmith.base import urls
from pinsmith.base.urls import local_path
from pinsmith.image.snapshot import Choices
from pinsmith.index.pins import File, Pin
from pinsmith.knowledge import profiles
from pinsmith.lock.model import FORMAT, Lock
from pinsmith.output import toml


def render(lock: Lock) -> str:
    """Return the text of the lock. Local paths in it are relative to its folder where they can be."""
    folder = os.path.dirname(os.path.abspath(lock.path))
    top = {
        "lock-version": "1.0",
        "created-by": "pinsmith",
        "requires-python": lock.python,
        "environments": lock.environments,
    }
    lines = ["# Written by `pinsmith lock`. Apply it with `pinsmith install --lock`.", *toml.pairs(top)]
    if not lock.pins:
        lines.append("packages = []")
    for name, table in _tool_tables(lock, folder).items():
        if any(toml.pairs(table)):
            lines += toml.section(f"[{name}]", table)
    for pin in lock.pins:
        lines += toml.section("[[packages]]", _package(pin, folder))
    return "\n".join(lines) + "\n"


def _tool_tables(lock: Lock, folder: str) -> dict[str, Mapping[str, Any]]:
    """pinsmith's own tables, by name. A key whose value is None is not written."""
    choices = lock.choices or Choices()
    profile = choices.profile
    if profile and profiles.is_path(profile):
        profile = os.path.join(os.curdir, os.path.relpath(profile, folder))
    lists = {
        "requirements": choices.requirements,
        "override": choices.overrides,
        "omit": choices.omits,
        "ignore": choices.ignores,
        "remove": lock.remove,
    }
    hardware = {}
    if lock.hardware.gpus:
        gpu = lock.hardware.gpus[0]
        hardware = {"gpu": gpu.name, "capability": gpu.capability}
    order = {"first": lock.first, "last": lock.last, "no-build-isolation": lock.unisolated}
    built = {name: {"name": file.url, "sha256": file.sha256} for name, file in lock.built.items()}
    return {
        "tool.pinsmith": {"format": FORMAT, "profile": profile, **_without_empty(lists)},
        "tool.pinsmith.env": toml.variables(lock.env),
        "tool.pinsmith.hardware": {**hardware, "driver": lock.hardware.driver},
        "tool.pinsmith.order": _without_empty(order),
        "tool.pinsmith.builds": lock.builds,
        "tool.pinsmith.supplied": lock.supplied,
        "tool.pinsmith.built": built,
    }


def _without_empty(lists: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {key: items for key, items in lists.items() if items}


def _package(pin: Pin, folder: str) -> dict[str, Any]:
    """One `[[packages]]` table. Its source is an index, a git commit, an archive or a folder."""
    row: dict[str, Any] = {"name": pin.name, "version": pin.version or None}
    if pin.url is None:
        row["index"] = pin.index
        if pin.sdist:
            row["sdist"] = _file(pin.sdist, folder)
        if pin.wheels:
            row["wheels"] = [_file(wheel, folder) for wheel in pin.wheels]
        return row

    address, commit, subdirectory = urls.split(pin.url)
    inside = {"subdirectory": subdirectory or None}
    if urls.is_git(pin.url):
        row["vcs"] = {"type": "git", "url": address.removeprefix("git+"), "commit-id": commit, **inside}
    elif pin.file:
        row["archive"] = _file(pin.file, folder) | inside
    else:
        del row["version"]  # the standard forbids one here, since the folder's content can change
        path = _relative(address, folder) or local_path(address)
        row["directory"] = {"path": path, "editable": pin.editable, **inside}
    return row


def _file(file: File, folder: str) -> dict[str, Any]:
    path = _relative(file.url, folder)
    place = {"path": path} if path else {"url": file.url.partition("#")[0]}
    return {**place, "size": file.size, "hashes": {"sha256": file.sha256}}


def _relative(url: str, folder: str) -> str | None:
    """The relative path of a file inside the lock's folder, so that the two can move together."""
    path = local_path(url)
    if path and os.path.commonpath([path, folder]) == folder:
        return os.path.relpath(path, folder)
    return None
