"""Paths -> Project."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Sequence
from functools import cache

from pinsmith.base.errors import BadInput
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import libraries
from pinsmith.modules.api import Api, config_of
from pinsmith.modules.source import Source
from pinsmith.project import ahead, code, files
from pinsmith.project.facts import Project, RequirementsFile, Unreadable
from pinsmith.project.script import Import, Script
from pinsmith.requirements import kinds, reader, space
from pinsmith.requirements.model import RequirementSet

_MAIN_FILES = ("requirements.txt", "pre-requirements.txt", "pyproject.toml", "readme.md")
_LONGEST_PATH = 4096
_TOP_MARKS = (".git", "pyproject.toml", "setup.py", "requirements.txt")


def read(paths: Sequence[str], snapshot: Snapshot) -> Project:
    """A named file that cannot be read is bad input; one that was found in a folder is a fact."""
    # Syntax trees are many small objects without cycles, and collecting takes longer than parsing them.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        project = _Reader().run(paths)
        if snapshot.origin is None:
            _ask_image(project, Source(snapshot))
    finally:
        if was_collecting:
            gc.enable()
    return project


class _Reader:
    def __init__(self) -> None:
        self.project = Project()
        self.known_as: dict[str, str] = {}  # real path -> the path that it was first reached by
        self.parsed: dict[str, Script] = {}
        self.listing = cache(_listing)
        self.homes = cache(self._homes)

    def run(self, paths: Sequence[str]) -> Project:
        for path in paths:
            if not os.path.isdir(path):
                self.file(os.path.normpath(path), is_main=True)
        for root in filter(os.path.isdir, paths):
            inside = list(files.walk(root, self.project.modules, self.project.unreadable))
            self.parsed = ahead.scripts(inside)
            for path in inside:
                self.found(path, os.path.relpath(path, root).lower() in _MAIN_FILES)
        queue = list(self.project.scripts)
        for path in queue:
            for each in self.project.scripts[path].imports:
                if (targets := self.local(path, each)) is not None:
                    queue += [target for target in targets if self.found(target, False)]
                    reached = (self.known_as[os.path.realpath(target)] for target in targets)
                    self.project.local[path, each] = tuple(p for p in reached if p in self.project.scripts)
        return self.project

    def found(self, path: str, is_main: bool) -> bool:
        try:
            return self.file(path, is_main)
        except BadInput as error:
            self.project.unreadable.append(Unreadable(path, error.message, error.hint, is_main))
            return False

    def file(self, path: str, is_main: bool) -> bool:
        """Whether it is new."""
        if (real := os.path.realpath(path)) in self.known_as:
            return False
        self.known_as[real] = path
        if path in self.parsed:
            self.project.scripts[path] = self.parsed[path]
            return True
        project, kind = self.project, kinds.kind_of(path)
        # `asking` reads a requirements file itself. It may be a pipe, which can be read only once.
        text = "" if kind == kinds.PIP else kinds.read(path)
        if kind != kinds.SCRIPT or "/// script" in text:
            asked = RequirementSet()
            is_limits = kind == kinds.PIP and "constraint" in os.path.basename(path).lower()
            reader.read_file(path, asked, constraints=is_limits)
            project.requirements_files.append(RequirementsFile(path, kind, asked, is_main))
        if kind in (kinds.SCRIPT, kinds.NOTEBOOK):
            project.scripts[path] = code.read(text, path)
        elif kind == kinds.README and is_main:
            project.space = project.space or space.parse(text, path)
        elif kind in (kinds.SHELL, kinds.DOCKERFILE):
            project.copies_out |= libraries.load().results.copies_out(text)
        return True

    def local(self, path: str, statement: Import) -> list[str] | None:
        """The project's own files that an import runs; None if it is not the project's."""
        folder, name = os.path.dirname(path) or ".", statement.module.lstrip(".")
        level = len(statement.module) - len(name)
        homes = [os.path.join(folder, *[".."] * (level - 1))] if level else self.homes(folder)
        parts = name.split(".") if name else []
        for home in homes:
            if not level and not {parts[0], f"{parts[0]}.py"} & self.listing(home):
                continue
            stems = [os.path.join(home, *parts[: length + 1]) for length in range(len(parts))]
            stems += [os.path.join(home, *parts, each) for each in statement.names]
            candidates = (file for stem in stems for file in (f"{stem}/__init__.py", f"{stem}.py"))
            # A folder of data that is called `datasets` does not hide the library.
            if found := [os.path.normpath(file) for file in candidates if os.path.isfile(file)]:
                return found
            if not level and any(each.endswith(".py") for each in self.listing(stems[0])):
                self.project.modules.add(parts[0])
        return [] if level else None

    def _homes(self, folder: str) -> list[str]:
        """Where a script's imports may come from: beside it, or the top of its package or its project."""
        homes = [] if "__init__.py" in self.listing(folder) else [folder]
        self.project.modules |= {name[:-3] for name in self.listing(folder) if name.endswith(".py")}
        for parent in _upwards(folder):
            if "__init__.py" not in self.listing(parent) and not homes:
                homes.append(parent)
            if self.listing(parent).intersection(_TOP_MARKS):
                homes += [parent, os.path.join(parent, "src")]
                break
        return list(dict.fromkeys([*homes, "."]))


def _upwards(folder: str) -> Iterator[str]:
    for _ in os.path.abspath(folder).split(os.sep):
        yield folder
        folder = os.path.normpath(os.path.join(folder, ".."))


def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _ask_image(project: Project, source: Source) -> None:
    scripts = project.scripts.values()
    imported = {each.module for script in scripts for each in script.imports if each.module[0] != "."}
    project.absent = frozenset(module for module in imported if not source.provides(module))
    calls = [call for script in scripts for call in script.calls]
    called = {call.name for call in calls if call.keywords}
    called |= {config_of(name) for name in called}
    used = {use.name for script in scripts for use in script.uses}
    api = Api(source, libraries.load())
    names = (name for name in called | used if name.partition(".")[0] in api.known.libraries)
    project.offers = {name: api.offer(name, name in called) for name in names}
    for value in {value for call in calls for value in (call.first, *call.keywords.values())}:
        if isinstance(value, str) and value.isprintable() and len(value) <= _LONGEST_PATH:
            project.real_paths[value] = os.path.realpath(os.path.expanduser(value))
