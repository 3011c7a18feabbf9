"""Start the user's command with the Python that was checked. Standard library only."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence

from pinsmith.base.errors import PinsmithError
from pinsmith.image.target import environment, is_same_python, users_path
from pinsmith.output import console

# The exit codes that a shell and the `env` program use.
CANNOT_START = 126
NOT_FOUND = 127


def prepare(
    command: Sequence[str], variables: Mapping[str, str | None], python: str | None, python_was_named: bool
) -> tuple[list[str], dict[str, str]]:
    """Return the command to start and all its variables. `python` is the interpreter that was checked."""
    program = list(command)
    path = users_path()
    if python:
        # `python` and `torchrun`, here or in a script, must be those of the image that was checked.
        if python_was_named or not is_same_python(shutil.which("python", path=path), python):
            path = os.pathsep.join([os.path.dirname(python), path])
        program[0] = _choose_executable(program[0], python, path)
    return program, environment({"PATH": path}, variables)


def replace_process(program: list[str], env: Mapping[str, str]) -> int:
    """Start the program with `exec`, so that signals and the exit code are its own.

    This returns, with an exit code, only if `exec` fails.
    """
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program[0], program, env)
    except OSError as error:
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # or a closed pipe would change the exit code
        return cannot_start(program[0], error)


def cannot_start(name: str, error: OSError) -> int:
    """Say that the command cannot be started, and return the exit code for that."""
    message = f"cannot start {name}: {error.strerror}"
    console.fail(PinsmithError(message, "Check the command after `--`."), as_json=False)
    return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_START


def _choose_executable(name: str, checked: str, path: str) -> str:
    """Plain `python` means the checked interpreter, even if its folder has no file of that name."""
    if not re.fullmatch(r"python[\d.]*", os.path.basename(name)):
        return name
    on_path = shutil.which(name, path=path)
    if is_same_python(on_path, checked):
        return name
    if name in ("python", "python3"):
        return checked
    if on_path:
        text = (
            f"pinsmith checked {checked}, but the command starts {on_path}. To check that one, pass --python."
        )
        console.say(text, "warning", label="warning", indent=console.INDENT, stream=sys.stderr)
    return name
