"""Ask uv what one install would choose, without letting it run any package's code.

1. Show uv the installed packages as stubs, and ask it to prefer them.
2. If it would have to build a source archive (see `guard.py`), say for now that the package needs nothing.
3. When uv has chosen a release of that package, read what the release needs, tell uv, and ask again.
4. uv ignores a cap on Python, and pip does not. So for pip, rule out such releases, and ask again.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pinsmith.base import versions
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import normalise
from pinsmith.commands.preflight import guard, python_caps, sdists
from pinsmith.commands.preflight.model import Install
from pinsmith.commands.preflight.sdists import Sdist
from pinsmith.commands.preflight.store import Store
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index import stubs
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import read_resolution, target_flags
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import BuildFailed, Unsatisfiable
from pinsmith.requirements.argument import torch_build
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.options import Options
from pinsmith.session.resolving import open_index_session

MUSL = "musl"
LAST_PATCH = ".99"  # `python:3.10` is the newest 3.10, and uv would take it for 3.10.0
_MOST_ROUNDS = 60
_UNBUILT = re.compile(r"build `([A-Za-z0-9][\w.-]*)")
_EXTRA = re.compile(r"""extra == ["']([\w.-]+)""")


@dataclass(frozen=True)
class Request:
    """One install, as uv is asked about it."""

    install: Install
    requirements: tuple[str, ...]
    constraints: tuple[str, ...]
    excluded: tuple[str, ...]  # installed in a version that is not known
    held: tuple[Package, ...]  # from a URL or a path
    stubbed: tuple[Package, ...]  # installed
    preferred: tuple[tuple[str, str], ...]  # (name, version)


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
        self.scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="pinsmith-"))
        self._stack = stack
        self._sessions: dict[tuple[tuple[str, str], ...], IndexSession] = {}
        self._answers: dict[object, dict[str, Chosen] | Unsatisfiable] = {}

    @cached_property
    def guard_flags(self) -> list[str]:
        """The flags that keep uv from building anything."""
        return guard.flags(os.path.join(self.scratch, "guard"))

    def session(self, install: Install, image: Snapshot) -> IndexSession:
        """Return the indexes of an install: this machine's, with those that the install names."""
        if install.index_options not in self._sessions:
            requested = RequirementSet()
            for option, value in install.index_options:
                requested.index_options.append((option, self._mirrored(value)))
                requested.index_origins[requested.index_options[-1]] = str(install.place)
            with _working_in(
                os.getcwd() if self.is_trusted else self.scratch
            ):  # a project has uv settings too
                opening = open_index_session(self.options, replace(image, packages={}), requested)
                self._sessions[install.index_options] = self._stack.enter_context(opening)
        return self._sessions[install.index_options]

    def resolve(self, request: Request, image: Snapshot) -> dict[str, Chosen]:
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


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


