"""Typed reading of TOML, with errors that name the file and the key."""

from __future__ import annotations

import json
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NoReturn, TypeVar

from packaging.specifiers import InvalidSpecifier

from pinsmith.base import versions
from pinsmith.base.advice import Prose
from pinsmith.base.credentials import SECRET_NAME, remember_variable
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.text import MEGABYTE, read, read_text

FORMAT = 1
T = TypeVar("T")
_KINDS = {str: "text in quotes", bool: "true or false", list: "a list", dict: "a table", date: "a date"}

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# Inside the package in a wheel; beside it in a checkout.
SHIPPED, _PARSED = os.path.join(_PACKAGE, "profiles"), os.path.join(_PACKAGE, "profiles", "parsed")
if not os.path.isdir(SHIPPED):
    _CHECKOUT = os.path.dirname(_PACKAGE)
    SHIPPED, _PARSED = os.path.join(_CHECKOUT, "profiles"), os.path.join(_CHECKOUT, "build", "parsed")


def parse(text: str, source: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):  # here, since the gate seldom needs it
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{source} is not valid TOML: {error}", "Correct that line.") from None


def files_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(".toml")]


def table_named(name: str) -> Table:
    """One of those in profiles/tables."""
    return load(os.path.join(SHIPPED, "tables", f"{name}.toml"))


def load(path: str) -> Table:
    """A versioned file of pinsmith's own: a profile, rules or a table."""
    text = read_text(path, 4 * MEGABYTE)
    # hatch_build.py keeps the shipped files as JSON too, under a name that no edited file leads to.
    stem = os.path.basename(path).removesuffix(".toml")
    parsed = read(os.path.join(_PARSED, f"{stem}-{zlib.crc32(text.encode(errors='replace')):08x}.json"))
    table = Table(json.loads(parsed, object_hook=_with_dates) if parsed else parse(text, path), path)
    table.check_format(FORMAT, f"Start the file with: format = {FORMAT}")
    return table


def _with_dates(row: dict[str, Any]) -> object:
    return date.fromisoformat(row["$date"]) if "$date" in row else row


class Table:
    def __init__(self, data: dict[str, Any], source: str, prefix: str = "") -> None:
        self.data, self.source, self.prefix = data, source, prefix

    def fail(self, key: str, problem: str, hint: Prose = "Correct that key.") -> NoReturn:
        raise BadInput(f"{self.source}: {self.prefix}{key}: {problem}", hint)

    def allow(self, *keys: str) -> None:
        for key in self.data:
            if key not in keys:
                self.fail(key, "unknown key", suggest(key, keys))

    def get(self, key: str, kind: type[T], default: T) -> T:
        value = self.data.get(key, default)
        if not isinstance(value, kind):
            found = _KINDS.get(type(value), "a number") if key == "env" else repr(value)  # it may be a secret
            self.fail(key, f"should be {_KINDS.get(kind, kind.__name__)}, not {found}")
        return value

    def text(self, key: str) -> str:
        return self.get(key, str, "")

    def required(self, key: str) -> str:
        return self.text(key) or self.fail(key, "is missing", f'Add: {key} = "..."')

    def flag(self, key: str) -> bool:
        return self.get(key, bool, False)

    def choice(self, key: str, choices: Sequence[str], default: str) -> str:
        value = self.get(key, str, default).lower()
        if value not in choices:
            self.fail(key, f"cannot be {value!r}", suggest(value, choices))
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """A list of strings; one string stands for a list of one."""
        if (value := self.data.get(key)) is None:
            return ()
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            self.fail(key, f"should be a list of text in quotes, not {value!r}")
        return tuple(items)

    def range(self, key: str) -> str:
        if not (value := self.text(key)):
            return value
        try:
            versions.specifier(value)
        except InvalidSpecifier:
            self.fail(key, f'"{value}" is not a version range', 'Write it like ">=0.18,<0.25".')
        return value

    def check_format(self, newest: int, hint: Prose) -> None:
        found = self.data.get("format")
        if isinstance(found, int) and found > newest:
            self.fail("format", f"is {found}, and this pinsmith reads {newest}", "Upgrade pinsmith.")
        if found != newest:
            self.fail("format", "is missing or wrong", hint)

    def requirements(self, key: str) -> tuple[str, ...]:
        for text in self.texts(key):
            self.check_requirement(key, text)
        return self.texts(key)

    def variables(self) -> dict[str, str | None]:
        """The whole table as variables to set. false unsets."""
        for name, value in self.data.items():
            self.check_variable(name, name)
            if value is not False and (not isinstance(value, str) or "\0" in value):
                hint = 'Write text in quotes, such as "0", or false to unset it.'
                shown = "that value" if SECRET_NAME.search(name) and value is not True else repr(value)
                self.fail(name, f"cannot be {shown}", hint)
            remember_variable(name, value or "")
        return {name: None if value is False else value for name, value in self.data.items()}

    def check_requirement(self, key: str, text: str) -> None:
        if versions.requirement(text) is None:
            self.fail(key, f'"{text}" is not a requirement', 'Write it like "trl>=0.18,<0.25".')

    def check_variable(self, key: str, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            self.fail(key, f'"{name}" is not the name of a variable', "Use letters, digits and underscores.")

    def table(self, key: str) -> Table:
        return Table(self.get(key, dict, {}), self.source, f"{self.prefix}{key}.")

    def tables(self) -> Iterator[tuple[str, Table]]:
        return ((key, self.table(key)) for key in self.data)

    def rows(self, key: str) -> Iterator[Table]:
        """The tables of a `[[key]]` array."""
        rows: list[Any] = self.get(key, list, [])
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                self.fail(key, "should be a list of tables", f"Start each with: [[{key}]]")
            yield Table(row, self.source, f"{self.prefix}{key}[{row.get('id', number)}].")
