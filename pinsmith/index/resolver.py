"""Give uv one request to resolve, and read its answer."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pinsmith.base import urls, versions
from pinsmith.base.text import normalise
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.indexes import IndexedUv
from pinsmith.index.pins import Pin, RowReader
from pinsmith.index.platforms import target_flags
from pinsmith.index.uv import BuildFailed, Unsatisfiable, Uv
from pinsmith.knowledge import toml
from pinsmith.knowledge.requirement import COMMAND_LINE, Requirement

Resolution = dict[str, Pin]
_PYLOCK = "pylock.toml"
_MOST_UNREADABLE = 60  # each costs a run of uv
_STUB_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_EXTRA = re.compile(r"""extra\s*==\s*["']([\w.-]+)["']""")
_CLAUSE = r"(?:(?:[<>]=?|[!=]=)\s*\d+(?:\.\d+)*|~=\s*\d+(?:\.\d+)+|[!=]=\s*\d+(?:\.\d+)*\.\*)"
_CONDITION = r"""(?:(?:extra|sys_platform) [!=]= ["'][\w.-]+|python_version [<>]=? ["']\d\.\d+)["']"""
# Nearly every line looks like this, and parsing all of an image's 15,000 would take seconds.
_PLAIN = re.compile(
    rf"[\w.-]+(?:\[[\w-]+(?:,[\w-]+)*\])?\s*(?:{_CLAUSE}(?:,\s*{_CLAUSE})*)?\s*"
    rf"(?:;\s*{_CONDITION}(?: and {_CONDITION})*)?"
)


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
    moving: tuple[str, ...] = ()  # installed packages that cannot stay, though no line rules them out
    wheels_only: tuple[str, ...] = ()  # their source releases are not tried
    preferred: tuple[Package, ...] | None = None  # versions to keep if they fit; None for those installed
    known: tuple[Package, ...] = ()  # source releases whose requirements uv need not find out

    @property
    def held_names(self) -> frozenset[str]:
        """The names of the held packages."""
        return frozenset(held.name for held in self.held)

    def is_tighter_than(self, other: ResolveRequest) -> bool:
        """Whether this is the other request, with nothing but more requirements or constraints."""
        if replace(self, requirements=other.requirements, constraints=other.constraints) != other:
            return False
        has_requirements = set(other.requirements).issubset(self.requirements)
        return has_requirements and set(other.constraints).issubset(self.constraints)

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


_NO_PREFERENCE = ResolveRequest(preferred=())


class Resolver:
    """Resolves for one image, and prefers what is installed there."""

    def __init__(
        self, uv: Uv, snapshot: Snapshot, scratch: str, may_build: bool = True, stand_in: str = sys.executable
    ) -> None:
        """Without `may_build`, a source release is asked for its metadata, but its wheel is not built.

        For a saved image, uv runs the Python `stand_in`.
        """
        self._target_flags = target_flags(snapshot, stand_in)
        self.uv = uv
        self.may_build = may_build
        self.snapshot = snapshot
        self.scratch = scratch
        self.added_stubs: list[Package] = []  # all that `add_stubs` was given
        # The source releases that gave no metadata, as `name==version`. They are taken to need nothing.
        self.unreadable: dict[str, BuildFailed] = {}
        self._last_request: dict[str, ResolveRequest] = {}  # by the name of a source package in its answer
        self._cache: dict[ResolveRequest, Resolution | Unsatisfiable] = {}

    def resolve(self, request: ResolveRequest) -> Resolution:
        """Return a pin for each package that the request needs, or raise Unsatisfiable."""
        if not request.requirements:
            return {}
        if request not in self._cache:
            try:
                self._cache[request] = self._earlier_answer(request) or self._resolve(request)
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

    def alone(self, requirements: Collection[str], wheels_only: bool = False) -> Resolution:
        """Find these requirements on the indexes. Ignore their dependencies, and what is installed."""
        flags = ["--no-deps"]
        if wheels_only:
            flags += [f"--only-binary={versions.name_in(requirement)}" for requirement in requirements]
        resolution = _read_answer(self._run({"requirements": list(requirements)}, flags))
        self._check_indexes([pin.name for pin in resolution.values() if not pin.url])
        return resolution

    def available(self, requirements: Sequence[str]) -> Resolution:
        """As `alone`, for those of the requirements that the indexes have.

        uv stops at the first that it cannot find. So the ones that its message names are tried apart.
        """
        if not requirements:
            return {}
        try:
            return self.alone(requirements)
        except (Unsatisfiable, BuildFailed) as error:
            if len(requirements) == 1:
                return {}
            words = set(map(normalise, re.findall(r"[\w.-]+", error.message)))
        named = [text for text in requirements if versions.name_in(text) in words]
        if len(named) in (0, len(requirements)):
            named = list(requirements[: len(requirements) // 2])
        return self.available(named) | self.available([text for text in requirements if text not in named])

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
            _write_stub(self._stub_folder, package)
            self.without_stubs.discard(package.name)
        self.added_stubs += packages

    def forget(self) -> None:
        """Drop the answers so far, because a new stub may change them."""
        self._cache.clear()

    def dependencies_of(self, pin: Pin) -> tuple[str, ...]:
        """Name the packages that a source package needs. uv tells who needs what, but not in which range."""
        request = self._last_request.get(pin.name)
        if request is None:
            request = ResolveRequest((Requirement(str(pin), COMMAND_LINE),))
        flags = [*self._flags(request), "--annotation-style=line"]
        output = self._run(self._input_files(request), flags, request, "pins.txt")
        names = []
        for line in output.read_text(encoding="utf-8").splitlines():
            requirement, _, requirers = line.partition("# via ")
            if pin.name in requirers.split(", "):
                names.append(versions.name_in(requirement))
        return tuple(names)

    def _earlier_answer(self, request: ResolveRequest) -> Resolution | None:
        """Find the answer to a looser request that also meets this one. uv could find no better one."""
        for earlier, answer in self._cache.items():
            if isinstance(answer, Unsatisfiable) or not request.is_tighter_than(earlier):
                continue
            requirements = set(request.requirements).difference(earlier.requirements)
            constraints = set(request.constraints).difference(earlier.constraints)
            limits = [*requirements, *(each for each in constraints if each.name in answer)]
            if all(_meets(answer.get(limit.name), limit) for limit in limits):
                return answer
        return None

    def _flags(self, request: ResolveRequest) -> list[str]:
        flags = [f"--find-links={self._stub_folder}"]
        flags += [f"--upgrade-package={name}" for name in request.upgrades]
        return flags + [f"--only-binary={name}" for name in request.wheels_only]

    def _resolve(self, request: ResolveRequest) -> Resolution:
        inputs, flags = self._input_files(request), self._flags(request)
        resolution = _read_answer(self._run(inputs, flags, request))
        self._last_request |= {name: request for name, pin in resolution.items() if pin.needs_build}

        new = [
            pin for pin in resolution.values() if not pin.is_version_of(self.snapshot.packages.get(pin.name))
        ]
        self._check_indexes([pin.name for pin in new if not pin.url and pin.name not in request.held_names])
        return _with_given_sources(resolution, request)

    def _input_files(self, request: ResolveRequest) -> dict[str, list[str]]:
        """Return the lines of each file that uv is given, by the name of uv's option."""
        held_stubs = {}
        for held in request.held:
            path = _write_stub(os.path.join(self.scratch, "held"), held.package)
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

    def _run(
        self,
        inputs: dict[str, list[str]],
        flags: list[str],
        request: ResolveRequest = _NO_PREFERENCE,
        output_name: str = _PYLOCK,
    ) -> Path:
        """Run `uv pip compile`, and return the file with its answer."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        output = folder / output_name
        preferences = self._versioned_packages if request.preferred is None else request.preferred
        if preferences:  # uv keeps the versions that it finds in its output file, where it can
            output.write_text(_as_output(preferences, output_name), encoding="utf-8")
        arguments = [*flags, *self._target_flags, f"--output-file={output}", "--no-header"]
        for option, lines in inputs.items():
            if not lines:
                continue
            path = folder / f"{option}.txt"
            path.write_text("\n".join(dict.fromkeys(lines)) + "\n", encoding="utf-8")
            if option != "requirements":  # that file is the positional argument
                arguments.append(f"--{option}")
            arguments.append(str(path))
        if isinstance(self.uv, IndexedUv):
            self._run_past_failed_builds(self._uv_for(self.uv, inputs), arguments, request)
        else:
            self.uv.pip("compile", arguments)
        return output

    def _uv_for(self, uv: IndexedUv, inputs: dict[str, list[str]]) -> IndexedUv:
        if any("git+" in line for lines in inputs.values() for line in lines):
            return uv  # git needs the terminal for its login, and the install needs the clone in uv's cache
        return replace(uv.remembering(), stops_builds=not self.may_build)

    def _run_past_failed_builds(self, uv: IndexedUv, arguments: list[str], request: ResolveRequest) -> None:
        """uv stops at a source release with no metadata, even if the answer would not have it."""
        while True:
            known = {
                release: Package(versions.name_in(release), release.partition("==")[2])
                for release in self.unreadable
            }
            known |= {f"{package.name}=={package.version}": package for package in request.known}
            settings = uv.more_settings + "".join(map(_metadata_setting, known.values()))
            try:
                return self._run_uv(replace(uv, more_settings=settings), arguments, request.held_names)
            except BuildFailed as failure:
                is_too_many = len(self.unreadable) >= _MOST_UNREADABLE
                if failure.release is None or failure.release in self.unreadable or is_too_many:
                    raise
                self.unreadable[failure.release] = failure

    def _run_uv(self, uv: IndexedUv, arguments: list[str], held: Collection[str]) -> None:
        indexes = uv.indexes
        try:
            report = uv.pip("compile", arguments)
        except Unsatisfiable as error:
            if not uv.only:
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
    def _stub_folder(self) -> str:
        """A folder with a stub for each installed package."""
        folder = os.path.join(self.scratch, "installed")
        os.makedirs(folder, exist_ok=True)
        for package in self._versioned_packages:
            if not package.problem and package.name not in self.without_stubs:
                _write_stub(folder, package)
        return folder


def _meets(pin: Pin | None, limit: Requirement) -> bool:
    """Whether the pin is sure to meet the limit. Only uv can tell for a URL or an extra."""
    if pin is None or not pin.version or limit.parsed.url or limit.parsed.extras:
        return False
    return versions.satisfies(pin.version, limit.parsed.specifier)


def _as_output(packages: Collection[Package], file_name: str) -> str:
    """Write versions as uv would write them into a file of this name."""
    if file_name != _PYLOCK:
        return "".join(f"{package.name}=={package.version}\n" for package in packages)
    lines = ['lock-version = "1.0"', 'created-by = "pinsmith"']
    for package in packages:
        lines += ["[[packages]]", f'name = "{package.name}"', f'version = "{package.version}"']
    return "\n".join(lines) + "\n"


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


def _read_answer(path: Path) -> Resolution:
    """Read the pylock.toml that uv wrote."""
    source = "uv's answer"
    table = toml.Table(toml.parse(path.read_text(encoding="utf-8"), source), source)
    reader = RowReader(str(path.parent))
    resolution = {}
    for row in table.rows("packages"):
        pin = Pin(normalise(row.required("name")), row.text("version"))
        resolution[pin.name] = reader.with_source(pin, row)
    return resolution


def _write_stub(folder: str, package: Package) -> str:
    """Write the package's stub into the folder, unless it is there already. Return its path."""
    stem = f"{package.name.replace('-', '_')}-{package.parsed_version}"
    path = os.path.join(folder, f"{stem}-py3-none-any.whl")
    if os.path.exists(path):
        return path
    os.makedirs(folder, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", _stub_metadata(package))
        wheel.writestr(f"{stem}.dist-info/WHEEL", _STUB_WHEEL)
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


def _metadata_setting(package: Package) -> str:
    """Write the setting which tells uv what a source release requires, so that uv builds nothing.

    Without a version, it holds for every release.
    """
    requires, extras = _stub_requirements(package)
    values = {
        "name": package.name,
        "version": package.version,
        "requires-dist": requires,
        "provides-extra": extras,
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items() if value != ""]
    return "\n".join(["", "[[dependency-metadata]]", *lines, ""])


def _stub_metadata(package: Package) -> str:
    requires, extras = _stub_requirements(package)
    headers = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    headers += [f"Provides-Extra: {extra}" for extra in extras]
    return "\n".join(headers) + "\n"


def _stub_requirements(package: Package) -> tuple[list[str], list[str]]:
    """Return the requirements that uv can read, and the extras that they name."""
    requires = list(filter(None, map(_for_uv, package.requires or ())))
    return requires, sorted(set(_EXTRA.findall("\n".join(requires))))


def _for_uv(line: str) -> str | None:
    """Drop a line that is not valid, and the URL of any other. uv would reject the whole wheel for either."""
    if _PLAIN.fullmatch(line):
        return line
    requirement = versions.requirement(line)
    if requirement is None:
        return None
    if not requirement.url:
        return line
    if requirement.marker:
        return f"{requirement.name}; {requirement.marker}"
    return requirement.name