class _Attempt:
    def __init__(self, resolvers: Resolvers, request: Request, image: Snapshot) -> None:
        self._resolvers, self._request, self._image = resolvers, request, image
        self._session = resolvers.session(request.install, image)
        settings = self._session.settings
        indexes = [index.url for index in (settings.default, *settings.extras, *settings.links) if index]
        self._key = f"requires {indexes}"
        self._known: dict[str, list[str]] = dict(resolvers.store.get(self._key) or {})  # by name==version
        self._unread: set[str] = set()
        self._ruled_out: list[str] = []
        self._too_new = ""  # why releases were ruled out
        self._folder = Path(tempfile.mkdtemp(dir=resolvers.scratch))

    def run(self) -> dict[str, Chosen]:
        for _ in range(_MOST_ROUNDS):
            try:
                chosen = self._read(self._compile())
            except BuildFailed as error:
                unbuilt = _UNBUILT.search(error.message)
                if unbuilt is None or normalise(unbuilt[1]) in self._unread:
                    raise
                self._unread.add(normalise(unbuilt[1]))
                continue
            except Unsatisfiable as error:
                raise self._explained(error) from None
            if not self._learn_requirements(chosen) and not self._rule_out_capped(chosen):
                return chosen
        hint = "Pin the packages that have no wheels."
        raise OperationFailed(
            f"{self._request.install.place}: too many source archives to work through", hint
        )

    def _explained(self, error: Unsatisfiable) -> Exception:
        """An index that failed may have had what is missing."""
        indexes = self._session.uv.indexes
        indexes.check_failure(error, [package.name for package in self._request.held])
        explained = indexes.explained(error)
        if isinstance(explained, OperationFailed):
            return explained
        return Unsatisfiable(self._too_new or error.message.replace(LAST_PATCH + ")", ")"))

    def _learn_requirements(self, chosen: dict[str, Chosen]) -> bool:
        """Return whether uv chose on a wrong belief."""
        learned = {}
        for name in self._unread & chosen.keys():
            package = chosen[name].package
            if f"{name}=={package.version}" not in self._known:
                learned[f"{name}=={package.version}"] = package.requires
        self._known |= {release: list(requires or ()) for release, requires in learned.items()}
        sure = {release: list(requires) for release, requires in learned.items() if requires is not None}
        if sure:
            store = self._resolvers.store
            store.put(self._key, (store.get(self._key) or {}) | sure)
        return any(learned.values())

    def _rule_out_capped(self, chosen: dict[str, Chosen]) -> bool:
        if self._request.install.is_uv:
            return False
        python, before = self._python(), len(self._ruled_out)
        for name, each in chosen.items():
            package = each.package
            if package not in self._request.stubbed and python_caps.excludes(package.requires_python, python):
                others = python_caps.excluded_versions(name, python, self._session)
                self._ruled_out.append(name + ",".join(f"!={v}" for v in sorted({package.version, *others})))
                self._too_new = f"{package} needs Python {package.requires_python}, and no other release fits"
        return len(self._ruled_out) > before

    def _python(self) -> str:
        version = self._image.python.version or ""
        return version if version.count(".") > 1 else version + LAST_PATCH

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
                sdist = sdists.read(pin.sdist, session.web, self._resolvers.store)
                requires = None if sdist.requires is None else tuple(sdist.requires)
                package = Package(name, pin.version, requires, sdist.requires_python)
            chosen[name] = Chosen(package or Package(name, pin.version), pin, session, sdist)
        return chosen

    def _compile(self) -> dict[str, Pin]:
        output = self._folder / "pylock.toml"
        rows = [f'{{name = "{name}", version = "{version}"}}' for name, version in self._request.preferred]
        header = 'lock-version = "1.0"\ncreated-by = "pinsmith"\n'
        output.write_text(f"{header}packages = [{', '.join(rows)}]\n", encoding="utf-8")
        arguments = [*self._inputs(), *self._flags(), f"--output-file={output}", "--no-header"]
        replace(self._session.uv, more_settings=self._metadata_settings()).pip("compile", arguments)
        return read_resolution(output)

    def _inputs(self) -> list[str]:
        request, installed = self._request, self._folder / "installed"
        installed.mkdir(exist_ok=True)
        for package in request.stubbed:
            stubs.write(str(installed), package)
        held = [
            f"{each.name} @ {Path(stubs.write(str(self._folder), each)).as_uri()}" for each in request.held
        ]
        files: dict[str, Sequence[str]] = {
            "constraints": [*request.constraints, *held, *self._ruled_out],
            "overrides": [line.text for line in request.install.overrides if not line.parsed.url],
            "excludes": request.excluded,
            "requirements": request.requirements,
        }
        arguments = [f"--find-links={installed}"]
        for option, lines in files.items():
            path = self._folder / f"{option}.txt"
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            if lines:
                arguments.append(str(path) if option == "requirements" else f"--{option}={path}")
        return arguments

    def _flags(self) -> list[str]:
        install, python = self._request.install, self._image.python
        platform = next(flag for flag in target_flags(self._image) if flag.startswith("--python-platform"))
        if python.glibc == MUSL:
            platform = f"--python-platform={python.markers['platform_machine']}-unknown-linux-musl"
        flags = [*self._resolvers.guard_flags, f"--python-version={self._python()}", platform]
        taken = {flag.partition("=")[0] for flag in self._session.uv.flags}
        flags += [flag for flag in install.uv_flags if flag.partition("=")[0] not in taken]
        has_extra_index = any(option == "extra-index-url" for option, _ in install.index_options)
        if install.is_uv and has_extra_index and not any("index-strategy" in flag for flag in flags):
            flags.append("--index-strategy=first-index")
        return [*flags, "--no-deps"] if install.no_deps else flags

    def _metadata_settings(self) -> str:
        rows = [f'{{name = "{name}", requires-dist = []}}' for name in sorted(self._unread)]
        for release, requires in self._known.items():
            name, _, version = release.partition("==")
            extras = sorted({extra for line in requires for extra in _EXTRA.findall(line)})
            values = {"name": name, "version": version, "requires-dist": requires, "provides-extra": extras}
            rows.append(
                "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items()) + "}"
            )
        return f"dependency-metadata = [{', '.join(rows)}]\n"
