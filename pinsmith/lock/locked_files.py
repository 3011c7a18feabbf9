"""The files of exact versions: find them on an index, compare their hashes, and fill a wheelhouse."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from threading import Event

from packaging.utils import parse_wheel_filename

from pinsmith.base import versions
from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed, read, size
from pinsmith.base.urls import file_name, local_path
from pinsmith.base.versions import numbers
from pinsmith.image.snapshot import Package
from pinsmith.index import torch_index
from pinsmith.index.pins import File, Pin
from pinsmith.index.platforms import target_flags
from pinsmith.index.resolver import Resolution, Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.web import Web
from pinsmith.knowledge.torch import is_official
from pinsmith.lock.model import Lock
from pinsmith.transaction.filesystem import is_start_of

_PARALLEL_DOWNLOADS = 4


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
        lookup = torch_index.look_up(index_session, name, f"=={release}", label)
        if lookup.pin:
            pins[name] = lookup.pin
        elif lookup.has_failed and is_official(Package(name, version)):
            failures[name] = lookup.trouble

    rest = {name: version for name, version in wanted.items() if name not in pins}
    pins |= available(index_session.resolver, rest)
    unanswered = failures.keys() - pins.keys()
    if must_answer and unanswered:
        name = min(unanswered)
        raise OperationFailed(
            f"cannot lock {name}: {failures[name]}",
            "Name a mirror with --torch-index URL. With --torch-index default, the image must supply it.",
        )
    return pins


def available(resolver: Resolver, wanted: Mapping[str, str]) -> Resolution:
    """Return those of these exact versions that the resolver's indexes have."""
    # `===`, since `==2.10.0` would match `2.10.0+cpu` too.
    requirements = [f"{name}==={versions.version(version)}" for name, version in wanted.items()]
    return resolver.available(requirements)


def sha256(url: str, web: Web) -> str:
    """Read a local or remote file, and return its hash."""
    digest = hashlib.sha256()
    for block in web.file_blocks(url):
        digest.update(block)
    return digest.hexdigest()


def verify_local_files(pin: Pin, web: Web) -> None:
    """Check the hashes of a pin's local files. uv checks downloads, but trusts its cached copy of these."""
    for file in pin.files:
        path = local_path(file.url)
        if path and os.path.isfile(path):
            actual = sha256(file.url, web)
            if actual != file.sha256:
                raise _hash_mismatch(pin, file, actual)


def _hash_mismatch(pin: Pin, file: File, actual: str) -> OperationFailed:
    """Make the error for a file whose hash is not the locked one."""
    return OperationFailed(
        f"{local_path(file.url) or file_name(file.url)} is not the file that was locked: its sha256 hash is "
        f"{actual}, not {file.sha256}. Nothing was changed.",
        f"Get {pin.name} again from where it was locked or, if it was meant to change, lock again.",
    )


def fill_wheelhouse(lock: Lock, folder: str, index_session: IndexSession, progress: Progress) -> Lock:
    """Fill the folder, and return the lock with the hashes of the wheels that were built.

    A wheel that is there already is not fetched again.
    """
    os.makedirs(folder, exist_ok=True)
    _fetch_all(lock, folder, index_session.web, progress)
    editable = [pin.name for pin in lock.pins if pin.editable]
    if editable:
        progress.tell(
            f"The wheelhouse does not hold {listed(editable)}: an editable install needs its folder."
        )
    built = {}
    for pin in lock.pins:
        if pin.needs_build and not pin.editable:
            built[pin.name] = _build(pin, folder, lock, index_session)
    return replace(lock, built=built)


def _fetch_all(lock: Lock, folder: str, web: Web, progress: Progress) -> None:
    wheels = {pin: max(pin.wheels, key=_preference) for pin in lock.pins if pin.wheels}
    title = f"Collecting {counted(len(wheels), 'wheel')}"
    total = sum(wheel.size or 0 for wheel in wheels.values())
    if total:
        title += f" ({size(total)})"
    stopped = Event()  # so that an error or Ctrl-C does not wait for the other downloads

    def fetch_one(pin: Pin, wheel: File) -> None:
        path = Path(folder, file_name(wheel.url)).absolute()
        if path.is_file() and sha256(path.as_uri(), web) == wheel.sha256:
            return
        blocks = takewhile(lambda _: not stopped.is_set(), web.file_blocks(wheel.url))
        _save(pin, wheel, blocks, path, lock)

    with progress.working(title), ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        try:
            list(pool.map(fetch_one, wheels.keys(), wheels.values()))
        finally:
            stopped.set()


def _preference(wheel: File) -> tuple[object, ...]:
    """One wheel is enough. As installers do, prefer the most specific, then the last build."""
    _, _, build, tags = parse_wheel_filename(file_name(wheel.url))
    specificity = max(
        (tag.platform != "any", tag.abi.startswith("cp"), numbers(tag.interpreter)) for tag in tags
    )
    return specificity, build


def _save(pin: Pin, wheel: File, blocks: Iterable[bytes], path: Path, lock: Lock) -> str:
    """Write a wheel whole and verified, or not at all. Returns its hash."""
    digest = hashlib.sha256()
    with atomic_write(path) as draft:
        with open(draft, "wb") as file:
            for block in blocks:
                digest.update(block)
                file.write(block)
        if wheel.sha256 not in (None, digest.hexdigest()):
            raise _hash_mismatch(pin, wheel, digest.hexdigest())
        # Only a download that was cut short, or a wheel of the old lock, may be replaced.
        if os.path.lexists(path) and not is_start_of(str(path), str(draft)) and not _was_locked(path, lock):
            raise BadInput(
                f"{path} is another file than the wheel of {pin.name} {pin.version} that is being locked",
                "Move it away, or give --wheelhouse another folder. To lock your own, ask for its path.",
            )
    return digest.hexdigest()


def _was_locked(path: Path, lock: Lock) -> bool:
    """Whether the lock that is being replaced has this file's hash. Two builds of one source can differ."""
    if not (path.is_file() and os.path.isfile(lock.path)):
        return False
    return hashlib.sha256(path.read_bytes()).hexdigest() in (read(lock.path) or "")


def _build(pin: Pin, folder: str, lock: Lock, index_session: IndexSession) -> File:
    """`uv build` takes no URL, but an install leaves the wheel that it built in its cache."""
    resolver = index_session.resolver
    scratch = Path(tempfile.mkdtemp(dir=resolver.scratch))
    (scratch / "wanted.txt").write_text(pin.line, encoding="utf-8")
    arguments = ["--no-deps", f"--target={scratch / 'site'}", f"--requirements={scratch / 'wanted.txt'}"]
    uv = replace(resolver.uv, env={**resolver.uv.env, "UV_CACHE_DIR": str(scratch / "cache")})
    uv.pip("install", [*arguments, *target_flags(resolver.snapshot)], pin.index)

    wheel = _cached_wheel(pin, scratch / "cache")
    blocks = index_session.web.file_blocks(wheel.as_uri())
    sha256 = _save(pin, File(wheel.name), blocks, Path(folder, wheel.name), lock)
    return File(wheel.name, sha256)


def _cached_wheel(pin: Pin, cache: Path) -> Path:
    prefix = pin.name.replace("-", "_") + "-"
    for path in cache.rglob("*.whl"):
        if path.name.lower().startswith(prefix) and path.is_file():
            return path
    raise OperationFailed(f"uv built {pin}, but kept no wheel of it", "Build one, and ask for that file.")
