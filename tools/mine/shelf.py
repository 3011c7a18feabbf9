"""The Python files of every release read so far. A file that releases share is fetched and kept once."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.version import Version

from tools.mine.index import Wheel, open_wheel

_SCHEMA = """
create table if not exists file (key text primary key, data blob);
create table if not exists release (name text, version text, facts blob, primary key (name, version));
"""


@dataclass(frozen=True, eq=False)
class Release:
    name: str
    version: Version
    date: str
    requires: tuple[str, ...]
    files: dict[str, str]  # path -> its key on the shelf; empty for a compiled module


class Shelf:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.db = sqlite3.connect(path, timeout=120)
        self.db.execute("pragma journal_mode = wal")
        self.db.executescript(_SCHEMA)

    def add(self, name: str, wheels: Iterable[Wheel]) -> None:
        held = {row[0] for row in self.db.execute("select version from release where name = ?", (name,))}
        keys = {row[0] for row in self.db.execute("select key from file")}
        wanted = [wheel for wheel in wheels if str(wheel.version) not in held]
        with ThreadPoolExecutor(6) as pool:
            for wheel, (facts, files) in zip(wanted, pool.map(lambda w: _read(w, keys), wanted), strict=True):
                with self.db:
                    self.db.executemany("insert or ignore into file values (?, ?)", files.items())
                    row = (name, str(wheel.version), facts)
                    self.db.execute("insert or ignore into release values (?, ?, ?)", row)
                keys.update(files)

    def releases(self, name: str) -> list[Release]:
        found = []
        for version, facts in self.db.execute("select version, facts from release where name = ?", (name,)):
            date, requires, files = json.loads(zlib.decompress(facts))
            found.append(Release(name, Version(version), date, tuple(requires), files))
        return sorted(found, key=lambda release: release.version)

    def read(self, key: str) -> bytes:
        return zlib.decompress(self.db.execute("select data from file where key = ?", (key,)).fetchone()[0])


def _read(wheel: Wheel, held: set[str]) -> tuple[bytes, dict[str, bytes]]:
    paths, files = {}, {}
    requires: list[str] = []
    with open_wheel(wheel) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.header_offset):
            path = member.filename
            if path.endswith(".py"):
                paths[path] = key = f"{member.CRC:x}-{member.file_size}"
                if key not in held:
                    files[key] = zlib.compress(archive.read(member), 1)
            elif path.endswith((".so", ".pyd")):
                paths[path.partition(".")[0] + ".py"] = ""
            elif path.endswith(".dist-info/METADATA") and path.count("/") == 1:
                requires = BytesHeaderParser().parsebytes(archive.read(member)).get_all("Requires-Dist", [])
    return zlib.compress(json.dumps([wheel.date, requires, paths]).encode()), files
