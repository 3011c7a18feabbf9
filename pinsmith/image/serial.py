"""Frozen dataclasses to JSON and back, with errors that name the key."""

from __future__ import annotations

import dataclasses
import json
import types
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput

FORMAT = 1
T = TypeVar("T")


def to_json(value: Any) -> dict[str, Any]:
    return {"format": FORMAT, **dataclasses.asdict(value)}


def from_json(kind: type[T], text: str, source: str) -> T:
    """Keys that are absent take their defaults, and unknown ones are passed over."""
    hint = "Write it again with pinsmith."
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source} is not valid JSON: {error}", hint) from None
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise BadInput(f"{source} has format {found}, and this pinsmith reads {FORMAT}", "Upgrade pinsmith.")
    if found != FORMAT:
        raise BadInput(f'{source} is not a pinsmith {kind.__name__.lower()}: it has no "format": 1', hint)
    try:
        return cast(T, _decode(kind, data, ""))
    except TypeError as error:
        raise BadInput(f"{source}: {error}", hint) from None


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _decode(kind: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _decode(arguments[0], value, key)
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, key) for item in value)
    if origin is dict and isinstance(value, dict):
        return {name: _decode(arguments[1], item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        known = _fields(kind).items()
        return kind(**{n: _decode(k, value[n], f"{key}.{n}") for n, k in known if n in value})
    if origin is None and isinstance(value, kind):
        return value
    raise TypeError(f"{key.lstrip('.')} cannot be {shortened(json.dumps(value), 60)}")
