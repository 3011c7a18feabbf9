"""Read the files and folders that the user named into a Project."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pinsmith.base.errors import BadInput
from pinsmith.checks.case import Case
from pinsmith.knowledge.libraries import Libraries
from pinsmith.modules.api import Api, SymbolInfo, config_of
from pinsmith.modules.source import Source
from pinsmith.project import code, files
from pinsmith.project.facts import Project, RequirementsFile, Unreadable
from pinsmith.project.local_imports import LocalImports
from pinsmith.requirements import kinds, reader, space
from pinsmith.requirements.model import RequirementSet

_MAIN_FILES = ("requirements.txt", "pre-requirements.txt", "pyproject.toml", "readme.md")
_MAX_PATH_LENGTH = 4096


def read(paths: Sequence[str], case: Case) -> Project:
    """Read a project, and look up what it uses in the image if that is live.

    A named file that cannot be read raises BadInput. One in a folder goes to `Project.unreadable`.
    """
    table = case.knowledge.libraries
    project = _Reader(table).read(paths)
    if case.snapshot.origin is None:
        source = Source(case.snapshot)
        project.absent = _absent_modules(project, source)
        project.symbols = _symbols(project, source, table)
        project.real_paths = _real_paths(project)
    return project


class _Reader:
    def __init__(self, table: Libraries) -> None:
        self.table = table
        self.project = Project()
        self.first_paths: dict[str, str] = {}  # real path -> the path that first led to the file

    def read(self, paths: Sequence[str]) -> Project:
        for path in paths:
            if not os.path.isdir(path):
                self._add(os.path.normpath(path), is_main=True)
        for path in paths:
            if os.path.isdir(path):
                self._add_folder(path)
        self._follow_imports()
        return self.project

    def _add_folder(self, root: str) -> None:
        paths = list(files.walk(root, self.project.modules, self.project.unreadable))  # a limit fails first
        for path in paths:
            self._try_to_add(path, is_main=os.path.relpath(path, root).lower() in _MAIN_FILES)

    def _follow_imports(self) -> None:
        """Read the local modules that the scripts import, and those that they import in turn."""
        scripts = self.project.scripts
        local_imports = LocalImports(self.project.modules)
        queue = list(scripts)
        for path in queue:
            for statement in scripts[path].imports:
                targets = local_imports.files_of(path, statement)
                if targets is None:
                    continue
                imported = []
                for target in targets:
                    if self._try_to_add(target, is_main=False):
                        queue.append(target)
                    first_path = self.first_paths[os.path.realpath(target)]
                    if first_path in scripts:
                        imported.append(first_path)
                self.project.local[path, statement] = tuple(imported)

    def _try_to_add(self, path: str, is_main: bool) -> bool:
        try:
            return self._add(path, is_main)
        except BadInput as error:
            self.project.unreadable.append(Unreadable(path, error.message, error.advice, is_main))
            return False

    def _add(self, path: str, is_main: bool) -> bool:
        """Read one file. Return False if it was read before."""
        real_path = os.path.realpath(path)
        if real_path in self.first_paths:
            return False
        self.first_paths[real_path] = path

        project = self.project
        kind = kinds.kind_of(path)
        if kind == kinds.PIP:  # it may be a pipe, which can be read only once
            self._add_requirements(path, kind, is_main)
            return True
        text = kinds.read(path)
        if kind != kinds.SCRIPT or "/// script" in text:
            self._add_requirements(path, kind, is_main)
        if kind in (kinds.SCRIPT, kinds.NOTEBOOK):
            project.scripts[path] = code.read(text, path, self.table)
        elif kind == kinds.README and is_main and project.space is None:
            project.space = space.parse(text, path)
        elif kind in (kinds.SHELL, kinds.DOCKERFILE):
            project.copies_out |= self.table.results.copies_out(text)
        return True

    def _add_requirements(self, path: str, kind: str, is_main: bool) -> None:
        requirements = RequirementSet()
        is_constraints = kind == kinds.PIP and "constraint" in os.path.basename(path).lower()
        reader.read_file(path, requirements, constraints=is_constraints)
        self.project.requirements_files.append(RequirementsFile(path, kind, requirements, is_main))


def _absent_modules(project: Project, source: Source) -> frozenset[str]:
    imported: set[str] = set()
    for script in project.scripts.values():
        imported.update(statement.module for statement in script.imports)
    absolute = [module for module in imported if not module.startswith(".")]
    return frozenset(module for module in absolute if not source.provides(module))


def _symbols(project: Project, source: Source, table: Libraries) -> dict[str, SymbolInfo]:
    called = {call.name for call in project.calls if call.keywords}
    called |= {config_of(name) for name in called}  # a trainer's keyword may have moved to its config
    names = set(called)
    for script in project.scripts.values():
        names.update(use.name for use in script.uses)
    api = Api(source, table)
    symbols = {}
    for name in names:
        if name.partition(".")[0] in table.libraries:
            symbols[name] = api.look_up(name, with_keywords=name in called)
    return symbols


def _real_paths(project: Project) -> dict[str, str]:
    """Where each string argument leads, if it is taken for a path."""
    real_paths = {}
    for call in project.calls:
        for value in (call.first, *call.keywords.values()):
            if not isinstance(value, str) or value in real_paths:
                continue
            if value.isprintable() and len(value) <= _MAX_PATH_LENGTH:
                real_paths[value] = os.path.realpath(os.path.expanduser(value))
    return real_paths
