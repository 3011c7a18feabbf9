"""A Lock from and to a pylock.toml (PEP 751). It reads one of any tool."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinsmith.base import credentials, urls, versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise, read_text
from pinsmith.base.urls import file_name, local_path
from pinsmith.image.snapshot import Choices, Gpu, Hardware
from pinsmith.index.pins import File, Pin, RowReader
from pinsmith.knowledge import profiles, toml
from pinsmith.knowledge.toml import Table
from pinsmith.lock.model import FORMAT, Lock
from pinsmith.output.quotes import toml_pairs, toml_section, toml_variables

_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
# A part of a marker, such as `'dev' not in dependency_groups`.
_MEMBERSHIP = re.compile(r"""["']([^"']*)["']\s+(not\s+)?in\s+(extras|dependency_groups)\b""")
_URL = re.compile(r"(https?|file|ssh|git)://[^\[\]]*$|https?://\[[\da-f:]+\]")  # brackets only for IPv6
_AGAIN = advice("Write it again with `", Command("lock"), "`.")


def is_lock(text: str) -> bool:
    """Tell a pylock.toml from any other text, without parsing it."""
    return bool(re.search(r"""^\s*["']?lock-version["']?\s*=""", text, re.MULTILINE))


def load(path: str) -> Lock:
    """Read a pylock.toml."""
    return parse(read_text(path), path)


def parse(text: str, path: str) -> Lock:
    """Parse and validate a pylock.toml. Relative paths in it start at the folder of `path`."""
    if not is_lock(text):
        hint = advice("`", Command("lock"), "` writes one.")
        raise BadInput(f"{path} is not a pylock.toml: it has no lock-version", hint)
    table = toml.root(text, path)
    version = table.required("lock-version")
    if versions.numbers(version)[:1] != (1,):
        table.fail("lock-version", f"is {version}, and this pinsmith reads 1", "Upgrade pinsmith.")
    if "packages" not in table.data:
        table.fail("packages", "is missing, so the file may have been cut short", _AGAIN)

    folder = os.path.dirname(os.path.abspath(path))
    rows = list(table.rows("packages"))
    groups = {normalise(group) for group in table.texts("default-groups")}
    lock = Lock(
        path,
        pins=tuple(_pin(row, folder) for row in rows),
        markers=tuple(_without_groups(row.text("marker"), groups) for row in rows),
        python=table.range("requires-python"),
        environments=table.texts("environments"),
    )
    tool_table = table.table("tool").table("pinsmith")
    if not tool_table.data:
        return lock
    return _with_tool_table(lock, tool_table, folder)


def _without_groups(marker: str, groups: set[str]) -> str:
    """Decide the tests on `dependency_groups` and `extras`, which `packaging` knows only from version 25.

    The default groups are chosen, and no extras. Each test becomes one that is always true or always false.
    """

    def decide(match: re.Match[str]) -> str:
        name, negated, collection = match.groups()
        holds = collection == "dependency_groups" and normalise(name) in groups
        if negated:
            holds = not holds
        return "os_name != ''" if holds else "os_name == ''"

    return _MEMBERSHIP.sub(decide, marker)


class _CheckingReader(RowReader):
    """A lock is a user's file, so each of its values is checked."""

    def file(self, table: Table) -> File:
        """Read a wheel or a source archive, which must have a hash."""
        return File(self.address(table), _sha256(table.table("hashes")), table.get("size", int, 0) or None)

    def address(self, table: Table) -> str:
        """Read the `path` of a table as a `file:` URL, or else its `url`."""
        path = table.text("path")
        if path:
            return Path(os.path.normpath(os.path.join(self.folder, path))).as_uri()
        url = _word(table, "url")
        if not _URL.match(url):
            table.fail("url", f"{url!r} is not a URL")
        # Only an install needs the token, so a variable that is not set stays in the URL until then.
        return credentials.expand(url)

    def word(self, table: Table, key: str) -> str:
        """Read a value that becomes part of a URL."""
        return _word(table, key)


def _pin(row: Table, folder: str) -> Pin:
    pin = Pin(_name(row, "name", row.required("name")), _version(row))
    pin = _CheckingReader(folder).with_source(pin, row)
    if pin.url:
        return pin
    if not pin.files:
        row.fail("wheels", f"{pin.name} has no wheels and no other source", _AGAIN)
    version = pin.version
    if not version and pin.wheels:
        version = _version_in_name(pin.wheels[0])
    if not version:
        version = row.required("version")
    return replace(pin, version=version)


def _version_in_name(wheel: File) -> str:
    parts = file_name(wheel.url).split("-")
    if len(parts) > 1 and versions.version(parts[1]):
        return parts[1]
    return ""


def _sha256(table: Table) -> str:
    digest = table.text("sha256").lower()
    if not re.fullmatch("[0-9a-f]{64}", digest):
        table.fail("sha256", "is missing, or is not 64 hexadecimal digits", _AGAIN)
    return digest


def _word(table: Table, key: str) -> str:
    """A value that must stay one word in a requirements file."""
    value = table.required(key).replace(" ", "%20")
    if not value.isprintable():
        table.fail(key, "holds a control character")
    return value


def _name(table: Table, key: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        table.fail(key, f"{name!r} is not a package's name")
    return normalise(name)


def _names(table: Table, key: str) -> tuple[str, ...]:
    return tuple(_name(table, key, name) for name in table.texts(key))


def _version(row: Table) -> str:
    text = row.text("version").strip()
    if text and versions.version(text) is None:
        row.fail("version", f"{text!r} is not a version")
    return text


def _with_tool_table(lock: Lock, table: Table, folder: str) -> Lock:
    """Add what `[tool.pinsmith]` holds."""
    table.check_format(FORMAT, _AGAIN)
    order, supplied, labels = table.table("order"), table.table("supplied"), table.table("builds")
    built = {}
    for name, row in table.table("built").tables():
        built[normalise(name)] = File(_word(row, "name"), _sha256(row))
    return replace(
        lock,
        choices=_choices(table, folder),
        env=table.table("env").variables(),
        hardware=_hardware(table.table("hardware")),
        supplied={_name(supplied, name, name): supplied.text(name) for name in supplied.data},
        builds={normalise(name): labels.text(name) for name in labels.data},
        remove=_names(table, "remove"),
        first=_names(order, "first"),
        last=_names(order, "last"),
        unisolated=_names(order, "no-build-isolation"),
        built=built,
    )


def _choices(table: Table, folder: str) -> Choices:
    profile = table.text("profile")
    if profiles.is_path(profile):
        profile = os.path.normpath(os.path.join(folder, profile))
    return Choices(
        profile=profile or None,
        requirements=table.requirements("requirements"),
        overrides=table.requirements("override"),
        omits=_names(table, "omit"),
        ignores=table.texts("ignore"),
    )


def _hardware(table: Table) -> Hardware:
    gpu = Gpu(table.text("gpu"), table.text("capability") or None)
    return Hardware((gpu,) if gpu.name else None, table.text("driver") or None)


def render(lock: Lock) -> str:
    """Return the text of the lock. Local paths in it are relative to its folder where they can be."""
    folder = os.path.dirname(os.path.abspath(lock.path))
    top = {
        "lock-version": "1.0",
        "created-by": "pinsmith",
        "requires-python": lock.python,
        "environments": lock.environments,
    }
    lines = ["# Written by `pinsmith lock`. Apply it with `pinsmith install --lock`.", *toml_pairs(top)]
    if not lock.pins:
        lines.append("packages = []")
    for name, table in _tool_tables(lock, folder).items():
        if any(toml_pairs(table)):
            lines += toml_section(f"[{name}]", table)
    for pin in lock.pins:
        lines += toml_section("[[packages]]", _package(pin, folder))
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
        "tool.pinsmith.env": toml_variables(lock.env),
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
