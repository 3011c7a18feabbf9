"""Carry out a Build's installs on paper, in order, as pip or uv would. Nothing is repaired on the way."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging import tags
from packaging.utils import parse_wheel_filename

from pinsmith.base import urls, versions
from pinsmith.base.credentials import shortened, strip_credentials
from pinsmith.base.place import Place
from pinsmith.base.text import listed, normalise
from pinsmith.builds import faults, tables
from pinsmith.builds.model import Build, Install, Line, LineKind
from pinsmith.checks.finding import ERROR, Finding, Skipped
from pinsmith.checks.graph import Graph
from pinsmith.commands.preflight.resolution import Chosen, InstallRequest, Resolvers, invalid_requirement
from pinsmith.commands.preflight.sdists import SdistBuild
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index import platforms
from pinsmith.index.pins import File, Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable, missing_packages
from pinsmith.index.web import HttpError
from pinsmith.knowledge import torch
from pinsmith.knowledge.torch import TORCH

PROJECT_PYTHON = "project-python"
_STRICT_PIP = "24.1"
_MOST_BLAMED = 3
# uv explains a failure only in prose.
_YANKED = re.compile(r"([\w.-]+==[\w.+!]+) was yanked")
_URL_DEPENDENCY = re.compile(r"`([\w.-]+)` was included as a URL dependency")
_INVALID_METADATA = re.compile(r"([\w.-]+)==\S+ has invalid metadata")
_NO_RELEASE = re.compile(r"was not found|no version of")
_ABOUT_PYTHON = re.compile(r"Python|wheels")


@dataclass
class PredictedImage:
    """The image that a Build gets, as far as its installs succeed."""

    snapshot: Snapshot
    chosen: dict[str, Chosen] = field(default_factory=dict)  # the packages that the installs added
    installs: dict[str, Install] = field(default_factory=dict)  # which one added each
    outcomes: list[Finding | Skipped] = field(default_factory=list)
    is_open: bool = False  # it has packages that are not known
    stopped_at: Install | None = None
    blamed: list[Line] = field(default_factory=list)  # the lines that uv names in that failure
    may_blame_python: bool = False  # the failure may be one of this Python alone


def certain_faults(build: Build, image: Snapshot) -> list[Finding]:
    """Return what stops the installs, as far as that can be told without the network."""
    found = []
    for install in build.installs:
        found += [_if_tolerated(finding, install) for finding in _certain_faults(install, image)]
    return found


def _certain_faults(install: Install, image: Snapshot) -> Iterator[Finding]:
    graph, python = Graph(image), image.python.version or ""
    for line in install.lines:
        if line.parsed.url and graph.applies(line.parsed):
            yield from _certain_faults_of_url(line, install, image)
    if install.is_uv or install.ignores_python:
        return
    for wanted, place in install.pythons:
        if not versions.holds_python(wanted, python):
            what = f"the project asks for Python {wanted}, but the image has {python}"
            yield faults.error(PROJECT_PYTHON, "python", place, what, "change one of the two")


def _if_tolerated(finding: Finding, install: Install) -> Finding:
    return faults.unsure(finding, "The build goes on without it.") if install.may_fail else finding


def run(build: Build, start: Snapshot, resolvers: Resolvers) -> PredictedImage:
    """Replay the installs on an image. Raises OperationFailed if an index cannot be had."""
    packages = {package.name: _tied_to_torch(package, build.base.packages) for package in build.base.packages}
    prediction = PredictedImage(replace(start, packages=packages), is_open=bool(build.unknowns))
    for install in build.installs:
        _Step(build, install, prediction, resolvers).run()
        if prediction.stopped_at:
            break
    return prediction


def _tied_to_torch(package: Package, others: tuple[Package, ...]) -> Package:
    """A list does not say that torchvision needs its own torch, and no usual index has a labelled build."""
    is_companion = package.name != TORCH and package.name in torch.load().family
    if is_companion and package.label and package.requires is None:
        for other in others:
            if other.name == TORCH:
                return replace(package, requires=(f"{TORCH}=={other.public_version}",))
    return package


class _Step:
    """One install."""

    def __init__(
        self, build: Build, install: Install, prediction: PredictedImage, resolvers: Resolvers
    ) -> None:
        self._build, self._install, self._prediction, self._resolvers = build, install, prediction, resolvers
        self._image = prediction.snapshot
        self._graph = Graph(self._image)
        self._lines = self._applying(install.lines)
        self._outcomes: list[Finding | Skipped] = []
        self._direct: dict[str, Chosen] = {}
        self._unresolved: dict[str, Package] = {}  # they are installed, but uv could not work them out

    def run(self) -> None:
        self._read_direct_lines()
        chosen = self._resolve()
        added = {name: each for name, each in chosen.items() if not self._is_installed(each.package)}
        added |= self._direct
        graph = Graph(replace(self._image, packages={name: each.package for name, each in chosen.items()}))
        places = places_in(replace(self._install, lines=tuple(self._lines)), graph)
        for name, each in added.items():
            self._outcomes += self._judge(each, places[name])

        has_failed = False
        for outcome in self._outcomes:
            if isinstance(outcome, Finding):
                has_failed |= outcome.severity == ERROR
                outcome = _if_tolerated(outcome, self._install)
            self._prediction.outcomes.append(outcome)
        if has_failed and self._install.may_fail:
            return
        if has_failed:
            self._prediction.stopped_at = self._install
        self._record(chosen, added)

    def _record(self, chosen: dict[str, Chosen], added: dict[str, Chosen]) -> None:
        """Put the install's result into the prediction."""
        prediction, install = self._prediction, self._install
        packages = {name: each for name, each in self._image.packages.items() if name not in install.removes}
        packages |= self._unresolved
        packages |= {name: each.package for name, each in (chosen | added).items()}
        prediction.snapshot = replace(self._image, packages=dict(sorted(packages.items())))
        so_far = chosen | prediction.chosen | added
        prediction.chosen = {name: each for name, each in so_far.items() if name in packages}
        prediction.installs |= dict.fromkeys([*added, *self._unresolved], install)
        has_unknown_needs = any(each.package.requires is None for each in added.values())
        prediction.is_open |= has_unknown_needs and not install.no_deps

    def _applying(self, lines: tuple[Line, ...]) -> list[Line]:
        return [line for line in lines if self._graph.applies(line.parsed)]

    def _is_installed(self, package: Package) -> bool:
        installed = self._image.packages.get(package.name)
        return installed is not None and installed.parsed_version == package.parsed_version

    def _read_direct_lines(self) -> None:
        for line in [line for line in self._lines if line.parsed.url]:
            chosen, outcome = _read_url(line, self._install, self._image, self._resolvers)
            self._direct[chosen.package.name] = chosen
            self._outcomes += [outcome] if outcome else []
            if chosen.package.name != line.name:  # the name was a guess
                named = replace(line, text=f"{chosen.package.name} @ {line.parsed.url}")
                self._lines[self._lines.index(line)] = named

    def _resolve(self) -> dict[str, Chosen]:
        """uv refuses more than the install's own tool does. Give way on each such point, and ask again."""
        request = self._with_exact_lock(self._request())
        while True:
            try:
                return self._ask(request)
            except Unsatisfiable as failure:
                eased = self._eased(request, failure)
                if eased == request:
                    self._outcomes.append(self._no_solution(failure))
                    return {}
                request = eased

    def _eased(self, request: InstallRequest, failure: Unsatisfiable) -> InstallRequest:
        for ease in (
            self._with_lock_as_preference,
            self._with_base_stubs,
            self._with_yanked_pin,
            self._with_first_wins,
            self._without_unknown,
        ):
            eased = ease(request, failure)
            if eased != request:
                return eased
        return request

    def _with_exact_lock(self, request: InstallRequest) -> InstallRequest:
        """uv passes over a preferred release that is yanked, or has no fitting wheel on the first index."""
        locked = dict(self._locked())
        if not locked:
            return request
        pins = tuple(f"{name}=={version}" for name, version in locked.items())
        others = tuple((name, version) for name, version in request.preferred if name not in locked)
        return replace(request, constraints=(*request.constraints, *pins), preferred=others)

    def _with_lock_as_preference(self, request: InstallRequest, _: Unsatisfiable) -> InstallRequest:
        """The lines have changed since the lock was made, so its tool would renew it."""
        plain = self._request()
        return plain if request == self._with_exact_lock(plain) else request

    def _with_base_stubs(self, request: InstallRequest, failure: Unsatisfiable) -> InstallRequest:
        """A package of the base image may be on no index."""
        installed = [package for package in self._image.packages.values() if package.parsed_version]
        unstubbed = [package for package in installed if package not in request.stubbed]
        if any(package.name in failure.mentions for package in unstubbed):
            return replace(request, stubbed=(*request.stubbed, *unstubbed))
        return request

    def _with_yanked_pin(self, request: InstallRequest, failure: Unsatisfiable) -> InstallRequest:
        """pip takes a yanked release that any package pins. uv does so only for a line or a constraint."""
        for pin in _YANKED.findall(failure.message):
            is_pinned = f"on {pin}" in failure.message
            if is_pinned and not self._install.is_uv and pin not in request.constraints:
                return replace(request, constraints=(*request.constraints, pin))
        return request

    def _with_first_wins(self, request: InstallRequest, _: Unsatisfiable) -> InstallRequest:
        """pip's legacy resolver keeps the version of a line, whatever another package requires."""
        if not self._install.allows_conflicts:
            return request
        own = tuple(line for line in self._lines if line.parsed.specifier)
        return replace(request, install=replace(request.install, overrides=own))

    def _without_unknown(self, request: InstallRequest, failure: Unsatisfiable) -> InstallRequest:
        """Leave out what the tool will install, though uv cannot work it out."""
        names, reason = self._installed_anyway(failure)
        names -= set(request.excluded)
        if not names:
            return request
        self._prediction.is_open = True
        self._outcomes.append(faults.skipped(self._install.place, f"{listed(sorted(names))} {reason}"))
        for name in names:
            self._unresolved[name] = Package(name, self._pinned_version(name))
        requirements = tuple(text for text in request.requirements if versions.name_in(text) not in names)
        return replace(
            request, requirements=requirements, excluded=tuple(sorted({*request.excluded, *names}))
        )

    def _installed_anyway(self, failure: Unsatisfiable) -> tuple[set[str], str]:
        install = self._install
        named = {line.name for line in self._lines} & failure.mentions
        from_url = _URL_DEPENDENCY.search(failure.message)
        if from_url and not install.is_uv:
            return {normalise(from_url[1])}, "comes from a URL that another package names"
        if install.is_conda:
            return missing_packages(failure.message) & named or named, "is conda's, and PyPI differs on it"
        unreadable = _INVALID_METADATA.search(failure.message)
        if unreadable and not (install.is_uv or self._has_strict_pip()):
            return {normalise(unreadable[1])}, f"has metadata that only a pip before {_STRICT_PIP} takes"
        if install.has_unknown_index:
            return missing_packages(failure.message), "may come from there"
        if _NO_RELEASE.search(failure.message):
            return set(), ""
        if install.ignores_python and "Python" in failure.message:
            return named, "is installed in spite of the Python that it asks for"
        if install.allows_conflicts:
            return named, "is installed in spite of a conflict"
        return set(), ""

    def _pinned_version(self, name: str) -> str:
        for line in self._lines:
            version = str(line.parsed.specifier).removeprefix("==")
            if line.name == name and versions.version(version):
                return version
        return ""

    def _ask(self, request: InstallRequest) -> dict[str, Chosen]:
        if not request.requirements:
            return {}
        chosen = self._resolvers.resolve(request, self._image)
        notes = self._resolvers.session(self._install, self._image).uv.indexes.notes()
        self._outcomes += [Skipped("indexes", note.removeprefix("Warning: ").rstrip(".")) for note in notes]
        return chosen

    def _request(self) -> InstallRequest:
        install, unknown = self._install, self._without_version()
        installed = [each for each in self._image.packages.values() if each.parsed_version]
        others = [each for each in installed if each.name not in self._direct]
        known_lines = [line for line in self._lines if line.name not in unknown]
        return InstallRequest(
            install,
            requirements=tuple(map(_without_url, known_lines)),
            constraints=tuple(line.text for line in install.constraints if not line.parsed.url),
            excluded=tuple(sorted(unknown)),
            held=tuple(each.package for each in self._direct.values() if each.package.version),
            stubbed=tuple(filter(_needs_stub, others)),
            preferred=self._preferred(others),
            has_strict_pip=self._has_strict_pip(),
        )

    def _without_version(self) -> set[str]:
        """Name the packages that will be there in a version that is not known. uv must not look for them."""
        replaced = set(self._direct)
        for line in self._lines:
            if self._install.upgrades(line.name) or _is_capped(line):
                replaced.add(line.name)
        installed = {name for name, package in self._image.packages.items() if not package.version}
        unbuilt = {name for name, each in self._direct.items() if not each.package.version}
        return unbuilt | (installed - replaced)

    def _preferred(self, installed: list[Package]) -> tuple[tuple[str, str], ...]:
        """What is installed stays, unless `-U` says otherwise. A lock beats both."""
        kept = [each for each in installed if not self._install.upgrades(each.name)]
        preferred = {each.name: each.version for each in kept} | dict(self._locked())
        return tuple(sorted(preferred.items()))

    def _locked(self) -> list[tuple[str, str]]:
        lines = self._applying(self._install.preferred)
        pins = [(line.name, str(line.parsed.specifier).removeprefix("==")) for line in lines]
        return [(name, version) for name, version in pins if versions.version(version)]

    def _no_solution(self, failure: Unsatisfiable) -> Finding:
        """Blame the lines that uv names. One with a range comes first, and the platform's come last."""
        named = [line for line in (*self._lines, *self._install.constraints) if line.name in failure.mentions]
        named.sort(key=lambda line: (line.kind is LineKind.PLATFORM, not line.parsed.specifier))
        self._prediction.blamed = named
        if _ABOUT_PYTHON.search(failure.message):
            self._prediction.may_blame_python = True

        shown = named[:_MOST_BLAMED]
        texts = [line.with_range(str(line.parsed.specifier)) for line in shown]
        if len(shown) > 1:
            texts = [f"{text} ({line.place})" for text, line in zip(texts, shown, strict=True)]
        tool = "uv" if self._install.is_uv else "pip"
        place = named[0].place if named else self._install.place
        what = f"{tool} cannot install {listed(texts or ['this'])} on Python {self._image.python.version}"
        fix, why = "loosen or remove one of these requirements", shortened(failure.message, 700)
        finding = faults.error(faults.NO_SOLUTION, tool, place, what, fix, why)
        return replace(finding, subjects=tuple(dict.fromkeys(line.name for line in shown)) or (tool,))

    def _judge(self, chosen: Chosen, place: Place) -> Iterator[Finding]:
        """Yield what may stop the tool at one package that it has chosen."""
        package, install = chosen.package, self._install
        if install.is_conda:
            return
        hashed = {line.name for line in (*self._lines, *install.constraints) if line.origin.hashes}
        if install.requires_hashes and package.name not in hashed:
            what = f"the install needs a hash for every package, and no line gives one for {package}"
            fix = "compile the file again, so that it lists every dependency with its hash"
            yield faults.error(faults.INVALID_LINE, package.name, place, what, fix)
        invalid = invalid_requirement(package)
        if invalid and not install.is_uv and not self._pip_is(f"<{_STRICT_PIP}"):
            what, fix = f"{package} requires `{invalid}`, which is not valid", "choose another release"
            finding = faults.error(faults.NO_SOLUTION, package.name, place, what, fix, "")
            yield faults.unsure(finding, f"From {_STRICT_PIP} on, pip passes over such a release.")
        if chosen.sdist:
            base = self._build.base
            is_exact = base.is_complete and not self._prediction.is_open
            built = SdistBuild(package, chosen.sdist, install, self._image, base, is_exact, place).judge()
            if built:
                self._prediction.may_blame_python |= built.id == faults.SOURCE_BUILD
                yield built

    def _has_strict_pip(self) -> bool:
        pip = self._image.packages.get("pip")
        if pip and pip.version:
            return self._pip_is(f">={_STRICT_PIP}")
        return self._build.base.has_new_pip

    def _pip_is(self, wanted: str) -> bool:
        pip = self._image.packages.get("pip")
        return pip is not None and versions.within(pip.version, wanted)


