"""Writing TOML: locks, profiles and rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pinsmith.output.quoting import string


def pairs(table: Mapping[str, Any]) -> Iterator[str]:
    """A line for each key whose value is not None."""
    for key, value in table.items():
        if value is not None:
            yield f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else string(key)} = {_value(value)}"


def section(header: str, table: Mapping[str, Any]) -> list[str]:
    return ["", header, *pairs(table)]


def variables(env: Mapping[str, str | None]) -> dict[str, str | bool]:
    """TOML has no null, so false unsets."""
    return {name: False if value is None else value for name, value in env.items()}


def _value(value: Any) -> str:
    """A list of several gets a line for each item, and a tuple stays on one."""
    if isinstance(value, dict):
        return f"{{ {', '.join(pairs(value))} }}"
    if isinstance(value, list) and len(value) > 1:
        return "[\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return string(value) if isinstance(value, str) else str(value).lower()
