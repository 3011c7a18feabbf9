"""What was read from an index's files, kept in the user's cache so that the next run is quick."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from typing import Any

from pinsmith.base import folders
from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.text import read

FORMAT = 2


class Store:
    """Values by key. A damaged entry, or one of another format, counts as missing."""

    def __init__(self, is_kept: bool) -> None:
        self._folder = folders.cache("pinsmith", "preflight") if is_kept else None
        self._values: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        """Return the value, or None."""
        if key not in self._values and self._folder:
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(read(self._path(key)) or "")
                if entry["format"] == FORMAT:
                    self._values[key] = entry["value"]
        return self._values.get(key)

    def put(self, key: str, value: Any) -> None:
        """Keep a value that JSON can hold. A cache that cannot be written only makes the next run slower."""
        self._values[key] = value
        if self._folder:
            with suppress(OSError), atomic_write(self._path(key)) as draft:
                draft.write_text(json.dumps({"format": FORMAT, "value": value}), encoding="utf-8")

    def _path(self, key: str) -> str:
        return os.path.join(self._folder or "", hashlib.sha256(key.encode(errors="replace")).hexdigest())
