"""The locks of uv and Poetry, as exact requirements.

A uv.lock holds the packages of every machine, extra and group. To tell which of them an install gets:

1. Start at the project, and at the extras and groups that were asked for.
2. Follow each package's dependencies. Collect the markers on the way: all of them must hold.
3. A package's marker says that one of the ways to it holds.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import normalise
from pinsmith.image import saved
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.knowledge import toml
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.toml import Table
from pinsmith.requirements import argument, kinds, poetry
from pinsmith.requirements.model import EXTRA, GROUP, RequirementSet

MOST_PACKAGES = 5000
_UV_FORMAT = 1
_MOST_WAYS = 8  # to one package. Past that, only the last marker of a way counts, which is the weaker claim
_HEADER = re.compile(r"\s*\[\[\s*package\s*\]\]")
# uv's marker for an extra or a group that conflicts with another, as in `extra == 'extra-4-demo-cpu'`.
_CHOICE = re.compile(r"extra (==|!=) '(extra|group)-(\d{1,3})-([\w.-]+)'")
_POETRY_EXTRA = re.compile(r"""extra (==|!=) ["']([\w.-]+)["']""")
_TRUE, _FALSE = "os_name != ''", "os_name == ''"  # markers have no constants

_Way = frozenset[str]  # markers that must all hold
_PYTHONS = [f"3.{minor}" for minor in range(7, 21)]


class _Target(NamedTuple):
    """A package, or what one of its extras adds."""

    package: int  # its position in the lock
    extra: str = ""


def read_uv(text: str, path: str, into: RequirementSet) -> None:
    """Add the packages of a uv.lock that the project needs. The project itself is left out."""
    root = toml.root(text, path)
    if root.data.get("version") != _UV_FORMAT:
        hint = "Make a list from it with `uv export --no-hashes > list.txt`, and give list.txt in its place."
        raise BadInput(f"{path} is not a uv.lock of version {_UV_FORMAT}", hint)
    _add_python(root.range("requires-python"), "requires-python", text, path, into)
    packages = _packages(root, text)
    graph = _Graph([package for package, _ in packages], into)
    for position, ways in graph.ways(root.table("manifest").texts("members")).items():
        package, place = packages[position]
        source = package.table("source")
        if "virtual" not in source.data:
            _add(package, _uv_location(source, path), _marker(ways), place, into)
            argument.add_index(source.text("registry"), place, into)


def versions_in(text: str, path: str) -> dict[str, list[str]]:
    """Return every release in a lock of uv or Poetry, whichever machine, group or member it is for."""
    found: dict[str, list[str]] = defaultdict(list)
    for package in toml.root(text, path).rows("package"):
        found[normalise(package.text("name"))].append(package.text("version"))
    return found


def made_from(text: str, path: str) -> dict[str, list[SpecifierSet]]:
    """Return the ranges that the project had when a uv.lock was made. It is empty for any other lock."""
    ranges: dict[str, list[SpecifierSet]] = defaultdict(list)
    for package in toml.root(text, path).rows("package"):
        if "." not in package.table("source").data.values():
            continue
        for row in package.table("metadata").rows("requires-dist"):
            ranges[row.text("name")].append(versions.specifier(row.range("specifier")))
    return ranges


def read_poetry(text: str, path: str, into: RequirementSet) -> None:
    """Add the packages of a poetry.lock. One from Poetry 1.5 to 1.8 does not say which are for `dev`."""
    root = toml.root(text, path)
    python = poetry.python_range(root.table("metadata"), "python-versions")
    _add_python(python, "python-versions", text, path, into)
    extras = root.table("extras")
    chosen = [extra for extra in extras.data if into.takes(EXTRA, extra)]
    for package, place in _packages(root, text):
        groups = package.texts("groups") or package.texts("category") or ("main",)
        groups = tuple(group for group in groups if group == "main" or into.takes(GROUP, group))
        marker = _poetry_marker(package, groups, into)
        if not groups or (package.flag("optional") and not chosen):
            continue
        source = package.table("source")
        _add(package, _poetry_location(source, path), marker, place, into)
        if source.text("type") == "legacy":
            argument.add_index(source.text("url"), place, into)


def _add_python(wanted: str, key: str, text: str, path: str, into: RequirementSet) -> None:
    if wanted:  # Poetry has the key for each package too, and the project's comes last
        into.pythons.append((wanted, Place(path, text.count("\n", 0, max(text.rfind(key), 0)) + 1)))


def _packages(root: Table, text: str) -> list[tuple[Table, Place]]:
    packages = list(root.rows("package"))
    if len(packages) > MOST_PACKAGES:
        message = f"{root.source} holds more than the limit of {MOST_PACKAGES:,} packages"
        raise BadInput(message, "Check that it is the right file.")
    headers = iter([number for number, row in enumerate(text.split("\n"), 1) if _HEADER.match(row)])
    return [(package, Place(root.source, next(headers, 0) + 1)) for package in packages]


def _add(package: Table, location: str, marker: str, place: Place, into: RequirementSet) -> None:
    name = package.required("name")
    text = f"{name} @ {location}" if location else f"{name}=={package.required('version')}"
    argument.add(f"{text} ; {marker}" if marker else text, place, into)
    if location:
        into.locked_versions[into.required[-1]] = package.text("version")


def _uv_location(source: Table, path: str) -> str:
    """`https://host/trl?tag=v1#COMMIT` becomes `git+https://host/trl@COMMIT`. Empty for an index."""
    if "git" in source.data:
        address, _, commit = source.text("git").partition("#")
        address, _, query = address.partition("?")
        folder = re.search(r"subdirectory=([^&]+)", query)
        return _git_url(address, commit, folder[1].replace("%2F", "/") if folder else "")
    for key in ("path", "directory", "editable"):
        if key in source.data:
            return _file_url(source.text(key), path)
    return source.text("url")


def _poetry_location(source: Table, path: str) -> str:
    kind, url = source.text("type"), source.text("url")
    if kind == "git":
        return _git_url(url, source.text("resolved_reference"), source.text("subdirectory"))
    if kind in ("directory", "file"):
        return _file_url(url, path)
    return url if kind == "url" else ""


def _git_url(address: str, commit: str, subdirectory: str) -> str:
    url = f"git+{address}@{commit}" if commit else f"git+{address}"
    return f"{url}#subdirectory={subdirectory}" if subdirectory else url


def _file_url(relative: str, lock: str) -> str:
    return Path(os.path.abspath(os.path.join(os.path.dirname(lock), relative))).as_uri()


def _poetry_marker(package: Table, groups: tuple[str, ...], into: RequirementSet) -> str:
    """Poetry 2 writes one marker, or one for each group."""
    if isinstance(package.data.get("markers"), dict):
        markers = [package.table("markers").text(group) for group in groups]
    else:
        markers = [package.text("markers")]
    marker = _marker([frozenset([marker] if marker else []) for marker in markers])
    return _POETRY_EXTRA.sub(lambda match: _constant(match[1], into.takes(EXTRA, match[2])), marker)


def _constant(operator: str, is_chosen: bool) -> str:
    return _TRUE if is_chosen == (operator == "==") else _FALSE


def _marker(ways: list[_Way]) -> str:
    """Write the marker that holds if any of the ways does. It is empty if one always does."""
    if not all(ways):
        return ""
    texts = [
        " and ".join(f"({marker})" if " or " in marker else marker for marker in sorted(way)) for way in ways
    ]
    return " or ".join(texts)


class _Graph:
    """The dependencies between the packages of a uv.lock."""

    def __init__(self, packages: list[Table], into: RequirementSet) -> None:
        self._packages = packages
        self._into = into
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, package in enumerate(packages):
            self._positions[normalise(package.required("name"))].append(position)
        self._ways: dict[_Target, list[_Way]] = defaultdict(list)
        self._queue: deque[tuple[_Target, _Way]] = deque()

    def ways(self, members: tuple[str, ...]) -> dict[int, list[_Way]]:
        """Return the ways to each package that is needed. `members` are the projects of a workspace."""
        projects = self._projects(set(members))
        if not projects:
            return {position: _forks(package) for position, package in enumerate(self._packages)}
        for position in projects:
            self._start(position)
        while self._queue:
            target, way = self._queue.popleft()
            package = self._packages[target.package]
            if target.extra:
                self._follow(package.table("optional-dependencies").rows(target.extra), way)
            else:
                self._follow(package.rows("dependencies"), way)
        reached = sorted(target for target in self._ways if not target.extra)
        return {target.package: self._ways[target] for target in reached if target.package not in projects}

    def _projects(self, members: set[str]) -> set[int]:
        at_top = set()
        for position, package in enumerate(self._packages):
            source = package.table("source")
            if "." in (source.text("editable"), source.text("virtual")):
                at_top.add(position)
        return at_top or {position for name in members for position in self._positions.get(name, ())}

    def _start(self, position: int) -> None:
        project = self._packages[position]
        self._reach(_Target(position), frozenset())
        for kind, key in ((EXTRA, "optional-dependencies"), (GROUP, "dev-dependencies")):
            for name in project.table(key).data:
                if self._into.takes(kind, name):
                    self._follow(project.table(key).rows(name), frozenset())

    def _follow(self, dependencies: Iterator[Table], way: _Way) -> None:
        for dependency in dependencies:
            marker = _CHOICE.sub(self._decide, dependency.text("marker"))
            position = self._position_of(dependency)
            for extra in ("", *dependency.texts("extra")):
                target = _Target(position, extra)
                earlier = way if len(self._ways[target]) < _MOST_WAYS else frozenset()
                self._reach(target, earlier | {marker} if marker else earlier)

    def _decide(self, match: re.Match[str]) -> str:
        operator, kind, length, rest = match.groups()
        return _constant(operator, self._into.takes(kind, rest[int(length) + 1 :]))

    def _position_of(self, dependency: Table) -> int:
        """A dependency has a version and a source only if the lock has several of that name."""
        for position in self._positions.get(normalise(dependency.text("name")), ()):
            package = self._packages[position].data
            if all(dependency.data.get(key) in (None, package.get(key)) for key in ("version", "source")):
                return position
        return dependency.fail("name", "the lock does not hold this package", "Run `uv lock`.")

    def _reach(self, target: _Target, way: _Way) -> None:
        ways = self._ways[target]
        if len(ways) >= 2 * _MOST_WAYS:
            way = frozenset()
        if any(known <= way for known in ways):
            return
        ways.append(way)
        self._queue.append((target, way))


def _forks(package: Table) -> list[_Way]:
    return [frozenset([marker]) for marker in package.texts("resolution-markers")] or [frozenset()]


# The image that a lock gives, for `--from`


def image_of(
    path: str, python: str | None, extras: tuple[str, ...] = (), groups: tuple[str, ...] = ()
) -> Snapshot:
    """Return what a sync installs on Linux, with the `dev` group.

    The Python version is needed only if the lock accepts several, and has other packages for each.
    """
    lock = RequirementSet(extras=extras, groups=("dev", *groups))
    read = read_uv if kinds.kind_of(path) == kinds.UV_LOCK else read_poetry
    read(kinds.read(path), path, lock)
    empty = replace(saved.load("empty"), origin=path)
    if python:
        return _image_for(saved.with_python_version(empty, python), lock)

    accepted = [
        each for each in _PYTHONS if all(versions.holds_python(wanted, each) for wanted, _ in lock.pythons)
    ]
    images = [_image_for(saved.with_python_version(empty, each), lock) for each in accepted or _PYTHONS]
    if len(images) == 1:
        return images[0]
    return replace(
        empty, packages=_common(images), is_partial=any(_differs(each, images[0]) for each in images)
    )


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
