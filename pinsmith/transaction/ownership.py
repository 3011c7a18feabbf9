"""Which files an installed package can be proved to own. Standard library only."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from glob import escape, glob

from pinsmith.base.text import normalise, read
from pinsmith.image import records
from pinsmith.image.records import Entry
from pinsmith.transaction.filesystem import walk
from pinsmith.transaction.journal import name_of

_SHARES_ITS_FOLDER = re.compile(r"extend_path|declare_namespace")
_SCRIPT_SECTION = re.compile(r"^\[(?:console|gui)_scripts\]([^\[]*)", re.MULTILINE)
_SCRIPT_NAME = re.compile(r"^[ \t]*([\w.-]+)[ \t]*=", re.MULTILINE)


def files_of(info: str, prefix: str, tops: Collection[str] = ()) -> list[Entry]:
    """The files of the package that has this .dist-info or .egg-info.

    `prefix` is the folder that holds its `bin`. `tops` may narrow the answer to some top-level names.
    """
    location, info_name = os.path.split(info)
    entries = records.entries(location, info_name, tops, prefix)
    if entries or (entries is not None and tops):
        return entries
    if listing := read(os.path.join(info, "installed-files.txt")):
        rows = (os.path.normpath(os.path.join(info_name, line)) for line in listing.splitlines())
        return [Entry(records.locate(row, location, prefix), "") for row in rows]
    # Debian and distutils keep no list, and a killed installer may not have got to it.
    return [Entry(path, "") for path in (*_modules(info), *_scripts(info, prefix))]


def _modules(info: str) -> Iterator[str]:
    location, name = os.path.dirname(info), name_of(info)
    top_level = read(os.path.join(info, "top_level.txt")) or name.replace("-", "_")
    namespaces = (read(os.path.join(info, "namespace_packages.txt")) or "").split()
    for module in filter(str.isidentifier, top_level.split()):
        stem = os.path.join(location, module)
        yield f"{stem}.py"
        yield from glob(f"{escape(stem)}.*.so")
        for folder in _own_folders(stem, module, name, namespaces):
            yield from walk(folder)


def _own_folders(folder: str, module: str, name: str, namespaces: list[str]) -> Iterator[str]:
    """The folder, if it is one package. Of a namespace such as `google`, the part that has this name."""
    if os.path.islink(folder) or not os.path.isdir(folder):
        return
    is_namespace = module in namespaces or _is_namespace(folder)
    is_named_after_it = name in (normalise(module), normalise(module.rpartition(".")[2]))
    if is_named_after_it and not is_namespace:
        yield folder
        return
    is_parent = name.startswith(normalise(module) + "-")  # as `lazr` is for lazr.uri
    is_top_level = "." not in module
    parts: list[str] = []
    if is_namespace or is_parent:
        for child in filter(str.isidentifier, sorted(os.listdir(folder))):
            parts += _own_folders(os.path.join(folder, child), f"{module}.{child}", name, namespaces)
    yield from parts
    if is_top_level and not (parts or is_namespace):  # as `yaml` is for PyYAML
        yield folder


def _is_namespace(folder: str) -> bool:
    source = read(os.path.join(folder, "__init__.py"))
    return source is None or bool(_SHARES_ITS_FOLDER.search(source))


def _scripts(info: str, prefix: str) -> Iterator[str]:
    for section in _SCRIPT_SECTION.findall(read(os.path.join(info, "entry_points.txt")) or ""):
        for script in _SCRIPT_NAME.findall(section):
            yield os.path.join(prefix, "bin", script)
