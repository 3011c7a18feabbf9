"""Read the requirements that the command line names: its arguments, `-r` and `-c`."""

from __future__ import annotations

import os
import shlex

from pinsmith.base import urls
from pinsmith.base.errors import BadInput
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.requirement import COMMAND_LINE, Origin, Requirement
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.options import Options

_FILE_ENDINGS = (
    ".in",
    ".toml",
    ".py",
    ".ipynb",
    ".lock",
    ".yml",
    ".yaml",
)  # a package's name may end like this too


def read_requested(options: Options, snapshot: Snapshot) -> tuple[RequirementSet, dict[Requirement, str]]:
    """Read the requirements, and give each bare URL the name of its package if that can be known.

    Also return, for each requirement from a file that can be read again, the file that `-r` named.
    """
    requested = RequirementSet(extras=options.extras, groups=options.groups)
    if not (options.requirement_files or options.constraint_files or options.requirements):
        return requested, {}
    from pinsmith.requirements import argument, reader  # here, since the gate seldom needs them

    files: dict[Origin, str] = {}
    for path in options.requirement_files:
        reader.read_file(path, requested)
        origins = [line.origin for line in requested.required] + [origin for _, origin in requested.unnamed]
        for origin in origins:
            files.setdefault(origin, _lasting_path(path))
    for path in options.constraint_files:
        reader.read_file(path, requested, constraints=True)
    for text in options.requirements:
        if _is_file(text):
            raise BadInput(f"{text} is a file, not a package", f"To read it, pass -r {shlex.quote(text)}")
        argument.add(text, COMMAND_LINE, requested)

    still_unnamed = []
    for url, origin in requested.unnamed:
        name = _name_of(url, options, snapshot)
        if name:
            requested.required.append(Requirement(f"{name} @ {url}", origin))
        else:
            still_unnamed.append((url, origin))
    requested.unnamed = still_unnamed
    return requested, {line: files[line.origin] for line in requested.required if files.get(line.origin)}


def _lasting_path(path: str) -> str:
    """The absolute path of a file. It is empty for a pipe, or for standard input."""
    path = os.path.abspath(path)
    if not os.path.isfile(path) or path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return ""
    return path


def _is_file(argument: str) -> bool:
    if argument.endswith(".txt"):
        return True
    return argument.endswith(_FILE_ENDINGS) and os.path.isfile(argument)


def _name_of(url: str, options: Options, snapshot: Snapshot) -> str | None:
    """The name of the package at a URL. Offline, it is None if only a build could tell."""
    for package in snapshot.packages.values():
        if package.url and urls.same_source(package.url, url):
            return package.name
    if options.offline:
        from pinsmith.requirements import static_name

        return static_name.of(url)
    from pinsmith.session.resolving import name_of

    return name_of(url, options, snapshot)
