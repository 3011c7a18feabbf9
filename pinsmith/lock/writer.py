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
    folder = os.path.dirname(os.path.abspath(lock.path))
    top = {
        "lock-version": "1.0",
        "created-by": "pinsmith",
        "requires-python": lock.python,
        "environments": lock.environments,
    }
    lines = ["# Written by `pinsmith lock`. Apply it with `pinsmith install --lock`.", *toml.pairs(top)]
    lines += [] if lock.pins else ["packages = []"]
    for name, table in _own(lock, folder).items():
        if any(toml.pairs(table)):
            lines += toml.section(f"[tool.pinsmith{name}]", table)
    for pin in lock.pins:
        lines += toml.section("[[packages]]", _package(pin, folder))
    return "\n".join(lines) + "\n"


def _own(lock: Lock, folder: str) -> dict[str, Mapping[str, Any]]:
    choices, gpu = lock.choices or Choices(), next(iter(lock.hardware.gpus or ()), None)
    profile = choices.profile
    if profile and profiles.is_path(profile):
        profile = os.path.join(os.curdir, os.path.relpath(profile, folder))
    return {
        "": {
            "format": FORMAT,
            "profile": profile,
            "requirements": choices.requirements or None,
            "override": choices.overrides or None,
            "omit": choices.omits or None,
            "ignore": choices.ignores or None,
            "remove": lock.remove or None,
        },
        ".env": toml.variables(lock.env),
        ".hardware": {
            "gpu": gpu and gpu.name,
            "capability": gpu and gpu.capability,
            "driver": lock.hardware.driver,
        },
        ".order": {
            "first": lock.first or None,
            "last": lock.last or None,
            "no-build-isolation": lock.unisolated or None,
        },
        ".builds": lock.builds,
        ".supplied": lock.supplied,
        ".built": {name: {"name": file.url, "sha256": file.sha256} for name, file in lock.built.items()},
    }


def _package(pin: Pin, folder: str) -> dict[str, Any]:
    row: dict[str, Any] = {"name": pin.name, "version": pin.version or None}
    if pin.url is None:
        sdist = pin.sdist and _file(pin.sdist, folder)
        return row | {
            "index": pin.index,
            "sdist": sdist,
            "wheels": [_file(each, folder) for each in pin.wheels] or None,
        }
    address, commit, subdirectory = urls.split(pin.url)
    inside = {"subdirectory": subdirectory or None}
    if urls.is_git(pin.url):
        return row | {
            "vcs": {"type": "git", "url": address.removeprefix("git+"), "commit-id": commit, **inside}
        }
    if pin.file:
        return row | {"archive": _file(pin.file, folder) | inside}
    # The standard forbids a version here, since the folder's content can change.
    path = _relative(address, folder) or local_path(address)
    return {"name": pin.name, "directory": {"path": path, "editable": pin.editable, **inside}}


def _file(file: File, folder: str) -> dict[str, Any]:
    path = _relative(file.url, folder)
    place = {"path": path} if path else {"url": file.url.partition("#")[0]}
    return {**place, "size": file.size, "hashes": {"sha256": file.sha256}}


def _relative(url: str, folder: str) -> str | None:
    """What lies in the lock's own folder moves with it."""
    path = local_path(url)
    return os.path.relpath(path, folder) if path and os.path.commonpath([path, folder]) == folder else None
