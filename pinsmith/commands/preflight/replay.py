"""Carry out a Build's installs on paper, in order, as pip or uv would. Nothing is repaired on the way."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pinsmith.base import ranges, versions
from pinsmith.base.credentials import shortened
from pinsmith.base.text import listed
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Build, Install, Line, LineKind
from pinsmith.checks.finding import ERROR, Finding, Skipped
from pinsmith.checks.graph import Graph
from pinsmith.commands.preflight import direct
from pinsmith.commands.preflight.resolving import Chosen, Request, Resolvers
from pinsmith.commands.preflight.source_builds import SourceBuild
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.uv import Unsatisfiable, missing_packages
from pinsmith.knowledge import torch
from pinsmith.knowledge.torch import TORCH
from pinsmith.requirements.place import Place


@dataclass
class Prediction:
    """The image that a Build gets, as far as its installs succeed."""

    snapshot: Snapshot
    chosen: dict[str, Chosen] = field(default_factory=dict)  # the packages that the installs added
    installs: dict[str, Install] = field(default_factory=dict)  # which one added each
    outcomes: list[Finding | Skipped] = field(default_factory=list)
    is_open: bool = False  # it has packages that are not known
    stopped_at: Install | None = None
    blamed: list[Line] = field(default_factory=list)  # the lines that uv names in that failure


def certain_faults(build: Build, image: Snapshot) -> list[Finding]:
    """Return what stops the installs, as far as that can be told without the network."""
    graph, python = Graph(image), image.python.version or ""
    found = []
    for install in build.installs:
        lines = [line for line in install.lines if line.parsed.url and graph.applies(line.parsed)]
        own = list(filter(None, (direct.certain_fault(line, install, image) for line in lines)))
        for wanted, place in install.pythons if not install.is_uv else ():
            if not tables.allows(wanted, python):
                what = f"the project asks for Python {wanted}, but the image has {python}"
                own.append(faults.error("project-python", "python", place, what, "change one of the two"))
        found += [_if_tolerated(finding, install) for finding in own]
    return found


def _if_tolerated(finding: Finding, install: Install) -> Finding:
    return faults.unsure(finding, "The build goes on without it.") if install.may_fail else finding


def run(build: Build, start: Snapshot, resolvers: Resolvers) -> Prediction:
    """Replay the installs on an image. Raises OperationFailed if an index cannot be had."""
    packages = {package.name: _tied_to_torch(package, build.base.packages) for package in build.base.packages}
    prediction = Prediction(replace(start, packages=packages), is_open=bool(build.unknowns))
    for install in build.installs:
        _Step(build, install, prediction, resolvers).run()
        if prediction.stopped_at:
            break
    return prediction


def _tied_to_torch(package: Package, others: tuple[Package, ...]) -> Package:
    """A list does not say that torchvision needs its own torch, and no usual index has a labelled build."""
    installed = next((other for other in others if other.name == TORCH), None)
    if (
        package.requires is None
        and package.label
        and installed
        and package.name in torch.load().family - {TORCH}
    ):
        return replace(package, requires=(f"{TORCH}=={installed.public_version}",))
    return package


class _Step:
    """One install."""

    def __init__(self, build: Build, install: Install, prediction: Prediction, resolvers: Resolvers) -> None:
        self._build, self._install, self._prediction, self._resolvers = build, install, prediction, resolvers
        self._image = prediction.snapshot
        self._graph = Graph(self._image)
        self._lines = self._applying(install.lines)
        self._outcomes: list[Finding | Skipped] = []
        self._direct: dict[str, Chosen] = {}

    def run(self) -> None:
        self._read_direct_lines()
        chosen = self._resolve()
        added = {name: each for name, each in chosen.items() if not self._is_installed(each.package)}
        added |= self._direct
        self._outcomes += filter(None, map(self._judge_source_build, added.values()))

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
        packages |= {name: each.package for name, each in (chosen | added).items()}
        prediction.snapshot = replace(self._image, packages=dict(sorted(packages.items())))
        so_far = chosen | prediction.chosen | added
        prediction.chosen = {name: each for name, each in so_far.items() if name in packages}
        prediction.installs |= dict.fromkeys(added, install)
        has_unknown_needs = any(each.package.requires is None for each in added.values())
        prediction.is_open |= has_unknown_needs and not install.no_deps

    def _applying(self, lines: tuple[Line, ...]) -> list[Line]:
        return [line for line in lines if self._graph.applies(line.parsed)]

    def _is_installed(self, package: Package) -> bool:
        installed = self._image.packages.get(package.name)
        return installed is not None and installed.parsed_version == package.parsed_version

    def _read_direct_lines(self) -> None:
        for line in [line for line in self._lines if line.parsed.url]:
            chosen, outcome = direct.read(line, self._install, self._image, self._resolvers)
            self._direct[chosen.package.name] = chosen
            self._outcomes += [outcome] if outcome else []
            if chosen.package.name != line.name:  # the name was a guess
                self._lines[self._lines.index(line)] = replace(
                    line, text=f"{chosen.package.name} @ {line.parsed.url}"
                )

    def _resolve(self) -> dict[str, Chosen]:
        request = self._request()
        try:
            return self._ask(request)
        except Unsatisfiable as error:
            failure = error
        # A package of the base image, or of an index that is not known, may be on no index that uv has.
        missing = missing_packages(failure.message)
        listed_only = [
            each
            for each in self._image.packages.values()
            if each.parsed_version and each not in request.stubbed
        ]
        if any(package.name in failure.mentions for package in listed_only):
            request = replace(request, stubbed=(*request.stubbed, *listed_only))
        if missing and self._install.has_unknown_index:
            self._prediction.is_open = True
            self._outcomes.append(
                faults.skipped(self._install.place, f"{listed(sorted(missing))} may come from there")
            )
            request = replace(request, excluded=tuple(sorted({*request.excluded, *missing})))
        try:
            return self._ask(request)
        except Unsatisfiable as error:
            self._outcomes.append(self._no_solution(error))
            return {}

    def _ask(self, request: Request) -> dict[str, Chosen]:
        if not request.requirements:
            return {}
        chosen = self._resolvers.resolve(request, self._image)
        notes = self._resolvers.session(self._install, self._image).uv.indexes.notes()
        self._outcomes += [Skipped("indexes", note.removeprefix("Warning: ").rstrip(".")) for note in notes]
        return chosen

    def _request(self) -> Request:
        install, unknown = self._install, self._without_version()
        installed = [each for each in self._image.packages.values() if each.parsed_version]
        others = [each for each in installed if each.name not in self._direct]
        known_lines = [line for line in self._lines if line.name not in unknown]
        return Request(
            install,
            requirements=tuple(map(_without_url, known_lines)),
            constraints=tuple(line.text for line in install.constraints if not line.parsed.url),
            excluded=tuple(sorted(unknown)),
            held=tuple(each.package for each in self._direct.values() if each.package.version),
            stubbed=tuple(filter(_needs_stub, others)),
            preferred=self._preferred(others),
        )

    def _without_version(self) -> set[str]:
        """Name the packages that will be there in a version that is not known. uv must not look for them."""
        replaced = set(self._direct)
        for line in self._lines:
            if self._install.upgraded & {line.name, EVERYTHING} or _is_capped(line):
                replaced.add(line.name)
        installed = {name for name, package in self._image.packages.items() if not package.version}
        unbuilt = {name for name, each in self._direct.items() if not each.package.version}
        return unbuilt | (installed - replaced)

    def _preferred(self, installed: list[Package]) -> tuple[tuple[str, str], ...]:
        """What is installed stays, unless `-U` says otherwise. A lock beats both."""
        kept = [each for each in installed if self._install.upgraded.isdisjoint([EVERYTHING, each.name])]
        preferred = {each.name: each.version for each in kept} | dict(self._locked())
        return tuple(sorted(preferred.items()))

    def _locked(self) -> list[tuple[str, str]]:
        lines = self._applying(self._install.preferred)
        pins = [(line.name, str(line.parsed.specifier).removeprefix("==")) for line in lines]
        return [(name, version) for name, version in pins if versions.version(version)]

    def _no_solution(self, error: Unsatisfiable) -> Finding:
        """Blame the lines that uv names. One with a range comes first, and the platform's come last."""
        named = [line for line in (*self._lines, *self._install.constraints) if line.name in error.mentions]
        named.sort(key=lambda line: (line.kind is LineKind.PLATFORM, not line.parsed.specifier))
        self._prediction.blamed = named
        place = named[0].place if named else self._install.place
        tool = "uv" if self._install.is_uv else "pip"
        written = [f"{line.with_range(str(line.parsed.specifier))} ({line.place})" for line in named[:3]]
        if len(named) == 1:
            written = [named[0].with_range(str(named[0].parsed.specifier))]
        what = f"{tool} cannot install {listed(written or ['this'])} on Python {self._image.python.version}"
        why = shortened(error.message, 700)
        finding = faults.error(
            faults.NO_SOLUTION, tool, place, what, "loosen or remove one of these requirements", why
        )
        return replace(finding, subjects=tuple(dict.fromkeys(line.name for line in named[:3])) or (tool,))

    def _judge_source_build(self, chosen: Chosen) -> Finding | None:
        if chosen.sdist is None:
            return None
        base, package = self._build.base, chosen.package
        is_exact = base.is_complete and not self._prediction.is_open
        return SourceBuild(
            package, chosen.sdist, self._install, self._image, base, is_exact, self._place_of(package.name)
        ).judge()

    def _place_of(self, name: str) -> Place:
        return next((line.place for line in self._lines if line.name == name), place_in(self._install))


def place_in(install: Install) -> Place:
    """Return where to report a package that no line names: at the top of the install's file."""
    return next((line.place for line in install.lines if line.place.file == install.file), install.place)


def _without_url(line: Line) -> str:
    """uv gets such a package as a stub."""
    return line.with_range("") if line.parsed.url else line.text


def _needs_stub(package: Package) -> bool:
    """uv can read any other from the index."""
    return package.requires is not None or bool(package.label or package.url)


def _is_capped(line: Line) -> bool:
    return ranges.has_cap(line.parsed.specifier)
