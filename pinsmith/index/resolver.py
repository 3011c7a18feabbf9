"""Give uv one request to resolve, and read its answer."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pinsmith.base import urls, versions
from pinsmith.base.text import normalise
from pinsmith.image.snapshot import Interpreter, Package, Snapshot
from pinsmith.index import stubs
from pinsmith.index.indexed_uv import IndexedUv
from pinsmith.index.pins import Pin
from pinsmith.index.private_packages import PrivatePackages, is_installed
from pinsmith.index.pylock import SourceReader
from pinsmith.index.uv import Unsatisfiable, Uv
from pinsmith.knowledge import toml
from pinsmith.knowledge.requirement import Requirement

Resolution = dict[str, Pin]
_GLIBC_MINORS = (17, 28, *range(31, 41))  # those that uv can plan for
_USUAL_GLIBC = "2.35"  # Ubuntu 22.04, for a list, which does not say
# What uv calls them.
_MACHINE_NAMES = {"amd64": "x86_64", "arm64": "aarch64"}
_OTHER_SYSTEMS = {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}


@dataclass(frozen=True)
class Held:
    """A package that must stay exactly as given. uv gets it as a stub, and asks no index about it."""

    package: Package
    why: str
    is_checkout: bool = False  # it is held because it is an editable or VCS install

    @property
    def name(self) -> str:
        """The package's name."""
        return self.package.name


@dataclass(frozen=True)
class ResolveRequest:
    """The input of one `uv pip compile`."""

    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Requirement, ...] = ()  # limit a package only if something brings it in
    overrides: tuple[Requirement, ...] = ()  # replace whatever else is required of a package
    excludes: tuple[str, ...] = ()  # are left out, whatever requires them
    held: tuple[Held, ...] = ()
    upgrades: tuple[str, ...] = ()  # their installed versions are not preferred

    @property
    def held_names(self) -> frozenset[str]:
        """The names of the held packages."""
        return frozenset(held.name for held in self.held)

    def plus(
        self,
        requirements: Collection[Requirement] = (),
        constraints: Collection[Requirement] = (),
        held: Collection[Held] = (),
    ) -> ResolveRequest:
        """Return a request that has these as well."""
        return replace(
            self,
            requirements=(*self.requirements, *requirements),
            constraints=(*self.constraints, *constraints),
            held=(*self.held, *held),
        )


