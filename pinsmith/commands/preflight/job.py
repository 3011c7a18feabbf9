"""Read the code that runs in a Build's image.

The job is what the project starts. If nothing says what that is, it is all the project's code but the
examples, benchmarks and tests.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pinsmith.base.text import normalise
from pinsmith.builds import faults
from pinsmith.builds.model import Build, Start
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.goal import Knowledge
from pinsmith.project import files, loader, run_order
from pinsmith.project.facts import Project
from pinsmith.project.lints import imports
from pinsmith.project.script import CERTAIN, Call, Import, Script, Site
from pinsmith.requirements import kinds

_Statement = TypeVar("_Statement", Import, Site, Call)
_SIDE_FOLDER = re.compile(
    r"(bench|benchmark|contrib|cookbook|demo|doc|example|notebook|sample|test|tutorial)s?", re.IGNORECASE
)
_SIDE_FILE = re.compile(r"(test_\w+|\w+_test|conftest|setup|noxfile|hatch_build)\.py")
_READ_BY_REPLAY = (kinds.PIP, kinds.README, kinds.PYPROJECT, kinds.DOCKERFILE)  # if they belong to the image
_MAIN_MODULES = ("__init__.py", "__main__.py", "main.py", "app.py")


@dataclass(frozen=True)
class Code:
    """The project's code, as one image sees it."""

    project: Project  # the job
    is_started: bool = False  # something says which of its scripts run
    # For each folder or file that is no part of the job: the modules that it imports from elsewhere.
    aside: dict[str, set[str]] = field(default_factory=dict)
    optional_files: frozenset[str] = frozenset()  # modules of a library that its own import does not load
    optional_packages: frozenset[str] = frozenset()  # only an extra, a group or a further file asks for them
    library_folders: tuple[str, ...] = ()


def read(build: Build, root: str, image: Snapshot, knowledge: Knowledge) -> Code:
    """Return the job's scripts. The project's requirements are left out, since the replay has them."""
    start = build.start
    paths = list(dict.fromkeys(start.scripts))
    if start.folder and not paths:
        paths = [start.folder]
    project = Project(root)
    if paths and not build.is_stage:
        project = loader.read(paths, image, knowledge)
    if start.scripts and os.path.isdir(root):
        list(files.walk(root, project.modules))

    offered = _offered(project)
    project.requirements_files, project.nearby_files = [], []
    project.unreadable = [
        each for each in project.unreadable if kinds.kind_of(each.path) not in _READ_BY_REPLAY
    ]
    _leave_out(project, start.left_out)
    code = Code(project, is_started=True)
    if not start.scripts:
        code = replace(_without_side_code(project, start.folder), optional_packages=offered)
    elif start.running_lines:
        for path in project.scripts.keys() & start.foreign_lines.keys():
            _keep_own_lines(project, project.scripts[path], start)
    for module, place in start.imports:
        script = project.scripts.setdefault(place.file, Script(place.file))
        script.imports.append(Import(module, (), place, CERTAIN, 0, (0, 0)))
        project.entries[place.file] = True
    return code


def modules_left_behind(build: Build, project: Project) -> list[Finding]:
    """Return an error for each of the project's modules that the job imports, and that no COPY brings."""
    image, installed = build.start.files, {line.name for line in build.lines}
    if image is None or any(map(image.is_left_behind, build.start.scripts)):
        return []  # the code may be mounted when the container starts
    findings, paths = [], list(build.start.scripts)
    for path in paths:  # the list grows while we read it
        for statement in project.scripts[path].imports if path in project.scripts else ():
            targets = project.local.get((path, statement), ())
            if not targets or statement.reach != CERTAIN or normalise(statement.top) in installed:
                continue
            if all(map(image.is_left_behind, targets)):
                what, why = f"the image has no {targets[-1]}", "The container stops at this import."
                fix = "take it out of .dockerignore" if image.is_ignored(targets[-1]) else "COPY it too"
                findings.append(
                    faults.error(faults.MISSING_FILE, statement.top, statement.place, what, fix, why)
                )
            else:
                paths += [target for target in targets if target not in paths]
    return findings


def side_part(path: str, folder: str) -> str | None:
    """Return the folder of examples, tests or the like that holds a file; or the file, if it is a test."""
    *folders, name = os.path.relpath(path, folder).split(os.sep)
    for depth, each in enumerate(folders, 1):
        if _SIDE_FOLDER.fullmatch(each):
            return os.path.normpath(os.path.join(folder, *folders[:depth])) + os.sep
    return path if _SIDE_FILE.fullmatch(name) else None


