"""Where the user's own code is. The steps must never run it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pinsmith.deep.top_modules import top_modules
from pinsmith.image.snapshot import Package, Snapshot


@dataclass(frozen=True)
class OwnCode:
    """The user's code, as the child is told of it."""

    folders: tuple[str, ...]
    package_folders: tuple[str, ...]  # these hold third-party code, even inside one of `folders`
    modules: tuple[str, ...]  # of the project itself, where it is installed as a copy


def find(snapshot: Snapshot, project_root: str | None) -> OwnCode:
    """Return the project's folder, its installs, and the folders of PYTHONPATH that hold no packages."""
    home = Path(project_root or ".").resolve()
    folders = [str(home)] if project_root else []
    package_folders, modules = set(), []
    for package in snapshot.packages.values():
        source = source_folder(package)
        if source and home.is_relative_to(source):
            folders.append(str(source))
            modules += top_modules(package, strays=())
        if package.location and not package.editable:
            package_folders.add(os.path.realpath(package.location))

    for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        if entry and os.path.realpath(entry) not in package_folders:
            folders.append(os.path.realpath(entry))
    return OwnCode(tuple(folders), tuple(sorted(package_folders)), tuple(modules))


def source_folder(package: Package) -> Path | None:
    """Return the local folder that a package was installed from, or None if it came from elsewhere."""
    if package.url and package.url.startswith("file:"):
        path = Path(unquote(urlsplit(package.url).path))
        return path.resolve() if path.is_dir() else None
    if package.editable and package.location:  # `setup.py develop` records no URL
        return Path(package.location).resolve()
    return None
