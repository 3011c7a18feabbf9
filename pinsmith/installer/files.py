"""Which files a plan takes out of the image, and which it puts in."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from glob import escape, glob

from pinsmith.image import records
from pinsmith.image.collector import read
from pinsmith.image.records import Entry
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.installer.journal import bytecode_of


def prefix_of(site: str) -> str:
    """In every layout that pip installs to, scripts and data lie three levels above site-packages."""
    return os.path.normpath(os.path.join(site, "..", "..", ".."))


def walk(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in (*names, *links))


def incoming(staged_site: str, site: str) -> dict[str, str]:
    """Destination -> staged file. Each keeps its place relative to site-packages, as its RECORD states it."""
    prefix, moves = prefix_of(staged_site), {}
    for path in walk(prefix):
        if path.startswith(staged_site + os.sep):
            moves[site + path.removeprefix(staged_site)] = path
        elif (relative := os.path.relpath(path, prefix)) != ".lock":  # uv's own
            is_platlib = relative.startswith("lib64" + os.sep)
            moves[
                os.path.join(site, *relative.split(os.sep)[3:])
                if is_platlib
                else os.path.join(prefix_of(site), relative)
            ] = path
    return moves


def departure(
    snapshot: Snapshot, names: Collection[str], replaced: Collection[str] = ()
) -> tuple[set[str], dict[Package, list[Entry]]]:
    """The files that go with these packages, and those that stay because another package lists them too."""
    gone = _leaving(snapshot, names)
    paths = _outgoing(gone)
    shared = _claims(snapshot, gone, paths.difference(replaced))
    return paths - {entry.path for entries in shared.values() for entry in entries}, shared


def _leaving(snapshot: Snapshot, names: Collection[str]) -> list[Package]:
    """Every copy of these that may be taken away. One in a read-only folder stays, hidden by the new one."""
    copies = (*snapshot.packages.values(), *snapshot.hidden)
    return [each for each in copies if each.name in names and each.location in snapshot.python.removable]


def _outgoing(packages: Iterable[Package]) -> set[str]:
    found: set[str] = set()
    for package in packages:
        location, info = package.location or "", os.path.join(package.location or "", package.info or "")
        own = [*_listed(package, info), info, *walk(info)]
        inside = prefix_of(location).rstrip(os.sep) + os.sep  # a RECORD is not trusted beyond its environment
        found.update(path for path in own if path.startswith(inside) and is_file(path))
    return found.union(bytecode_of(found))


def is_file(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def _listed(package: Package, info: str) -> Iterator[str]:
    if entries := records.entries_of(package):
        yield from (entry.path for entry in entries)
    elif text := read(os.path.join(info, "installed-files.txt")):
        yield from (os.path.normpath(os.path.join(info, line)) for line in text.splitlines())
    else:  # distutils kept no list, and a killed installer may not have got to it
        names = (read(os.path.join(info, "top_level.txt")) or package.name.replace("-", "_")).split()
        for stem in (os.path.join(package.location or "", name) for name in names if name.isidentifier()):
            yield from (*walk(stem), f"{stem}.py", *glob(f"{escape(stem)}.*.so"))


def _claims(snapshot: Snapshot, gone: Collection[Package], paths: set[str]) -> dict[Package, list[Entry]]:
    """Those of the paths that a package which stays lists too, as the cu12 and cu13 NCCL wheels do."""
    found = {}
    for location in {package.location or "" for package in gone}:
        tops = {path.removeprefix(location + os.sep).partition(os.sep)[0] or ".." for path in paths}
        for package in (*snapshot.packages.values(), *snapshot.hidden):
            if package.location == location and package not in gone:
                entries = records.entries(location, package.info or "", tops) or ()
                if shared := [entry for entry in entries if entry.path in paths]:
                    found[package] = shared
    return found
