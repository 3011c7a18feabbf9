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
    """Those of these names and versions that an index has. The pinned one serves the torch family only.

    With `must_answer`, it is an error if an index failed that may have one of the others.
    """
    found: Resolution = {}
    failures: dict[str, str] = {}
    for name, version in wanted.items():
        if name not in family:
            continue
        release, _, label = version.partition("+")
        lookup = pinned_index.look_up(index_session, name, f"=={release}", label)
        if lookup.pin:
            found[name] = lookup.pin
        elif lookup.has_failed and is_official(Package(name, version)):
            failures[name] = lookup.trouble
    found |= available(index_session.resolver, {n: v for n, v in wanted.items() if n not in found})
    if must_answer:
        for name in sorted(wanted.keys() - found.keys()):
            _refuse_if_an_index_failed(index_session, name, failures.get(name))
    return found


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
    # With three signs, since `==2.10.0` would take `2.10.0+cpu` too.
    return _halving(resolver, [f"{name}==={versions.version(version)}" for name, version in wanted.items()])


def _halving(resolver: Resolver, requirements: Sequence[str]) -> Resolution:
    """uv stops at the first that it cannot find, and says which only in prose."""
    try:
        return resolver.alone(requirements) if requirements else {}
    except (Unsatisfiable, BuildFailed):
        if not (half := len(requirements) // 2):
            return {}
    return _halving(resolver, requirements[:half]) | _halving(resolver, requirements[half:])


def blocks(url: str, web: Web) -> Iterator[bytes]:
    try:
        if path := local_path(url):
            with open(path, "rb") as file:
                yield from iter(lambda: file.read(MEGABYTE), b"")
        else:
            yield from web.blocks(url)
    except OSError as error:
        raise OperationFailed(
            redact(f"cannot fetch {url}: {error}"), "Check the network, and try again."
        ) from None


def sha256(url: str, web: Web) -> str:
    digest = hashlib.sha256()
    for block in blocks(url, web):
        digest.update(block)
    return digest.hexdigest()


def verify(pin: Pin, file: File, web: Web) -> None:
    """uv checks what it downloads, but takes a local file for the one that it has cached."""
    path = local_path(file.url)
    if path and os.path.isfile(path) and (found := sha256(file.url, web)) != file.sha256:
        raise changed(pin, file, found)


def changed(pin: Pin, file: File, found: str) -> OperationFailed:
    return OperationFailed(
        f"{local_path(file.url) or file_name(file.url)} is not the file that was locked: its sha256 hash is "
        f"{found}, not {file.sha256}. Nothing was changed.",
        f"Get {pin.name} again from where it was locked or, if it was meant to change, lock again.",
    )
