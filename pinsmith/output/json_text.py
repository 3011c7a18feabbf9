"""Write JSON that holds no credentials. Standard library only."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from pinsmith.base.advice import Advice, Command
from pinsmith.base.credentials import SET, is_secret, strip_credentials
from pinsmith.output.suggestions import render

_SCHEMA = 1
_VARIABLE_KEYS = ("env", "persisted_env")
_PROSE_KEYS = ("message", "hint", "reason", "notes", "result", "detail", "failure")


def to_json(data: dict[str, Any], clean_prose: Callable[[str], str]) -> str:
    """Return the JSON text. Sentences go through `clean_prose`; other strings lose only a URL's login."""
    return json.dumps(_public({"schema": _SCHEMA, **data}, "", clean_prose), indent=2) + "\n"


def _public(value: Any, key: str, clean_prose: Callable[[str], str]) -> Any:
    if isinstance(value, Command | Advice):
        value = render(value)
    if isinstance(value, str):
        return clean_prose(value) if key in _PROSE_KEYS else strip_credentials(value)
    if isinstance(value, list | tuple):
        return [_public(item, key, clean_prose) for item in value]
    if not isinstance(value, dict):
        return value
    if key in _VARIABLE_KEYS:
        return {name: _public_variable(name, item) for name, item in value.items()}
    return {name: _public(item, name, clean_prose) for name, item in value.items()}


def _public_variable(name: str, value: object) -> object:
    if isinstance(value, str) and is_secret(name, value):
        return SET
    return value
