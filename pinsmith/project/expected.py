"""What the project's own files are about to install, for a `check` that is run before that install.

A file speaks for the scripts that it is meant for:

1. The files that the image must meet, a Space's README and the lock speak for every script.
2. So does every other file, in a project that has no file which the image must meet.
3. Otherwise a Dockerfile, a conda environment or a file of a usual name speaks for its own folder.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator

from pinsmith.base import urls
from pinsmith.base.text import normalise
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.modules import Modules
from pinsmith.project.facts import Project, RequirementsFile
from pinsmith.requirements import argument, kinds, locations
from pinsmith.requirements.model import RequirementSet

EVERYWHERE = ""  # in place of a folder
_USUAL_NAMES = ("requirements.txt", "pyproject.toml")
_ARCHIVE = re.compile(r"https://[^/]+/[^/]+/[^/]+/archive/.*")  # as GitHub serves a repository


def files_by_folder(project: Project) -> dict[str, list[RequirementsFile]]:
    """Return the files that speak for the scripts under each folder."""
    by_folder: dict[str, list[RequirementsFile]] = {}
    has_binding = any(file.is_binding and file.requirements.required for file in project.requirements_files)
    for file in project.requirements_files:
        if file.kind not in (*kinds.LISTS, kinds.DOCKERFILE, kinds.README):
            continue
        if file.is_main or file.kind in kinds.LOCKS or not has_binding:
            by_folder.setdefault(EVERYWHERE, []).append(file)
        elif file.kind != kinds.PIP or os.path.basename(file.path).lower() in _USUAL_NAMES:
            by_folder.setdefault(os.path.dirname(os.path.abspath(file.path)), []).append(file)
    return by_folder


def folders_of(path: str) -> Iterator[str]:
    """Yield each key of `files_by_folder` that holds for a script."""
    yield EVERYWHERE
    path = os.path.abspath(path)
    while path != os.path.dirname(path):
        path = os.path.dirname(path)
        yield path


def name_repositories(asked: RequirementSet, snapshot: Snapshot, modules: Modules) -> None:
    """Take a bare URL of a repository called `trl` for trl, if that is installed or well known."""
    unnamed, asked.unnamed = asked.unnamed, []
    for url, origin in unnamed:
        name = normalise(locations.guessed_name(url))
        is_known = name in snapshot.packages or name in modules.distributions
        if is_known and (urls.is_git(url) or _ARCHIVE.fullmatch(url)) and not snapshot.package_from(url):
            argument.add(f"{name} @ {url}", origin, asked)
        else:
            asked.unnamed.append((url, origin))


def trim_lock(lock: RequirementSet, project: Project, snapshot: Snapshot, libraries: Collection[str]) -> None:
    """Keep the lines of a lock that add to the project's list: the versions of what the scripts use."""
    wanted = set(libraries)
    for file in project.requirements_files:
        if file.is_binding:
            wanted.update(requirement.name for requirement in file.requirements.required)
    lock.required = [each for each in lock.required if each.name in wanted and each.name in snapshot.packages]
