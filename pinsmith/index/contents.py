"""The files of a package, read as text. Nothing is unpacked, and nothing is run."""

from __future__ import annotations

import csv
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pinsmith.base.text import MEGABYTE, read
from pinsmith.base.urls import local_path
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import File
from pinsmith.index.web import NoRanges, RemoteFile, Web

_LARGEST_READ_WHOLE = 60 * MEGABYTE  # of a wheel
_LARGEST_SOURCE = 8 * MEGABYTE  # of one unpacked file
_BLOCK = MEGABYTE // 2


@dataclass(frozen=True)
class Contents:
    """The files of one release of a package."""

    paths: Sequence[str]  # as below site-packages, in the order in which they are quickest to read
    read: Callable[[str], str]  # gives "" for a file that is not there; may raise OSError
    is_large: bool = False  # reading all its files would take too long


def of_installed(package: Package) -> Contents:
    """Return the files that the package's RECORD lists."""
    folder = package.location or ""
    record = read(os.path.join(folder, package.info or "", "RECORD")) or ""
    try:
        paths = [row[0] for row in csv.reader(record.splitlines()) if row]
    except csv.Error:
        paths = []
    return Contents(paths, lambda path: read(os.path.join(folder, path)) or "")


def of_wheel(wheel: File, web: Web) -> Contents:
    """Open a wheel on an index. Only the parts that are read are fetched. Every failure is an OSError."""
    try:
        archive = zipfile.ZipFile(_open(wheel, web))
    except zipfile.BadZipFile as error:
        raise OSError(str(error)) from None
    in_order = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
    entries = {entry.filename: entry for entry in in_order}

    def read_entry(path: str) -> str:
        if path not in entries:
            return ""
        try:
            with archive.open(entries[path]) as file:
                return file.read(_LARGEST_SOURCE).decode(errors="replace")
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise OSError(str(error)) from None

    size = sum(entry.compress_size for entry in in_order)
    return Contents(list(entries), read_entry, is_large=size > _LARGEST_READ_WHOLE)


def _open(wheel: File, web: Web) -> str | RemoteFile | io.BytesIO:
    path = local_path(wheel.url)
    if path:
        return path
    try:
        return RemoteFile(web, wheel.url, _BLOCK, wheel.size)
    except NoRanges:
        return _download(wheel, web)


def _download(wheel: File, web: Web) -> io.BytesIO:
    data = io.BytesIO()
    for block in web.blocks(wheel.url):
        data.write(block)
        if max(data.tell(), wheel.size or 0) > _LARGEST_READ_WHOLE:
            raise OSError("the wheel is too large, and its server sends only whole files")
    return data
