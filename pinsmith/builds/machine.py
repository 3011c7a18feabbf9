"""An image while it is being built: its files, its tools and its Python environments."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from pinsmith.base.place import Place
from pinsmith.builds import faults, tables
from pinsmith.builds.files import Files
from pinsmith.builds.model import ANY_PACKAGE, Base, Build, Install, Start, Unknown
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.requirements.shell_words import LONGEST_VALUE, UNKNOWN

SYSTEM = ""  # the prefix of the image's own Python
_VERSIONED = re.compile(r"(?:python|pip)(3\.\d+)")
_LIKE_AN_ENVIRONMENT = re.compile(r"conda|mamba|miniforge|env|python")


@dataclass(frozen=True)
class Environment:
    """One Python and its packages: the image's own, another that apt brought, a venv, or conda's."""

    base: Base
    installs: tuple[Install, ...] = ()
    conditional: tuple[Install, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    has_pip: bool = True

    @property
    def has_new_pip(self) -> bool:
        """Whether its pip is surely 24.1 or newer."""
        lines = [line for install in self.installs for line in install.lines if line.name == "pip"]
        if any(line.parsed.specifier for line in lines):
            return False
        return self.base.has_new_pip or any("pip" in install.upgraded for install in self.installs)


@dataclass
class Machine:
    """The state that commands change."""

    files: Files
    environments: dict[str, Environment]  # by prefix
    lacks: frozenset[str] = frozenset()  # the tools that are known not to be there
    links: dict[str, str] = field(default_factory=dict)  # such as `python` -> the prefix that it leads to
    assumed: str = SYSTEM  # the environment that conda made last. It is activated in many ways
    pip_settings: dict[str, str] = field(default_factory=dict)  # of `pip config set`
    poetry_settings: dict[str, str] = field(default_factory=dict)  # of `poetry config`
    uv_python: str = ""  # the one that uv has fetched
    has_unknown_settings: bool = False
    has_lost_track: bool = False
    own_programs: dict[str, str] = field(default_factory=dict)  # of installed projects -> the file of each
    # What `pip wheel` has built, here or in a stage that this one uses. It is empty if that is not known.
    wheels: tuple[Install, ...] | None = None
    outcomes: list[Finding | Skipped] = field(default_factory=list)
    start: Start = field(default_factory=Start)
    read: set[str] = field(default_factory=set)  # the project's files that were read
    scripts_run: int = 0
    # The environments as they were at the last install or start of a program.
    settled: dict[str, Environment] = field(default_factory=dict)

    @classmethod
    def on(cls, base: Base, files: Files) -> Machine:
        """Return a machine on which nothing has run yet."""
        machine = cls(files, {SYSTEM: Environment(base)}, base.lacks)
        machine.has_unknown_settings = base.has_unknown_settings
        return machine

    def copy(self) -> Machine:
        """Return the machine for a stage that starts from this one."""
        return replace(
            self,
            files=self.files.copy(),
            environments=dict(self.environments),
            links=dict(self.links),
            pip_settings=dict(self.pip_settings),
            poetry_settings=dict(self.poetry_settings),
            outcomes=list(self.outcomes),
            start=Start(),
        )

    # What is not known

    def lose_track(self, place: Place, what: str, is_install: bool = False) -> None:
        """Note a command that may install or fetch anything. One that is meant to may name an index too."""
        self.add_unknown(Unknown(place, what, is_install=is_install), self.environments)
        self.files.may_add("/")
        self.lacks = frozenset()
        self.has_lost_track = True
        self.has_unknown_settings |= is_install
        self.lift_pep_668()

    def add_unknown(self, unknown: Unknown, prefixes: Iterable[str]) -> None:
        """Note a step that may have changed the packages of these environments, and nothing else."""
        self.outcomes.append(faults.skipped(unknown.place, unknown.what))
        for prefix in prefixes:
            environment = self.environments[prefix]
            placed = replace(unknown, position=len(environment.installs))
            self.environments[prefix] = replace(environment, unknowns=(*environment.unknowns, placed))

    def lift_pep_668(self) -> None:
        """Note that the marker EXTERNALLY-MANAGED may be gone."""
        for prefix in self.environments:
            self.change_base(prefix, replace(self.base_of(prefix), is_managed=False))

    # Environments

    def base_of(self, prefix: str) -> Base:
        """Return what an environment starts from."""
        return self.environments[prefix].base

    def change_base(self, prefix: str, base: Base) -> None:
        """Replace what an environment starts from."""
        self.environments[prefix] = replace(self.environments[prefix], base=base)

    def add_system_packages(self, names: Iterable[str]) -> None:
        """Note the tools that apt, or another such installer, brings."""
        names = list(names)
        self.lacks -= tables.tools_brought_by(names)
        if any(UNKNOWN in name for name in names):
            self.lacks = frozenset()

    def environment_at(self, prefix: str) -> str:
        """Return a prefix, and make it known. Of an environment that no command made, nothing is known."""
        if posixpath.dirname(prefix).endswith("/envs"):  # conda keeps its environments where it likes
            prefix = f"/envs/{posixpath.basename(prefix)}"
        if prefix not in self.environments:
            system = self.base_of(SYSTEM)
            pythons = (*system.pythons, *tables.likely_pythons())
            base = Base(prefix.replace(UNKNOWN, "..."), tuple(dict.fromkeys(pythons)), may_hold=ANY_PACKAGE)
            self.environments[prefix] = Environment(replace(base, glibc=system.glibc))
        return prefix

    def environment_of(self, program: str, variables: Mapping[str, str]) -> str:
        """Return the prefix of the environment that a program such as `python` or `pip3.11` belongs to."""
        folder, name = posixpath.split(program)
        folders = [folder] if folder else variables.get("PATH", "").split(":")
        for each in filter(None, folders):
            if each == UNKNOWN and self._system_has(name):  # as in `PATH=$PATH:/venv/bin`
                break
            prefix = self._environment_in(self.files.absolute(each), is_named=bool(folder))
            if prefix == SYSTEM:
                break
            if prefix is not None and self._has_program(prefix, name):
                return prefix
        return self._system_environment(name)

    def _system_has(self, name: str) -> bool:
        """Return whether the image's own PATH surely leads to a program."""
        return name in ("python", "python3", "pip", "pip3") and bool(self.base_of(SYSTEM).packages)

    def _environment_in(self, folder: str, is_named: bool) -> str | None:
        prefix = posixpath.dirname(folder)
        if prefix in self.base_of(SYSTEM).prefixes:
            return SYSTEM
        if prefix and prefix in self.environments:
            return prefix
        is_possible = is_named or "/envs/" in prefix or self.has_lost_track
        if is_possible and _LIKE_AN_ENVIRONMENT.search(prefix):
            return self.environment_at(prefix)
        return None

    def _has_program(self, prefix: str, name: str) -> bool:
        environment, stated = self.environments[prefix], _VERSIONED.fullmatch(name)
        if stated and not any(_is_series(python, stated[1]) for python in environment.base.pythons):
            return False
        return environment.has_pip or not name.startswith("pip")

    def _system_environment(self, name: str) -> str:
        stated = _VERSIONED.fullmatch(name)
        if stated:
            return self.python_named(stated[1])
        if self.assumed != SYSTEM:
            self._widen(self.assumed, self.base_of(SYSTEM).pythons)
            return self.assumed
        if self.has_lost_track and not self.base_of(SYSTEM).has_python:
            self._widen(SYSTEM, tables.likely_pythons())
        # Debian's pip runs on whatever `python3` is.
        return self.links.get(name, self.links.get("python3", SYSTEM))

    def _widen(self, prefix: str, pythons: tuple[str, ...]) -> None:
        base = self.base_of(prefix)
        self.change_base(prefix, replace(base, pythons=tuple(dict.fromkeys([*base.pythons, *pythons]))))

    def python_named(self, version: str) -> str:
        """Return the prefix of `python3.11`. Where the image's Python was only a guess, this settles it."""
        base = self.base_of(SYSTEM)
        if len(base.pythons) > 1:
            self.change_base(SYSTEM, replace(base, pythons=(version,)))
        if len(base.pythons) > 1 or _is_series(base.pythons[0], version):
            return SYSTEM
        prefix = f"python{version}"
        if prefix not in self.environments:
            other = replace(base, pythons=(version,), packages=(), is_managed=False, has_new_pip=False)
            other = replace(other, may_hold=base.may_hold | {"pip", "setuptools", "wheel"})
            self.environments[prefix] = Environment(other, unknowns=self.environments[SYSTEM].unknowns)
        return prefix

    def add_install(self, prefix: str, install: Install) -> None:
        """Add an install to an environment."""
        if not install.is_prebuilt:
            install = replace(install, lacks=self.lacks)
        environment = self.environments[prefix]
        brings_pip = any(line.name == "pip" for line in (*install.lines, *install.preferred))
        self.environments[prefix] = replace(
            environment, installs=(*environment.installs, install), has_pip=environment.has_pip or brings_pip
        )
        self.settled = dict(self.environments)

    # The result

    def builds(self, title: str) -> list[Build]:
        """Return a Build for the environment that runs the job, and then one for each other that is used."""
        in_use = [prefix for prefix, each in self.environments.items() if each.installs or each.conditional]
        main = self._started_in(in_use)
        builds = {prefix: self._build(title, prefix) for prefix in in_use}
        if main is None:
            main = max(builds, key=lambda prefix: len(builds[prefix].lines), default=SYSTEM)
            if len(builds) > 1:
                what = "which of its environments runs the job"
                builds[main].unknowns.append(Unknown(Place(title, 1), what, frozenset()))
        first = builds.pop(main, None) or self._build(title, main)
        outcomes = [*self.outcomes, *_in_other_environment(first, list(builds.values()))]
        first = replace(first, start=self.start, outcomes=outcomes, read=self.read, is_stage=False)
        return [first, *builds.values()]

    def _started_in(self, in_use: list[str]) -> str | None:
        if self.start.environment is None:
            return None
        environment = self.environments[self.start.environment]
        is_exact = environment.base.is_complete and not environment.unknowns
        if is_exact or self.start.environment in in_use:
            return self.start.environment
        return None  # it may have been activated in a way that was not seen

    def _build(self, title: str, prefix: str) -> Build:
        environment = self.environments[prefix]
        return Build(
            title,
            environment.base,
            installs=list(environment.installs),
            conditional=list(environment.conditional),
            unknowns=list(environment.unknowns),
            lacks=self.lacks,
            is_stage=True,
        )


def _in_other_environment(main: Build, others: list[Build]) -> list[Finding]:
    """Say why the job has nothing, if all went into a Python that does not start it."""
    tools = tables.commands().installers
    lines = [line for build in others for line in build.lines if line.name not in tools]
    if main.installs or main.unknowns or not lines:
        return []
    what = f"{lines[0].name} goes into another Python than the one that starts the job"
    fix = "install with the job's own `python -m pip`, or put the environment's bin first on PATH"
    finding = faults.error(faults.OTHER_PYTHON, "python", lines[0].place, what, fix, "")
    return [faults.unsure(finding, "The job cannot import it.")]


def activate(prefix: str, variables: dict[str, str]) -> None:
    """Do what a virtual environment's `activate` does."""
    variables["VIRTUAL_ENV"] = prefix
    variables["PATH"] = f"{prefix}/bin:{variables.get('PATH', '')}"[:LONGEST_VALUE]


def _is_series(python: str, series: str) -> bool:
    return f"{python}.".startswith(f"{series}.")
