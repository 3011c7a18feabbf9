"""Choose the target interpreter, and run the collector in it. Standard library only."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput

_COLLECTOR = os.path.join(os.path.dirname(__file__), "collector.py")
_HINT = "Pass --python with the path of a Python 3.8 or newer, or of a virtual environment."
_TIMEOUT = 120


def find_python(given: str | None) -> str:
    """Return the path of the interpreter to examine. Links are not followed: a venv's python is one."""
    if given is None:
        return sys.executable if keeps_to_own_python() else users_python()
    given = os.path.expanduser(given)
    command = given
    if os.path.isdir(given):
        command = python_in(given)
    python = shutil.which(command)
    if python is None:
        raise BadInput(f"there is no Python interpreter at {given}", _HINT)
    return os.path.abspath(python)


def python_in(environment: str) -> str:
    """Return where a virtual environment has its interpreter."""
    return os.path.join(environment, "Scripts/python.exe" if os.name == "nt" else "bin/python")


def active_environment() -> str | None:
    """Return the environment that the user activated. conda's `base` is active without being chosen."""
    venv = os.environ.get("VIRTUAL_ENV")
    if venv:
        is_own = os.path.realpath(venv) == os.path.realpath(sys.prefix)
        if not (is_own and is_tool_environment()):
            return venv
    if os.environ.get("CONDA_DEFAULT_ENV", "base") != "base":
        return os.environ.get("CONDA_PREFIX")
    return None


def is_tool_environment(prefix: str = sys.prefix) -> bool:
    """Whether an environment, by default pinsmith's, is one program's own: of uvx, `uv tool` or pipx."""
    prefix = os.path.realpath(prefix)
    bucket = os.path.dirname(prefix)
    in_uv_cache = os.path.basename(bucket).startswith(("archive-v", "environments-v", "builds-v"))
    in_pipx_cache = os.path.basename(bucket) == "pipx"
    receipts = (os.path.join(prefix, name) for name in ("uv-receipt.toml", "pipx_metadata.json"))
    return in_uv_cache or in_pipx_cache or any(map(os.path.exists, receipts))


def users_path() -> str:
    """Return PATH as the user's shell has it. uvx puts the tool's own environment in front."""
    folders = os.get_exec_path()
    if is_tool_environment():
        own = os.path.realpath(os.path.dirname(sys.executable))
        folders = [folder for folder in folders if os.path.realpath(folder) != own]
    return os.pathsep.join(folders)


def environment(*changes: Mapping[str, str | None]) -> dict[str, str]:
    """Return this process's variables with some changes, for a child. None unsets a variable."""
    merged: dict[str, str | None] = dict(os.environ)
    for change in changes:
        merged.update(change)
    return {name: value for name, value in merged.items() if value is not None}


def keeps_to_own_python() -> bool:
    """Whether the user chose pinsmith's interpreter, as with `python -m pinsmith`."""
    is_command = os.path.splitext(os.path.basename(sys.argv[0]))[0] == "pinsmith"
    return not is_command and not is_tool_environment()


def users_python(name: str = "python") -> str:
    """Return the active environment's interpreter, or else the one on PATH, or else pinsmith's own."""
    active, path = active_environment(), users_path()
    if active and os.path.exists(python_in(active)):
        return os.path.abspath(python_in(active))
    for command in (name, "python", "python3"):
        python = shutil.which(command, path=path)
        if python and not os.path.basename(os.path.realpath(python)).startswith("python2"):
            return os.path.abspath(python)
    if is_tool_environment():
        raise BadInput("pinsmith runs in a tool environment, and there is no python on PATH", _HINT)
    return sys.executable


def is_same_python(other: str | None, python: str) -> bool:
    """Whether two paths name the interpreter of one environment."""
    if other is None:
        return False
    # The folder must match, since the interpreters of two venvs are links to one file.
    if not os.path.samefile(os.path.dirname(os.path.abspath(other)), os.path.dirname(python)):
        return False
    return os.path.getsize(other) == os.path.getsize(python)  # a venv may hold copies in place of links


class Collection:
    """A running collector. It starts at once, so that the caller can load rules meanwhile."""

    def __init__(self, python: str) -> None:
        self.python = python
        try:
            self._child = subprocess.Popen(
                [python, "-B", _COLLECTOR],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise BadInput(f"cannot start {python}: {error.strerror}", _HINT) from None
        self._result: dict[str, Any] | None = None

    def result(self) -> dict[str, Any]:
        """Wait for the collector, and return its report."""
        if self._result is None:
            self._result = self._wait()
        return self._result

    def _wait(self) -> dict[str, Any]:
        try:
            output, errors = self._child.communicate(timeout=_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._child.kill()
            raise BadInput(f"{self.python} did not answer within {_TIMEOUT} s", _HINT) from None
        for line in reversed(output.splitlines()):
            if line.startswith(b'{"python":'):
                return dict(json.loads(line))
        error_lines = errors.decode(errors="replace").strip().splitlines()
        reason = shortened(error_lines[-1], 200) if error_lines else "it printed no report"
        raise BadInput(f"{self.python} is not a working Python 3.8 or newer: {reason}", _HINT)