def _offered(project: Project) -> frozenset[str]:
    offered: set[str] = set()
    for file in project.requirements_files:
        offered.update(file.requirements.optional)
    return frozenset(offered)


def _without_side_code(project: Project, folder: str) -> Code:
    library = _library_folders(project, folder)
    parts = {}
    for path in [*project.scripts, *(each.path for each in project.unreadable)]:
        part = side_part(path, folder) or _beside_library(path, folder, library)
        if part:
            parts[path] = part
    if parts.keys() >= project.scripts.keys():  # the examples are all that there is
        parts = {path: part for path, part in parts.items() if part == path}

    aside: dict[str, set[str]] = {}
    scripts, local = dict(project.scripts), project.local
    _leave_out(project, set(parts))
    for path in sorted(scripts.keys() - project.scripts.keys()):
        for statement in scripts[path].imports:
            is_own = (path, statement) in local or statement.top in project.modules
            if not (is_own or statement.reach.guarded or imports.is_standard(statement.module)):
                aside.setdefault(parts[path], set()).add(statement.module)
    project.unreadable = [each for each in project.unreadable if each.path not in parts]
    return Code(project, False, aside, _optional_files(project, library), library_folders=library)


def _library_folders(project: Project, folder: str) -> tuple[str, ...]:
    """The packages that the project itself installs."""
    if not any(os.path.isfile(os.path.join(folder, name)) for name in ("pyproject.toml", "setup.py")):
        return ()
    found = []
    for path in project.scripts:
        inner = os.path.relpath(path, folder).removeprefix(f"src{os.sep}").split(os.sep)
        if inner[1:] == ["__init__.py"] and not side_part(path, folder):
            found.append(os.path.dirname(path) + os.sep)
    return tuple(found)


def _beside_library(path: str, folder: str, library: tuple[str, ...]) -> str | None:
    """A library's other folders are not installed with it. Its users still run its scripts."""
    first, *rest = os.path.relpath(path, folder).split(os.sep)
    if not library or path.startswith(library):
        return None
    if not rest:
        return path if kinds.kind_of(path) == kinds.NOTEBOOK else None
    return None if first in ("scripts", "src") else os.path.normpath(os.path.join(folder, first)) + os.sep


def _optional_files(project: Project, library: tuple[str, ...]) -> frozenset[str]:
    if not library:
        return frozenset()
    mains = {os.path.join(folder, name) for folder in library for name in _MAIN_MODULES}
    entries = {}
    for path in project.entries:
        if path in mains or os.path.normpath(os.path.dirname(path)) == project.root:
            entries[path] = True
    reaches = run_order.follow(replace(project, entries=entries)).files
    return frozenset(path for path, reach in reaches.items() if reach != CERTAIN)


def _leave_out(project: Project, paths: set[str]) -> None:
    """Drop these scripts, but for those that the others import."""
    kept = [path for path in project.scripts if path not in paths]
    imported: dict[str, set[str]] = {}
    for (path, _), targets in project.local.items():
        imported.setdefault(path, set()).update(targets)
    dropped = set(paths)
    for path in kept:
        kept += imported.get(path, set()) & dropped
        dropped -= imported.get(path, set())
    for path in paths:
        project.entries.pop(path, None)
    for path in dropped:
        project.scripts.pop(path, None)
    project.local = {key: targets for key, targets in project.local.items() if key[0] in project.scripts}


def _keep_own_lines(project: Project, script: Script, start: Start) -> None:
    """The platform calls the functions of this image, so they are sure to run."""
    running, foreign = start.running_lines.get(script.path, []), start.foreign_lines[script.path]

    def kept(statements: Iterable[_Statement]) -> list[_Statement]:
        return [made_sure(each) for each in statements if not _is_in(each.place.line, foreign)]

    def made_sure(statement: _Statement) -> _Statement:
        if not _is_in(statement.place.line, running):
            return statement
        return replace(statement, reach=statement.reach._replace(deferred=False))

    for (path, statement), targets in list(project.local.items()):
        if path == script.path:
            project.local[path, made_sure(statement)] = targets
    script.imports = kept(script.imports)
    script.sites = [
        replace(site, scope="") if _is_in(site.place.line, running) else site for site in kept(script.sites)
    ]
    script.calls = kept(script.calls)


def _is_in(line: int, spans: list[range]) -> bool:
    return any(line in span for span in spans)
