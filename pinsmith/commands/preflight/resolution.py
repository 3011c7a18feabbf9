"""Ask uv what one install would choose, without letting it run any package's code.

1. Show uv the installed packages as stubs, and ask it to prefer them.
2. If it would have to build a source archive, say for now that the package needs nothing.
3. When uv has chosen a release of that package, read what the release needs, tell uv, and ask again.
4. uv takes some releases that pip passes over. So for pip, rule those out, and ask again.
"""

from __future__ import annotations

import glob
import os
import subprocess
import tempfile
import venv
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pinsmith.base import folders, versions
from pinsmith.base.errors import OperationFailed
from pinsmith.builds.model import Install
from pinsmith.commands.preflight import sdists
from pinsmith.commands.preflight.sdists import Sdist
from pinsmith.commands.preflight.store import Store
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.requirement import COMMAND_LINE, Requirement
from pinsmith.requirements.argument import torch_build
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.indexes import open_index_session
from pinsmith.session.options import Options

LAST_PATCH = ".99"  # `python:3.10` is the newest 3.10, and uv would take it for 3.10.0
_MOST_ROUNDS = 60
# Python runs this line of a .pth file as it starts. uv asks with -I, and never builds with it.
_REFUSING_PTH_LINE = (
    "import os, sys; "
    "(sys.flags.isolated and 'get_interpreter_info import main' in ' '.join(sys.orig_argv[:6])) "
    "or os._exit(97)\n"
)
_REFUSED = 97


@dataclass(frozen=True)
class InstallRequest:
    """One install, as uv is asked about it."""

    install: Install
    requirements: tuple[str, ...]
    constraints: tuple[str, ...]
    excluded: tuple[str, ...]  # installed in a version that is not known
    held: tuple[Package, ...]  # from a URL or a path
    stubbed: tuple[Package, ...]  # installed
    preferred: tuple[tuple[str, str], ...]  # (name, version)
    has_strict_pip: bool  # its pip is known to pass over a release with a requirement that is not valid


@dataclass(frozen=True)
class Chosen:
    """One package of uv's answer."""

    package: Package
    pin: Pin
    session: IndexSession
    sdist: Sdist | None = None  # if it has no wheel that fits


class Resolvers:
    """uv and the indexes, for every install of one command."""

    def __init__(self, options: Options, stack: ExitStack, is_trusted: bool) -> None:
        self.options = options
        self.is_trusted = is_trusted
        self.store = Store(is_kept=not options.no_cache)
        self.scratch = stack.enter_context(folders.scratch())
        self._stack = stack
        self._sessions: dict[tuple[tuple[str, str], ...], IndexSession] = {}
        self._answers: dict[object, dict[str, Chosen] | Unsatisfiable] = {}

    @cached_property
    def stand_in(self) -> str:
        """The Python that uv runs in place of the image's. uv can build nothing in it."""
        return _create_stand_in(os.path.join(self.scratch, "stand-in"))

    def session(self, install: Install, image: Snapshot) -> IndexSession:
        """Return the indexes of an install: this machine's, with those that the install names."""
        if install.index_options not in self._sessions:
            requested = RequirementSet()
            for option, value in install.index_options:
                requested.index_options.append((option, self._mirrored(value)))
                requested.index_origins[requested.index_options[-1]] = str(install.place)
            folder = os.getcwd() if self.is_trusted else self.scratch  # a project has uv settings too
            with _working_in(folder):
                opening = open_index_session(self.options, replace(image, packages={}), requested)
                self._sessions[install.index_options] = self._stack.enter_context(opening)
        return self._sessions[install.index_options]

    def resolve(self, request: InstallRequest, image: Snapshot) -> dict[str, Chosen]:
        """Return what the install needs, installed already or not. Raises Unsatisfiable."""
        key = (request, image.python.version, image.python.glibc)
        if key not in self._answers:
            try:
                self._answers[key] = _Attempt(self, request, image).run()
            except Unsatisfiable as error:
                self._answers[key] = error
        answer = self._answers[key]
        if isinstance(answer, Unsatisfiable):
            raise answer
        return answer

    def _mirrored(self, url: str) -> str:
        """PyTorch's index is reached through the user's mirror of it, if there is one."""
        mirror = self.options.torch_index or os.environ.get("PINSMITH_TORCH_INDEX", "default")
        build = torch_build(url)
        if mirror == "default" or not build or not url.rstrip("/").endswith(f"/whl/{build}"):
            return url
        return mirror.replace("{build}", build)


