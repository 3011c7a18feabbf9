"""A package's releases on the user's index, and their wheels read in place through range requests."""

from __future__ import annotations

import io
import os
import subprocess
import zipfile
from dataclasses import dataclass
from functools import cache
from urllib.parse import urljoin

import requests
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from pinsmith.errors import OperationFailed
from pinsmith.text import MEGABYTE, redact

_HINT = "The miner needs an index that serves JSON pages; set UV_DEFAULT_INDEX to choose another."


@dataclass(frozen=True)
class Wheel:
    version: Version
    date: str  # YYYY-MM-DD; empty where the index does not say
    url: str
    size: int


@cache
def default_index() -> str:
    """The index that uv would use here, or the one that PIP_INDEX_URL names."""
    environ = {"UV_DEFAULT_INDEX": url} if (url := os.environ.get("PIP_INDEX_URL")) else {}
    command = [find_uv_bin(), "pip", "compile", "-", "--emit-index-url", "--no-header", "--no-progress"]
    done = subprocess.run(command, input="", capture_output=True, text=True, env=environ | dict(os.environ))
    for line in done.stdout.splitlines():
        if line.startswith("--index-url "):
            return line.split()[1]
    raise OperationFailed(f"uv did not name an index: {redact(done.stderr.strip())}", _HINT)


def wheels(index: str, name: str) -> list[Wheel]:
    """One wheel of each final release that was not yanked, oldest first."""
    page = _get(f"{index.rstrip('/')}/{name}/", {"Accept": "application/vnd.pypi.simple.v1+json"})
    try:
        files = page.json()["files"]
    except ValueError:
        raise OperationFailed(f"the index's page for {name} is not JSON", _HINT) from None
    found: dict[Version, Wheel] = {}
    for file in files:
        try:
            _, version, _, tags = parse_wheel_filename(file["filename"])
        except InvalidWheelFilename:
            continue
        fits = any(tag.platform == "any" or tag.platform.endswith("x86_64") for tag in tags)
        if fits and not version.is_prerelease and not file.get("yanked"):
            url = urljoin(page.url, file["url"])
            found[version] = Wheel(version, (file.get("upload-time") or "")[:10], url, file["size"])
    return [found[version] for version in sorted(found)]


def open_wheel(wheel: Wheel) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BufferedReader(_Remote(wheel), buffer_size=MEGABYTE))


class _Remote(io.RawIOBase):
    """Most of a wheel can be libraries or JavaScript, so only the parts that are read get fetched."""

    def __init__(self, wheel: Wheel) -> None:
        self.wheel, self.position = wheel, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.wheel.size)[whence])
        return self.position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        end = min(self.position + len(buffer), self.wheel.size)
        if end <= self.position:
            return 0
        reply = _get(self.wheel.url, {"Range": f"bytes={self.position}-{end - 1}"})
        data = reply.content if reply.status_code == 206 else reply.content[self.position : end]
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


@cache
def _session() -> requests.Session:
    return requests.Session()


def _get(url: str, headers: dict[str, str]) -> requests.Response:
    try:
        reply = _session().get(url, headers=headers, timeout=120)
        reply.raise_for_status()
    except requests.RequestException as error:
        raise OperationFailed(redact(str(error)), "Run it again: what was read is kept.") from None
    return reply
