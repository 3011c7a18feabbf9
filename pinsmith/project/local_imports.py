"""Find the project's own files that an import statement runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache

from pinsmith.project.script import Import

_PROJECT_ROOT_MARKS = (".git", "pyproject.toml", "setup.py", "requirements.txt")


class LocalImports:
    """Resolves imports. It adds the name of each local module that it sees on the way to `modules`."""

    def __init__(self, modules: set[str]) -> None:
        self._modules = modules
        self._listing = cache(_listing)
        self._search_path = cache(self._find_search_path)
        self._first_folder: str | None = None
        self._is_installed: Callable[[str], bool] = lambda _: False

    def start_in(self, folder: str, is_installed: Callable[[str], bool]) -> None:
        """Say which folder Python puts first on `sys.path`. Only a file there hides an installed module."""
        self._first_folder = folder
        self._is_installed = is_installed
        self._modules.update(entry.partition(".")[0] for entry in self._listing(folder) if _may_load(entry))

    def files_of(self, path: str, statement: Import) -> list[str] | None:
        """Return the files that an import in the script at `path` runs. None if it is not the project's."""
        folder = os.path.dirname(path) or "."
        name = statement.module.lstrip(".")
        level = len(statement.module) - len(name)
        parts = name.split(".") if name else []
        if level > 0:
            package = os.path.join(folder, "../" * (level - 1))
            return _module_files(package, parts, statement.names)

        top = parts[0]
        for root in self._roots(folder, top):
            if self._listing(root).isdisjoint([top, f"{top}.py"]):
                continue
            files = _module_files(root, parts, statement.names)
            if files:
                return files
            # A folder of data that is called `datasets` does not hide the library.
            if any(entry.endswith(".py") for entry in self._listing(os.path.join(root, top))):
                self._modules.add(top)
        return None

    def _roots(self, folder: str, top: str) -> list[str]:
        if self._first_folder is None:
            return self._search_path(folder)
        if top in sys.stdlib_module_names or self._is_installed(top):
            return [self._first_folder]
        return [self._first_folder, *self._search_path(folder)]

    def _find_search_path(self, folder: str) -> list[str]:
        """Where a script's imports may come from: beside it, or the top of its package or its project."""
        for entry in self._listing(folder):
            if entry.endswith(".py"):
                self._modules.add(entry.removesuffix(".py"))
        roots: list[str] = []
        for parent in _with_parents(folder):
            if not roots and "__init__.py" not in self._listing(parent):
                roots.append(parent)
            if self._listing(parent).intersection(_PROJECT_ROOT_MARKS):
                roots += [parent, os.path.join(parent, "src")]
                break
        return list(dict.fromkeys([*roots, "."]))


def root_of(folder: str) -> str:
    """Return the top of the project that a folder is in: the nearest with requirements or a repository."""
    for parent in _with_parents(folder):
        if any(os.path.exists(os.path.join(parent, mark)) for mark in _PROJECT_ROOT_MARKS):
            return parent
    return folder


def _may_load(entry: str) -> bool:
    """A folder may be a namespace package."""
    return "." not in entry or entry.endswith((".py", ".pyc", ".so", ".pyd"))


def _module_files(root: str, parts: list[str], names: tuple[str, ...]) -> list[str]:
    """`from a.b import c` runs `a`, `a.b` and, if that is a module, `a.b.c`."""
    stems = [os.path.join(root, *parts[: length + 1]) for length in range(len(parts))]
    stems += [os.path.join(root, *parts, name) for name in names]
    files = []
    for stem in stems:
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if os.path.isfile(file):
                files.append(os.path.normpath(file))
    return files


def _with_parents(folder: str) -> Iterator[str]:
    for _ in os.path.abspath(folder).split(os.sep):
        yield folder
        folder = os.path.normpath(os.path.join(folder, ".."))


def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()