def _create_stand_in(folder: str) -> str:
    """Make a Python that answers uv's questions about itself, and runs nothing else.

    To learn what a source archive requires, uv may run its setup.py. That is a stranger's code. `--no-build`
    would prevent it, but uv would then pass over every release that has no wheel, which pip does not. So uv
    is told to build in this environment, where every build ends before its first line.
    """
    venv.EnvBuilder(symlinks=os.name == "posix").create(folder)
    python = os.path.join(folder, *(("bin", "python") if os.name == "posix" else ("Scripts", "python.exe")))
    for site in glob.glob(os.path.join(glob.escape(folder), "**", "site-packages"), recursive=True):
        Path(site, "refuse.pth").write_text(_REFUSING_PTH_LINE, encoding="utf-8")
    if subprocess.run([python, "-c", ""], capture_output=True, check=False).returncode != _REFUSED:
        hint = "Install pinsmith on another Python, such as with: uv tool install --python 3.12"
        raise OperationFailed("this Python cannot keep uv from running a package's build script", hint)
    return python


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def invalid_requirement(package: Package) -> str | None:
    """Return a requirement of the package that uv puts right, and that pip refuses from 24.1 on."""
    for line in package.requires or ():
        if "extra" not in line and versions.requirement(line) is None:
            return line
    return None


