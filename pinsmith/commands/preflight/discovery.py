"""Decide what a path holds, and return its Builds.

A folder is the first of these that it has at its top: a Space, a Dockerfile, or its own requirements.
In the last case, each script or notebook that declares its own packages is one more Build.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import MEGABYTE, read_text
from pinsmith.builds import docker, faults, loader, modal, space, tables
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Files
from pinsmith.builds.installs import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import ANY_PACKAGE, Base, Build, Start, Unknown
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.project import files as project_files
from pinsmith.requirements import kinds, shell
from pinsmith.requirements import space as front_matter

MOST_BUILDS = 20
_CONDA_FILES = ("environment.yml", "environment.yaml")
_MAIN_FILES = (kinds.UV_LOCK, *_CONDA_FILES, "requirements.txt", "pyproject.toml", "setup.py")
_SETUP_SCRIPT = re.compile(r".*(setup|install|env).*\.(sh|bash)")
_PYTHON_FILES = (".python-version", "runtime.txt")
_NO_IMAGE, _NEW = "the target machine", "a new environment"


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
    if own and main and not (main[0].lines or main[0].unknowns):
        main = []  # such as a pyproject.toml with only the settings of tools
    if not main and not own:
        listing = (kinds.DOCKERFILE, kinds.PIP, kinds.PYPROJECT, kinds.CONDA)
        nested = [path for path in paths if kinds.kind_of(path) in listing]
        nested.sort(key=lambda path: kinds.kind_of(path) != kinds.DOCKERFILE)
        for path in nested[: MOST_BUILDS + 1]:
            if not any(path in build.read for build in own):  # a Dockerfile has installed it
                own += _of_file(path, top, stated)
        main = [] if own else _new_machine(folder, stated).builds(_title_of(folder))[:1]
    with_own_image = {script for build in own for script in build.start.scripts}
    for build in main:
        build.start = Start(folder=folder, left_out=with_own_image)
    return [*main, *own]


def _title_of(folder: str) -> str:
    return "this folder" if folder == "." else folder


def _of_space(settings: front_matter.Space, folder: str, stated: Stated) -> list[Build]:
    sdk, place = settings.settings["sdk"]
    outcomes: list[Finding | Skipped] = [*space.check_settings(settings)]
    path = _in(folder, "dockerfile")
    builds = [Build(place.file, Base("no image", tables.likely_pythons()[:1], is_complete=True))]
    if sdk == "docker" and path:
        builds = docker.Reader(path, folder, stated.arguments, stated.base).builds(stated.target)
        builds[0].base = replace(builds[0].base, platform=space.PLATFORM)
    elif sdk == "docker":
        what, why = "the Space has no Dockerfile", "It cannot be built."
        outcomes.append(
            faults.error(faults.MISSING_FILE, "sdk", place, what, "add one, or change `sdk`", why)
        )
    elif sdk == "static":
        outcomes.append(Skipped("replay", "a static Space installs no Python packages"))
    elif space.has_known_sdk(settings):
        builds = [space.build_of(settings, folder, stated.base, stated.gpu)]
    builds[0].outcomes += outcomes
    return builds


def _of_file(path: str, top: str, stated: Stated) -> list[Build]:
    kind, folder = kinds.kind_of(path), os.path.dirname(path) or "."
    if kind == kinds.DOCKERFILE:
        context = docker.context_of(path, top)
        return docker.Reader(path, context, stated.arguments, stated.base).builds(stated.target)
    if kind == kinds.README:
        return _of_folder(folder, top, stated)
    if kind in (kinds.SCRIPT, kinds.NOTEBOOK) and os.path.basename(path) != "setup.py":
        builds = _of_script(path, stated, is_named=True) or _of_folder(folder, top, stated)[:1]
        if path not in builds[0].start.scripts:
            builds[0].start = Start(scripts=[path])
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
        if script:
            what = f"whether {main} is installed after this script"
            machine.add_unknown(Unknown(Place(script, 1), what, frozenset()), [SYSTEM])
        _install(main, machine, stated)
    builds, beside = machine.builds(script or main or folder), _beside_conda(main, machine, stated)
    if beside and not builds[0].lines:  # the environment cannot be made here, so the other way is the job's
        beside[0].outcomes += [each for each in builds[0].outcomes if isinstance(each, Finding)]
        return beside
    return [*builds, *beside]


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
    build = loader.of_file(path)
    return bool(build.installs or build.conditional)


def _new_machine(folder: str, stated: Stated) -> Machine:
    base = stated.base or Base(_NO_IMAGE)
    return Machine.on(replace(base, pythons=base.pythons or _pythons(folder)), Files.local(folder))


def _pythons(folder: str, wanted: Sequence[str] = (), at_hand: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the Pythons that a project may get: the one that it names, or else those that it accepts."""
    for name in _PYTHON_FILES:
        path = _in(folder, name)
        stated = re.search(r"\b3\.\d+\b", read_text(path, MEGABYTE)) if path else None
        if stated:
            return (stated[0],)
    return tables.pythons_within(wanted, at_hand) or tables.likely_pythons(wanted)


