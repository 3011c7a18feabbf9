"""Put one question to uv, and read its answer."""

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
from pinsmith.index.indexes import is_from_an_index
from pinsmith.index.pins import Pin
from pinsmith.index.pylock import SourceReader
from pinsmith.index.uv import BuildFailed, Unsatisfiable, Uv, missing_packages
from pinsmith.knowledge import toml
from pinsmith.knowledge.requirement import Requirement

Resolution = dict[str, Pin]
_GLIBC_MINORS = (17, 28, *range(31, 41))  # those that uv can plan for
_USUAL_GLIBC = "2.35"  # Ubuntu 22.04, for a list, which does not say


@dataclass(frozen=True)
class Held:
    """A package that must stay exactly as given. uv gets it as a stub, and asks no index about it."""

    package: Package
    why: str


@dataclass(frozen=True)
class ResolveRequest:
    wanted: tuple[Requirement, ...] = ()
    limits: tuple[Requirement, ...] = ()  # bind a package only if something brings it in
    held: tuple[Held, ...] = ()
    overrides: tuple[Requirement, ...] = ()
    excluded: tuple[str, ...] = ()

    def plus(
        self,
        wanted: Collection[Requirement] = (),
        limits: Collection[Requirement] = (),
        held: Collection[Held] = (),
    ) -> ResolveRequest:
        return replace(
            self, wanted=(*self.wanted, *wanted), limits=(*self.limits, *limits), held=(*self.held, *held)
        )


