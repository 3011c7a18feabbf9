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

from pinsmith.base.text import counted, read
from pinsmith.image.snapshot import Package, Snapshot

_UP_TO_PREFIX = "../../../"


class Entry(NamedTuple):
    path: str  # absolute
    digest: str  # `sha256=...`, or empty


def usual_prefix(site: str) -> str:
    """In every layout that pip installs to, scripts and data lie three levels above site-packages."""
    return os.path.normpath(os.path.join(site, _UP_TO_PREFIX))


def locate(row: str, location: str, prefix: str = "") -> str:
    """The absolute path of a RECORD's row.

    Where site-packages is a link, `../../../bin` means the interpreter's own, not one above the real folder.
    """
    path = os.path.normpath(os.path.join(location, row))
    if prefix and row.startswith(_UP_TO_PREFIX):
        in_prefix = os.path.normpath(os.path.join(prefix, row.removeprefix(_UP_TO_PREFIX)))
        if os.path.lexists(in_prefix) or not path.startswith(prefix + os.sep):
            return in_prefix
    return path


def parse(text: str, location: str, prefix: str = "", tops: Collection[str] = ()) -> list[Entry]:
    """The rows of a RECORD. `tops` narrows them to some top-level names."""
    lines = text.replace("\0", "").splitlines()
    if tops:
        starts = tuple(quote + top for top in tops for quote in ("", '"'))
        lines = [line for line in lines if line.startswith(starts)]
    rows = (row for row in csv.reader(lines) if row and row[0])
    return [Entry(locate(row[0], location, prefix), "".join(row[1:2])) for row in rows]


def entries(location: str, info: str, tops: Collection[str] = (), prefix: str = "") -> list[Entry] | None:
    """The rows of an installed package's RECORD, or None if it has none."""
    text = read(os.path.join(location, info, "RECORD"))
    return None if text is None else parse(text, location, prefix, tops)


def digest_of(path: str) -> str:
    """A file's hash, as a RECORD spells it."""
    return "sha256=" + _as_base64(_hash(path, "sha256"))


def _hash(path: str, algorithm: str) -> bytes:
    digest = hashlib.new(algorithm)
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()


def _as_base64(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def is_intact(entry: Entry) -> bool:
    """Whether the file has the hash that the RECORD gives, or exists if it gives none."""
    algorithm, _, expected = entry.digest.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed:
        return os.path.lexists(entry.path)
    try:
        digest = _hash(entry.path, algorithm)
    except OSError:
        return False
    # A few build tools write hex where the standard says base64.
    return expected.rstrip("=") in (_as_base64(digest), digest.hex())


def broken_paths(claims: Iterable[Entry]) -> set[str]:
    """Files that match no claim. Two wheels may ship one path, and then either's content will do."""
    checked = [entry for entry in claims if not entry.path.endswith(".pyc")]
    workers = min(os.cpu_count() or 1, 8)
    with ThreadPoolExecutor(workers) as pool:
        shares = pool.map(lambda n: [e.path for e in checked[n::workers] if is_intact(e)], range(workers))
        return {entry.path for entry in checked}.difference(*shares)


def _entries_of(package: Package, snapshot: Snapshot) -> list[Entry] | None:
    location = package.location or ""
    return entries(location, package.info or "", prefix=snapshot.python.prefixes.get(location, ""))


def with_damage(snapshot: Snapshot) -> Snapshot:
    """Compare every package's files with its RECORD. conda and apt rewrite files, so theirs are left out."""
    claims = {
        name: _entries_of(package, snapshot)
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
