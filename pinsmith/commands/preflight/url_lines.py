"""Lines that give a URL or a path. A wheel is read; anything else is built only for a trusted project."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from packaging import tags
from packaging.utils import parse_wheel_filename

from pinsmith.base import urls
from pinsmith.base.credentials import shortened, strip_credentials
from pinsmith.builds import faults, tables
from pinsmith.builds.model import Install, Line, LineKind
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.commands.preflight.resolution import Chosen, Resolvers
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index import platforms
from pinsmith.index.pins import File, Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.web import HttpError


class Direct(NamedTuple):
    """What such a line installs. With no version, nothing is known of it."""

    chosen: Chosen
    outcome: Finding | Skipped | None = None


def certain_faults(line: Line, install: Install, image: Snapshot) -> Iterator[Finding]:
    """Yield what stops the line, if that can be told without the network."""
    url = line.parsed.url or ""
    if urls.is_git(url) and "git" in install.lacks:
        what = f"{line.name} comes from a git repository, and the image has no git"
        yield faults.error(faults.MISSING_TOOL, "git", line.place, what, tables.tool_fix("git"))
    wheel_tags = _wheel(url)[1]
    if wheel_tags and not any(_may_fit(tag, image) for tag in wheel_tags):
        what = f"this wheel of {line.name} is for {min(map(str, wheel_tags))}"
        python = "".join((image.python.version or "").split(".")[:2])
        why = f"The image has Python {image.python.version} on Linux, so pip refuses it."
        fix = f"use its wheel for cp{python}"
        yield faults.error(faults.WRONG_WHEEL, line.name, line.place, what, fix, why)


def read(line: Line, install: Install, image: Snapshot, resolvers: Resolvers) -> Direct:
    """Return the package of a line."""
    url, session = line.parsed.url or "", resolvers.session(install, image)
    version = _wheel(url)[0]
    pin = Pin(line.name, version, url, wheels=(File(url),) if version else ())
    unknown = Chosen(Package(line.name, version, url=strip_credentials(url)), pin, session)
    if version:
        return _of_wheel(line, unknown)
    if resolvers.is_trusted and line.kind is not LineKind.DESCRIBED:
        return Direct(_built(pin, session))
    what = f"{line.name} is not built, so what it needs is not known; --trust builds it"
    if line.kind is LineKind.DESCRIBED:
        what = f"{line.name} is not built; the dependencies that it declares were replayed"
        unknown = replace(unknown, package=replace(unknown.package, requires=()))
    return Direct(unknown, faults.skipped(line.place, what))


def _wheel(url: str) -> tuple[str, frozenset[tags.Tag]]:
    with suppress(ValueError):
        _, version, _, wheel_tags = parse_wheel_filename(urls.file_name(url))
        return str(version), wheel_tags
    return "", frozenset()


def _may_fit(tag: tags.Tag, image: Snapshot) -> bool:
    """Unlike `platforms.suits`, this takes any C library: that of a predicted image may be a guess."""
    machine = image.python.markers.get("platform_machine", "")
    if tag.platform != "any" and not ("linux" in tag.platform and tag.platform.endswith(machine)):
        return False
    return (tag.interpreter, tag.abi) in platforms.python_tags(image.python.version)


def _of_wheel(line: Line, unknown: Chosen) -> Direct:
    pin, session = unknown.pin, unknown.session
    package = session.metadata.of_wheels([pin]).get(pin)
    if package:
        return Direct(replace(unknown, package=package))
    shown = shortened(strip_credentials(pin.url or ""), 200)
    try:
        session.web.get(pin.url or "", {"Range": "bytes=0-0"}).close()
    except OSError as error:
        if isinstance(error, HttpError) and error.status == 404:
            what, fix = f"there is no {shown}", "correct the URL"
            return Direct(unknown, faults.error(faults.MISSING_FILE, line.name, line.place, what, fix))
    what = f"{shown} cannot be read, so what it needs is not known"
    return Direct(unknown, faults.skipped(line.place, what))


def _built(pin: Pin, session: IndexSession) -> Chosen:
    """This runs the package's build script, on pinsmith's own Python."""
    name = next(iter(session.resolver.alone([pin.url or ""])))
    pin = replace(pin, name=name)
    return Chosen(session.metadata.of([pin])[0], pin, session)
