"""Find the Python code that a command starts.

1. Take one launcher off the front of the command, with its options: `env`, `srun`, `uv run`, `torchrun`.
2. Repeat, until Python's own arguments are left.
3. Those name a script, a module or some code.

A command that cannot be read in this way has no project. That is never an error.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from pinsmith.builds import uv_command
from pinsmith.builds.uv_command import UvRun
from pinsmith.knowledge import launchers
from pinsmith.knowledge.job import Program
from pinsmith.knowledge.launchers import Launcher

_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")
_PYTHON_OPTION = re.compile(r"-[bBdEiIOPqRsSuvx]*(?:(?P<letter>[cmWX])(?P<value>.*))?", re.DOTALL)
_MODULE = re.compile(r"[^\W\d]\w*(\.\w+)*")
_ASSIGNMENT = re.compile(r"(\w+)=")
_MOST_LAUNCHERS = 10  # a script may name itself as its interpreter
_LONGEST_SHEBANG = 256


def find(command: Sequence[str], python: str | None) -> Program | None:
    """Return what a command starts, or None if that is not known.

    `python` is the image's interpreter. Code that another interpreter runs is no part of this image's job.
    """
    reader = _Reader(python)
    words = list(command)
    for _ in range(_MOST_LAUNCHERS):
        if not words:
            break
        words = reader.step(words)
    program = reader.program
    if program.script or program.module or program.code:
        return program
    return None


class _Reader:
    """Each method takes some words, and returns the command that they start. It is empty at the end."""

    def __init__(self, python: str | None) -> None:
        self.program = Program()
        self._python = python

    def step(self, words: list[str]) -> list[str]:
        first, *rest = words
        assignment = _ASSIGNMENT.match(first)
        if assignment:
            return self._after_variable(assignment[1], rest)
        uv_run = uv_command.parse(words)
        if uv_run:
            return self._behind_uv(uv_run)
        name = os.path.basename(first)
        if _PYTHON.fullmatch(name):
            return self._behind_python(rest) if self._is_in_image(first) else []
        for launcher in launchers.load():
            if name in launcher.programs:
                is_other_python = launcher.starts_script and not self._is_in_image(first)
                return [] if is_other_python else self._behind(launcher, rest)
        return self._by_shebang(first)

    def _is_in_image(self, program: str) -> bool:
        """`run` puts the image's programs first on PATH, so a bare name is the image's if it has one."""
        if self._python is None or program in ("python", "python3"):
            return True
        programs = os.path.dirname(self._python)
        folder = os.path.dirname(program)
        if folder:
            return os.path.realpath(self._path(folder)) == os.path.realpath(programs)
        return not _PYTHON.fullmatch(program) or os.path.exists(os.path.join(programs, program))

    def _path(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.program.folder, path))

    def _after_variable(self, name: str, rest: list[str]) -> list[str]:
        if name in ("PATH", "PYTHONHOME"):
            return []
        if name == "PYTHONPATH":
            self.program = replace(self.program, has_more_modules=True)
        return rest

    def _by_shebang(self, script: str) -> list[str]:
        """A script that is run directly. One among the image's programs is a package's, not the user's."""
        if not os.path.dirname(script) or (self._python and self._is_in_image(script)):
            return []
        line = ""
        if os.path.isfile(self._path(script)):
            with suppress(OSError), open(self._path(script), encoding="utf-8", errors="replace") as file:
                line = file.readline(_LONGEST_SHEBANG)
        if not line.startswith("#!"):
            return []
        return [*line[2:].split(), script]

    def _behind_uv(self, uv_run: UvRun) -> list[str]:
        words = list(uv_run.program)
        self.program = replace(self.program, folder=self._path(uv_run.working_folder))
        if uv_run.brings_packages():
            self.program = replace(self.program, has_more_modules=True, has_own_packages=True)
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
                self.program = replace(self.program, code=value)
                return []
        if words:
            self._take_script(self._path(words[0]))
        return []

    def _take_script(self, path: str) -> None:
        if os.path.isdir(path):
            path = os.path.join(path, "__main__.py")
        is_stream = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
        if os.path.isfile(path) and not is_stream:  # reading a stream would take it from the command
            self.program = replace(self.program, script=path)

    def _behind_module(self, module: str, rest: list[str]) -> list[str]:
        for launcher in launchers.load():
            if module in launcher.modules:
                return self._behind(launcher, rest)
        if _MODULE.fullmatch(module):
            self.program = replace(self.program, module=module)
        return []

    def _behind(self, launcher: Launcher, words: list[str]) -> list[str]:
        if launcher.subcommand:
            if words[:1] != [launcher.subcommand]:
                return []
            words = words[1:]
        options = _take_options(launcher, words)
        words = words[launcher.operands :]
        if any(_is_one_of(name, launcher.unreadable) for name in options):
            return []
        for name in options.keys() & launcher.folder:
            self.program = replace(self.program, folder=self._path(options[name]))
        if launcher.library:
            self.program = replace(self.program, libraries=(*self.program.libraries, launcher.library))
        if not launcher.starts_script or options.keys() & launcher.as_command:
            return words
        if options.keys() & launcher.as_module:
            return ["python", "-m", *words]
        return ["python", *words]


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
    return options


def _takes_value(launcher: Launcher, option: str, next_word: str) -> bool:
    if _is_one_of(option, (*launcher.switches, *launcher.as_module, *launcher.as_command)):
        return False
    # A newer release of the launcher may have switches that the table lacks.
    if next_word.endswith(".py") or next_word.startswith("--") or _PYTHON.fullmatch(next_word):
        return False
    return _is_one_of(option, (*launcher.with_value, *launcher.folder))


def _is_one_of(option: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(option, pattern) for pattern in patterns)