def places_in(install: Install, graph: Graph) -> dict[str, Place]:
    """Return, for any package, the line that names it or brings it along; or else the top of the file."""
    top = next((line.place for line in install.lines if line.place.file == install.file), install.place)
    places: dict[str, Place] = defaultdict(lambda: top)
    own = [line for line in install.lines if line.kind is not LineKind.PLATFORM]
    places.update((line.name, line.place) for line in reversed(own))
    for dependency in graph.walk((line.name, extra) for line in own for extra in ("", *line.parsed.extras)):
        places.setdefault(dependency.name, places[dependency.requirer])
    return places


def _without_url(line: Line) -> str:
    """uv gets such a package as a stub."""
    return line.with_range("") if line.parsed.url else line.text


def _needs_stub(package: Package) -> bool:
    """uv can read any other from the index."""
    return package.requires is not None or bool(package.label or package.url)


def _is_capped(line: Line) -> bool:
    return versions.has_cap(line.parsed.specifier)


# Lines that give a URL or a path. A wheel is read; anything else is built only for a trusted project.


class Direct(NamedTuple):
    """What such a line installs. With no version, nothing is known of it."""

    chosen: Chosen
    outcome: Finding | Skipped | None = None


def _certain_faults_of_url(line: Line, install: Install, image: Snapshot) -> Iterator[Finding]:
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


def _read_url(line: Line, install: Install, image: Snapshot, resolvers: Resolvers) -> Direct:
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