def _install(path: str, machine: Machine, stated: Stated) -> None:
    """Install what a file asks for, as its own tool would."""
    if kinds.kind_of(path) == kinds.SHELL:
        machine.files.is_rough = True  # it may be started in any folder
        loader.run_file(path, machine)
        return
    base, name = machine.base_of(SYSTEM), os.path.basename(path).lower()
    at_hand = base.pythons if machine.read else ()
    if name == kinds.UV_LOCK and not stated.base:
        base = replace(base, title=_NEW, is_complete=True)
    elif kinds.kind_of(path) == kinds.CONDA:
        base = replace(base, title="the conda environment", is_complete=False, may_hold=ANY_PACKAGE)
    machine.change_base(SYSTEM, base)

    wanted = _read_list(path, machine)
    if not (stated.base and stated.base.pythons):
        pythons = _pythons(os.path.dirname(path) or ".", wanted, at_hand)
        machine.change_base(SYSTEM, replace(base, pythons=pythons))


def _read_list(path: str, machine: Machine) -> list[str]:
    """Add the install of a list, a lock or a project. Return the ranges of Python that it asks for."""
    name, place = os.path.basename(path).lower(), Place(path, 1)
    command = _command_for(path)
    if command:
        variables = {"UV_PROJECT_ENVIRONMENT": "/usr", "POETRY_VIRTUALENVS_CREATE": "false"}
        Shell(machine, variables).run_text(command, shell.rows_at(place))
        return [wanted for install in machine.environments[SYSTEM].installs for wanted, _ in install.pythons]
    collector = Collector(machine, SYSTEM, place, {}, is_uv=name in kinds.LOCKS)
    if name == "setup.py":
        collector.add(".", place, collector.lines)
    else:
        collector.add_file(os.path.basename(path), place, collector.lines)
    collector.finish()
    return [wanted for wanted, _ in collector.pythons]


def _command_for(path: str) -> str:
    """Return the command that installs a project of uv or Poetry. It is empty for any other."""
    folder, name = os.path.dirname(path) or ".", os.path.basename(path).lower()
    pyproject = _in(folder, "pyproject.toml")
    if pyproject is None or name not in (*kinds.LOCKS, "pyproject.toml"):
        return ""
    if name != kinds.POETRY_LOCK and _in(folder, kinds.UV_LOCK):
        return "uv sync"
    text = kinds.read(pyproject)
    if _in(folder, kinds.POETRY_LOCK) or "[tool.poetry" in text:
        return "poetry install"
    return "uv sync" if "[tool.uv" in text else ""


def _of_script(path: str, stated: Stated, is_named: bool) -> list[Build]:
    """The Builds of a script or a notebook that says what it needs. One that cannot be read has none."""
    kind = kinds.kind_of(path)
    try:
        text = kinds.read(path) if kind in (kinds.SCRIPT, kinds.NOTEBOOK) else ""
        if kind == kinds.NOTEBOOK:
            return _of_notebook(path, stated)
    except BadInput:
        if is_named:
            raise
        return []  # it is reported with the other scripts
    builds = modal.builds_of(path, text) if re.search(r"modal|@\w+\.(function|cls)\(", text) else []
    if not builds and re.search(r"^# /// script\s*$", text, re.MULTILINE):
        builds = _of_script_block(path, stated)
    return builds


def _of_notebook(path: str, stated: Stated) -> list[Build]:
    machine = _new_machine(os.path.dirname(path) or ".", stated)
    machine.files.is_rough = True
    if not stated.base:  # a hosted notebook comes with hundreds of packages
        machine.change_base(SYSTEM, replace(machine.base_of(SYSTEM), may_hold=ANY_PACKAGE))
    loader.run_file(path, machine)
    machine.start = Start(scripts=[path])
    builds = machine.builds(path)
    return builds if builds[0].installs or builds[0].conditional else []


def _of_script_block(path: str, stated: Stated) -> list[Build]:
    """uv gives such a script an environment of its own."""
    folder = os.path.dirname(path) or "."
    machine = Machine.on(Base(_NEW, is_complete=True), Files.local(folder))
    collector = Collector(machine, SYSTEM, Place(path, 1), {}, is_uv=True)
    collector.add_project_file(path)
    if collector.lines:
        collector.place = collector.lines[0].place
    collector.finish(file=path)
    wanted = [each for each, _ in collector.pythons]
    pythons = _pythons(folder, wanted, stated.base.pythons if stated.base else ())
    machine.change_base(SYSTEM, replace(machine.base_of(SYSTEM), pythons=pythons))
    machine.start = Start(scripts=[path])
    return machine.builds(path)
