"""Which modules stand for a package, and which are the user's own. The steps must never run those."""

from __future__ import annotations

import keyword
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pinsmith.base.text import normalise, read
from pinsmith.image.snapshot import Package, Snapshot

# A plain `.so` is left out. It is more often a C library than a module.
_CODE_IN_RECORD = re.compile(r"^([\w/]+)\.(?:py|(?:cpython-[\w-]+|abi3)\.so|(?:[\w-]+\.)?pyd),", re.MULTILINE)
_NEVER_IMPORTED = ("tests", "setup")  # not even for a package of that name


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


def top_modules(package: Package, strays: Collection[str]) -> list[str]:
    """Return the modules to import for a package. `strays` are the names that are no part of its API.

    1. Each code file belongs to the outermost regular package above it, or is a module by itself.
    2. Private modules are dropped, and so are the folders that wheels ship by mistake, such as `tests`.
    3. In a namespace, only the package's own part counts: `google.protobuf`, and never `google`.
    """
    files = _code_files(package)
    regular = {file.removesuffix(".__init__") for file in files if file.endswith(".__init__")}

    # An old kind of namespace has an `__init__.py`. The package's name then tells which part is its own.
    by_name = package.name.replace("-", ".")
    if "." in by_name and by_name in regular:
        regular.discard(by_name.partition(".")[0])

    outermost = {_outermost(file, regular) for file in files}
    modules = sorted(module for module in outermost if _is_public(module, package, strays))
    at_the_top = [module for module in modules if "." not in module]
    if not at_the_top:
        return modules
    # Beside a real top-level module, a folder without `__init__.py` holds data or scripts.
    return at_the_top + [module for module in modules if "." in module and module == by_name]


def _code_files(package: Package) -> list[str]:
    """Return the package's code files, with dots for slashes and no suffix."""
    if not package.location or not package.info:
        return []
    info = os.path.join(package.location, package.info)
    record = read(os.path.join(info, "RECORD"))
    if record is None:  # Debian's packages and eggs list no files
        return (read(os.path.join(info, "top_level.txt")) or "").replace("/", ".").split()
    return [path.replace("/", ".") for path in _CODE_IN_RECORD.findall(record)]


def _outermost(file: str, regular: Collection[str]) -> str:
    parts = file.split(".")
    for length in range(1, len(parts)):
        parent = ".".join(parts[:length])
        if parent in regular:
            return parent
    return file


def _is_public(module: str, package: Package, strays: Collection[str]) -> bool:
    for part in module.split("."):
        if not part.isidentifier() or keyword.iskeyword(part):
            return False
        if part.startswith("_") or part in _NEVER_IMPORTED:
            return False
        is_stray = part.lower() in strays or part.startswith("test_") or part.endswith(("_test", "_tests"))
        if is_stray and normalise(module) != package.name:
            return False
    return True
