"""Find the line of a value in a TOML file."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict

from pinsmith.base.place import Place
from pinsmith.knowledge import toml

_QUOTE = re.compile("['\"]")
_KEY = re.compile(r"""\s*["']?([\w.-]+)["']?\s*=""")
_HEADER = re.compile(r"""\s*\[([\w."' -]+)\]""")
_NOT_IN_KEYS = re.compile("['\" ]")


class Lines:
    """TOML parsers keep no positions, so each value is looked up in the text again."""

    def __init__(self, text: str, path: str) -> None:
        self._path = path
        self._rows = ["" if row.lstrip().startswith("#") else row for row in text.split("\n")]
        # The rows that have each text after a quote, each key, and each table's header.
        self._strings: dict[str, list[int]] = defaultdict(list)
        self._keys: dict[str, list[int]] = defaultdict(list)
        self._headers: dict[str, int] = {}
        for number, row in enumerate(self._rows):
            for string in _QUOTE.split(row)[1:-1]:
                self._strings[string.removesuffix("\\")].append(number)
            key, header = _KEY.match(row), _HEADER.match(row)
            if key:
                self._keys[key[1].rpartition(".")[2]].append(number)
            elif header:
                self._headers.setdefault(_NOT_IN_KEYS.sub("", header[1]) + ".", number)

    def start_of(self, table: toml.Table) -> int:
        """Return the row of a table's header, counted from 0. It is 0 for a table that has none."""
        return self._headers.get(table.prefix, 0)

    def place(self, pattern: str, start: int = 0) -> Place:
        """Return the first line from the row `start` on that has the pattern."""
        search = re.compile(pattern).search
        rows = (number for number in range(start, len(self._rows)) if search(self._rows[number]))
        return Place(self._path, next(rows, start) + 1)

    def key(self, table: toml.Table, key: str) -> Place:
        """Return the line of a key."""
        row = _next(self._keys[key.rpartition(".")[2]], self.start_of(table))
        return Place(self._path, self._headers.get(f"{table.prefix}{key}.", row) + 1)

    def items(self, table: toml.Table, key: str, start: int) -> list[tuple[str, Place]]:
        """Return each text of a list with its line. The key is sought from the row `start` on."""
        row = _next(self._keys[key], start)
        items = []
        for item in table.texts(key):
            row = _next(self._strings[_QUOTE.split(item)[0]], row)
            items.append((item, Place(self._path, row + 1)))
        return items


def _next(rows: list[int], start: int) -> int:
    following = bisect_left(rows, start)
    return rows[following] if following < len(rows) else start
