"""A package's releases on the user's index, and their wheels read in place through range requests."""

from __future__ import annotations

import io
import json
import os
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from urllib.parse import urljoin

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from pinsmith.base import versions
from pinsmith.base.credentials import redact
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import MEGABYTE
from pinsmith.index import platforms
from pinsmith.index.web import NoRanges, RemoteFile, Web

PYTHONS = ("3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
_HINT = "The miner needs an index that serves JSON pages; set UV_DEFAULT_INDEX to choose another."


@dataclass(frozen=True)
class Wheel:
    version: Version
    date: str  # YYYY-MM-DD; empty where the index does not say
    url: str
    pythons: frozenset[str] = frozenset()  # those of PYTHONS that some wheel of the release is for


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


def wheels(index: str, name: str, or_sources: bool = False) -> list[Wheel]:
    """One wheel of each final release that was not yanked, oldest first. Or else, its source archive."""
    with _fetching():
        page = web().get(f"{index.rstrip('/')}/{name}/", {"Accept": "application/vnd.pypi.simple.v1+json"})
        body = page.content
    try:
        files = json.loads(body)["files"]
    except ValueError:
        raise OperationFailed(f"the index's page for {name} is not JSON", _HINT) from None
    found: dict[Version, Wheel] = {}
    for file in sorted(files, key=lambda file: file["filename"].endswith(".whl")):
        version = _version_of(file["filename"], or_sources)
        if version and not version.is_prerelease and not file.get("yanked"):
            url = urljoin(page.url, file["url"])
            pythons = _pythons_of(file["filename"], file.get("requires-python"))
            if version in found:
                pythons |= found[version].pythons
            found[version] = Wheel(version, (file.get("upload-time") or "")[:10], url, pythons)
    return [found[version] for version in sorted(found)]


def _pythons_of(file_name: str, requires_python: str | None) -> frozenset[str]:
    if not file_name.endswith(".whl"):
        return frozenset()
    pairs = {(tag.interpreter, tag.abi) for tag in parse_wheel_filename(file_name)[3]}
    fitting = [python for python in PYTHONS if pairs & platforms.python_tags(python)]
    return frozenset(python for python in fitting if versions.allows_python(requires_python, f"{python}.99"))


def _version_of(file_name: str, or_sources: bool) -> Version | None:
    """None for a file that does not serve Linux on x86-64."""
    with suppress(ValueError):
        if or_sources and file_name.endswith(".tar.gz"):
            return parse_sdist_filename(file_name)[1]
        _, version, _, tags = parse_wheel_filename(file_name)
        if any(fnmatch(tag.platform, "*linux*x86_64") or tag.platform == "any" for tag in tags):
            return version
    return None


@contextmanager
def open_wheel(wheel: Wheel) -> Iterator[zipfile.ZipFile]:
    """Most of a wheel can be libraries or JavaScript, so only the parts that are read get fetched."""
    with _fetching(), zipfile.ZipFile(_remote(wheel.url)) as archive:
        yield archive


def _remote(url: str) -> RemoteFile | io.BytesIO:
    try:
        return RemoteFile(web(), url, MEGABYTE)
    except NoRanges:
        return io.BytesIO(web().get(url).content)


@cache
def web() -> Web:
    return Web(os.environ, timeout=120)


@contextmanager
def _fetching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OperationFailed(redact(str(error)), "Run it again: what was read is kept.") from None
