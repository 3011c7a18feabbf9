"""In a uv project, take its environment as the image. Standard library only.

The choice is written into `--python`, so every later step and every suggested command has the same image.
"""

from __future__ import annotations

import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.builds import uv_command
from pinsmith.builds.uv_command import UvRun
from pinsmith.image import target
from pinsmith.image.collector import OPEN_JOURNAL
from pinsmith.output import console
from pinsmith.session import uv_project
from pinsmith.session.uv_project import UvProject, shown

_WITHOUT_DEFAULT_IMAGE = ("diff", "profiles")
_NEED_THE_ENVIRONMENT = ("check", "plan", "install", "undo", "lock")
_MAKE_IT = "Run `uv sync` to make it, or name another image with --python."


def choose(command_name: str, args: Namespace) -> None:
    """Set `args.python` to the environment of the uv project, unless the user chose another image."""
    if command_name in _WITHOUT_DEFAULT_IMAGE or not hasattr(args, "python") or getattr(args, "source", None):
        return
    uv_run = uv_command.parse(args.program)
    if uv_run:
        _choose_behind_uv_run(args, uv_run)
    elif not args.python and not getattr(args, "venv", None):
        _choose_in_project(command_name, args)


def _choose_in_project(command_name: str, args: Namespace) -> None:
    paths = getattr(args, "paths", None) or getattr(args, "project", None) or ()
    project = uv_project.of_job(args.program, paths)
    if project is None or _starts_another_python(args.program, project):
        return
    active = target.active_environment()
    if active and os.path.realpath(active) != os.path.realpath(project.environment):
        _tell(args, f"Not using the uv project's {shown(project.environment)}, because {active} is active.")
    elif _exists(project.environment):
        _take(args, project.environment)
    elif project.has_lock and command_name in _NEED_THE_ENVIRONMENT:
        raise _not_made_yet(project)
    else:  # a command such as `python app.py` runs without it
        _tell(args, f"Not using the uv project's {shown(project.environment)}: `uv sync` has not made it.")


def _choose_behind_uv_run(args: Namespace, uv_run: UvRun) -> None:
    """`uv run` ignores an active environment, and syncs the project's own before it starts the program."""
    if uv_run.has_own_environment():
        _warn("This `uv run` makes an environment of its own, which pinsmith does not check or repair.")
        return
    project = uv_project.of_uv_run(uv_run)
    if project is None:
        environment = _environment_without_project(uv_run)
        if environment and not args.python:
            _take(args, environment)
        return
    if args.python and not _is_named(args.python, project):
        _warn(f"`uv run` uses {shown(project.environment)}, but --python names {args.python}.")
        return

    if getattr(args, "dry_run", False):
        _tell(args, "A dry run does not let uv sync the project first.")
    elif not _has_open_journal(project.environment):  # uv must not write into a half-changed image
        _sync(uv_run)
    if not _exists(project.environment):
        raise _not_made_yet(project)
    if not args.python:
        _take(args, project.environment)


def _sync(uv_run: UvRun) -> None:
    """Have uv sync now, with the user's own options. Then the image that is checked is the one that runs."""
    command = uv_run.with_program("python", "-I", "-S", "-c", "")
    env = target.environment({"PATH": target.users_path()})
    try:
        code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=env)
    except OSError as error:
        raise BadInput(
            f"cannot start {uv_run.uv}: {error.strerror}", "Check the command after `--`."
        ) from None
    if code != 0:
        hint = "Fix what uv reports above. Your command would stop there too."
        raise OperationFailed("uv could not sync the project's environment", hint)


def _environment_without_project(uv_run: UvRun) -> Path | None:
    """uv then takes the active environment, or the nearest `.venv`."""
    active = target.active_environment()
    if active:
        return Path(active)
    start = Path(os.path.abspath(uv_run.working_folder))
    for folder in (start, *start.parents):
        if _exists(folder / ".venv"):
            return folder / ".venv"
    return None


def _starts_another_python(command: list[str], project: UvProject) -> bool:
    """Whether the command names a program of another environment by its path, as /opt/venv/bin/python."""
    if not command or not os.path.dirname(command[0]):
        return False
    program = os.path.abspath(command[0])
    folder = os.path.dirname(program)
    has_python = any(os.path.exists(os.path.join(folder, name)) for name in ("python", "python3"))
    return has_python and not project.owns(program)


def _is_named(python: str, project: UvProject) -> bool:
    """Whether `--python` names the project's environment, which may not exist yet."""
    path = os.path.abspath(os.path.expanduser(python))
    if os.path.realpath(path) == os.path.realpath(project.environment):
        return True
    return project.owns(path) or project.owns(target.find_python(python))


def _exists(environment: Path) -> bool:
    return os.path.exists(target.python_in(str(environment)))


def _has_open_journal(environment: Path) -> bool:
    return any(environment.glob(f"lib/python*/site-packages/{OPEN_JOURNAL}"))


def _not_made_yet(project: UvProject) -> BadInput:
    return BadInput(f"the uv project's environment, {shown(project.environment)}, does not exist", _MAKE_IT)


def _take(args: Namespace, environment: Path) -> None:
    args.python = str(environment)
    _tell(args, f"The image is {shown(environment)}, which `uv run` uses (--python names another).")


def _tell(args: Namespace, text: str) -> None:
    if not args.quiet:  # the console does not know the flags yet
        console.tell(text)


def _warn(text: str) -> None:
    console.say(text, "warning", label="warning", indent=console.INDENT, stream=sys.stderr)
