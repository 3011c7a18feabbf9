"""Find a uv project and its environment, as uv does.

Its imports are all from the standard library, since `undo` must work when pinsmith's own packages do not.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pinsmith.base.errors import BadInput
from pinsmith.base.text import read
from pinsmith.builds import uv_command
from pinsmith.builds.uv_command import UvRun

_UV_TABLE = r"(?m)^\s*\[+\s*tool\s*\.\s*uv\s*[.\]]"
_PROJECT_TABLE = r"(?m)^\s*\[\s*(project|tool\.uv\.workspace)\s*\]"
_UNMANAGED = r"(?m)^\s*managed\s*=\s*false"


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


def find(path: str) -> UvProject | None:
    """Return the uv project that holds a file or a folder. A pyproject.toml with no sign of uv is none."""
    project = _nearest(path)
    if project is None or project.has_lock:
        return project
    text = _text_in(project.root)
    if re.search(_UV_TABLE, text) and re.search(_PROJECT_TABLE, text):
        return project
    return None


def of_uv_run(uv_run: UvRun) -> UvProject | None:
    """Return the project that a `uv run` command works in."""
    if uv_run.has("--no-project"):
        return None
    named = uv_run.value("--project") or os.environ.get("UV_PROJECT") or ""
    project = _nearest(os.path.join(uv_run.working_folder, named))
    if project is None or not re.search(_PROJECT_TABLE, _text_in(project.root)):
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
        start = Path(os.path.abspath(path))
    except FileNotFoundError:  # the working folder was deleted
        return None
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "pyproject.toml"):
            if re.search(_UNMANAGED, _text_in(folder)):
                return None
            return UvProject(folder, _workspace_root(folder))
    return None


def _workspace_root(folder: Path) -> Path:
    """uv looks only at the next pyproject.toml above a project."""
    for parent in folder.parents:
        if os.path.isfile(parent / "pyproject.toml"):
            return parent if folder in _members(parent) else folder
    return folder


def _members(root: Path) -> list[Path]:
    text = _text_in(root)
    if "workspace" not in text:
        return []
    from pinsmith.knowledge import toml  # here, since few projects are in a workspace

    path = str(root / "pyproject.toml")
    try:
        workspace = toml.Table(toml.parse(text, path), path).table("tool").table("uv").table("workspace")
        members = _matching(root, workspace.texts("members")) - _matching(root, workspace.texts("exclude"))
    except BadInput:  # uv reports that itself
        return []
    return sorted(folder for folder in members if os.path.isfile(folder / "pyproject.toml"))


def _matching(root: Path, patterns: Sequence[str]) -> set[Path]:
    folders = set()
    for pattern in patterns:
        for name in glob.glob(pattern, root_dir=root, recursive=True):
            folders.add(Path(os.path.normpath(root / name)))
    return folders


def _text_in(folder: Path) -> str:
    return read(str(folder / "pyproject.toml")) or ""
