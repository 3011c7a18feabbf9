"""Find the modules of a live image, as Python's import system would, but without importing them."""

from __future__ import annotations

import os
import re

from pinsmith.base.text import read
from pinsmith.image.snapshot import Snapshot
from pinsmith.source.module import Module

_MODULE_FILE = re.compile(r"(\w+)(?:\.py|\.pyc|(?:\.[\w-]+)?\.(?:so|pyd))?")
_FINDER_ENTRY = re.compile(r"'(\w+)[\w.]*': '([^']+)'")


class Source:
    """The modules on the image's `sys.path`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._listings: dict[str, dict[str, str]] = {}
        self._modules: dict[str, Module | None] = {}
        self._folders = list(snapshot.python.path)
        self._editable: dict[str, str] = {}  # setuptools maps these in a finder, not through sys.path
        for folder in self._folders:
            for name, path in self._listing(folder).items():
                if name.startswith("__editable__"):
                    self._editable.update(_FINDER_ENTRY.findall(read(path) or ""))

    def provides(self, module: str) -> bool:
        """Tell whether the package of a module is there. A bare namespace such as `google` is not enough."""
        parts = module.split(".")
        if parts[0] in self._editable:
            return True
        paths = self._paths(parts[0])
        if not paths:
            return False
        if all(map(self._is_namespace, paths)):
            return self.exists(".".join(parts[:2]))
        return True

    def exists(self, module: str) -> bool:
        """Tell whether exactly this module has a file or a folder."""
        return bool(self._paths(module))

    def module(self, name: str) -> Module | None:
        """Read a module. Return None if it is not there, or is compiled."""
        if name not in self._modules:
            self._modules[name] = self._read(name)
        return self._modules[name]

    def children(self, package: str) -> list[str]:
        """Return the full names of the modules directly inside a package."""
        paths = self._paths(package)
        if not paths:
            return []
        names = sorted(self._listing(paths[0]))
        return [f"{package}.{name}" for name in names if not name.startswith("__")]

    def _read(self, name: str) -> Module | None:
        paths = self._paths(name)
        if not paths:
            return None
        path = paths[0]
        if self._is_namespace(path):
            return Module(name, path, "")
        if os.path.isdir(path):
            path = os.path.join(path, "__init__.py")
        if not path.endswith(".py"):
            return None
        text = read(path)
        if text is None:
            return None
        return Module(name, path, text)

    def _is_namespace(self, path: str) -> bool:
        return os.path.isdir(path) and "__init__" not in self._listing(path)

    def _paths(self, module: str) -> list[str]:
        """The module's file or folder. A namespace package may have several folders."""
        parent, _, name = module.rpartition(".")
        folders = self._paths(parent) if parent else self._folders
        paths = [self._listing(folder)[name] for folder in folders if name in self._listing(folder)]
        if not parent and name in self._editable:
            paths.append(self._editable[name])
        for path in paths:
            if not self._is_namespace(path):
                return [path]  # as in Python, a real package wins over any bare folder of that name
        return paths

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = _modules_in(folder)
        return self._listings[folder]


def _modules_in(folder: str) -> dict[str, str]:
    """Map each module's name to its path. A package wins over a source file, and that over the rest."""
    try:
        entries = sorted(os.listdir(folder), reverse=True)
    except OSError:
        return {}
    paths = {}
    for entry in entries:
        match = _MODULE_FILE.fullmatch(entry)
        if match is None:
            continue
        name, path = match[1], os.path.join(folder, entry)
        if name not in paths or entry.endswith(".py") or os.path.isfile(f"{path}/__init__.py"):
            paths[name] = path
    return paths
