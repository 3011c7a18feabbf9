"""Requirements that give a URL or a path in place of a version."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.knowledge import toml

_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*\s*(?:\[[^\]]*\])?)\s*@\s*(.+)")
_EXTRAS = re.compile(r"(.+?)(\[[\w\s,.-]*\])?")
_EGG = re.compile(r"(?<=[#&])egg=([A-Za-z0-9][\w.-]*?)(?:-\d[\w.]*|==[^&]*)?(\[[^\]]*\])?(?:&|$)")
_WHEEL = re.compile(r"([\w.]+)-\d[^/]*\.whl")
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def parse(text: str, origin: str, folder: str) -> tuple[str, str, str]:
    """Its name with any extras, its URL, and its marker. The name is there if no build is needed to tell."""
    text, marker = versions.split_marker(text)
    name, extras, location = "", "", text.strip()
    if named := _NAMED.fullmatch(location):
        name, location = named[1].strip(), named[2]
    elif egg := _EGG.search(location):
        name, location = egg[1] + (egg[2] or ""), _EGG.sub("", location).rstrip("#&")
    elif match := _EXTRAS.fullmatch(location):
        location, extras = match[1], match[2] or ""
    if "://" not in location:
        path = find(location.removeprefix("file:"), ["", folder])
        if path is None:
            raise BadInput(
                f"{origin}: {shortened(text, 200)!r} is not a requirement, a URL, or the path of a package",
                "A path leads to a wheel, an archive, or a folder with a pyproject.toml or setup.py.",
            )
        name, location = name or _project_name(path), Path(path).as_uri()
    wheel = _WHEEL.fullmatch(unquote(re.split("[#?]", location)[0].rpartition("/")[2]))
    return (name or (wheel[1] if wheel else "")) + extras, location, marker


def find(location: str, folders: list[str]) -> str | None:
    """The absolute path of an archive or a project, in the first of these folders that has it."""
    for folder in folders:
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(location)))
        if os.path.isfile(path) or any(os.path.isfile(os.path.join(path, name)) for name in _PROJECT_FILES):
            return path
    return None


def _project_name(folder: str) -> str:
    path = os.path.join(folder, "pyproject.toml")
    if not os.path.isfile(path):
        return ""
    return toml.Table(toml.parse(read_text(path), path), path).table("project").text("name")
