"""Find out what a pinned package requires. uv knows that, but does not print it."""

from __future__ import annotations

import os
import re
import tempfile
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import urlsplit

from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.text import read
from pinsmith.base.urls import local_path
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import File, Pin
from pinsmith.index.platforms import target_flags
from pinsmith.index.resolver import Resolver
from pinsmith.index.web import RemoteFile, Web

_SHA256 = re.compile("[0-9a-f]{64}")
_METADATA_FILE = re.compile(r"[^/]+\.dist-info/METADATA")


class Metadata:
    """Reads the METADATA of pins. It tries the cheapest source first.

    1. pinsmith's own cache.
    2. The `.metadata` file that an index may serve beside a wheel (PEP 658).
    3. The wheel itself, through range requests.
    4. For source that may not be built, the names of the dependencies that uv found.
    5. An install by uv into a scratch folder.
    """

    def __init__(self, resolver: Resolver, web: Web, cache: str | None) -> None:
        """`cache` is a folder in which to keep each wheel's METADATA under the wheel's hash."""
        self._resolver = resolver
        self._web = web
        self._cache = cache
        self._packages: dict[Pin, Package] = {}
        self._hosts_without_pep_658: set[str] = set()

    def through(self, resolver: Resolver) -> Metadata:
        """Return a reader that uses another resolver's uv."""
        return Metadata(resolver, self._web, self._cache)

    def of(self, pins: Iterable[Pin]) -> list[Package]:
        """Return the package that each pin would install, in the same order."""
        pins = list(pins)
        unread = [pin for pin in pins if pin not in self._packages]
        with ThreadPoolExecutor(10) as pool:
            texts = list(pool.map(self._from_wheel, unread))
        for pin, text in zip(unread, texts, strict=True):
            self._packages[pin] = _package(pin, text or self._from_uv(pin))
        return [self._packages[pin] for pin in pins]

    def of_wheels(self, pins: Iterable[Pin]) -> dict[Pin, Package]:
        """As `of`, for the pins whose metadata can be read with no build and no whole download."""
        pins = list(pins)
        unread = [pin for pin in pins if pin not in self._packages]
        with ThreadPoolExecutor(10) as pool:
            for pin, text in zip(unread, pool.map(self._from_wheel, unread), strict=True):
                if text:
                    self._packages[pin] = _package(pin, text)
        return {pin: self._packages[pin] for pin in pins if pin in self._packages}

    def _from_wheel(self, pin: Pin) -> str | None:
        if not pin.wheels:
            return None
        wheel = pin.wheels[0]
        cache_path = self._cache_path(wheel)
        cached = read(cache_path) if cache_path else None
        if cached:
            return cached

        try:
            text = self._download(wheel).decode(errors="replace")
        except (OSError, zipfile.BadZipFile):
            return None
        headers, _, _ = text.replace("\r\n", "\n").partition("\n\n")  # the rest is the README
        if cache_path:
            # A cache that cannot be written only makes the next plan slower.
            with suppress(OSError), atomic_write(cache_path) as draft:
                draft.write_text(headers, encoding="utf-8")
        return headers

    def _cache_path(self, wheel: File) -> str | None:
        # The hash comes from an index, so check it before it becomes a file's name.
        if self._cache and wheel.sha256 and _SHA256.fullmatch(wheel.sha256):
            return os.path.join(self._cache, wheel.sha256)
        return None

    def _download(self, wheel: File) -> bytes:
        path = local_path(wheel.url)
        if path:
            return _read_from_wheel(path)
        parts = urlsplit(wheel.url)
        if parts.netloc not in self._hosts_without_pep_658:
            with suppress(OSError):
                data = self._web.get(parts._replace(path=f"{parts.path}.metadata").geturl()).content
                if data.startswith(b"Metadata-Version"):
                    return data
            self._hosts_without_pep_658.add(parts.netloc)
        return _read_from_wheel(RemoteFile(self._web, wheel.url, size=wheel.size))

    def _from_uv(self, pin: Pin) -> str:
        resolver = self._resolver
        failure = resolver.unreadable.get(str(pin))
        if failure and resolver.may_build:
            raise failure
        # Only the build of a folder tells its version.
        if resolver.may_build or pin.wheels or not pin.version:
            return self._by_installing(pin)
        names = () if failure else resolver.dependencies_of(pin)
        return "".join(f"Requires-Dist: {name}\n" for name in names)

    def _by_installing(self, pin: Pin) -> str:
        """For source, or an index that only uv can use. The real install then reuses uv's cache."""
        resolver = self._resolver
        with tempfile.TemporaryDirectory(dir=resolver.scratch) as folder:
            requirements = Path(folder, "requirements.txt")
            requirements.write_text(replace(pin, editable=False).line, encoding="utf-8")
            arguments = ["--no-deps", f"--target={folder}", f"--requirements={requirements}"]
            resolver.uv.pip("install", [*arguments, *target_flags(resolver.snapshot)], pin.index)
            metadata = next(Path(folder).glob("*.dist-info/METADATA"))
            return read(str(metadata)) or ""


def _read_from_wheel(wheel: str | RemoteFile) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if _METADATA_FILE.fullmatch(name):
                return archive.read(name)
    raise zipfile.BadZipFile("the wheel has no METADATA")


def _package(pin: Pin, metadata: str) -> Package:
    headers = HeaderParser().parsestr(metadata)
    # A header may be folded over several lines.
    requires = tuple(" ".join(str(line).split()) for line in headers.get_all("Requires-Dist", []))
    version = pin.version or str(headers["Version"])
    url = strip_credentials(pin.url) if pin.url else None
    return Package(pin.name, version, requires, headers["Requires-Python"], url=url)
