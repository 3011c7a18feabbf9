"""Find a uv project and its environment, as uv does.

Its imports are all from the standard library, since `undo` must work when pinsmith's own packages do not.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pinsmith.base.errors import BadInput
from pinsmith.base.folders import nearest_pyproject
from pinsmith.base.text import read
from pinsmith.builds import uv_command
from pinsmith.builds.uv_command import UvRun
from pinsmith.image.target import python_in


@dataclass(frozen=True)
class UvProject:
    """A folder with a pyproject.toml that uv manages."""

    folder: Path
    root: Path  # of its workspace, or else the folder itself
    active: Path | None = None  # the environment that `uv run --active` takes instead

    @property
    def environment(self) -> Path:
        """The virtual environment that `uv run` uses. It may not exist yet."""
        return self.active or self.root / (os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")

    @property
    def has_lock(self) -> bool:
        """Whether uv has written its lock file."""
        return os.path.isfile(self.root / "uv.lock")

    def pyprojects(self) -> list[Path]:
        """Return the pyproject.toml of the root, and that of each member of its workspace."""
        return [folder / "pyproject.toml" for folder in dict.fromkeys([self.root, *_members(self.root)])]

    def owns(self, python: str | None) -> bool:
        """Return whether an interpreter is that of the project's environment."""
        if python is None:
            return False
        prefix = os.path.dirname(os.path.dirname(python))  # the interpreter itself is a link
        return os.path.realpath(prefix) == os.path.realpath(self.environment)

    def has_own_environment(self) -> bool:
        """Return whether the environment was made here, and did not come with the project's files.

        One that came with them is the project's code: its `python`, or a .pth file, can be anything.
        """
        environment = Path(os.path.realpath(self.environment))
        root = Path(os.path.realpath(self.root))
        if not self.environment.is_relative_to(self.root):
            return True
        if Path(os.path.realpath(python_in(str(environment)))).is_relative_to(root) and os.name == "posix":
            return False
        activation = read(os.path.join(os.path.dirname(python_in(str(environment))), "activate")) or ""
        was_made_here = str(self.environment) in activation or str(environment) in activation
        return was_made_here and not _is_tracked(self.environment)


def _is_tracked(folder: Path) -> bool:
    """Whether git's index lists a file in the folder. git itself may run code from its settings."""
    for top in folder.parents:
        index = read(str(top / ".git" / "index"))
        if index is not None:
            return f"{folder.relative_to(top).as_posix()}/" in index
    return False


def find(path: str) -> UvProject | None:
    """Return the uv project that holds a file or a folder. A pyproject.toml with no sign of uv is none."""
    project = _nearest(path)
    if project is None or project.has_lock:
        return project
    if _uv_table(project.root) is not None and _is_project(project.root):
        return project
    return None


def of_uv_run(uv_run: UvRun) -> UvProject | None:
    """Return the project that a `uv run` command works in."""
    if uv_run.has("--no-project"):
        return None
    named = uv_run.value("--project") or os.environ.get("UV_PROJECT") or ""
    project = _nearest(os.path.join(uv_run.working_folder, named))
    if project is None or not _is_project(project.root):
        return None
    if uv_run.has("--active") and os.environ.get("VIRTUAL_ENV"):
        return replace(project, active=Path(os.path.abspath(os.environ["VIRTUAL_ENV"])))
    return project


def of_job(command: Sequence[str], paths: Sequence[str] = ()) -> UvProject | None:
    """Return the uv project of a `uv run` command, or else of the first path, or else of this folder."""
    uv_run = uv_command.parse(command)
    if uv_run:
        return of_uv_run(uv_run)
    if paths:
        return find(paths[0])
    return find(os.environ.get("UV_PROJECT") or ".")


def restart_variables(command: Sequence[str], python: str | None) -> dict[str, str]:
    """Return the variables that stop `uv run` from undoing a repair of this interpreter's environment.

    They also reach a `uv run` inside a shell script. Outside a uv project there are none.
    """
    project = of_job(command)
    if project and project.owns(python):
        return {"UV_NO_SYNC": "1"}
    return {}


def trial_variables(command: Sequence[str], python: str | None, copy: str) -> dict[str, str]:
    """Return the variables that make `uv run` use a copy of this interpreter's environment, as it is."""
    variables = restart_variables(command, python)
    if variables:
        variables["UV_PROJECT_ENVIRONMENT"] = copy
    return variables


def shown(path: str | os.PathLike[str]) -> str:
    """Return a path for a message: from the working folder, if it is below that."""
    try:
        relative = os.path.relpath(path)
    except FileNotFoundError:  # the working folder was deleted
        return str(path)
    return os.path.abspath(path) if relative.startswith("..") else relative


def _nearest(path: str) -> UvProject | None:
    try:
        pyproject = nearest_pyproject(os.path.abspath(path))
    except FileNotFoundError:  # the working folder was deleted
        return None
    if pyproject is None:
        return None
    folder = Path(pyproject).parent
    if (_uv_table(folder) or {}).get("managed") is False:
        return None
    above = nearest_pyproject(str(folder.parent))  # uv looks only at the next one for a workspace
    if above and folder in _members(Path(above).parent):
        return UvProject(folder, Path(above).parent)
    return UvProject(folder, folder)


def _members(root: Path) -> list[Path]:
    return uv_command.workspace_members(root, (_uv_table(root) or {}).get("workspace"))


def _is_project(folder: Path) -> bool:
    return "project" in _parsed(_text_in(folder)) or "workspace" in (_uv_table(folder) or {})


def _uv_table(folder: Path) -> dict[str, Any] | None:
    """Return `[tool.uv]`, however it is spelled."""
    text = _text_in(folder)
    if "uv" not in text:  # so that the gate need not import a TOML parser
        return None
    tools = _parsed(text).get("tool")
    table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _text_in(folder: Path) -> str:
    return read(str(folder / "pyproject.toml")) or ""


@cache
def _parsed(text: str) -> dict[str, Any]:
    try:
        from pinsmith.knowledge import toml

        return toml.parse(text, "pyproject.toml")
    except (BadInput, ImportError):  # uv reports a bad file itself, and `undo` must work without the parser
        return {}
