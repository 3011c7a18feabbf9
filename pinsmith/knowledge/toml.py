"""Typed reading of TOML, with errors that name the file and the key."""

from __future__ import annotations

import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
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
    """Parse TOML. `source` names the file in an error."""
    if sys.version_info >= (3, 11):  # here, since the gate seldom needs it
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{source} is not valid TOML: {error}", "Correct that line.") from None


def root(text: str, source: str) -> Table:
    """As `parse`, for typed reading."""
    return Table(parse(text, source), source)


def files_in(folder: str) -> list[str]:
    """Return the paths of the .toml files in a folder, sorted."""
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(".toml")]


def table_named(name: str) -> Table:
    """Read one of the shipped files in profiles/tables."""
    return load(os.path.join(SHIPPED, "tables", f"{name}.toml"))


def load(path: str) -> Table:
    """Read one of pinsmith's own files, such as a profile or rules, and check its `format`."""
    text = read_text(path, 4 * MEGABYTE)
    data = _parsed_at_build_time(path, text)
    if data is None:
        data = parse(text, path)
    table = Table(data, path)
    table.check_format(FORMAT, f"Start the file with: format = {FORMAT}")
    return table


def _parsed_at_build_time(path: str, text: str) -> dict[str, Any] | None:
    """hatch_build.py saves each shipped file as JSON too, which the gate loads much faster than TOML.

    The JSON file's name holds the checksum of the text, so an edited file is never read from there.
    """
    stem = os.path.basename(path).removesuffix(".toml")
    checksum = zlib.crc32(text.encode(errors="replace"))
    saved = read(os.path.join(_PARSED, f"{stem}-{checksum:08x}.json"))
    if not saved:
        return None
    data: dict[str, Any] = json.loads(saved, object_hook=_with_dates)
    return data


def _with_dates(row: dict[str, Any]) -> object:
    return date.fromisoformat(row["$date"]) if "$date" in row else row


