"""Read a file or a command into Builds, and derive from a Build what it asks for.

`preflight` chooses its own files, in `commands/preflight/discovery.py`.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.builds import faults
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Files
from pinsmith.builds.machine import Machine
from pinsmith.builds.model import Base, Build, Install
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.knowledge.requirement import Requirement
from pinsmith.requirements import argument, kinds, notebook, shell
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.shell import ShellCommand, Word

_THIS_MACHINE = Base("this machine", ("3.12", "3.11"))  # its Python plays no part in what is asked for
_OF_THE_CALLER = ("PATH", "VIRTUAL_ENV", "PWD")


def of_command(command: Sequence[str]) -> Build:
    """Return what a command such as `bash run_all.sh` installs and starts, if it is run here and now."""
    machine = Machine.on(_THIS_MACHINE, Files.local("."))
    variables = {name: value for name, value in os.environ.items() if name not in _OF_THE_CALLER}
    words = tuple(Word(text, Place("the command", 1)) for text in command)
    Shell(machine, variables, is_start=True).run([ShellCommand(words)])
    return machine.builds("the command")[0]


def of_file(path: str) -> Build:
    """Return the Build of a Dockerfile, a shell script or a notebook. Its paths may be another machine's."""
    folder = os.path.dirname(path) or "."
    if kinds.kind_of(path) == kinds.DOCKERFILE:
        from pinsmith.builds import docker

        context = docker.context_of(path, os.path.normpath(os.path.join(folder, "..")))
        return docker.Reader(path, context, {}, is_lenient=True).builds()[0]
    machine = Machine.on(_THIS_MACHINE, Files.local(folder, is_rough=True))
    machine.files.guesses = True
    run_file(path, machine)
    return machine.builds(path)[0]


def run_file(path: str, machine: Machine) -> None:
    """Read the commands of a shell script or a notebook into a machine."""
    text = kinds.read(path)
    machine.read.add(path)
    if kinds.kind_of(path) == kinds.NOTEBOOK:
        Shell(machine, {}).run(notebook.parse(text, path).commands)
        return
    variables = dict.fromkeys(["0", "BASH_SOURCE"], os.path.abspath(path))
    Shell(machine, variables, is_start=True).run_text(text, shell.rows_from(Place(path, 1)))


def add_requirements(build: Build, into: RequirementSet) -> None:
    """Add what a Build leaves installed. A later pin replaces an earlier one."""
    _add_what_is_left_out(build, into)
    kept: list[Requirement] = []
    for install in build.installs:
        if install.is_elsewhere:
            continue
        asked = _requirements_of(install, into)
        replaced = install.removes | {each.name for each in asked if each.parsed.specifier or each.parsed.url}
        kept = [each for each in kept if each.name not in replaced] + asked
        into.constraints += [Requirement(line.text, line.origin) for line in install.constraints]
        _add_urls(install, into)
        _add_indexes(install, into)
    into.required += kept
    for install in build.conditional:
        into.conditional += _requirements_of(install, into)
    into.files.update(os.path.realpath(path) for path in build.read if path != build.title)


def _add_what_is_left_out(build: Build, into: RequirementSet) -> None:
    for unknown in build.unknowns:
        if unknown.is_install:
            into.skip(unknown.place, unknown.what)
            into.is_open |= not unknown.is_listed
    for outcome in build.outcomes:
        if not isinstance(outcome, Finding) or outcome.id not in (faults.INVALID_LINE, faults.MISSING_FILE):
            continue
        place = Place(outcome.file or build.title, outcome.line or 1)
        is_in_list = kinds.kind_of(place.file) == kinds.PIP
        if outcome.id == faults.INVALID_LINE and outcome.severity == ERROR and is_in_list:
            raise BadInput(f"{place}: {outcome.what}", f"Correct it: {outcome.fix}.")
        if outcome.why.startswith(faults.STOPS):  # more likely what pinsmith cannot follow than a mistake
            into.skip(place, outcome.what)
            into.is_open = True


def _requirements_of(install: Install, into: RequirementSet) -> list[Requirement]:
    """Return an install's requirements, and note how it installs them."""
    requirements = []
    constrained = {line.name for line in install.constraints}
    for line in install.lines:
        if line.is_name_guessed:
            into.is_open = True
            continue
        requirement = Requirement(line.text, line.origin)
        requirements.append(requirement)
        if "==" in str(line.parsed.specifier):
            into.upgraded.discard(line.name)
        elif install.upgrades(line.name):
            into.upgraded.add(line.name)
        if install.no_deps and line.name not in constrained:
            into.no_deps.append(requirement)
        if line.lost_range:
            into.unquoted.append((line.text + line.lost_range, line.place))
    return requirements


def _add_urls(install: Install, into: RequirementSet) -> None:
    for line in install.lines:
        url = line.parsed.url
        if url and line.is_name_guessed:
            into.unnamed.append((url, line.origin))
        if url and line.is_editable:
            into.editable.add(url)


def _add_indexes(install: Install, into: RequirementSet) -> None:
    """An index that served one command must not replace that of the others."""
    for (name, value), place in zip(install.index_options, install.index_places, strict=True):
        build = argument.torch_build(value)
        if build:
            into.torch_builds.append((build, place))
        is_in_list = kinds.kind_of(place.file) == kinds.PIP
        if not is_in_list and (build or "://" not in value):
            continue  # the planner chooses torch's index itself
        option = ("extra-index-url" if name == "index-url" and not is_in_list else name, value)
        if option not in into.index_options:
            into.index_options.append(option)
            into.index_origins[option] = str(place)
