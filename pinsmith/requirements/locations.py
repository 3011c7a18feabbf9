"""Requirements that give a URL or a path in place of a version."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pinsmith.base import urls, versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.knowledge import toml

_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*\s*(?:\[[^\]]*\])?)\s*@\s*(.+)")
_EXTRAS = re.compile(r"(.+?)(\[[\w\s,.-]*\])?")
_EGG = re.compile(r"(?<=[#&])egg=([A-Za-z0-9][\w.-]*?)(?:-\d[\w.]*|==[^&]*)?(\[[^\]]*\])?(?:&|$)")
_WHEEL = re.compile(r"([\w.]+)-\d[^/]*\.whl")
_REPOSITORY = re.compile(r"([A-Za-z0-9](?:[A-Za-z0-9._-]*?[A-Za-z0-9])??)(?:\.git|\.zip|\.tar\.gz)?")
_PROJECT_FILES = ("pyproject.toml", "setup.py")


class Location(NamedTuple):
    """A requirement with a URL. It prints as `name[extras] @ URL ; marker`."""

    name: str  # with its extras; only the extras, or nothing, if it takes a build to learn the name
    url: str
    marker: str

    def __str__(self) -> str:
        if self.marker:
            return f"{self.name} @ {self.url} ; {self.marker}"
        return f"{self.name} @ {self.url}"


def parse(text: str, origin: str, folder: str) -> Location:
    """Take a URL or a path apart. A relative path starts at the working folder, or else at `folder`."""
    text, marker = versions.split_marker(text)
    name, extras, location = split(text.strip())
    if "://" not in location:
        path = find(location.removeprefix("file:"), ["", folder])
        if path is None:
            raise BadInput(
                f"{origin}: {shortened(text, 200)!r} is not a requirement, a URL, or the path of a package",
                "A path leads to a wheel, an archive, or a folder with a pyproject.toml or setup.py.",
            )
        name = name or _project_name(path)
        location = Path(path).as_uri()
    name = name or wheel_name(location)
    return Location(name + extras, location, marker)


def split(text: str) -> tuple[str, str, str]:
    """Return the name, any extras that stand after the location, and the location."""
    named = _NAMED.fullmatch(text)
    if named:
        return named[1].strip(), "", named[2]
    egg = _EGG.search(text)
    if egg:
        return egg[1] + (egg[2] or ""), "", _EGG.sub("", text).rstrip("#&")
    plain = _EXTRAS.fullmatch(text)
    if plain:
        return "", plain[2] or "", plain[1]
    return "", "", text


def wheel_name(url: str) -> str:
    """Return the name in the URL of a wheel. It is empty for any other URL."""
    file_name = re.split("[#?]", url)[0].rpartition("/")[2]
    wheel = _WHEEL.fullmatch(unquote(file_name))
    if wheel is None:
        return ""
    return wheel[1]


def guessed_name(url: str) -> str:
    """Take a package to have the name of its repository, which is nearly always right. It may be empty."""
    try:
        address, _, subdirectory = urls.split(url)
    except ValueError:
        return ""
    before_archive = re.split("/(?:archive|zipball|tarball)/", address)[0]
    guess = _REPOSITORY.fullmatch((subdirectory or before_archive).rstrip("/").rpartition("/")[2])
    return guess[1] if guess else ""


def find(location: str, folders: list[str]) -> str | None:
    """Return the absolute path of an archive or a project, in the first of these folders that has it."""
    for folder in folders:
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(location)))
        if os.path.isfile(path) or any(os.path.isfile(os.path.join(path, name)) for name in _PROJECT_FILES):
            return path
    return None


def _project_name(folder: str) -> str:
    path = os.path.join(folder, "pyproject.toml")
    if not os.path.isfile(path):
        return ""
    return toml.root(read_text(path), path).table("project").text("name")


def of_source(source: dict[str, object], file: str) -> str | None:
    """Return the path or the URL in a table of uv's or Poetry's. None for another source, like an index."""
    if "path" in source:
        return os.path.abspath(os.path.join(os.path.dirname(file), str(source["path"])))
    if "git" in source:
        url = str(source["git"]).removeprefix("git+")
        if "://" not in url:  # as in git@host:owner/repo.git
            url = "ssh://" + url.replace(":", "/", 1)
        url = f"git+{url}"
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        if revision:
            url += f"@{revision}"
    elif "url" in source:
        url = str(source["url"])
    else:
        return None
    if "subdirectory" in source:
        url += f"#subdirectory={source['subdirectory']}"
    return url
