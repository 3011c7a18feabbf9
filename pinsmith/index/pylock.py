"""Read where a package comes from, in one `[[packages]]` row of a pylock.toml (PEP 751)."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from pinsmith.base.urls import file_name
from pinsmith.index.pins import File, Pin
from pinsmith.knowledge.toml import Table


@dataclass(frozen=True)
class SourceReader:
    """Reads rows that uv wrote, and trusts their values.

    For a file that a user gives, override `file`, `address` and `word` to check each value.
    """

    folder: str  # relative paths start here

    def with_source(self, pin: Pin, row: Table) -> Pin:
        """Return the pin with the URL and the files that its row gives."""
        if "vcs" in row.data:
            vcs = row.table("vcs")
            system = vcs.choice("type", ["git"], "git")
            url = f"{system}+{self.address(vcs)}@{self.word(vcs, 'commit-id')}"
            return self._with_url(pin, url, vcs)
        if "archive" in row.data:
            return self._with_archive(pin, row.table("archive"))
        if "directory" in row.data:
            directory = row.table("directory")
            return self._with_url(pin, self.address(directory), directory)

        wheels = tuple(self.file(wheel) for wheel in row.rows("wheels"))
        sdist = self.file(row.table("sdist")) if "sdist" in row.data else None
        return replace(pin, wheels=wheels, sdist=sdist)

    def file(self, table: Table) -> File:
        """Read a wheel or a source archive. An index need not give its hash, size or date."""
        sha256 = table.table("hashes").text("sha256") or None
        return File(self.address(table), sha256, table.data.get("size"), table.data.get("upload-time"))

    def address(self, table: Table) -> str:
        """Read the `url` of a table, or else its `path` as a `file:` URL."""
        if table.text("url"):
            return table.text("url")
        path = os.path.join(self.folder, table.text("path"))
        return Path(os.path.normpath(path)).as_uri()

    def word(self, table: Table, key: str) -> str:
        """Read a value that becomes part of a URL."""
        return table.required(key)

    def _with_url(self, pin: Pin, url: str, source: Table) -> Pin:
        if source.text("subdirectory"):
            url += f"#subdirectory={self.word(source, 'subdirectory')}"
        return replace(pin, url=url, editable=source.flag("editable"))

    def _with_archive(self, pin: Pin, archive: Table) -> Pin:
        pin = self._with_url(pin, self.address(archive), archive)
        file = self.file(archive)
        if file_name(file.url).endswith(".whl"):
            return replace(pin, wheels=(file,))
        return replace(pin, sdist=file)
