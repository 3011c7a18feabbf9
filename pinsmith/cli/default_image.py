"""Choose the image when `--python` names none. Standard library only. The first of these counts:

1. The Python that the user's command names: by its path, by its version, or through `uv run` or `conda run`.
2. The environment of the uv project, unless another one is active.
3. pinsmith's own interpreter, if the user started that, as with `python -m pinsmith`.
4. The active environment, or else the `python` on PATH.

The choice is written into `--python`, so every later step and every suggested command has the same image.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import may_be_slow
from pinsmith.builds import uv_command
from pinsmith.builds.uv_command import UvRun
from pinsmith.image import target
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.output import console
from pinsmith.session import uv_project
from pinsmith.session.uv_project import UvProject, shown

_WITHOUT_DEFAULT_IMAGE = ("diff", "profiles")
_NEED_THE_ENVIRONMENT = ("check", "plan", "install", "undo", "lock")
_BARE_NAMES = ("python", "python3")
_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")
# For a long path, pip and uv write a line of sh that starts Python.
_SHEBANG = re.compile(r"""#!\s*(?:/bin/sh\n'{3}exec' ["']?)?(/[^\n"']*?/python[\d.]*t?)["'\s]""")
_LONGEST_SHEBANG = 4096
_MAKE_IT = "Run `uv sync` to make it, or name another image with --python."


def choose(command_name: str, args: Namespace) -> None:
    """Set `args.python`, unless the user chose an image, or step 4 gives the same one."""
    if command_name in _WITHOUT_DEFAULT_IMAGE or not hasattr(args, "python") or getattr(args, "source", None):
        return
    uv_run = uv_command.parse(args.program)
    if uv_run:
        _choose_behind_uv_run(args, uv_run)
    if args.python or getattr(args, "venv", None):
        return
    word = _interpreter_in(args.program)
    args.python = _named_python(word)
    if not args.python and not uv_run:
        _choose_in_project(command_name, args)
    if args.python:
        return

    usual = target.users_python()
    if target.keeps_to_own_python():
        python = sys.executable
    else:
        python = target.users_python(word if word in _BARE_NAMES else "python")
        if not target.is_same_python(python, sys.executable) and not target.is_tool_environment():
            _tell(args, f"The image is {python}, and not pinsmith's own Python (--python names another).")
    if not target.is_same_python(usual, python):
        args.python = python


def _interpreter_in(command: list[str]) -> str:
    """Return the word that tells which Python runs the command, behind launchers such as `nohup`."""
    if not command:
        return ""
    if _PYTHON.fullmatch(os.path.basename(command[0])) or first_holding(sys.path, OPEN_JOURNAL):
        return command[0]
    from pinsmith.builds import launch, program  # here, since they need more than the standard library
    from pinsmith.builds.files import Files

    started = launch.read(command, Files.local("."), os.environ)
    if started.manager and not started.uv_run and "run" in command[1:]:
        return _ask_manager(command[command.index("run", 1) - 1], started.environment)
    return program.interpreter_of(command) or command[0]


def _ask_manager(manager: str, environment: str) -> str:
    """Only conda or poetry itself knows where its environment is."""
    question = [manager, "run"]
    if environment:
        question += ["--prefix" if os.sep in environment else "--name", environment]
    question += ["python", "-I", "-c", "import sys; print(sys.executable)"]
    env = target.environment({"PATH": target.users_path()})
    with suppress(OSError, subprocess.CalledProcessError, IndexError), may_be_slow(f"Asking {manager}"):
        answer = subprocess.check_output(question, stdin=subprocess.DEVNULL, env=env, text=True)
        return answer.strip().splitlines()[-1]
    hint = "Check the command after `--`, or name the image with --python."
    raise BadInput(f"`{manager} run` cannot start Python, so the image is not known", hint)


def _named_python(word: str) -> str | None:
    """Step 1. A program such as /opt/venv/bin/torchrun names its Python in its first line."""
    path = shutil.which(word, path=target.users_path())
    if path is None or word in _BARE_NAMES:
        return None
    if _PYTHON.fullmatch(os.path.basename(word)):
        if not os.path.dirname(word) and _default_has(word):
            return None
        return os.path.abspath(path)
    if not os.path.dirname(word):  # the image's own programs come first on PATH
        return None
    first_line = None
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        first_line = _SHEBANG.match(file.read(_LONGEST_SHEBANG))
    if first_line is None or not os.path.exists(first_line[1]):
        return None
    is_tool = target.is_tool_environment(os.path.dirname(os.path.dirname(first_line[1])))  # such as poetry
    return None if is_tool else first_line[1]


def _default_has(name: str) -> bool:
    return os.path.exists(os.path.join(os.path.dirname(target.find_python(None)), name))


def _choose_in_project(command_name: str, args: Namespace) -> None:
    paths = getattr(args, "paths", None) or getattr(args, "project", None) or ()
    project = uv_project.of_job(args.program, paths)
    if project is None:
        return
    active, environment = target.active_environment(), project.environment
    if active and os.path.realpath(active) != os.path.realpath(environment):
        _tell(args, f"Not using the uv project's {shown(environment)}, because {active} is active.")
    elif _exists(environment):
        if not (active or args.program or project.has_own_environment()):
            raise BadInput(
                f"{shown(environment)} was not made here, so its Python may be the project's own code",
                f"Delete it and run `uv sync` or, if you trust it, pass --python {shown(environment)}.",
            )
        _take(args, environment)
    elif project.has_lock and command_name in _NEED_THE_ENVIRONMENT:
        raise _not_made_yet(project)
    else:  # a command such as `python app.py` runs without it
        _tell(args, f"Not using the uv project's {shown(environment)}: `uv sync` has not made it.")


def _choose_behind_uv_run(args: Namespace, uv_run: UvRun) -> None:
    """`uv run` ignores an active environment, and syncs the project's own before it starts the program."""
    if uv_run.has_own_environment():
        console.warn(
            "This `uv run` makes an environment of its own, which pinsmith does not check or repair."
        )
        return
    project = uv_project.of_uv_run(uv_run)
    if project is None:
        environment = _environment_without_project(uv_run)
        if environment and not args.python:
            _take(args, environment)
        return
    if args.python and not _is_named(args.python, project):
        console.warn(f"`uv run` uses {shown(project.environment)}, but --python names {args.python}.")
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
