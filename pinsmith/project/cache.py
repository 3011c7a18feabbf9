"""What was worked out at an earlier start, so that a project which was seen before is quick to check."""

from __future__ import annotations

import hashlib
import io
import os
import pickle
from contextlib import suppress
from functools import cache
from glob import glob
from typing import Any

from pinsmith.base import folders
from pinsmith.knowledge import toml

FORMAT = 1
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_STORED_MODULES = ("pinsmith.project.script", "pinsmith.knowledge.job", "pinsmith.base.place")


class Cache:
    """Values by key, in one private file. A file that is damaged, or cannot be written, only costs time."""

    def __init__(self, *identity: object, is_kept: bool) -> None:
        name = digest(FORMAT, _own_state(), *identity)
        self._path = folders.cache("pinsmith", "projects", name) if is_kept else None
        self._values: dict[str, Any] = {}
        self._is_changed = False
        with suppress(OSError), open(self._path or "", "rb") as file:
            self._values = unpickled(file.read()) or {}

    def get(self, key: str) -> Any:
        """Return the value, or None."""
        return self._values.get(key)

    def put(self, key: str, value: Any) -> None:
        """Keep a value of built-in types, until `save` writes it."""
        self._is_changed |= self._values.get(key) != value
        self._values[key] = value

    def save(self) -> None:
        """Write the file, if anything in it is new."""
        if not self._is_changed or not self._path:
            return
        from pinsmith.base.atomic_write import atomic_write

        with suppress(OSError), atomic_write(self._path) as draft:
            draft.touch(0o600)
            draft.write_bytes(pickle.dumps(self._values))
        self._is_changed = False


def digest(*parts: object) -> str:
    """Return a short name for some values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def unpickled(data: bytes) -> Any:
    """Return a stored value, or None if it is damaged. Only the classes that describe a script can load."""
    try:
        return _Unpickler(io.BytesIO(data)).load()
    except Exception:  # damaged data can raise nearly anything
        return None


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module in _STORED_MODULES and "." not in name else None
        if not isinstance(found, type) or found.__module__ != module:
            raise pickle.UnpicklingError(name)
        return found


@cache
def _own_state() -> str:
    """Another pinsmith may come to other results, so its code and its table are part of every identity."""
    paths = [*glob("project/*.py", root_dir=_PACKAGE), *glob("source/*.py", root_dir=_PACKAGE)]
    sizes = [os.path.getsize(os.path.join(_PACKAGE, path)) for path in sorted(paths)]
    return digest(sizes, toml.table_named("libraries").data, toml.table_named("options").data)