class Resolver:
    """Resolves for one image, preferring what is installed there."""

    def __init__(self, uv: Uv, snapshot: Snapshot, scratch: str) -> None:
        self.uv, self.snapshot, self.scratch = uv, snapshot, scratch
        self._answers: dict[ResolveRequest, Resolution | Unsatisfiable] = {}
        self._public: set[str] = set()  # installed packages that an index in use has

    def resolve(self, request: ResolveRequest) -> Resolution:
        if request not in self._answers:
            try:
                self._answers[request] = self._ask(request) if request.wanted else {}
            except Unsatisfiable as error:
                self._answers[request] = error
        resolution = self._answers[request]
        if isinstance(resolution, Unsatisfiable):
            raise resolution
        return resolution

    def attempt(self, request: ResolveRequest) -> Resolution | None:
        try:
            return self.resolve(request)
        except Unsatisfiable:
            return None

    def alone(self, requirements: Collection[str]) -> Resolution:
        """Where these come from, without their dependencies and whatever is installed."""
        resolution = self._compile({"": list(requirements)}, ["--no-deps"], "")
        self._check_indexes([pin.name for pin in resolution.values() if not pin.url])
        return resolution

    def _ask(self, request: ResolveRequest) -> Resolution:
        folder = os.path.join(self.scratch, "held")
        held = {h.package.name: Path(stubs.write(folder, h.package)).as_uri() for h in request.held}
        overridden = {requirement.name for requirement in request.overrides}
        as_stubs = {name: f"{name} @ {url}" for name, url in held.items()}
        inputs = {
            "": [requirement.text for requirement in request.wanted],
            "--constraints": [*(requirement.text for requirement in request.limits), *as_stubs.values()],
            "--overrides": [
                as_stubs.get(requirement.name, requirement.text) for requirement in request.overrides
            ],
            "--excludes": list(request.excluded),
        }
        resolution = self._compile(inputs, [f"--find-links={self._installed}"], self._preferences, held)
        indexed = [pin for pin in resolution.values() if not pin.url and pin.name not in held]
        self._check_indexes([pin.name for pin in indexed if not self._is_installed(pin)])
        self._refuse_private(indexed)
        for requirement in (*request.wanted, *request.overrides):
            url = requirement.parsed.url
            if (
                url and (pin := resolution.get(requirement.name)) and pin.url
            ):  # uv drops credentials, which a fetch needs
                exact = urls.at_commit(url, urls.split(pin.url)[1]) if urls.is_git(url) else url
                resolution[requirement.name] = replace(pin, url=exact)
        for each in request.held:
            if (name := each.package.name) in resolution or name in overridden:
                resolution[name] = Pin(name, each.package.version)
        return resolution

    def _is_installed(self, pin: Pin) -> bool:
        installed = self.snapshot.packages.get(pin.name)
        return installed is not None and versions.version(installed.version) == versions.version(pin.version)

    def _check_indexes(self, names: Collection[str]) -> None:
        if isinstance(self.uv, IndexedUv) and not self.uv.only:
            self.uv.indexes.check_answer(names)

    def _refuse_private(self, pins: Collection[Pin]) -> None:
        """Stop if an index was skipped, and an installed package of this answer may have come from it.

        No installer records the index that it used. The sign is that no other index has that version.
        """
        if not isinstance(self.uv, IndexedUv) or not self.uv.indexes.dead:
            return
        packages = {pin.name: self.snapshot.packages[pin.name] for pin in pins if self._may_be_private(pin)}
        while packages:
            try:
                self.alone([f"{name}=={package.version}" for name, package in packages.items()])
                break
            except BuildFailed:  # so an index has it
                break
            except Unsatisfiable as error:
                private = sorted(missing_packages(error.message) & packages.keys())
                if private:
                    raise self.uv.indexes.stop_for_private(packages[private[0]]) from None
                # An index has these, though without a file that suits the image.
                for name in (error.mentions & packages.keys()) or set(packages):
                    self._public.add(name)
                    del packages[name]
        self._public |= packages.keys()

    def _may_be_private(self, pin: Pin) -> bool:
        installed = self.snapshot.packages.get(pin.name)
        if installed is None or installed.url or pin.name in self._public:
            return False
        if versions.version(installed.version) is None:
            return False
        return is_from_an_index(installed) or not self._is_installed(pin)

    def _run(self, arguments: list[str], held: Collection[str]) -> None:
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

    def _compile(
        self, inputs: dict[str, list[str]], flags: list[str], start: str, held: Collection[str] = ()
    ) -> Resolution:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        output = folder / "pylock.toml"
        if start:
            output.write_text(start, encoding="utf-8")
        arguments = [*flags, *target_flags(self.snapshot), f"--output-file={output}", "--no-header"]
        for flag, lines in inputs.items():
            if lines:
                path = folder / f"{flag.strip('-') or 'wanted'}.txt"
                path.write_text("\n".join(dict.fromkeys(lines)) + "\n", encoding="utf-8")
                arguments += [flag, str(path)] if flag else [str(path)]
        self._run(arguments, held)
        return _read_resolution(output)

    @cached_property
    def _versioned(self) -> list[Package]:
        return [p for p in self.snapshot.packages.values() if p.name and versions.version(p.version)]

    @cached_property
    def _preferences(self) -> str:
        """uv keeps to the versions that it finds in its output file, where it can."""
        rows = (f'[[packages]]\nname = "{p.name}"\nversion = "{p.version}"\n' for p in self._versioned)
        return 'lock-version = "1.0"\ncreated-by = "pinsmith"\n' + ("".join(rows) or "packages = []\n")

    @cached_property
    def without_stubs(self) -> set[str]:
        """Packages of a list, for which the index speaks until `add_stubs` says otherwise."""
        listed = (p for p in self._versioned if p.requires is None and not p.problem)
        return {package.name for package in listed if not package.url and "+" not in package.version}

    def add_stubs(self, packages: Collection[Package]) -> None:
        for package in packages:
            stubs.write(self._installed, package)
            self.without_stubs.discard(package.name)
        self._answers.clear()

    @cached_property
    def _installed(self) -> str:
        """A folder of stubs."""
        folder = os.path.join(self.scratch, "installed")
        os.makedirs(folder, exist_ok=True)
        for package in self._versioned:
            if not package.problem and package.name not in self.without_stubs:
                stubs.write(folder, package)
        return folder


def _read_resolution(path: Path) -> Resolution:
    source = "uv's answer"
    table = toml.Table(toml.parse(path.read_text(encoding="utf-8"), source), source)
    reader = SourceReader(str(path.parent))
    resolution = {}
    for row in table.rows("packages"):
        pin = Pin(normalise(row.required("name")), row.text("version"))
        resolution[pin.name] = reader.with_source(pin, row)
    return resolution


def target_flags(snapshot: Snapshot) -> list[str]:
    """Which interpreter uv works for. A saved image is for its own Python and platform, not this one's."""
    python = snapshot.python
    version = [f"--python-version={python.version}"] if python.version else []
    if snapshot.origin is None and python.executable:
        return [f"--python={python.executable}", *version]
    return [f"--python={sys.executable}", *version, f"--python-platform={_platform(python)}"]


def _platform(python: Interpreter) -> str:
    machine = python.markers.get("platform_machine", "").lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    if other := {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}.get(
        python.markers.get("sys_platform", "")
    ):
        return f"{machine}-{other}"
    glibc = versions.numbers(python.glibc or _USUAL_GLIBC)[:2]
    return f"{machine}-manylinux_2_{max((m for m in _GLIBC_MINORS if (2, m) <= glibc), default=17)}"
