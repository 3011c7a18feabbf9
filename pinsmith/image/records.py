"""The files that a package installed, and whether they are still what its RECORD says."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from pinsmith.image.collector import read
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.text import counted


class Entry(NamedTuple):
    path: str  # absolute
    digest: str  # `sha256=...`, or empty


def entries(location: str, info: str, tops: Collection[str] = ()) -> list[Entry] | None:
    """None without a RECORD. `tops` narrows it to some top-level names."""
    text = read(os.path.join(location, info, "RECORD"))
    if text is None:
        return None
    lines = text.replace("\0", "").splitlines()
    if tops:
        starts = tuple(quote + top for top in tops for quote in ("", '"'))
        lines = [line for line in lines if line.startswith(starts)]
    rows = (row for row in csv.reader(lines) if row and row[0])
    return [Entry(os.path.normpath(os.path.join(location, row[0])), "".join(row[1:2])) for row in rows]


def entries_of(package: Package) -> list[Entry] | None:
    return entries(package.location, package.info) if package.location and package.info else None


def is_intact(entry: Entry) -> bool:
    algorithm, _, expected = entry.digest.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed:
        return os.path.lexists(entry.path)
    digest = hashlib.new(algorithm)
    try:
        with open(entry.path, "rb", buffering=0) as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return False
    # A few build tools write hex where the standard says base64.
    return expected.rstrip("=") in (
        base64.urlsafe_b64encode(digest.digest()).decode().rstrip("="),
        digest.hexdigest(),
    )


def broken_paths(claims: Iterable[Entry]) -> set[str]:
    """Files that match no claim. Two wheels may ship one path, and then either's content will do."""
    checked = [entry for entry in claims if not entry.path.endswith(".pyc")]
    workers = min(os.cpu_count() or 1, 8)
    with ThreadPoolExecutor(workers) as pool:
        shares = pool.map(lambda n: [e.path for e in checked[n::workers] if is_intact(e)], range(workers))
        return {entry.path for entry in checked}.difference(*shares)


def with_damage(snapshot: Snapshot) -> Snapshot:
    """Compare every package's files with its RECORD. conda and apt rewrite files, so theirs are left out."""
    claims = {
        name: entries_of(package)
        for name, package in snapshot.packages.items()
        if (package.info or "").endswith(".dist-info")
        and (
            package.installer in ("pip", "uv")
            or (not package.installer and package.location == snapshot.python.target)
        )
    }
    broken = broken_paths(entry for found in claims.values() for entry in found or ())
    packages = dict(snapshot.packages)
    for name, found in claims.items():
        location = packages[name].location
        if not found:
            packages[name] = replace(packages[name], damage="its RECORD is missing or empty")
        elif paths := sorted(broken.intersection(entry.path for entry in found)):
            example = os.path.relpath(paths[0], location)
            damage = f"{counted(len(paths), 'file')} missing or changed, such as {example}"
            packages[name] = replace(packages[name], damage=damage)
    return replace(snapshot, packages=packages)
