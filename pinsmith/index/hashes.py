"""Hold the files of a plan to the hashes in the user's requirements, as pip does.

1. A line's hashes bind the release or the URL that the line names. If several lines name it, all bind.
2. uv may run a source archive's build script just to resolve. So `verify_sources` fetches those first.
3. `narrowed` drops each file of a pin that is known to have another hash, and refuses a pin with none left.
4. The pin keeps the hashes, and uv compares what it really downloads, before the image is touched.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from pinsmith.base import urls, versions
from pinsmith.base.credentials import redact
from pinsmith.base.errors import NoPlan, OperationFailed
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import File, Pin
from pinsmith.index.resolver import Resolver, ResolveRequest
from pinsmith.index.uv import Unsatisfiable
from pinsmith.index.web import Web
from pinsmith.knowledge.requirement import Origin, Requirement

_FULL_COMMIT = 40  # hexadecimal digits


class Hashes:
    """The hashes of one job."""

    def __init__(self, lines: Iterable[Requirement], web: Web, are_required: bool = False) -> None:
        """With `are_required`, a package that has no hash is refused."""
        self._lines = list(lines)
        self._hashed = [line for line in self._lines if line.origin.hashes]
        self._web = web
        self._are_required = are_required

    def verify_sources(self, resolver: Resolver) -> None:
        """Step 2."""
        lines, known = [], []
        for line in self._hashed:
            installed, url = resolver.snapshot.packages.get(line.name), line.parsed.url
            if line.parsed.marker and not line.parsed.marker.evaluate(resolver.snapshot.python.markers):
                continue
            if url and not (installed and urls.provides(installed.url, url, any_commit=True)):
                verify_source(url, line.origin, self._web)
            elif not (installed and versions.satisfies(installed.version, line.parsed.specifier)):
                lines.append(line)
                known.append(Package(line.name, ""))
        with suppress(Unsatisfiable):  # the planner explains that
            for pin in resolver.resolve(ResolveRequest(tuple(lines), known=tuple(known))).values():
                if pin.sdist and pin.needs_build:
                    self.narrowed(replace(pin, sdist=replace(pin.sdist, sha256=None)), fetches=True)

    def allows(self, pin: Pin) -> bool:
        """Whether some file of the pin may have the user's hashes."""
        origins = self._origins(pin)
        return any(self._may_match(file, origins, fetches=False) for file in pin.files)

    def narrowed(self, pin: Pin, fetches: bool = False) -> Pin:
        """Step 3. With `fetches`, a file whose hash the index does not give is downloaded."""
        origins = self._origins(pin)
        if not origins:
            if self._are_required and not self._needs_no_hash(pin):
                hint = "Add it with its --hash, as `uv pip compile --generate-hashes` does."
                raise NoPlan(f"the plan needs {pin}, which has no hash, and hashes are required", hint)
            return pin
        good = [file for file in pin.files if self._may_match(file, origins, fetches)]
        if not good:
            raise _mismatch(str(pin), origins[-1])
        wheels = tuple(wheel for wheel in pin.wheels if wheel in good)
        sdist = pin.sdist if pin.sdist in good else None
        hashes = tuple(each for each in origins[0].hashes if all(each in other.hashes for other in origins))
        return replace(pin, wheels=wheels, sdist=sdist, hashes=hashes or origins[0].hashes)

    def _origins(self, pin: Pin) -> list[Origin]:
        """Step 1."""
        return [line.origin for line in self._hashed if _names(line, pin)]

    def _needs_no_hash(self, pin: Pin) -> bool:
        """A folder is the user's own code, and a full commit is a hash already."""
        if pin.url is None or pin.files:
            return False
        if not urls.is_git(pin.url):
            return True
        revisions = [urls.split(line.parsed.url or "")[1] for line in self._lines if _names(line, pin)]
        return any(len(revision) >= _FULL_COMMIT for revision in revisions)

    def _may_match(self, file: File, origins: list[Origin], fetches: bool) -> bool:
        for origin in origins:
            has_only_sha256 = all(each.startswith("sha256:") for each in origin.hashes)
            if urls.local_path(file.url):  # uv trusts its cached copy of such a file
                matches = _has_hash(file.url, origin, self._web)
            elif file.sha256 and has_only_sha256:
                matches = f"sha256:{file.sha256}" in origin.hashes
            else:
                matches = not fetches or _has_hash(file.url, origin, self._web)
            if not matches:
                return False
        return True


def verify_source(url: str, origin: Origin, web: Web) -> None:
    """Raise if the URL is of a source archive that has none of its line's hashes."""
    if origin.hashes and not urls.file_name(url).endswith(".whl") and not _has_hash(url, origin, web):
        raise _mismatch(url, origin)


def _names(line: Requirement, pin: Pin) -> bool:
    if line.name != pin.name:
        return False
    if line.parsed.url:
        return urls.same_source(line.parsed.url, pin.url or "")
    return versions.satisfies(pin.version, line.parsed.specifier)


def _has_hash(url: str, origin: Origin, web: Web) -> bool:
    digests = [hashlib.new(name) for name in {each.partition(":")[0] for each in origin.hashes}]
    for block in web.file_blocks(url):
        for digest in digests:
            digest.update(block)
    return any(f"{digest.name}:{digest.hexdigest()}" in origin.hashes for digest in digests)


def _mismatch(what: str, origin: Origin) -> OperationFailed:
    return OperationFailed(
        redact(f"the file of {what} does not have a hash that {origin} gives. Nothing was changed."),
        "Somebody may have changed the file. If you changed the version or the platform, renew the hashes.",
    )
