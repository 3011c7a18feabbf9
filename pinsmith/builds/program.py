"""Find the Python code that a command starts on this machine.

A command that cannot be read has no project. That is never an error.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.builds import launch as launches
from pinsmith.builds.files import Files
from pinsmith.builds.launch import PYTHON, SHELLS, Launch
from pinsmith.knowledge.job import Program

if TYPE_CHECKING:
    from pinsmith.builds.model import Build


def find(command: Sequence[str], python: str | None) -> Program | None:
    """Return the one program that a command starts with no shell between, or None.

    `python` is the image's interpreter. Code that another interpreter runs is no part of this image's job.
    """
    files = Files.local(".")
    return _in_image(launches.read(command, files, os.environ), files, python)


def find_all(command: Sequence[str], python: str | None) -> list[tuple[Program, bool]]:
    """Return every program that a command starts, also through shell scripts, and whether it must run."""
    files = Files.local(".")
    launch = launches.read(command, files, os.environ)
    if not _starts_shell(launch):
        program = _in_image(launch, files, python)
        return [(program, True)] if program else []

    from pinsmith.builds import loader  # here, since most commands need no shell

    try:
        return started_by(loader.of_command(command), python)
    except BadInput:  # the shell will say what is wrong with its script
        return []


def started_by(build: Build, python: str | None) -> list[tuple[Program, bool]]:
    """As `find_all`, for commands that have been read."""
    found = []
    for each in build.start.programs:
        program = _for_image(each.program, each.interpreter, each.environment, python)
        if program:
            found.append((program, each.is_certain))
    return list(dict.fromkeys(found))


def is_shell(command: Sequence[str]) -> bool:
    """Return whether a command starts a shell, or a shell script."""
    return _starts_shell(launches.read(command, Files.local("."), os.environ))


def interpreter_of(command: Sequence[str]) -> str | None:
    """Return the word that tells which Python runs a command, such as `/venv/bin/python` or `torchrun`."""
    launch = launches.read(command, Files.local("."), os.environ)
    return None if launch.manager else launch.interpreter or None


def _starts_shell(launch: Launch) -> bool:
    if launch.interpreter or launch.is_unreadable or not launch.words:
        return False
    return os.path.basename(launch.words[0]) in SHELLS or launch.words[0].endswith(".sh")


def _in_image(launch: Launch, files: Files, python: str | None) -> Program | None:
    program = launch.program(files)
    if program is None or launch.variables.keys() & {"PATH", "PYTHONHOME"}:
        return None
    interpreter = launch.interpreter
    if os.path.dirname(interpreter):
        interpreter = os.path.join(launch.folder, interpreter)
    environment = launch.environment
    if launch.manager and not launch.uv_run:  # `run` has asked uv for its environment
        environment = environment or ".venv"
    return _for_image(program, interpreter, environment, python)


def _for_image(program: Program, interpreter: str, environment: str, python: str | None) -> Program | None:
    """`environment` is the name or the path of one that the command activates."""
    if python is None:
        return program
    programs = os.path.dirname(python)
    if _is_among(program.script, programs) or not _is_images_python(interpreter, programs):
        return None  # a script among the image's programs is a package's, not the user's
    if environment and os.path.basename(environment) != os.path.basename(os.path.dirname(programs)):
        return replace(program, has_more_modules=True, has_own_packages=True)
    return program


def _is_images_python(interpreter: str, programs: str) -> bool:
    """`run` puts the image's programs first on PATH, so a bare name is the image's if it has one."""
    if os.path.dirname(interpreter):
        return _is_among(interpreter, programs)
    if interpreter in ("python", "python3") or not PYTHON.fullmatch(interpreter):
        return True
    return os.path.exists(os.path.join(programs, interpreter))


def _is_among(path: str, folder: str) -> bool:
    return bool(os.path.dirname(path)) and os.path.realpath(os.path.dirname(path)) == os.path.realpath(folder)
