"""Writing TOML: locks, profiles and rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pinsmith.output.quoting import string


def pairs(table: Mapping[str, Any]) -> Iterator[str]:
    """Yield a `key = value` line for each value that is not None."""
    for key, value in table.items():
        if value is not None:
            yield f"{_key(key)} = {_value(value)}"


def section(header: str, table: Mapping[str, Any]) -> list[str]:
    """Return the lines of one table: a blank line, the header, and the pairs."""
    return ["", header, *pairs(table)]


def variables(env: Mapping[str, str | None]) -> dict[str, str | bool]:
    """Prepare variables for TOML. It has no null, so `false` means that a variable is unset."""
    return {name: False if value is None else value for name, value in env.items()}


def _key(key: str) -> str:
    if re.fullmatch("[A-Za-z0-9_-]+", key):
        return key
    return string(key)


def _value(value: Any) -> str:
    """Write a value. A list of several items gets a line for each, and a tuple stays on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(pairs(value))} }}"
    if isinstance(value, list) and len(value) > 1:
        return "[\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return string(value)
    return str(value).lower()  # a number, a date, `true` or `false`