class _Attempt:
    def __init__(self, resolvers: Resolvers, request: InstallRequest, image: Snapshot) -> None:
        self._store, self._request = resolvers.store, request
        self._session = resolvers.session(request.install, image)
        settings = self._session.settings
        indexes = [index.url for index in (settings.default, *settings.extras, *settings.links) if index]
        self._key = f"requires {indexes}"
        self._known: dict[str, list[str]] = dict(self._store.get(self._key) or {})  # by name==version
        self._ruled_out: list[str] = []
        self._why_ruled_out = ""

        self._python = image.python.version or ""
        if self._python.count(".") < 2:
            self._python += LAST_PATCH
        stubbed = {package.name: package for package in request.stubbed}
        image = replace(image, python=replace(image.python, version=self._python), packages=stubbed)
        uv = replace(self._session.uv, flags=self._flags())
        scratch = tempfile.mkdtemp(dir=resolvers.scratch)
        self._resolver = Resolver(uv, image, scratch, stand_in=resolvers.stand_in)
        self._resolver.add_stubs(request.stubbed)

    def run(self) -> dict[str, Chosen]:
        for _ in range(_MOST_ROUNDS):
            try:
                chosen = self._read(self._resolver.resolve(self._resolve_request()))
            except Unsatisfiable as error:
                raise self._explained(error) from None
            if not self._learn_requirements(chosen) and not self._rule_out_for_pip(chosen):
                return chosen
        hint = "Pin the packages that have no wheels."
        raise OperationFailed(
            f"{self._request.install.place}: too many source archives to work through", hint
        )

    def _explained(self, error: Unsatisfiable) -> Exception:
        """An index that failed may have had what is missing."""
        explained = self._session.uv.indexes.explained(error)
        if isinstance(explained, OperationFailed):
            return explained
        return Unsatisfiable(self._why_ruled_out or error.message.replace(LAST_PATCH + ")", ")"))

    def _learn_requirements(self, chosen: dict[str, Chosen]) -> bool:
        """Return whether uv chose on a wrong belief."""
        learned = {}
        for each in chosen.values():
            release = f"{each.package.name}=={each.package.version}"
            if release in self._resolver.unreadable and release not in self._known:
                learned[release] = each.package.requires
        self._known |= {release: list(requires or ()) for release, requires in learned.items()}
        sure = {release: list(requires) for release, requires in learned.items() if requires is not None}
        if sure:
            self._store.put(self._key, (self._store.get(self._key) or {}) | sure)
        return any(learned.values())

    def _rule_out_for_pip(self, chosen: dict[str, Chosen]) -> bool:
        """Return whether uv chose a release that pip passes over."""
        install, before = self._request.install, len(self._ruled_out)
        for each in chosen.values():
            package = each.package
            if install.is_uv or install.is_conda or package in (*self._request.stubbed, *self._request.held):
                continue
            if not install.ignores_python:
                self._rule_out_if_capped(package)
            invalid = invalid_requirement(package)
            if invalid and self._request.has_strict_pip:
                self._ruled_out.append(f"{package.name}!={package.version}")
                self._why_ruled_out = f"pip passes over {package}, since `{invalid}` in it is not valid"
        return len(self._ruled_out) > before

    def _rule_out_if_capped(self, package: Package) -> None:
        """uv ignores a cap on Python. Some indexes tell of it only on the package's page."""
        capped = {}
        if not versions.allows_python(package.requires_python, self._python):
            capped[package.version] = package.requires_python
        elif package.requires is not None:  # its metadata was read
            return
        for release in self._session.catalog.releases(package.name) or ():
            if not versions.allows_python(release.requires_python, self._python):
                capped[str(release.version)] = release.requires_python
        if package.version in capped:
            self._ruled_out.append(package.name + ",".join(f"!={version}" for version in sorted(capped)))
            wanted = capped[package.version]
            self._why_ruled_out = f"{package} needs Python {wanted}, and no other release fits"

    def _read(self, pins: dict[str, Pin]) -> dict[str, Chosen]:
        """Give each pin its metadata."""
        session, request = self._session, self._request
        at_hand = {(package.name, package.parsed_version): package for package in request.stubbed}
        known = {name: at_hand.get((name, versions.version(pin.version))) for name, pin in pins.items()}
        known |= {package.name: package for package in request.held}
        of_wheels = session.metadata.of_wheels(pin for name, pin in pins.items() if not known[name])
        chosen = {}
        for name, pin in pins.items():
            package, sdist = known[name] or of_wheels.get(pin), None
            if package is None and pin.needs_build:
                sdist = sdists.read(pin.sdist, session.web, self._store)
                requires = None if sdist.requires is None else tuple(sdist.requires)
                package = Package(name, pin.version, requires, sdist.requires_python)
            chosen[name] = Chosen(package or Package(name, pin.version), pin, session, sdist)
        return chosen

    def _resolve_request(self) -> ResolveRequest:
        request = self._request
        known = []
        for release, requires in self._known.items():
            name, _, version = release.partition("==")
            known.append(Package(name, version, tuple(requires)))
        return ResolveRequest(
            requirements=_parsed(request.requirements),
            constraints=_parsed([*request.constraints, *self._ruled_out]),
            overrides=_parsed(line.text for line in request.install.overrides if not line.parsed.url),
            excludes=request.excluded,
            held=tuple(Held(package, "it comes from a URL") for package in request.held),
            preferred=tuple(Package(name, version) for name, version in request.preferred),
            known=tuple(known),
        )

    def _flags(self) -> tuple[str, ...]:
        install = self._request.install
        flags = [*self._session.uv.flags, "--no-build-isolation"]  # so every build runs in the stand-in
        taken = {flag.partition("=")[0] for flag in flags}
        flags += [flag for flag in install.uv_flags if flag.partition("=")[0] not in taken]
        has_extra_index = any(option == "extra-index-url" for option, _ in install.index_options)
        if install.is_uv and has_extra_index and not any("index-strategy" in flag for flag in flags):
            flags.append("--index-strategy=first-index")
        if install.no_deps:
            flags.append("--no-deps")
        return tuple(flags)


def _parsed(lines: Iterable[str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(line, COMMAND_LINE) for line in lines)
