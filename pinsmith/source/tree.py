"""Find modules as Python's import system would, but without importing them: in an image, or in wheels."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from pinsmith.base.folders import names_in
from pinsmith.base.text import read
from pinsmith.image.snapshot import Snapshot
from pinsmith.source.module import Module

if TYPE_CHECKING:
    from pinsmith.index.contents import Contents

_MODULE_FILE = re.compile(r"(\w+)(\.py|\.pyc|(?:\.[\w-]+)?\.(?:so|pyd)|\.pyi)?")
_FINDER_ENTRY = re.compile(r"'(\w+)[\w.]*': '([^']+)'")
_WHEEL_LIBRARY = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")


class _Files(NamedTuple):
    """The disk, or the files of one wheel."""

    entries: Callable[[str], Iterable[str]]  # the names in a folder
    read: Callable[[str], str]
    is_large: bool = False


class _Location(NamedTuple):
    """The file or the folder of a module."""

    files: _Files
    path: str


class ModuleTree:
    """The modules of an image, of some releases, or of an image with some releases replaced."""

    def __init__(self, find_top: Callable[[str], list[_Location] | None]) -> None:
        self._find_top = cache(find_top)  # it gives None if the package of that module is not known
        self._listing = cache(_listing)
        self._locations = cache(self._locate)
        self._modules: dict[str, Module | None] = {}
        self._stubs: dict[str, Module | None] = {}

    @classmethod
    def of_image(cls, snapshot: Snapshot) -> ModuleTree:
        """Return the modules on an image's `sys.path`. None of a saved image's is known."""
        if snapshot.origin:
            return cls.of_contents()
        disk = _Files(names_in, lambda path: read(path) or "")
        found: dict[str, list[_Location]] = defaultdict(list)
        editable = []  # setuptools maps these in a finder, not through sys.path
        for folder in snapshot.python.path:
            for name, location in _listing(_Location(disk, folder)).items():
                found[name].append(location)
                if name.startswith("__editable__"):
                    editable += _FINDER_ENTRY.findall(disk.read(location.path))
        for name, path in editable:
            is_package = os.path.isdir(path)
            found[name].append(_Location(disk, path if is_package else f"{path}.py"))
        return cls(lambda top: found.get(top, []))

    @classmethod
    def of_contents(cls, *releases: Contents, others: ModuleTree | None = None) -> ModuleTree:
        """Return the modules of some releases. Any other module is that of `others`, or is not known."""
        roots = [_listing(_root_of(release)) for release in releases]

        def find_top(top: str) -> list[_Location] | None:
            locations = [root[top] for root in roots if top in root]
            if locations or others is None:
                return locations or None
            return others._find_top(top)

        return cls(find_top)

    @classmethod
    def of_releases(cls, releases_with: Callable[[str], Sequence[Contents] | None]) -> ModuleTree:
        """Return modules whose releases are opened only when a question needs them.

        `releases_with` takes a top-level module. It gives nothing if no package has it, or None if unsure.
        """

        def find_top(top: str) -> list[_Location] | None:
            releases = releases_with(top)
            if releases is None:
                return None
            roots = [_listing(_root_of(release)) for release in releases]
            return [root[top] for root in roots if top in root]

        return cls(find_top)

    def knows(self, module: str) -> bool:
        """Tell whether it is known which files the module's package has, or that there is none."""
        return self._find_top(module.partition(".")[0]) is not None

    def provides(self, module: str) -> bool:
        """Tell whether the package of a module is there. A bare namespace such as `google` is not enough."""
        parts = module.split(".")
        if self.is_namespace(parts[0]):
            return self.exists(".".join(parts[:2]))
        return self.exists(parts[0])

    def exists(self, module: str) -> bool:
        """Tell whether exactly this module has a file or a folder."""
        return bool(self._locations(module))

    def is_namespace(self, module: str) -> bool:
        """Tell whether a module is only a folder, to which any package may add."""
        locations = self._locations(module)
        return bool(locations) and self._is_bare_folder(locations[0])

    def module(self, name: str) -> Module | None:
        """Read a module. Return None if it is not there, or is compiled."""
        if name not in self._modules:
            self._modules[name] = self._read(name)
        return self._modules[name]

    def stub(self, name: str) -> Module | None:
        """Read the `.pyi` file that describes a module to type checkers, if it has one."""
        top, _, below = name.partition(".")
        if name not in self._stubs:
            self._stubs[name] = None
            for location in self._locations(top):
                stem = "/".join(filter(None, [location.path, *below.split(".")]))
                for path in (f"{stem}/__init__.pyi", f"{stem}.pyi"):
                    text = location.files.read(path)
                    if text:
                        self._stubs[name] = Module(name, text, "__init__" in path, is_stub=True)
        return self._stubs[name]

    def children(self, package: str) -> list[str]:
        """Return the full names of the modules directly inside a package."""
        names: set[str] = set()
        for location in self._locations(package):
            if not _is_file(location):
                names.update(self._listing(location))
        return [f"{package}.{name}" for name in sorted(names) if not name.startswith("__")]

    def containing(self, word: str, package: str) -> Iterable[Module]:
        """Yield each module of a package whose text has the word. A huge wheel is not searched."""
        if any(location.files.is_large for location in self._locations(package)):
            return
        pending = [package]
        for name in pending:
            module = self.module(name)
            if module and word in module.text:
                yield module
            pending += [child for child in self.children(name) if not child.endswith(".tests")]

    def _read(self, name: str) -> Module | None:
        locations = self._locations(name)
        if not locations:
            return None
        location = locations[0]
        is_package = not _is_file(location)
        if self._is_bare_folder(location):
            return Module(name, "", is_package=True)
        if is_package:
            location = self._listing(location)["__init__"]
        if not location.path.endswith(".py"):
            return None
        return Module(name, location.files.read(location.path), is_package)

    def _is_bare_folder(self, location: _Location) -> bool:
        if _is_file(location):
            return False
        init = self._listing(location).get("__init__")
        return init is None or init.path.endswith(".pyi")

    def _locate(self, module: str) -> list[_Location]:
        """The module's file or folder. A namespace package may have several folders."""
        parent, _, name = module.rpartition(".")
        if parent:
            listings = [self._listing(each) for each in self._locations(parent) if not _is_file(each)]
            locations = [listing[name] for listing in listings if name in listing]
        else:
            locations = self._find_top(name) or []
        for location in locations:
            if not self._is_bare_folder(location):
                return [location]  # as in Python, a real package wins over any bare folder of that name
        return locations


