"""Decide what a path holds, and return its Builds.

A folder is the first of these that it has at its top: a Space, a Dockerfile, or its own requirements.
In the last case, each script or notebook that declares its own packages is one more Build.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pinsmith.base.errors import BadInput
from pinsmith.builds import docker, faults, installs, modal, projects, space, tables
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Files
from pinsmith.builds.lines import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import EVERYTHING, Base, Build, Start
from pinsmith.checks.finding import Skipped
from pinsmith.project import files as project_files
from pinsmith.requirements import kinds, notebook, pip_arguments, shell
from pinsmith.requirements import space as front_matter
from pinsmith.requirements.place import Place

MOST_BUILDS = 20
_CONDA_FILES = ("environment.yml", "environment.yaml")
_MAIN_FILES = (projects.UV_LOCK, *_CONDA_FILES, "requirements.txt", "pyproject.toml", "setup.py")
_SETUP_SCRIPT = re.compile(r".*(setup|install|env).*\.(sh|bash)")
_NO_IMAGE = "the target machine"


@dataclass(frozen=True)
class Stated:
    """What the user said of the build."""

    base: Base | None = None  # from `--from`. It has no Pythons if that does not say
    gpu: str = ""
    target: str = ""
    arguments: Mapping[str, str] = field(default_factory=dict)


def builds_of(path: str, top: str, stated: Stated) -> list[Build]:
    """Return the Builds of a file or a folder, the main one first. `top` is that of its repository."""
    if not os.path.exists(path):
        raise BadInput(f"there is no {path}", "Name the project's folder, or one of its files.")
    path = os.path.normpath(path)
    builds = _of_folder(path, top, stated) if os.path.isdir(path) else _of_file(path, top, stated)
    if len(builds) > MOST_BUILDS:
        names = sorted({build.title for build in builds[MOST_BUILDS:]})
        reason = (
            f"only {MOST_BUILDS} images are worked out at a time; name {names[0]} and the others yourself"
        )
        builds[0].outcomes.append(Skipped("replay", reason))
    return builds[:MOST_BUILDS]


def _in(folder: str, *names: str) -> str | None:
    """The first of these files that the folder has, in any letter case."""
    try:
        entries = {name.lower(): name for name in sorted(os.listdir(folder), reverse=True)}
    except OSError as error:
        raise BadInput(f"cannot read {folder}: {error.strerror}", "Check its permissions.") from None
    paths = [os.path.normpath(os.path.join(folder, entries[name])) for name in names if name in entries]
    return next(filter(os.path.isfile, paths), None)


def _of_folder(folder: str, top: str, stated: Stated) -> list[Build]:
    readme = _in(folder, "readme.md")
    settings = front_matter.parse(kinds.read(readme), readme) if readme else None
    if settings:
        return _of_space(settings, folder, stated)
    path = _in(folder, "dockerfile", "containerfile")
    if path:
        return _of_file(path, top, stated)
    return _of_plain_folder(folder, top, stated)


def _of_plain_folder(folder: str, top: str, stated: Stated) -> list[Build]:
    paths = list(project_files.walk(folder, set()))
    own: list[Build] = []
    for path in filter(os.path.isfile, paths):
        own += _of_script(path, stated, is_named=False)
    main = _of_requirements(folder, paths, stated)
    if not main and not own:
        listing = (kinds.DOCKERFILE, kinds.PIP, kinds.PYPROJECT)
        nested = [path for path in paths if kinds.kind_of(path) in listing]
        for path in nested[: MOST_BUILDS + 1]:
            own += _of_file(path, top, stated)
        main = [] if own else _new_machine(folder, stated).builds(_title_of(folder))[:1]
    if main:
        main[0].start = Start(
            folder=folder, left_out={script for build in own for script in build.start.scripts}
        )
    return [*main, *own]


def _title_of(folder: str) -> str:
    return "this folder" if folder == "." else folder


def _of_space(settings: front_matter.Space, folder: str, stated: Stated) -> list[Build]:
    sdk, place = settings.settings["sdk"]
    fault, path = space.check_sdk(settings), _in(folder, "dockerfile")
    if sdk == "docker" and path:
        builds = docker.Reader(path, folder, stated.arguments, stated.base).builds(stated.target)
        builds[0].base = replace(builds[0].base, platform=space.PLATFORM)
        return builds
    if sdk == "docker":
        what, why = "the Space has no Dockerfile", "It cannot be built."
        fault = faults.error(faults.MISSING_FILE, "sdk", place, what, "add one, or change `sdk`", why)
    if fault or sdk == "static":
        outcome = fault or Skipped("replay", "a static Space installs no Python packages")
        return [
            Build(
                place.file,
                Base("no image", tables.likely_pythons()[:1], is_complete=True),
                outcomes=[outcome],
            )
        ]
    return [space.build_of(settings, folder, stated.base, stated.gpu)]


def _of_file(path: str, top: str, stated: Stated) -> list[Build]:
    kind, folder = kinds.kind_of(path), os.path.dirname(path) or "."
    if kind == kinds.DOCKERFILE:
        reader = docker.Reader(path, docker.context_of(path, top), stated.arguments, stated.base)
        return reader.builds(stated.target)
    if kind == kinds.README:
        return _of_folder(folder, top, stated)
    if kind in (kinds.SCRIPT, kinds.NOTEBOOK) and os.path.basename(path) != "setup.py":
        builds = _of_script(path, stated, is_named=True) or _of_folder(folder, top, stated)[:1]
        if path not in builds[0].start.scripts:
            builds[0].start = Start([path])
        return builds
    machine = _new_machine(folder, stated)
    _install(path, machine, stated)
    builds = machine.builds(path)
    if not builds[0].start.scripts and os.path.basename(path).lower() in _MAIN_FILES:
        builds[0].start.folder = folder
    return builds


def _of_requirements(folder: str, paths: list[str], stated: Stated) -> list[Build]:
    """The folder's setup script, if it has one, and then its usual file unless that script has read it."""
    main = _in(folder, *_MAIN_FILES)
    script = _setup_script(folder, paths, has_main_file=bool(main))
    if not (main or script):
        return []
    machine = _new_machine(folder, stated)
    if script:
        _install(script, machine, stated)
    if main and not any(os.path.basename(path).lower() in _MAIN_FILES for path in machine.read):
        machine.is_open |= bool(script)
        _install(main, machine, stated)
    return [*machine.builds(script or main or folder), *_beside_conda(main, machine, stated)]