class Table:
    """A TOML table. Each method returns a value of the right type, or raises BadInput that names the key."""

    def __init__(self, data: dict[str, Any], source: str, prefix: str = "") -> None:
        self.data = data
        self.source = source  # the file's path
        self.prefix = prefix  # the keys that lead here, such as "packages.trl."

    def fail(self, key: str, problem: str, hint: Prose = "Correct that key.") -> NoReturn:
        """Raise BadInput for a key of this table."""
        raise BadInput(f"{self.source}: {self.prefix}{key}: {problem}", hint)

    def allow(self, *keys: str) -> None:
        """Fail if the table has any key but these."""
        for key in self.data:
            if key not in keys:
                self.fail(key, "unknown key", suggest(key, keys))

    def get(self, key: str, kind: type[T], default: T) -> T:
        """Return a value of this type, or the default if the key is absent."""
        value = self.data.get(key, default)
        if not isinstance(value, kind):
            shown = repr(value)
            if key == "env":  # the value may be a secret
                shown = _KINDS.get(type(value), "a number")
            self.fail(key, f"should be {_KINDS.get(kind, kind.__name__)}, not {shown}")
        return value

    def text(self, key: str) -> str:
        """Return a string, which is empty if the key is absent."""
        return self.get(key, str, "")

    def required(self, key: str) -> str:
        """Return a string that must be there."""
        value = self.text(key)
        if not value:
            self.fail(key, "is missing", f'Add: {key} = "..."')
        return value

    def flag(self, key: str) -> bool:
        """Return a boolean, which is false if the key is absent."""
        return self.get(key, bool, False)

    def choice(self, key: str, choices: Sequence[str], default: str) -> str:
        """Return one of the choices, in lower case."""
        value = self.get(key, str, default).lower()
        if value not in choices:
            self.fail(key, f"cannot be {value!r}", suggest(value, choices))
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """Return a list of strings. One string stands for a list of one."""
        value = self.data.get(key)
        if value is None:
            return ()
        return self.as_texts(key, value)

    def as_texts(self, key: str, value: object) -> tuple[str, ...]:
        """As `texts`, for a value that lies deeper under the key, such as an item of a list."""
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            self.fail(key, f"should be a list of text in quotes, not {value!r}")
        return tuple(items)

    def texts_by_key(self, key: str) -> dict[str, tuple[str, ...]]:
        """Return a table inside this one whose values are lists of strings."""
        table = self.table(key)
        return {name: table.texts(name) for name in table.data}

    def text_by_key(self, key: str) -> dict[str, str]:
        """Return a table inside this one whose values are strings."""
        table = self.table(key)
        return {name: table.text(name) for name in table.data}

    def record(self, kind: type[T], **given: object) -> T:
        """Return a dataclass or a NamedTuple. A field that is not `given` is read from the key of its name.

        A string must be there, unless its field has a default.
        """
        defaults = getattr(kind, "_field_defaults", vars(kind))
        for name, annotation in kind.__annotations__.items():
            if name not in given and (name in self.data or name not in defaults):
                read_value = _READERS[str(getattr(annotation, "__forward_arg__", annotation))]
                given[name] = read_value(self, name)
        return kind(**given)

    def inverted(self) -> dict[str, str]:
        """For a table whose values are lists of strings, map each string to the key that lists it."""
        keys = {}
        for key in self.data:
            for text in self.texts(key):
                keys[text] = key
        return keys

    def range(self, key: str) -> str:
        """Return a valid version range, which is empty if the key is absent."""
        value = self.text(key)
        if not value:
            return value
        try:
            versions.specifier(value)
        except InvalidSpecifier:
            self.fail(key, f'"{value}" is not a version range', 'Write it like ">=0.18,<0.25".')
        return value

    def check_format(self, newest: int, hint: Prose) -> None:
        """Fail unless `format` is the number that this pinsmith reads."""
        number = self.data.get("format")
        if isinstance(number, int) and number > newest:
            self.fail("format", f"is {number}, and this pinsmith reads {newest}", "Upgrade pinsmith.")
        if number != newest:
            self.fail("format", "is missing or wrong", hint)

    def requirements(self, key: str) -> tuple[str, ...]:
        """Return a list of valid requirements."""
        for text in self.texts(key):
            self.check_requirement(key, text)
        return self.texts(key)

    def variables(self) -> dict[str, str | None]:
        """Return the whole table as environment variables. `false` becomes None, which unsets one."""
        variables: dict[str, str | None] = {}
        for name, value in self.data.items():
            self.check_variable(name, name)
            if value is False:
                variables[name] = None
            elif isinstance(value, str) and "\0" not in value:
                remember_variable(name, value)
                variables[name] = value
            else:
                may_be_secret = SECRET_NAME.search(name) and value is not True
                shown = "that value" if may_be_secret else repr(value)
                self.fail(
                    name, f"cannot be {shown}", 'Write text in quotes, such as "0", or false to unset it.'
                )
        return variables

    def check_requirement(self, key: str, text: str) -> None:
        """Fail unless the text is a requirement."""
        if versions.requirement(text) is None:
            self.fail(key, f'"{text}" is not a requirement', 'Write it like "trl>=0.18,<0.25".')

    def check_variable(self, key: str, name: str) -> None:
        """Fail unless the name can be that of an environment variable."""
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            self.fail(key, f'"{name}" is not the name of a variable', "Use letters, digits and underscores.")

    def table(self, key: str) -> Table:
        """Return a table inside this one, which is empty if the key is absent."""
        return Table(self.get(key, dict, {}), self.source, f"{self.prefix}{key}.")

    def tables(self) -> Iterator[tuple[str, Table]]:
        """Yield each key with its table, where every value is a table."""
        return ((key, self.table(key)) for key in self.data)

    def rows(self, key: str) -> Iterator[Table]:
        """Yield the tables of a `[[key]]` array."""
        rows: list[Any] = self.get(key, list, [])
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                self.fail(key, "should be a list of tables", f"Start each with: [[{key}]]")
            yield Table(row, self.source, f"{self.prefix}{key}[{row.get('id', number)}].")


# By a field's annotation, as it is written. To evaluate those would slow the gate.
_READERS: dict[str, Callable[[Table, str], object]] = {
    "str": Table.required,
    "bool": Table.flag,
    "int": lambda table, key: table.get(key, int, 0),
    "tuple[str, ...]": Table.texts,
    "dict[str, str]": Table.text_by_key,
    "dict[str, tuple[str, ...]]": Table.texts_by_key,
}
