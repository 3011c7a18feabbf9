"""Which releases exist: the one list, read from a package's pages on the user's indexes.

The list says what exists, and which wheels suit the image's Python. Whether a release fits the image's
other packages is always for uv to say.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.text import normalise, read
from pinsmith.base.urls import file_name, local_path
from pinsmith.index import platforms
from pinsmith.index.indexes import ACCEPT, Indexes
from pinsmith.index.model import Index
from pinsmith.index.pins import File, Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.uv import Unsatisfiable
from pinsmith.index.web import HttpError, Web

_MOST_FROM_UV = 60
_LONGEST_GAP = timedelta(days=3 * 365)
_WHEEL = re.compile(r"([^-]+)-([^-]+)(?:-[^-]+){3,4}\.whl")
_SOURCE = re.compile(r"(.+)-([^-]+)\.(?:tar\.gz|zip)")


@dataclass(frozen=True)
class Release:
    """One final release that is not yanked."""

    name: str
    version: Version  # without a build label
    uploaded: datetime | None  # when its first file was, if the index says
    requires_python: str
    wheels: tuple[File, ...]

    @property
    def day(self) -> date | None:
        """The day of its upload."""
        return self.uploaded.date() if self.uploaded else None

    @property
    def wheel(self) -> File | None:
        """The first of its wheels."""
        return self.wheels[0] if self.wheels else None

    @property
    def pin(self) -> Pin:
        """A pin by which to read the release's metadata."""
        return Pin(self.name, str(self.version), wheels=self.wheels[:1])


class _Listed(NamedTuple):
    """One file on a page."""

    url: str
    sha256: str | None = None
    uploaded: str = ""
    requires_python: str = ""
    is_yanked: bool = False
    size: int | None = None


class Catalog:
    """The releases on the indexes of one command. Each page is fetched once."""

    def __init__(self, indexes: Indexes, web: Web, resolver: Resolver, as_of: date | None) -> None:
        self._indexes = indexes
        self._web = web
        self._resolver = resolver
        self._as_of = as_of
        self._releases: dict[str, list[Release]] = {}
        self._installable: dict[str, list[Release]] = {}

    def releases(self, name: str) -> list[Release] | None:
        """Return the releases, oldest first, or None if an index gave no list."""
        if name not in self._releases:
            # A page that is not what its format says can raise any of these.
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                self._releases[name] = self._read(name)
        return self._releases.get(name)

    def installable(self, name: str) -> list[Release]:
        """Return the releases that have a wheel for the image, oldest first, with only those wheels.

        Source releases are left out, since an old one takes minutes to fail its build.
        """
        if name not in self._installable:
            releases = self.releases(name)
            self._installable[name] = self._from_uv(name) if releases is None else self._suitable(releases)
        return self._installable[name]

    def fetch(self, names: Iterable[str]) -> None:
        """Fetch the pages of several packages at the same time."""
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(self.releases, names))

    def _read(self, name: str) -> list[Release]:
        files: list[tuple[Version, _Listed]] = []
        for index in self._indexes.pages_of_links():
            files += _of_package(name, self._links(index, name))
        for index in self._indexes.as_uv_asks():
            found = list(_of_package(name, self._links(index, name)))
            files += found
            # A private name must reach no index that uv would not have asked.
            if found and not self._indexes.asks_every_index:
                break

        by_version: dict[Version, list[_Listed]] = {}
        for version, link in files:
            if not link.is_yanked and not version.is_prerelease and self._is_early_enough(link):
                by_version.setdefault(version, []).append(link)
        return [_release(name, version, by_version[version]) for version in sorted(by_version)]

    def _is_early_enough(self, link: _Listed) -> bool:
        return self._as_of is None or "" < link.uploaded[:10] <= self._as_of.isoformat()

    def _suitable(self, releases: list[Release]) -> list[Release]:
        python = self._resolver.snapshot.python
        suitable: list[Release] = []
        last_unsuitable: date | None = None
        for release in releases:
            wheels = tuple(wheel for wheel in release.wheels if platforms.suits(file_name(wheel.url), python))
            if wheels and versions.allows_python(release.requires_python, python.version):
                # Wheels from years before a package was compiled suit every Python only by their names.
                day = suitable[-1].day if suitable else None
                if day and last_unsuitable and last_unsuitable - day > _LONGEST_GAP:
                    suitable.clear()
                suitable.append(replace(release, wheels=wheels))
                last_unsuitable = None
            elif release.wheels:
                last_unsuitable = release.day
        return suitable

    def _from_uv(self, name: str) -> list[Release]:
        """For an index that only uv can read, as with a login in a keyring. Each release costs a run."""
        releases: list[Release] = []
        requirement = name
        while len(releases) < _MOST_FROM_UV:
            try:
                pin = self._resolver.alone([requirement], wheels_only=True)[name]
            except Unsatisfiable:
                break
            version = Version(Version(pin.version).public)
            if version.is_prerelease:  # uv takes one only if no final release is left
                break
            releases.insert(0, Release(name, version, pin.wheels[0].uploaded, "", pin.wheels))
            requirement = f"{name}<{version}"
        return releases

    def _links(self, index: Index, name: str) -> list[_Listed]:
        url = index.page(name)
        path = local_path(url)
        if path:
            return _local_links(path)
        try:
            response = self._web.get(url, {"Accept": ACCEPT})
        except HttpError as error:
            if error.status == 404 or (error.status == 403 and self._indexes.answers_403_for_absent(index)):
                return []
            raise
        if "json" in response.headers.get("Content-Type", ""):
            return [_json_link(row, response.url) for row in json.loads(response.content)["files"]]
        return _html_links(response.content.decode(errors="replace"), response.url)


