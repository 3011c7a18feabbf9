"""What a pinned package requires, which uv knows and does not print."""

from __future__ import annotations

import os
import re
import tempfile
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import urlsplit

from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.text import read
from pinsmith.base.urls import local_path
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import File, Pin
from pinsmith.index.resolver import Resolver, target_flags
from pinsmith.index.web import RemoteFile, Web


class Metadata:
    def __init__(self, resolver: Resolver, web: Web, cache: str | None) -> None:
        """`cache` is a folder in which to keep each wheel's METADATA under the wheel's hash."""
        self._resolver, self._web, self._cache = resolver, web, cache
        self._known: dict[Pin, Package] = {}
        self._without_sidecars: set[str] = set()  # hosts that do not serve PEP 658's files

    def through(self, resolver: Resolver) -> Metadata:
        return Metadata(resolver, self._web, self._cache)

    def of(self, pins: Iterable[Pin]) -> list[Package]:
        wanted = list(pins)
        missing = [pin for pin in wanted if pin not in self._known]
        with ThreadPoolExecutor(10) as pool:
            texts = list(pool.map(self._from_wheel, missing))
        for pin, text in zip(missing, texts, strict=True):
            headers = HeaderParser().parsestr(text or self._by_installing(pin))
            self._known[pin] = Package(
                pin.name,
                pin.version or str(headers["Version"]),
                tuple(" ".join(str(line).split()) for line in headers.get_all("Requires-Dist", [])),
                headers["Requires-Python"],
                url=pin.url and strip_credentials(pin.url),
            )
        return [self._known[pin] for pin in wanted]

    def _from_wheel(self, pin: Pin) -> str | None:
        if not pin.wheels:
            return None
        wheel = pin.wheels[0]
        is_keyed = self._cache and re.fullmatch("[0-9a-f]{64}", wheel.sha256 or "")
        kept = os.path.join(self._cache or "", wheel.sha256 or "") if is_keyed else None
        if kept and (text := read(kept)):
            return text
        try:
            text = self._download(wheel).decode(errors="replace").replace("\r\n", "\n").partition("\n\n")[0]
        except (OSError, zipfile.BadZipFile, StopIteration):
            return None
        if kept:
            with (
                suppress(OSError),
                atomic_write(kept) as draft,
            ):  # a cache that cannot be written is only slower
                draft.write_text(text, encoding="utf-8")
        return text

    def _download(self, wheel: File) -> bytes:
        path, parts = local_path(wheel.url), urlsplit(wheel.url)
        if path is None and parts.netloc not in self._without_sidecars:
            with suppress(OSError):
                data = self._web.get(parts._replace(path=f"{parts.path}.metadata").geturl()).content
                if data.startswith(b"Metadata-Version"):
                    return data
            self._without_sidecars.add(parts.netloc)
        with zipfile.ZipFile(path or RemoteFile(self._web, wheel.url)) as archive:
            return archive.read(
                next(n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
            )

    def _by_installing(self, pin: Pin) -> str:
        """For source, and for indexes that only uv can talk to. The real install reuses the cached result."""
        resolver = self._resolver
        with tempfile.TemporaryDirectory(dir=resolver.scratch) as folder:
            Path(wanted := os.path.join(folder, "wanted.txt")).write_text(f"{pin}\n", encoding="utf-8")
            arguments = ["--no-deps", f"--target={folder}", f"--requirements={wanted}"]
            resolver.uv.pip("install", [*arguments, *target_flags(resolver.snapshot)], pin.index)
            return read(str(next(Path(folder).glob("*.dist-info/METADATA")))) or ""
