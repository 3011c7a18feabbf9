"""What was read from an index's files, kept in the user's cache so that the next run is quick."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from functools import cache, partial
from typing import Any

from pinsmith.base import folders
from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.text import read
from pinsmith.index import contents
from pinsmith.index.contents import Contents
from pinsmith.index.pins import File
from pinsmith.index.web import Web

FORMAT = 3


class Store:
    """Values by key. A damaged entry, or one of another format, counts as missing."""

    def __init__(self, is_kept: bool) -> None:
        self._folder = folders.cache("pinsmith", "preflight") if is_kept else None
        self._values: dict[str, Any] = {}
        self._wheels: dict[File, Contents | None] = {}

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

    def contents_of(self, wheel: File, web: Web) -> Contents | None:
        """Return the files of a wheel, or None if it cannot be read. Only what is not kept is fetched."""
        if wheel not in self._wheels:
            try:
                self._wheels[wheel] = self._kept_contents(wheel, web)
            except OSError:
                self._wheels[wheel] = None
        return self._wheels[wheel]

    def _kept_contents(self, wheel: File, web: Web) -> Contents:
        opened = cache(partial(contents.of_wheel, wheel, web))
        if not wheel.sha256:
            return opened()
        key = f"wheel {wheel.url} {wheel.sha256}"

        def read_file(path: str) -> str:
            if not path.endswith("__init__.py"):  # a search may read thousands of the others, once
                return opened().read(path)
            if self.get(f"{key} {path}") is None:
                self.put(f"{key} {path}", opened().read(path))
            return str(self.get(f"{key} {path}"))

        if self.get(key) is None:
            self.put(key, [opened().paths, opened().is_large])
        paths, is_large = self.get(key)
        return Contents(paths, read_file, is_large)

    def _path(self, key: str) -> str:
        return os.path.join(self._folder or "", hashlib.sha256(key.encode(errors="replace")).hexdigest())