def _of_package(name: str, links: Iterable[_Listed]) -> Iterator[tuple[Version, _Listed]]:
    """Pick the files of one package, each with its version."""
    for link in links:
        file = file_name(link.url)
        match = _WHEEL.fullmatch(file) or _SOURCE.fullmatch(file)
        if match is None or normalise(match[1]) != name:
            continue
        version = versions.version(versions.split_label(match[2])[0])
        if version:
            yield version, link


def _release(name: str, version: Version, links: list[_Listed]) -> Release:
    wheels = [link for link in links if file_name(link.url).endswith(".whl")]
    times = [link.uploaded[:19] for link in links if link.uploaded]  # always in UTC
    uploaded = datetime.fromisoformat(min(times)).replace(tzinfo=timezone.utc) if times else None
    files = tuple(File(link.url, link.sha256, link.size) for link in wheels)
    return Release(name, version, uploaded, (wheels or links)[0].requires_python, files)


def _json_link(row: dict[str, Any], page: str) -> _Listed:
    return _Listed(
        _absolute(page, row["url"]),
        row.get("hashes", {}).get("sha256"),
        row.get("upload-time") or "",
        row.get("requires-python") or "",
        bool(row.get("yanked")),
        row.get("size"),
    )


def _absolute(page: str, url: str) -> str:
    return url if url.startswith("https://") else urljoin(page, url)  # a page may have 10,000 links


def _local_links(path: str) -> list[_Listed]:
    """Read a page of links on disk, a folder with such a page, or a folder of files."""
    page = Path(path, "index.html") if os.path.isdir(path) else Path(path)
    html = read(str(page))
    if html is not None:
        return _html_links(html, page.as_uri())
    return [_Listed(file.as_uri()) for file in Path(path).glob("*")]


def _html_links(html: str, page: str) -> list[_Listed]:
    anchors = _Anchors()
    anchors.feed(html)
    links = []
    for anchor in anchors.found:
        url, _, fragment = _absolute(page, anchor.get("href") or "").partition("#")
        links.append(
            _Listed(
                url,
                fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None,
                anchor.get("data-upload-time") or "",
                anchor.get("data-requires-python") or "",
                "data-yanked" in anchor,
            )
        )
    return links


class _Anchors(HTMLParser):
    """Collects the attributes of each `<a>`."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """Keep the attributes, if the tag is a link."""
        if tag == "a":
            self.found.append(dict(attrs))
