"""Look behind the launchers of a command.

1. Take one launcher off the front, with its options: `env`, `srun`, `uv run`, `torchrun`, `uvicorn`.
2. Repeat, until Python's own arguments are left, or a command that is no launcher.
3. Python's arguments name a script, a module or some code.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from pinsmith.builds import uv_command
from pinsmith.builds.files import Files
from pinsmith.builds.uv_command import UvRun
from pinsmith.knowledge import toml
from pinsmith.knowledge.job import Program
from pinsmith.requirements.shell_words import UNKNOWN

SCRIPT, COMMAND, APP = "script", "command", "app"
PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")
SHELLS = ("sh", "bash", "dash", "zsh", "ash")
_PYTHON_OPTION = re.compile(r"-[bBdEiIOPqRsSuvx]*(?:(?P<letter>[cmWX])(?P<value>.*))?", re.DOTALL)
_MODULE = re.compile(r"[^\W\d]\w*(\.\w+)*")
_APP = re.compile(r"(?P<module>[^\W\d][\w.]*):[^\W\d][\w.]*(\(.*\))?")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_MOST_LAUNCHERS = 20  # a script may name itself as its interpreter
_LONGEST_SHEBANG = 256


class Launcher(NamedTuple):
    """How one launcher's command line is laid out. profiles/tables/launchers.toml explains each key."""

    programs: tuple[str, ...]
    modules: tuple[str, ...]
    subcommands: tuple[str, ...]
    starts: str
    with_value: tuple[str, ...]
    switches: tuple[str, ...]
    operands: int
    as_module: tuple[str, ...]
    as_command: tuple[str, ...]
    folder: tuple[str, ...]
    unreadable: tuple[str, ...]
    with_two_values: tuple[str, ...]
    adds_arguments: bool
    environment: tuple[str, ...]
    app_options: tuple[str, ...]
    variables: tuple[str, ...]
    usual: tuple[str, ...]
    library: str = ""
    manager: str = ""


@cache
def _launchers() -> tuple[Launcher, ...]:
    """Read the shipped table."""
    return tuple(_launcher(row) for row in toml.table_named("launchers").rows("launcher"))


def _launcher(row: toml.Table) -> Launcher:
    starts = row.choice("starts", (SCRIPT, COMMAND, APP), "")
    return row.record(Launcher, subcommands=row.texts("subcommand"), starts=starts)


@dataclass
class Launch:
    """What a command runs in the end, and what its launchers do on the way."""

    words: list[str] = field(default_factory=list)  # the last command; for Python, from its script or module
    interpreter: str = ""  # the program whose Python runs it. It is empty for any other command
    script: str = ""
    module: str = ""
    code: str = ""
    app: str = ""  # the module that a server imports
    folder: str = "."
    variables: dict[str, str] = field(default_factory=dict)
    libraries: tuple[str, ...] = ()
    manager: str = ""  # the tool that chooses the environment, as `conda run` and `poetry run` do
    environment: str = ""  # the name or the path that it is given
    uv_run: UvRun | None = None
    is_unreadable: bool = False

    def program(self, files: Files) -> Program | None:
        """Return the Python code that it starts, if that is known. `files` is at the command's folder."""
        script = _script_at(posixpath.join(self.folder, self.script), files) if self.script else ""
        code = f"import {self.app}" if self.app else self.code
        if self.is_unreadable or not (script or self.module or code) or UNKNOWN in code:
            return None
        brings_packages = bool(self.uv_run and self.uv_run.brings_packages())
        return Program(
            script=script,
            module=self.module,
            code=code,
            folder=files.find(self.folder) or files.context,
            libraries=self.libraries,
            has_more_modules=brings_packages or "PYTHONPATH" in self.variables,
            has_own_packages=brings_packages,
        )


def read(command: Sequence[str], files: Files, variables: Mapping[str, str]) -> Launch:
    """Return what a command runs. It has no words and no interpreter if that cannot be told."""
    reader = _LaunchReader(files, variables)
    words = list(command)
    for _ in range(_MOST_LAUNCHERS):
        if not words:
            return reader.launch
        words = reader.step(words)
    return Launch(is_unreadable=True)


