"""The files that a package installed, and whether they are still what its RECORD says."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain, permutations
from typing import NamedTuple

from pinsmith.base.text import MEGABYTE, counted, read
from pinsmith.image.snapshot import Package, Snapshot

_UP_TO_PREFIX = "../../../"
_MOST_THREADS = 8


class Entry(NamedTuple):
    """One row of a RECORD."""

    path: str  # absolute
    digest: str  # `sha256=...`, or empty
    size: str = ""


def usual_prefix(site: str) -> str:
    """Return the folder for scripts and data. In every layout of pip, it is three levels above `site`."""
    return os.path.normpath(os.path.join(site, _UP_TO_PREFIX))


def locate(row: str, location: str, prefix: str = "") -> str:
    """Return the absolute path of a RECORD's row.

    Where site-packages is a link, `../../../bin` means the interpreter's own, not one above the real folder.
    """
    path = os.path.normpath(os.path.join(location, row))
    if prefix and row.startswith(_UP_TO_PREFIX):
        in_prefix = os.path.normpath(os.path.join(prefix, row.removeprefix(_UP_TO_PREFIX)))
        if os.path.lexists(in_prefix) or not path.startswith(prefix + os.sep):
            return in_prefix
    return path


def parse(text: str, location: str, prefix: str = "", tops: Collection[str] = ()) -> list[Entry]:
    """Parse a RECORD. With `tops`, keep only the rows that start with one of those top-level names."""
    lines = text.replace("\0", "").splitlines()
    if tops:
        starts = (*tops, *(f'"{top}' for top in tops))  # CSV quotes a path that holds a comma
        lines = [line for line in lines if line.startswith(starts)]
    parsed = []
    for row in csv.reader(lines):
        if not row or not row[0]:
            continue
        digest, size = [*row, "", ""][1:3]
        parsed.append(Entry(locate(row[0], location, prefix), digest, size))
    return parsed


def entries(location: str, info: str, tops: Collection[str] = (), prefix: str = "") -> list[Entry] | None:
    """Read an installed package's RECORD. None if it has none."""
    text = read(os.path.join(location, info, "RECORD"))
    if text is None:
        return None
    return parse(text, location, prefix, tops)


def digest_of(path: str) -> str:
    """Return a file's hash, as a RECORD spells it."""
    return "sha256=" + _as_base64(_hash(path, "sha256"))


def _hash(path: str, algorithm: str) -> bytes:
    digest = hashlib.new(algorithm)
    with open(path, "rb", buffering=0) as file:
        while block := file.read(MEGABYTE):
            digest.update(block)
    return digest.digest()


def _as_base64(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def is_intact(entry: Entry) -> bool:
    """Return whether the file has the hash that the RECORD gives. If it gives none, whether it exists."""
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
    """Return the files that match no entry. If two wheels ship one path, either's content will do."""
    from concurrent.futures import ThreadPoolExecutor  # here, since the gate may load this module

    checked = [entry for entry in claims if not entry.path.endswith(".pyc")]
    broken = {entry.path for entry in checked}
    # One task for each thread, since a task for each small file would cost more than its hash.
    workers = min(os.cpu_count() or 1, _MOST_THREADS)
    shares = [checked[number::workers] for number in range(workers)]
    with ThreadPoolExecutor(workers) as pool:
        for intact in pool.map(_intact_paths, shares):
            broken -= intact
    return broken


def _intact_paths(claims: list[Entry]) -> set[str]:
    return {entry.path for entry in claims if is_intact(entry)}


def overwritten(main_file: str, packages: list[Package]) -> dict[str, Package]:
    """Of packages that claim the same main file, return those for which another one's copy is on disk."""
    claims = {}
    for package in packages:
        record = entries(package.location or "", package.info or "") or []
        claims[package.name] = {
            entry.path: entry for entry in record if entry.digest and entry.size.isdecimal()
        }
    found = {}
    for package, other in permutations(sorted(packages, key=str), 2):
        own, theirs = claims[package.name], claims[other.name]
        disputed = [path for path in own.keys() & theirs.keys() if own[path].digest != theirs[path].digest]
        if disputed and _is_on_disk(disputed, theirs, own):
            lost = os.path.relpath(main_file, package.location)
            found[package.name] = replace(package, lost_file=lost, overwritten_by=other.name)
    return found


def _is_on_disk(paths: list[str], claims: dict[str, Entry], rivals: dict[str, Entry]) -> bool:
    """Whether these files are the copies that `claims` describes. A size tells sooner than a hash."""
    by_size = sorted(paths, key=lambda path: (int(claims[path].size), path))
    for path in reversed(by_size):
        if claims[path].size != rivals[path].size:
            return os.path.isfile(path) and os.path.getsize(path) == int(claims[path].size)
    return is_intact(claims[by_size[0]])


def with_damage(snapshot: Snapshot) -> Snapshot:
    """Compare each package's files with its RECORD, and return the snapshot with the differences noted."""
    records: dict[str, list[Entry]] = {}
    for name, package in snapshot.packages.items():
        if _has_reliable_record(package, snapshot):
            records[name] = _entries_of(package, snapshot)
    broken = broken_paths(chain.from_iterable(records.values()))

    packages = dict(snapshot.packages)
    for name, record in records.items():
        damage = _describe_damage(packages[name], record, broken)
        if damage:
            packages[name] = replace(packages[name], damage=damage)
    return replace(snapshot, packages=packages)


def _has_reliable_record(package: Package, snapshot: Snapshot) -> bool:
    """conda and apt rewrite files after the RECORD is made, so only pip's and uv's packages are compared."""
    if not package.info or not package.info.endswith(".dist-info"):
        return False
    if package.installer:
        return package.installer in ("pip", "uv")
    return package.location == snapshot.python.target


def _entries_of(package: Package, snapshot: Snapshot) -> list[Entry]:
    location = package.location or ""
    prefix = snapshot.python.prefixes.get(location, "")
    return entries(location, package.info or "", prefix=prefix) or []


def _describe_damage(package: Package, record: list[Entry], broken: set[str]) -> str | None:
    if not record:
        return "its RECORD is missing or empty"
    paths = broken.intersection(entry.path for entry in record)
    if not paths:
        return None
    example = os.path.relpath(min(paths), package.location)
    return f"{counted(len(paths), 'file')} missing or changed, such as {example}"