def _is_file(location: _Location) -> bool:
    return location.path.endswith((".py", ".pyc", ".pyi", ".so", ".pyd"))


def _listing(folder: _Location) -> dict[str, _Location]:
    """Map each module's name to its location. A package wins, then source, then compiled code."""
    ranked = []
    for entry in folder.files.entries(folder.path):
        match = _MODULE_FILE.fullmatch(entry)
        if match:
            path = f"{folder.path}/{entry}" if folder.path else entry
            ranked.append((match[1], match[2] or "", _Location(folder.files, path)))
    order = {"": 0, ".pyi": 1, ".py": 3}
    locations: dict[str, _Location] = {}
    for name, _, location in sorted(ranked, key=lambda each: order.get(each[1], 2)):
        earlier = locations.get(name)
        if earlier is None or _is_file(earlier) or "__init__.py" not in folder.files.entries(earlier.path):
            locations[name] = location
    return locations


def _root_of(release: Contents) -> _Location:
    folders: dict[str, set[str]] = defaultdict(set)
    in_wheel = {_WHEEL_LIBRARY.sub("", path): path for path in release.paths}
    for path in in_wheel:
        while path:
            path, _, name = path.rpartition("/")
            folders[path].add(name)

    def read_file(path: str) -> str:
        return release.read(in_wheel[path]) if path in in_wheel else ""

    return _Location(_Files(lambda folder: folders.get(folder, ()), read_file, release.is_large), "")
