"""The file in which a project lists its requirements, and what the user has written there."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass

from pinsmith.requirements import reader, toml_formats
from pinsmith.requirements.model import RequirementSet
from pinsmith.session import uv_project
from pinsmith.session.context import Context
from pinsmith.session.uv_project import UvProject, shown


@dataclass(frozen=True)
class ProjectFile:
    """Where a repair is kept."""

    path: str
    uv: UvProject | None = None  # if it is the pyproject.toml of a uv project

    def read(self) -> RequirementSet:
        """Return all that the file and its includes ask for."""
        written = RequirementSet()
        if self.uv is None:
            if os.path.isfile(self.path):
                reader.read_file(self.path, written)
            return written
        for path in self.uv.pyprojects():
            reader.read_file(shown(path), written)
            toml_formats.add_optional_limits(shown(path), written)
        return written


def project_file(context: Context, names: Collection[str]) -> ProjectFile:
    """Return the `-r` file, or else the pyproject.toml of a uv project, or else requirements.txt."""
    options = context.options
    if options.requirement_files:
        path = _file_that_names(names, context)
        if os.path.basename(path) == "pyproject.toml":
            return ProjectFile(path, uv_project.find(path))
        return ProjectFile(path)

    requirements = shown(os.path.join(context.project_root or ".", "requirements.txt"))
    project = uv_project.of_job(options.program, options.project)
    if project and (project.owns(context.snapshot.python.executable) or not os.path.exists(requirements)):
        return ProjectFile(shown(project.root / "pyproject.toml"), project)
    return ProjectFile(requirements)


def _file_that_names(names: Collection[str], context: Context) -> str:
    """Of several `-r` files, take the one that has a line for these packages already."""
    paths = context.options.requirement_files
    for requirement, place in context.requested.places.items():
        if requirement.name in names and place.file in paths:
            return place.file
    return paths[0]
