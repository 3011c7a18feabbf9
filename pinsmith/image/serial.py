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
    """Return a dataclass as a JSON object, with the format's number."""
    return {"format": FORMAT, **dataclasses.asdict(value)}


def from_json(kind: type[T], text: str, source: str) -> T:
    """Read a dataclass from JSON. A key that is absent takes its default, and an unknown key is skipped."""
    hint = "Write it again with pinsmith."
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source} is not valid JSON: {error}", hint) from None
    file_format = data.get("format") if isinstance(data, dict) else None
    if isinstance(file_format, int) and file_format > FORMAT:
        raise BadInput(
            f"{source} has format {file_format}, and this pinsmith reads {FORMAT}", "Upgrade pinsmith."
        )
    if file_format != FORMAT:
        raise BadInput(f'{source} is not a pinsmith {kind.__name__.lower()}: it has no "format": 1', hint)
    try:
        return cast(T, _decode(kind, data, ""))
    except TypeError as error:
        raise BadInput(f"{source}: {error}", hint) from None


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _decode(kind: Any, value: Any, key: str) -> Any:
    """Turn a JSON value into the annotated type `kind`. `key` is its path, for the error."""
    container, arguments = get_origin(kind), get_args(kind)
    if container is types.UnionType:  # always `X | None`
        if value is None:
            return None
        return _decode(arguments[0], value, key)
    if container is tuple:
        _expect(list, value, key)
        return tuple(_decode(arguments[0], item, key) for item in value)
    if container is dict:
        _expect(dict, value, key)
        return {name: _decode(arguments[1], item, f"{key}.{name}") for name, item in value.items()}
    if dataclasses.is_dataclass(kind):
        _expect(dict, value, key)
        return _decode_dataclass(kind, value, key)
    _expect(kind, value, key)
    return value


def _decode_dataclass(kind: Any, data: dict[str, Any], key: str) -> Any:
    fields = {}
    for name, field_kind in _fields(kind).items():
        if name in data:
            fields[name] = _decode(field_kind, data[name], f"{key}.{name}")
    return kind(**fields)


def _expect(kind: type, value: Any, key: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{key.lstrip('.')} cannot be {shortened(json.dumps(value), 60)}")
