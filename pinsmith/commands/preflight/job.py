"""Read the code that runs in a Build's image."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from pinsmith.builds.model import Build, Start
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.goal import Knowledge
from pinsmith.project import files, reading
from pinsmith.project.facts import Project
from pinsmith.project.script import CERTAIN, Call, Import, Script, Site
from pinsmith.requirements import kinds

_Statement = TypeVar("_Statement", Import, Site, Call)


def read(build: Build, root: str, image: Snapshot, knowledge: Knowledge) -> Project:
    """Return the job's scripts. The project's requirements are left out, since the replay has them."""
    job = build.start
    paths = list(dict.fromkeys(job.scripts)) or ([job.folder] if job.folder else [])
    has_code = paths and not build.is_stage
    project = reading.read(paths, image, knowledge) if has_code else Project(root)
    if job.scripts and os.path.isdir(root):
        list(files.walk(root, project.modules))
    project.requirements_files, project.nearby_files = [], []
    project.unreadable = [each for each in project.unreadable if kinds.kind_of(each.path) != kinds.PIP]
    _leave_out(project, job.left_out)
    for path in job.scripts if job.running_lines else ():
        _keep_own_lines(project, project.scripts[path], job)
    for module, place in job.imports:
        script = project.scripts.setdefault(place.file, Script(place.file))
        script.imports.append(Import(module, (), place, CERTAIN, 0, (0, 0)))
        project.entries[place.file] = True
    return project


def _leave_out(project: Project, paths: set[str]) -> None:
    imported = {
        target for (path, _), targets in project.local.items() if path not in paths for target in targets
    }
    for path in paths - imported:
        project.scripts.pop(path, None)
        project.entries.pop(path, None)
    project.local = {key: targets for key, targets in project.local.items() if key[0] in project.scripts}


def _keep_own_lines(project: Project, script: Script, job: Start) -> None:
    """The platform calls the functions of this image, so they are sure to run."""

    def kept(statements: Iterable[_Statement]) -> list[_Statement]:
        return [made_sure(each) for each in statements if not _is_in(each.place.line, job.foreign_lines)]

    def made_sure(statement: _Statement) -> _Statement:
        if not _is_in(statement.place.line, job.running_lines):
            return statement
        return replace(statement, reach=statement.reach._replace(deferred=False))

    for (path, statement), targets in list(project.local.items()):
        if path == script.path:
            project.local[path, made_sure(statement)] = targets
    script.imports, script.sites, script.calls = kept(script.imports), kept(script.sites), kept(script.calls)


def _is_in(line: int, spans: list[range]) -> bool:
    return any(line in span for span in spans)
