"""A Lock from a pylock.toml (PEP 751), whichever tool wrote it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from pinsmith.base import credentials, versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise, read_text
from pinsmith.base.urls import file_name
from pinsmith.image.snapshot import Choices, Gpu, Hardware
from pinsmith.index.pins import File, Pin
from pinsmith.knowledge import profiles, toml
from pinsmith.knowledge.toml import Table
from pinsmith.lock.model import FORMAT, Lock

_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_MEMBERSHIP = re.compile(r"""["']([^"']*)["']\s+(not\s+)?in\s+(extras|dependency_groups)\b""")
_AGAIN = advice("Write it again with `", Command("lock"), "`.")


def is_lock(text: str) -> bool:
    return bool(re.search(r"""^\s*["']?lock-version["']?\s*=""", text, re.MULTILINE))


def load(path: str) -> Lock:
    return parse(read_text(path), path)


def parse(text: str, path: str) -> Lock:
    if not is_lock(text):
        raise BadInput(
            f"{path} is not a pylock.toml: it has no lock-version",
            advice("`", Command("lock"), "` writes one."),
        )
    table, folder = Table(toml.parse(text, path), path), os.path.dirname(os.path.abspath(path))
    if versions.numbers(version := table.required("lock-version"))[:1] != (1,):
        table.fail("lock-version", f"is {version}, and this pinsmith reads 1", "Upgrade pinsmith.")
    if "packages" not in table.data:
        table.fail("packages", "is missing, so the file may have been cut short", _AGAIN)
    rows, groups = list(table.rows("packages")), set(map(normalise, table.texts("default-groups")))
    lock = Lock(
        path,
        tuple(_pin(row, folder) for row in rows),
        tuple(_plain(row.text("marker"), groups) for row in rows),
        table.range("requires-python"),
        table.texts("environments"),
    )
    own = table.table("tool").table("pinsmith")
    return _with_own(lock, own, folder) if own.data else lock


def _plain(marker: str, groups: set[str]) -> str:
    """With the default groups and no extras chosen. `packaging` knows these two names only from 25."""

    def settled(match: re.Match[str]) -> str:
        is_member = match[3] != "extras" and normalise(match[1]) in groups
        return "os_name != ''" if is_member != bool(match[2]) else "os_name == ''"

    return _MEMBERSHIP.sub(settled, marker)


def _pin(row: Table, folder: str) -> Pin:
    pin = Pin(_name(row, "name", row.required("name")), _version(row, "version"))
    kind = next((key for key in ("vcs", "archive", "directory") if key in row.data), None)
    if kind is None:
        wheels = tuple(_file(each, folder) for each in row.rows("wheels"))
        sdist = _file(row.table("sdist"), folder) if "sdist" in row.data else None
        if not wheels and not sdist:
            row.fail("wheels", f"{pin.name} has no wheels and no other source", _AGAIN)
        if not pin.version:
            stated = "".join(file_name(wheels[0].url).split("-")[1:2]) if wheels else ""
            pin = replace(pin, version=stated if versions.version(stated) else row.required("version"))
        return replace(pin, wheels=wheels, sdist=sdist)
    source = row.table(kind)
    url = _address(source, folder)
    if kind == "vcs":
        url = f"{source.choice('type', ['git'], 'git')}+{url}@{_word(source, 'commit-id')}"
    if source.text("subdirectory"):
        url += f"#subdirectory={_word(source, 'subdirectory')}"
    pin = replace(pin, url=url, editable=source.flag("editable"))
    if kind != "archive":
        return pin
    file = _file(source, folder)
    return replace(pin, wheels=(file,)) if file_name(url).endswith(".whl") else replace(pin, sdist=file)


def _file(table: Table, folder: str) -> File:
    return File(_address(table, folder), _sha256(table.table("hashes")), table.get("size", int, 0) or None)


def _sha256(table: Table) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest := table.text("sha256").lower()):
        table.fail("sha256", "is missing, or is not 64 hexadecimal digits", _AGAIN)
    return digest


def _address(table: Table, folder: str) -> str:
    if path := table.text("path"):
        return Path(os.path.normpath(os.path.join(folder, path))).as_uri()
    if not re.match(r"(https?|file|ssh|git)://[^\[\]]*$|https?://\[[\da-f:]+\]", url := _word(table, "url")):
        table.fail("url", f"{url!r} is not a URL")
    # Only an install needs the token, so a variable that is not set stays in the URL until then.
    return credentials.expand(url)


def _word(table: Table, key: str) -> str:
    """It will be one word in a requirements file."""
    value = table.required(key).replace(" ", "%20")
    return value if value.isprintable() else table.fail(key, "holds a control character")


def _name(table: Table, key: str, name: str) -> str:
    return normalise(name) if _NAME.fullmatch(name) else table.fail(key, f"{name!r} is not a package's name")


def _version(table: Table, key: str) -> str:
    if (text := table.text(key).strip()) and versions.version(text) is None:
        table.fail(key, f"{text!r} is not a version")
    return text


def _with_own(lock: Lock, own: Table, folder: str) -> Lock:
    own.check_format(FORMAT, _AGAIN)

    def names(table: Table, key: str) -> tuple[str, ...]:
        return tuple(_name(table, key, name) for name in table.texts(key))

    profile = own.text("profile")
    profile = os.path.normpath(os.path.join(folder, profile)) if profiles.is_path(profile) else profile
    order, supplied, labels, machine = map(own.table, ("order", "supplied", "builds", "hardware"))
    gpu = Gpu(machine.text("gpu"), machine.text("capability") or None)
    return replace(
        lock,
        choices=Choices(
            profile or None,
            own.requirements("requirements"),
            own.requirements("override"),
            names(own, "omit"),
            own.texts("ignore"),
        ),
        env=own.table("env").variables(),
        hardware=Hardware((gpu,) if gpu.name else None, machine.text("driver") or None),
        supplied={_name(supplied, name, name): supplied.text(name) for name in supplied.data},
        builds={normalise(name): labels.text(name) for name in labels.data},
        remove=names(own, "remove"),
        first=names(order, "first"),
        last=names(order, "last"),
        unisolated=names(order, "no-build-isolation"),
        built={
            normalise(n): File(_word(row, "name"), _sha256(row)) for n, row in own.table("built").tables()
        },
    )
