"""Questions about a whole release: what it offers, and what it asks of other packages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache

from tools.mine import source
from tools.mine.shelf import Release, Shelf


@dataclass(frozen=True)
class Borrowing:
    module: str
    name: str
    path: str  # of the file that imports it
    on_import: bool  # importing the package itself reaches that file


class Survey:
    def __init__(self, shelf: Shelf) -> None:
        self._parse = cache(lambda key: source.parse(shelf.read(key)) if key else source.Module(opaque=True))
        self._declared = cache(lambda key: source.declared_names(shelf.read(key)) if key else None)
        self._imported = cache(lambda key: _imported_packages(shelf.read(key)) if key else set())
        self._starred = cache(self._star_names)
        self.lack = cache(self._lack)

    def _lack(self, release: Release, module: str, name: str) -> str:
        """The error that the import would raise; empty if it would work, or if that cannot be told."""
        parts = module.split(".")
        for length in range(1, len(parts) + 1):
            if not _exists(release, prefix := ".".join(parts[:length])):
                return f"No module named '{prefix}'"
        if not name or _exists(release, f"{module}.{name}"):
            return ""
        path = _path(release, module)
        if path:
            parsed = self._parse(release.files[path])
            if parsed.opaque or name in parsed.names:
                return ""
            if any(self._starred(release, _absolute(star, path)) & {name, "*"} for star in parsed.stars):
                return ""
        return f"cannot import name '{name}' from '{module}'"

    def _star_names(self, release: Release, start: str) -> set[str]:
        """What `from start import *` brings. A star among them stands for another package's names."""
        names: set[str] = set()
        queue = [start]
        for module in queue:
            path = _path(release, module)
            if not path:
                names |= set() if module.partition(".")[0] == _root(release) else {"*"}
            elif (declared := self._declared(release.files[path])) is not None:
                names |= declared
            else:
                parsed = self._parse(release.files[path])
                names |= {"*"} if parsed.opaque else parsed.names
                queue += {_absolute(star, path) for star in parsed.stars}.difference(queue)
        return names

    def borrowings(
        self, release: Release, others: Collection[str], skip: tuple[str, ...]
    ) -> Iterator[Borrowing]:
        """Its unguarded imports from the top-level modules in `others`."""
        eager = self._reached_on_import(release)
        for path, key in release.files.items():
            # Wheels also ship tests, examples and stray caches, which nobody imports.
            is_own = path.startswith(f"{_root(release)}/") and not path.startswith(skip)
            if not (is_own or path in eager) or self._imported(key).isdisjoint(others):
                continue
            for found in self._parse(key).imports:
                root = found.module.partition(".")[0]
                if root in others and found.given in ("", root, "torch"):
                    yield Borrowing(found.module, found.name, path, path in eager)

    def _reached_on_import(self, release: Release) -> set[str]:
        queue = [path] if (path := _path(release, _root(release))) else []
        for path in queue:
            for found in self._parse(release.files[path]).imports:
                parts = f"{_absolute(found.module, path)}.{found.name}".split(".")
                paths = {_path(release, ".".join(parts[: end + 1])) for end in range(len(parts))}
                queue += paths.difference(queue, [""]) if found.given in ("", "torch") else []
        return set(queue)


def _root(release: Release) -> str:
    return release.name.replace("-", "_")


@cache
def _folders(release: Release) -> set[str]:
    return {path[: slash.start()] for path in release.files for slash in re.finditer("/", path)}


def _path(release: Release, module: str) -> str:
    stem = module.replace(".", "/")
    return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in release.files), "")


def _exists(release: Release, module: str) -> bool:
    return bool(_path(release, module)) or module.replace(".", "/") in _folders(release)


def _absolute(module: str, path: str) -> str:
    rest = module.lstrip(".")
    dots = len(module) - len(rest)
    return ".".join(filter(None, [*path.split("/")[:-dots], rest])) if dots else module


def _imported_packages(text: bytes) -> set[str]:
    return {name.decode() for name in re.findall(rb"\n *(?:from|import) (\w+)", b"\n" + text)}
