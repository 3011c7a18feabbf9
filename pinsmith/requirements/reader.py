"""Read the requirements that a file lists. For a file that holds commands, see `builds/`."""

from __future__ import annotations

import os

from pinsmith.base.errors import BadInput
from pinsmith.requirements import kinds, pip_format
from pinsmith.requirements.model import Include, RequirementSet

_MAX_INCLUDE_DEPTH = 50


def read_file(
    path: str, into: RequirementSet, constraints: bool = False, parents: tuple[str, ...] = ()
) -> None:
    """Add the requirements of a file, and of the files that it includes. `parents` included this one."""
    real = os.path.realpath(path)
    if real in map(os.path.realpath, parents):
        cycle = " -> ".join((*parents, path))
        raise BadInput(f"{path} includes itself: {cycle}", "Remove the -r or -c line that leads back to it.")
    if len(parents) > _MAX_INCLUDE_DEPTH:
        raise BadInput(f"{path} is more than {_MAX_INCLUDE_DEPTH} includes deep", "Include it directly.")
    key = f"-c {real}" if constraints else real
    if key in into.files:
        return

    kind = kinds.kind_of(path)

    def include(other: str, target: RequirementSet, as_constraints: bool) -> None:
        if constraints and kind == kinds.PIP:
            as_constraints = True  # all that a constraints file includes is constraints too
        read_file(other, target, as_constraints, (*parents, path))

    start = len(into.required)
    if kind == kinds.PIP:
        pip_format.read(path, into, include)
    else:
        _read_other(kind, kinds.read(path), path, into, include)
    into.files.add(key)
    if constraints:
        into.make_constraints(start)


def _read_other(kind: str, text: str, path: str, into: RequirementSet, include: Include) -> None:
    # The imports are in the functions, so that the gate loads only what its files need.
    if kind in (kinds.PYPROJECT, kinds.SCRIPT, *kinds.LOCKS):
        _read_toml(kind, text, path, into, include)
    elif kind in (kinds.CONDA, kinds.YAML):
        from pinsmith.requirements import conda

        conda.read(text, path, into, include)
    elif kind == kinds.README:
        from pinsmith.requirements import space

        space.add_requirements(space.parse(text, path), into)
    else:
        raise BadInput(f"{path} is a {kind}, not a list of requirements", "Name it on the command line.")


def _read_toml(kind: str, text: str, path: str, into: RequirementSet, include: Include) -> None:
    from pinsmith.requirements import locks, toml_formats

    if kind == kinds.PYPROJECT:
        toml_formats.read_pyproject(text, path, into, include)
    elif kind == kinds.SCRIPT:
        toml_formats.read_script(text, path, into)
    elif kind == kinds.UV_LOCK:
        locks.read_uv(text, path, into)
    else:
        locks.read_poetry(text, path, into)
