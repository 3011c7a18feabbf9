"""Read the requirements in a file of any kind. A new file format is added here and in `kinds`."""

from __future__ import annotations

import os

from pinsmith.base.errors import BadInput
from pinsmith.requirements import kinds, pip_format
from pinsmith.requirements.model import Include, RequirementSet

_DEEPEST_INCLUDE = 50


def read_file(
    path: str, into: RequirementSet, constraints: bool = False, parents: tuple[str, ...] = ()
) -> None:
    """Add what the file asks for, and what the files that it includes do."""
    real = os.path.realpath(path)
    if real in map(os.path.realpath, parents):
        cycle = " -> ".join((*parents, path))
        raise BadInput(f"{path} includes itself: {cycle}", "Remove the -r or -c line that leads back to it.")
    if len(parents) > _DEEPEST_INCLUDE:
        raise BadInput(f"{path} is more than {_DEEPEST_INCLUDE} includes deep", "Include it directly.")
    key = f"-c {real}" if constraints else real
    if key in into.files:
        return

    def include(other: str, target: RequirementSet, as_constraints: bool) -> None:
        read_file(other, target, as_constraints or (constraints and kind == kinds.PIP), (*parents, path))

    kind, before = kinds.kind_of(path), len(into.required)
    if kind == kinds.PIP:
        pip_format.read(path, into, include)
    else:
        _read_other(kind, kinds.read(path), path, into, include)
    into.files.add(key)
    if constraints:
        into.constraints += into.required[before:]
        del into.required[before:]


def _read_other(kind: str, text: str, path: str, into: RequirementSet, include: Include) -> None:
    from pinsmith.requirements import notebook, pip_commands, shell, space, toml_formats

    if kind == kinds.PYPROJECT:
        toml_formats.read_pyproject(text, path, into, include)
    elif kind == kinds.SCRIPT:
        toml_formats.read_script(text, path, into)
    elif kind == kinds.README:
        space.add_requirements(space.parse(text, path), into)
    elif kind == kinds.NOTEBOOK:
        pip_commands.read(notebook.parse(text, path).commands, into, include)
    else:
        split = shell.dockerfile_commands if kind == kinds.DOCKERFILE else shell.script_commands
        pip_commands.read(split(text, path), into, include)
