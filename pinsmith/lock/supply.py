"""Where the locked files come from on this machine: a wheelhouse, the user's index, or the lock's URLs."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from html import escape
from pathlib import Path

from pinsmith.base import credentials
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, OperationFailed, Unfit
from pinsmith.base.text import listed
from pinsmith.base.urls import file_name, local_path
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Uv
from pinsmith.lock import fetch
from pinsmith.lock.model import Lock


def supply(
    lock: Lock, pins: Collection[Pin], index_session: IndexSession, wheelhouse: str | None, family: set[str]
) -> tuple[list[Pin], Uv]:
    """The pins with the files that suit the image, and the uv that will find those and no others."""
    unisolated = (f"--no-build-isolation-package={name}" for name in lock.unisolated)
    uv = replace(index_session.uv, flags=(*index_session.uv.flags, *unisolated))
    indexed: dict[str, Pin] | None = None  # None where no index is asked
    if wheelhouse:
        pins = _from_wheelhouse(lock, pins, wheelhouse)
    else:
        with suppress(OperationFailed):  # the lock's own URLs need no index
            indexed = _from_index(pins, index_session, family)
    ready = [*(indexed or {}).values(), *(pin for pin in pins if pin.url)]
    rest = [pin for pin in pins if pin.name not in (indexed or {}) and not pin.url]
    for pin in (*ready, *rest):
        _refuse_unset_variables(lock, pin)
        for file in pin.files:
            fetch.verify(pin, file, index_session.web)
    flags = [flag for flag in uv.flags if flag != "--no-index"]
    links = []
    if rest:
        links.append(f"--find-links={_links(rest, index_session.resolver.scratch, 'locked.html')}")
        ready += _suitable(lock, rest, index_session.resolver, uv.without_indexes(*links))
    if indexed is None:
        return ready, uv.without_indexes(*links, *flags)
    # An index may stop listing a version between the plan and the install.
    same_files = [pin for pin in pins if pin.name in indexed]
    fallback = _links(same_files, index_session.resolver.scratch, "fallback.html")
    return ready, replace(uv, flags=(*links, *uv.flags), fallback=fallback)


def _refuse_unset_variables(lock: Lock, pin: Pin) -> None:
    urls = [pin.url or "", *(file.url for file in pin.files)]
    names = sorted(set(credentials.references(" ".join(urls))))
    if names:
        raise BadInput(
            f"{lock.path} needs the variable {listed(names)} to fetch {pin.name}", "Set it, and try again."
        )


def _from_index(pins: Collection[Pin], index_session: IndexSession, family: set[str]) -> dict[str, Pin]:
    """Where it offers the very same files. That way a mirror, a login and uv's cache all serve."""
    locked = {pin.name: pin for pin in pins if not pin.url}
    offered = fetch.on_indexes(
        index_session, {name: pin.version for name, pin in locked.items()}, family, must_answer=False
    )
    found = {}
    for name, pin in offered.items():
        hashes = {file.sha256 for file in locked[name].files}
        if all(file.sha256 in hashes for file in pin.wheels or pin.files):
            found[name] = replace(pin, sdist=None) if pin.wheels else pin
    return found


def _from_wheelhouse(lock: Lock, pins: Collection[Pin], folder: str) -> list[Pin]:
    if not os.path.isdir(folder):
        raise BadInput(f"the wheelhouse {folder} is not a folder", "Check the path.")
    found, missing = [], []
    for pin in pins:
        files = [lock.built[pin.name]] if pin.name in lock.built else pin.wheels
        paths = {file: Path(folder, file_name(file.url)).absolute() for file in files}
        wheels = tuple(
            replace(f, url=path.as_uri(), size=None) for f, path in paths.items() if path.is_file()
        )
        if wheels:
            found.append(Pin(pin.name, pin.version, pin.url and wheels[0].url, wheels=wheels))
        elif pin.editable:
            found.append(pin)
        else:
            missing.append(f"{pin.name} {pin.version}".strip())
    if missing:
        hint = advice(
            "Collect it with `",
            Command("lock", ("--wheelhouse", "DIR")),
            "`, and keep it with the lock of that run.",
        )
        raise OperationFailed(f"{folder} has no wheel of {listed(missing)}. Nothing was changed.", hint)
    return found


def _links(pins: Collection[Pin], folder: str, name: str) -> str:
    """A page of links. Asked for by URL, a package would show that URL in `pip freeze` ever after."""
    files = (file for pin in pins for file in pin.files if os.path.exists(local_path(file.url) or os.curdir))
    rows = (f'<a href="{escape(f.url)}#sha256={f.sha256}">{escape(file_name(f.url))}</a>\n' for f in files)
    page = Path(folder, name)
    page.write_text(f"<!DOCTYPE html>\n<html><body>\n{''.join(rows)}</body></html>\n", encoding="utf-8")
    return page.as_uri()


def _suitable(lock: Lock, pins: Collection[Pin], resolver: Resolver, uv: Uv) -> list[Pin]:
    """uv knows which wheels the interpreter can take."""
    only_the_lock = Resolver(uv, resolver.snapshot, resolver.scratch)
    found = fetch.available(only_the_lock, {pin.name: pin.version for pin in pins})
    if lacking := [pin for pin in pins if pin.name not in found]:
        paths = (local_path(file.url) for pin in lacking for file in pin.files)
        if gone := next((path for path in paths if path and not os.path.exists(path)), None):
            raise OperationFailed(f"{lock.path} needs {gone}, which is not there", "Use --wheelhouse DIR.")
        raise Unfit(
            f"{lock.path} does not fit the image: it has no file of {listed(map(str, lacking))} "
            "for this Python, C library and machine",
            "Lock again for this image.",
        )
    suited = []
    for pin in pins:
        names = {file_name(wheel.url) for wheel in found[pin.name].wheels}
        wheels = tuple(wheel for wheel in pin.wheels if file_name(wheel.url) in names)
        suited.append(replace(pin, wheels=wheels, sdist=None if wheels else pin.sdist))
    return suited
