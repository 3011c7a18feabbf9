"""An exact package to install, its files, and how a pylock.toml (PEP 751) states them."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pinsmith.base import versions
from pinsmith.base.urls import file_name
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.toml import Table


@dataclass(frozen=True)
class File:
    """A wheel or a source archive."""

    url: str
    sha256: str | None = None
    size: int | None = None
    uploaded: datetime | None = None


@dataclass(frozen=True)
class Pin:
    """One exact package to install."""

    name: str
    version: str
    url: str | None = None  # a direct source, such as a repository at a commit
    index: str | None = None  # the pinned index that serves it; None for the default ones
    wheels: tuple[File, ...] = ()  # those that suit the image
    sdist: File | None = None
    editable: bool = False
    hashes: tuple[str, ...] = ()  # the user's own, as `sha256:HEX`; the file must have one of them

    def __str__(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"

    @property
    def file(self) -> File | None:
        """The file that would be installed: the first wheel, or else the source archive."""
        return self.wheels[0] if self.wheels else self.sdist

    @property
    def files(self) -> list[File]:
        """The wheels, and then the source archive."""
        if self.sdist is None:
            return list(self.wheels)
        return [*self.wheels, self.sdist]

    @property
    def line(self) -> str:
        """The pin for uv, with the user's hashes or those that planning saw. So what arrives was checked."""
        if self.editable and self.url and self.url.startswith("file:"):
            return f"--editable {self.url}\n"
        hashes = self.hashes
        if not hashes and all(file.sha256 for file in self.files):
            hashes = tuple(f"sha256:{file.sha256}" for file in self.files)
        return str(self) + "".join(f" --hash={each}" for each in hashes) + "\n"

    def is_version_of(self, package: Package | None) -> bool:
        """Whether this package has the pin's version."""
        return package is not None and package.parsed_version == versions.version(self.version)

    @property
    def needs_build(self) -> bool:
        """Whether it has to be built from source."""
        return not self.wheels


@dataclass(frozen=True)
class RowReader:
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
