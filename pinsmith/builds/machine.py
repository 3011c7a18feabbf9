"""An image while it is being built: its files, its tools and its Python environments."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from pinsmith.builds import faults, tables
from pinsmith.builds.files import Files
from pinsmith.builds.lines import Collector
from pinsmith.builds.model import Base, Build, Install, Start, Unknown
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.image.snapshot import Package
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell_words import UNKNOWN

SYSTEM = ""  # the prefix of the image's own Python


@dataclass(frozen=True)
class Environment:
    """The image's own Python, or a virtual environment."""

    base: Base
    installs: tuple[Install, ...] = ()


@dataclass
class Machine:
    """The state that commands change."""

    files: Files
    environments: dict[str, Environment]  # by prefix
    lacks: frozenset[str] = frozenset()
    outcomes: list[Finding | Skipped] = field(default_factory=list)
    is_open: bool = False  # something was installed that could not be followed
    start: Start = field(default_factory=Start)
    used: str = SYSTEM  # the environment that last started a script
    pip_settings: dict[str, str] = field(default_factory=dict)  # of `pip config set`, as variables
    read: set[str] = field(default_factory=set)  # the project's files that installs have read
    scripts_run: int = 0

    @classmethod
    def on(cls, base: Base, files: Files) -> Machine:
        """Return a machine on which nothing has run yet."""
        return cls(files, {SYSTEM: Environment(base)}, base.lacks)

    def copy(self) -> Machine:
        """Return the machine for a stage that starts from this one."""
        return replace(
            self,
            files=self.files.copy(),
            environments=dict(self.environments),
            outcomes=list(self.outcomes),
            start=Start(),
            pip_settings=dict(self.pip_settings),
        )

    def lose_track(self, place: Place, what: str) -> None:
        """Note a command that may install or fetch anything."""
        self.outcomes.append(faults.skipped(place, what))
        self.is_open = True
        self.files.is_complete = False
        self.lacks = frozenset()

    def add_system_packages(self, names: Iterable[str]) -> None:
        """Note what apt, or another such installer, brings."""
        names = list(names)
        self.lacks -= tables.tools_brought_by(names)
        if any(UNKNOWN in name for name in names):
            self.lacks = frozenset()

    def change_base(self, prefix: str, base: Base) -> None:
        """Replace what an environment starts from."""
        self.environments[prefix] = replace(self.environments[prefix], base=base)

    def add_environment(self, path: str, python: str = "", inherits: bool = False) -> str:
        """Make a virtual environment, and return its prefix."""
        system = self.environments[SYSTEM]
        base = replace(system.base, pythons=(python,) if python else system.base.pythons, is_managed=False)
        environment = replace(system, base=base)
        if not inherits:
            may_hold = frozenset(["setuptools"])  # before Python 3.12
            base = replace(base, packages=(Package("pip", ""),), is_complete=True, may_hold=may_hold)
            environment = Environment(base)
        prefix = self.files.absolute(path)
        self.environments[prefix] = environment
        return prefix

    def environment_of(self, program: str, variables: Mapping[str, str]) -> str:
        """Return the prefix of the environment that a program such as `pip` belongs to."""
        if "/" in program:
            folders = [posixpath.dirname(self.files.absolute(program))]
        else:
            folders = [self.files.absolute(folder) for folder in variables.get("PATH", "").split(":")]
        for folder in folders:
            if posixpath.dirname(folder) in self.environments:
                return posixpath.dirname(folder)
        return SYSTEM

    def add_install(self, prefix: str, install: Install, collector: Collector) -> None:
        """Add an install to an environment, with what was noted as its lines were read."""
        outcomes = collector.outcomes
        if install.may_fail:
            reason = "The build goes on without it."
            outcomes = [
                faults.unsure(each, reason) if isinstance(each, Finding) else each for each in outcomes
            ]
        self.outcomes += outcomes
        self.is_open |= collector.is_open
        self.read.update(collector.paths)
        install = replace(install, lacks=self.lacks, pythons=tuple(collector.pythons))
        environment = self.environments[prefix]
        self.environments[prefix] = replace(environment, installs=(*environment.installs, install))

    def builds(self, title: str) -> list[Build]:
        """Return a Build for the environment that runs the job, and then one for each other that is used."""
        in_use = [prefix for prefix, environment in self.environments.items() if environment.installs]
        main = self.used if self.used in in_use or not in_use else in_use[-1]
        if not self.start.scripts and in_use:
            main = max(
                in_use, key=lambda prefix: sum(len(i.lines) for i in self.environments[prefix].installs)
            )
        builds = []
        is_open = self.is_open or (len(in_use) > 1 and main != self.used)
        for prefix in dict.fromkeys([main, *in_use]):
            environment = self.environments[prefix]
            builds.append(Build(title, environment.base, list(environment.installs), is_stage=True))
        builds[0] = replace(
            builds[0],
            start=self.start,
            outcomes=self.outcomes,
            unknowns=[Unknown(Place(title, 1), "something that could not be followed")] if is_open else [],
            lacks=self.lacks,
            is_stage=False,
        )
        return builds