def _beside_conda(main: str | None, machine: Machine, stated: Stated) -> list[Build]:
    """A requirements.txt that the conda environment does not include is a second way to install."""
    if main is None or os.path.basename(main).lower() not in _CONDA_FILES:
        return []
    folder = os.path.dirname(main) or "."
    path = _in(folder, "requirements.txt")
    is_included = any(line.place.file == path for build in machine.builds(main) for line in build.lines)
    if path is None or is_included:
        return []
    other = _new_machine(folder, stated)
    _install(path, other, stated)
    return other.builds(path)


def _setup_script(folder: str, paths: list[str], has_main_file: bool) -> str | None:
    """Beside a list of requirements, only a script at the top with a telling name counts."""
    scripts = [path for path in paths if kinds.kind_of(path) == kinds.SHELL and os.path.isfile(path)]
    if has_main_file:
        at_top = [path for path in scripts if (os.path.dirname(path) or ".") == folder]
        scripts = [path for path in at_top if _SETUP_SCRIPT.fullmatch(os.path.basename(path).lower())]
    return next(filter(_has_installs, scripts), None)


def _has_installs(path: str) -> bool:
    return any(pip_arguments.parse(command) for command in shell.script_commands(kinds.read(path), path))


def _new_machine(folder: str, stated: Stated) -> Machine:
    files = Files.mounted(folder)
    base = stated.base or Base(_NO_IMAGE)
    return Machine.on(
        replace(base, pythons=base.pythons or projects.pythons(folder, Collector(files))), files
    )


def _install(path: str, machine: Machine, stated: Stated) -> None:
    """Install what a file asks for, as its own tool would."""
    name, folder = os.path.basename(path).lower(), os.path.dirname(path) or "."
    place, collector = Place(path, 1), Collector(machine.files)
    if kinds.kind_of(path) == kinds.SHELL:
        variables: dict[str, str] = {}
        machine.files.is_complete = False  # it may be started in any folder
        commands = shell.commands(kinds.read(path), lambda row: Place(path, row + 1), variables)
        Shell(machine, variables, is_start=True).run(commands)
        return
    if name in (projects.UV_LOCK, "pyproject.toml"):
        projects.collect(folder, collector)
    elif name == "setup.py":
        collector.add(".", place, collector.lines)
    else:
        collector.add_file(os.path.basename(path), place, collector.lines)
    is_uv = name == projects.UV_LOCK
    base = machine.environments[SYSTEM].base
    if not (stated.base and stated.base.pythons):
        base = replace(
            base, pythons=projects.pythons(folder, collector, base.pythons if machine.read else ())
        )
    if is_uv and not stated.base:
        base = replace(base, title="a new environment", is_complete=True)
    if name in _CONDA_FILES:
        base = replace(
            base, title="the conda environment", is_complete=False, may_hold=frozenset([EVERYTHING])
        )
    machine.change_base(SYSTEM, base)
    machine.add_install(SYSTEM, installs.of(collector, place, is_uv), collector)


def _of_script(path: str, stated: Stated, is_named: bool) -> list[Build]:
    """The Builds of a script or a notebook that says what it needs. One that cannot be read has none."""
    kind = kinds.kind_of(path)
    try:
        text = kinds.read(path) if kind in (kinds.SCRIPT, kinds.NOTEBOOK) else ""
        if kind == kinds.NOTEBOOK:
            return _of_notebook(path, text, stated)
    except BadInput:
        if is_named:
            raise
        return []  # it is reported with the other scripts
    builds = modal.builds_of(path, text) if "modal" in text else []
    if not builds and re.search(r"^# /// script\s*$", text, re.MULTILINE):
        builds = _of_script_block(path, stated)
    return builds


def _of_notebook(path: str, text: str, stated: Stated) -> list[Build]:
    commands = notebook.parse(text, path).commands
    if not any(map(pip_arguments.parse, commands)):
        return []
    machine = _new_machine(os.path.dirname(path) or ".", stated)
    machine.files.is_complete = False
    if not stated.base:  # a hosted notebook comes with hundreds of packages
        machine.change_base(
            SYSTEM, replace(machine.environments[SYSTEM].base, may_hold=frozenset([EVERYTHING]))
        )
    Shell(machine, {}).run(commands)
    machine.start = Start([path])
    return machine.builds(path)


def _of_script_block(path: str, stated: Stated) -> list[Build]:
    """uv gives such a script an environment of its own."""
    files = Files.mounted(os.path.dirname(path) or ".")
    collector = Collector(files)
    collector.add_project_file(path)
    pythons = projects.pythons(files.context, collector, stated.base.pythons if stated.base else ())
    machine = Machine.on(Base("a new environment", pythons, is_complete=True), files)
    place = collector.lines[0].place if collector.lines else Place(path, 1)
    machine.add_install(SYSTEM, replace(installs.of(collector, place, is_uv=True), file=path), collector)
    machine.start = Start([path])
    return machine.builds(path)
