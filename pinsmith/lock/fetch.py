"""The files of exact versions: where an index has them, and whether they are what a lock says."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence

from pinsmith.base import versions
from pinsmith.base.credentials import redact
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import MEGABYTE
from pinsmith.base.urls import file_name, local_path
from pinsmith.image.snapshot import Package
from pinsmith.index import pinned_index
from pinsmith.index.indexes import is_from_an_index
from pinsmith.index.pins import File, Pin
from pinsmith.index.resolver import Resolution, Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed, Unsatisfiable
from pinsmith.index.web import Web
from pinsmith.knowledge.torch import is_official


def on_indexes(
    index_session: IndexSession, wanted: Mapping[str, str], family: set[str], must_answer: bool = True
) -> Resolution:
    """Look up exact versions by name, and return those that an index has.

    The pinned index is asked first, for the torch family only. With `must_answer`, it is an error
    if a version was not found and an index that may have it failed.
    """
    pins: Resolution = {}
    failures: dict[str, str] = {}
    for name, version in wanted.items():
        if name not in family:
            continue
        release, label = versions.split_label(version)
        lookup = pinned_index.look_up(index_session, name, f"=={release}", label)
        if lookup.pin:
            pins[name] = lookup.pin
        elif lookup.has_failed and is_official(Package(name, version)):
            failures[name] = lookup.trouble

    rest = {name: version for name, version in wanted.items() if name not in pins}
    pins |= available(index_session.resolver, rest)
    if must_answer:
        for name in sorted(wanted.keys() - pins.keys()):
            _refuse_if_an_index_failed(index_session, name, failures.get(name))
    return pins


def _refuse_if_an_index_failed(index_session: IndexSession, name: str, torch_trouble: str | None) -> None:
    if torch_trouble:
        raise OperationFailed(
            f"cannot lock {name}: {torch_trouble}",
            "Name a mirror with --torch-index URL. With --torch-index default, the image must supply it.",
        )
    indexes, installed = index_session.uv.indexes, index_session.resolver.snapshot.packages.get(name)
    if indexes.dead and installed and is_from_an_index(installed):
        raise indexes.stop_for_private(installed)


def available(resolver: Resolver, wanted: Mapping[str, str]) -> Resolution:
    """Return those of these exact versions that the resolver's indexes have."""
    # `===`, since `==2.10.0` would match `2.10.0+cpu` too.
    requirements = [f"{name}==={versions.version(version)}" for name, version in wanted.items()]
    return _bisect(resolver, requirements)


def _bisect(resolver: Resolver, requirements: Sequence[str]) -> Resolution:
    """uv stops at the first that it cannot find, and names it only in prose. So try each half alone."""
    if not requirements:
        return {}
    try:
        return resolver.alone(requirements)
    except (Unsatisfiable, BuildFailed):
        if len(requirements) == 1:
            return {}
    half = len(requirements) // 2
    return _bisect(resolver, requirements[:half]) | _bisect(resolver, requirements[half:])


def blocks(url: str, web: Web) -> Iterator[bytes]:
    """Read a local or remote file, a block at a time."""
    path = local_path(url)
    try:
        if path:
            with open(path, "rb") as file:
                yield from iter(lambda: file.read(MEGABYTE), b"")
        else:
            yield from web.blocks(url)
    except OSError as error:
        raise OperationFailed(
            redact(f"cannot fetch {url}: {error}"), "Check the network, and try again."
        ) from None


def sha256(url: str, web: Web) -> str:
    """Read a local or remote file, and return its hash."""
    digest = hashlib.sha256()
    for block in blocks(url, web):
        digest.update(block)
    return digest.hexdigest()


def verify_local_files(pin: Pin, web: Web) -> None:
    """Check the hashes of a pin's local files. uv checks downloads, but trusts its cached copy of these."""
    for file in pin.files:
        path = local_path(file.url)
        if path and os.path.isfile(path):
            actual = sha256(file.url, web)
            if actual != file.sha256:
                raise hash_mismatch(pin, file, actual)


def hash_mismatch(pin: Pin, file: File, actual: str) -> OperationFailed:
    """Make the error for a file whose hash is not the locked one."""
    return OperationFailed(
        f"{local_path(file.url) or file_name(file.url)} is not the file that was locked: its sha256 hash is "
        f"{actual}, not {file.sha256}. Nothing was changed.",
        f"Get {pin.name} again from where it was locked or, if it was meant to change, lock again.",
    )