class Resolver:
    """Resolves for one image, and prefers what is installed there."""

    def __init__(self, uv: Uv, snapshot: Snapshot, scratch: str) -> None:
        self.uv = uv
        self.snapshot = snapshot
        self.scratch = scratch
        self.added_stubs: list[Package] = []  # all that `add_stubs` was given
        self._cache: dict[ResolveRequest, Resolution | Unsatisfiable] = {}
        self._private_packages = PrivatePackages(snapshot, self.alone)

    def resolve(self, request: ResolveRequest) -> Resolution:
        """Return a pin for each package that the request needs, or raise Unsatisfiable."""
        if not request.requirements:
            return {}
        if request not in self._cache:
            try:
                self._cache[request] = self._resolve(request)
            except Unsatisfiable as error:
                self._cache[request] = error
        result = self._cache[request]
        if isinstance(result, Unsatisfiable):
            raise result
        return result

    def try_resolve(self, request: ResolveRequest) -> Resolution | None:
        """Resolve the request, or return None if it has no solution."""
        try:
            return self.resolve(request)
        except Unsatisfiable:
            return None

    def is_satisfiable(self, request: ResolveRequest) -> bool:
        """Whether the request has a solution."""
        return self.try_resolve(request) is not None

    def alone(self, requirements: Collection[str]) -> Resolution:
        """Find these requirements on the indexes. Ignore their dependencies, and what is installed."""
        resolution = self._compile({"requirements": list(requirements)}, ["--no-deps"])
        self._check_indexes([pin.name for pin in resolution.values() if not pin.url])
        return resolution

    @cached_property
    def without_stubs(self) -> set[str]:
        """The packages of a list that have no stub yet. uv looks for them on the index."""
        names = set()
        for package in self._versioned_packages:
            can_be_on_index = not package.url and not package.label
            if package.requires is None and not package.problem and can_be_on_index:
                names.add(package.name)
        return names

    def add_stubs(self, packages: Collection[Package]) -> None:
        """Show these packages of a list to uv as installed."""
        for package in packages:
            stubs.write(self._stub_folder, package)
            self.without_stubs.discard(package.name)
        self.added_stubs += packages
        self._cache.clear()

    def _resolve(self, request: ResolveRequest) -> Resolution:
        flags = [f"--find-links={self._stub_folder}"]
        flags += [f"--upgrade-package={name}" for name in request.upgrades]
        resolution = self._compile(self._input_files(request), flags, self._preferences, request.held_names)

        from_indexes = [
            pin for pin in resolution.values() if not pin.url and pin.name not in request.held_names
        ]
        self._check_indexes([pin.name for pin in from_indexes if not is_installed(self.snapshot, pin)])
        if isinstance(self.uv, IndexedUv):
            self._private_packages.check(from_indexes, self.uv.indexes)
        return _with_given_sources(resolution, request)

    def _input_files(self, request: ResolveRequest) -> dict[str, list[str]]:
        """Return the lines of each file that uv is given, by the name of uv's option."""
        held_stubs = {}
        for held in request.held:
            path = stubs.write(os.path.join(self.scratch, "held"), held.package)
            held_stubs[held.name] = f"{held.name} @ {Path(path).as_uri()}"
        constraints = [constraint.text for constraint in request.constraints]
        return {
            "requirements": [requirement.text for requirement in request.requirements],
            "constraints": [*constraints, *held_stubs.values()],
            "overrides": [held_stubs.get(override.name, override.text) for override in request.overrides],
            "excludes": list(request.excludes),
        }

    def _check_indexes(self, names: Collection[str]) -> None:
        if isinstance(self.uv, IndexedUv) and not self.uv.only:
            self.uv.indexes.check_answer(names)

    def _compile(
        self,
        inputs: dict[str, list[str]],
        flags: list[str],
        preferences: str = "",
        held: Collection[str] = (),
    ) -> Resolution:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        output = folder / "pylock.toml"
        if preferences:  # uv keeps the versions that it finds in its output file, where it can
            output.write_text(preferences, encoding="utf-8")
        arguments = [*flags, *target_flags(self.snapshot), f"--output-file={output}", "--no-header"]
        for option, lines in inputs.items():
            if not lines:
                continue
            path = folder / f"{option}.txt"
            path.write_text("\n".join(dict.fromkeys(lines)) + "\n", encoding="utf-8")
            if option != "requirements":  # that file is the positional argument
                arguments.append(f"--{option}")
            arguments.append(str(path))
        self._run_uv(arguments, held)
        return read_resolution(output)

    def _run_uv(self, arguments: list[str], held: Collection[str]) -> None:
        if not isinstance(self.uv, IndexedUv):
            self.uv.pip("compile", arguments)
            return
        indexes = self.uv.indexes
        try:
            report = self.uv.pip("compile", arguments)
        except Unsatisfiable as error:
            if not self.uv.only:
                indexes.check_failure(error, held)
            raise
        indexes.yanked |= report.yanked
        indexes.undated |= report.undated

    @cached_property
    def _versioned_packages(self) -> list[Package]:
        return [
            package for package in self.snapshot.packages.values() if package.name and package.parsed_version
        ]

    @cached_property
    def _preferences(self) -> str:
        """A pylock.toml with the installed versions."""
        lines = ['lock-version = "1.0"', 'created-by = "pinsmith"']
        for package in self._versioned_packages:
            lines += ["[[packages]]", f'name = "{package.name}"', f'version = "{package.version}"']
        if not self._versioned_packages:
            lines.append("packages = []")
        return "\n".join(lines) + "\n"

    @cached_property
    def _stub_folder(self) -> str:
        """A folder with a stub for each installed package."""
        folder = os.path.join(self.scratch, "installed")
        os.makedirs(folder, exist_ok=True)
        for package in self._versioned_packages:
            if not package.problem and package.name not in self.without_stubs:
                stubs.write(folder, package)
        return folder


def _with_given_sources(resolution: Resolution, request: ResolveRequest) -> Resolution:
    """Put back the credentials that uv drops from a URL, and hide the URLs of the stubs."""
    resolution = dict(resolution)
    for requirement in (*request.requirements, *request.overrides):
        url, pin = requirement.parsed.url, resolution.get(requirement.name)
        if not url or pin is None or not pin.url:
            continue
        if urls.is_git(url):
            commit = urls.split(pin.url)[1]
            url = urls.at_commit(url, commit)
        resolution[pin.name] = replace(pin, url=url)

    overridden = {override.name for override in request.overrides}
    for held in request.held:
        if held.name in resolution or held.name in overridden:
            resolution[held.name] = Pin(held.name, held.package.version)
    return resolution


def read_resolution(path: Path) -> Resolution:
    """Read the pylock.toml that uv wrote."""
    source = "uv's answer"
    table = toml.Table(toml.parse(path.read_text(encoding="utf-8"), source), source)
    reader = SourceReader(str(path.parent))
    resolution = {}
    for row in table.rows("packages"):
        pin = Pin(normalise(row.required("name")), row.text("version"))
        resolution[pin.name] = reader.with_source(pin, row)
    return resolution


def target_flags(snapshot: Snapshot) -> list[str]:
    """Tell uv which interpreter to work for. A saved image has its own Python version and platform."""
    python = snapshot.python
    is_live = snapshot.origin is None and python.executable
    flags = [f"--python={python.executable if is_live else sys.executable}"]
    if python.version:
        flags.append(f"--python-version={python.version}")
    if not is_live:
        flags.append(f"--python-platform={_platform(python)}")
    return flags


def _platform(python: Interpreter) -> str:
    machine = python.markers.get("platform_machine", "").lower()
    machine = _MACHINE_NAMES.get(machine, machine)
    system = python.markers.get("sys_platform", "")
    if system in _OTHER_SYSTEMS:
        return f"{machine}-{_OTHER_SYSTEMS[system]}"
    glibc = versions.numbers(python.glibc or _USUAL_GLIBC)[:2]
    supported = [minor for minor in _GLIBC_MINORS if (2, minor) <= glibc]
    return f"{machine}-manylinux_2_{max(supported, default=_GLIBC_MINORS[0])}"