def _script_at(path: str, files: Files) -> str:
    if files.absolute(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return ""  # reading a stream would take it from the command
    for candidate in (path, posixpath.join(path, "__main__.py")):
        here = files.find(candidate)
        if here and os.path.isfile(here):
            return here
    return ""


class _LaunchReader:
    """Each method takes some words, and returns the command that they start. It is empty at the end."""

    def __init__(self, files: Files, variables: Mapping[str, str]) -> None:
        self.launch = Launch()
        self._files = files
        self._variables = variables

    def step(self, words: list[str]) -> list[str]:
        first, *rest = words
        name = posixpath.basename(first)
        assignment = _ASSIGNMENT.fullmatch(first)
        if assignment:
            self.launch.variables[assignment[1]] = assignment[2]
            return rest
        uv_run = uv_command.parse(words)
        if uv_run:
            return self._behind_uv(uv_run)
        if PYTHON.fullmatch(name) or (name == UNKNOWN and _is_for_python(rest)):
            self.launch.interpreter = self.launch.interpreter or first
            return self._behind_python(rest)
        for launcher in _launchers():
            if name in launcher.programs and _has_subcommand(launcher, rest):
                return self._behind(launcher, first, rest)
        interpreter = self._shebang_of(first)
        if interpreter:
            return [*interpreter, *words]
        self.launch.words = words
        return []

    def _shebang_of(self, program: str) -> list[str]:
        """Return the interpreter of a script that is run directly."""
        here = self._files.find(posixpath.join(self.launch.folder, program)) if "/" in program else None
        if here is None or not os.path.isfile(here) or not os.access(here, os.R_OK):
            return []
        with open(here, encoding="utf-8", errors="replace") as file:
            line = file.readline(_LONGEST_SHEBANG)
        return line[2:].split() if line.startswith("#!") else []

    def _change_folder(self, folder: str) -> None:
        self.launch.folder = posixpath.normpath(posixpath.join(self.launch.folder, folder))

    def _behind_uv(self, uv_run: UvRun) -> list[str]:
        words = list(uv_run.program)
        self.launch.uv_run, self.launch.manager = uv_run, "uv"
        self._change_folder(uv_run.working_folder)
        if uv_run.has("-m", "--module"):
            return ["python", "-m", *words]
        if uv_run.has("-s", "--script") or (words and words[0].endswith(".py")):
            return ["python", *words]
        return words

    def _behind_python(self, words: list[str]) -> list[str]:
        while words and words[0].startswith("-"):
            word = words.pop(0)
            if word == "--":
                break
            option = _PYTHON_OPTION.fullmatch(word)
            if option is None or word == "-":
                return []
            if not option["letter"]:
                continue
            value = option["value"] or (words.pop(0) if words else "")
            if option["letter"] == "m":
                return self._behind_module(value, words)
            if option["letter"] == "c":
                self.launch.code = value
                return []
        if words:
            self.launch.script, self.launch.words = words[0], words
        return []

    def _behind_module(self, module: str, rest: list[str]) -> list[str]:
        for launcher in _launchers():
            if module in launcher.modules and _has_subcommand(launcher, rest):
                return self._behind(launcher, self.launch.interpreter, rest)
        self.launch.words = [module, *rest]
        if _MODULE.fullmatch(module):
            self.launch.module = module
        return []

    def _behind(self, launcher: Launcher, program: str, words: list[str]) -> list[str]:
        launch = self.launch
        if launcher.library:
            launch.libraries += (launcher.library,)
            launch.interpreter = launch.interpreter or program
        if launcher.starts == APP:
            self._take_app(launcher, words)
            return []
        if launcher.subcommands:
            words = words[1:]
        options = _take_options(launcher, words)
        words = words[launcher.operands :]
        self._obey(launcher, options)
        if launcher.adds_arguments:
            words.append(UNKNOWN)
        if launcher.starts != SCRIPT or options.keys() & launcher.as_command:
            launch.interpreter = ""
            return words
        if options.keys() & launcher.as_module:
            return ["python", "-m", *words]
        return ["python", *(words or self._usual_script(launcher))]

    def _obey(self, launcher: Launcher, options: dict[str, str]) -> None:
        self.launch.manager = launcher.manager or self.launch.manager
        for name, value in options.items():
            if name in launcher.folder:
                self._change_folder(value)
            elif name in launcher.environment:
                self.launch.environment = value
            elif _is_one_of(name, launcher.unreadable):
                self.launch.is_unreadable = True

    def _usual_script(self, launcher: Launcher) -> list[str]:
        for path in launcher.usual:
            if self._files.find(posixpath.join(self.launch.folder, path)):
                return [path]
        return []

    def _take_app(self, launcher: Launcher, words: list[str]) -> None:
        """A server takes `module:name`, with options before it and after it."""
        options: dict[str, str] = {}
        apps = []
        while words:
            options |= _take_options(launcher, words)
            if words and _APP.fullmatch(words[0]):
                apps.append(words[0])
            del words[:1]
        self._obey(launcher, options)
        apps += [value for name, value in options.items() if name in launcher.app_options]
        apps += [
            self.launch.variables.get(name) or self._variables.get(name, "") for name in launcher.variables
        ]
        for app in filter(None, [*apps, *self._usual_script(launcher)]):
            module = app.partition(":")[0].removeprefix("./").removesuffix(".py").replace("/", ".")
            if _MODULE.fullmatch(module):
                self.launch.app = module
            return


def _is_for_python(words: list[str]) -> bool:
    """Return whether these are the arguments of `$PYTHON`."""
    return bool(words) and (words[0] == "-m" or words[0].endswith(".py"))


def _has_subcommand(launcher: Launcher, words: list[str]) -> bool:
    return not launcher.subcommands or (bool(words) and words[0] in launcher.subcommands)


def _take_options(launcher: Launcher, words: list[str]) -> dict[str, str]:
    """Remove the launcher's options from the start of the list. Return them, with their values."""
    options = {}
    while words and words[0].startswith("-"):
        word = words.pop(0)
        if word == "--":
            break
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        if not equals and words and _takes_value(launcher, name, words[0]):
            value = words.pop(0)
        options[name] = value
        if name in launcher.with_two_values:
            del words[:1]
    return options


def _takes_value(launcher: Launcher, option: str, next_word: str) -> bool:
    if _is_one_of(option, (*launcher.switches, *launcher.as_module, *launcher.as_command)):
        return False
    named = (*launcher.folder, *launcher.environment, *launcher.app_options, *launcher.with_two_values)
    if option in (*named, *launcher.with_value):
        return True
    # A newer release of the launcher may have switches that the table lacks.
    if next_word.endswith(".py") or next_word.startswith("--") or PYTHON.fullmatch(next_word):
        return False
    return _is_one_of(option, launcher.with_value)


def _is_one_of(option: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(option, pattern) for pattern in patterns)
