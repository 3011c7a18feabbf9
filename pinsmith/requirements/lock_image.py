"""The image that a lock of uv or Poetry gives, for `--from`."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.image import saved
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.knowledge.requirement import Requirement
from pinsmith.requirements import reader
from pinsmith.requirements.model import RequirementSet

_PYTHONS = [f"3.{minor}" for minor in range(7, 21)]


def load(
    path: str, python: str | None, extras: tuple[str, ...] = (), groups: tuple[str, ...] = ()
) -> Snapshot:
    """Return what a sync installs on Linux, with the `dev` group.

    The Python version is needed only if the lock accepts several, and has other packages for each.
    """
    lock = RequirementSet(extras=extras, groups=("dev", *groups))
    reader.read_file(path, lock)
    empty = replace(saved.load("empty"), origin=path)
    if python:
        return _image_for(saved.with_python_version(empty, python), lock)

    accepted = [each for each in _PYTHONS if all(_accepts(wanted, each) for wanted, _ in lock.pythons)]
    images = [_image_for(saved.with_python_version(empty, each), lock) for each in accepted or _PYTHONS]
    if len(images) == 1:
        return images[0]
    return replace(
        empty, packages=_common(images), is_partial=any(_differs(each, images[0]) for each in images)
    )


def _accepts(wanted: str, minor: str) -> bool:
    return any(versions.within(f"{minor}.{patch}", wanted) for patch in range(30))


def _differs(first: Snapshot, second: Snapshot) -> bool:
    return first.packages.keys() != second.packages.keys()


def _common(images: list[Snapshot]) -> dict[str, Package]:
    """The packages that every Python gets. Where the versions differ, the version is not known."""
    packages = {}
    for name, package in images[0].packages.items():
        copies = {image.packages.get(name) for image in images}
        if None not in copies:
            packages[name] = package if len(copies) == 1 else Package(name, "")
    return packages


def _image_for(empty: Snapshot, lock: RequirementSet) -> Snapshot:
    packages = {}
    for line in lock.required:
        if _applies(line, empty):
            url = strip_credentials(line.parsed.url) if line.parsed.url else None
            version = lock.locked_versions.get(line, str(line.parsed.specifier).removeprefix("=="))
            packages[line.name] = Package(line.name, version, url=url)
    return replace(empty, packages=dict(sorted(packages.items())))


def _applies(line: Requirement, image: Snapshot) -> bool:
    marker = line.parsed.marker
    try:
        return marker is None or marker.evaluate({**image.python.markers, "extra": ""})
    except ValueError:
        raise BadInput(
            f"{line.origin}: the marker of {line.name} cannot be evaluated", "Lock again."
        ) from None
