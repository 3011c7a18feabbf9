"""Read the user's files and folders, and the code that a command starts, into a Project."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from pinsmith.base.errors import BadInput
from pinsmith.base.folders import names_in
from pinsmith.base.place import Place
from pinsmith.builds import reader
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.goal import Knowledge
from pinsmith.knowledge.job import Program
from pinsmith.knowledge.libraries import Libraries
from pinsmith.project import code, expected, files
from pinsmith.project.cache import Cache
from pinsmith.project.facts import Project, RequirementsFile, Unreadable
from pinsmith.project.script import CERTAIN, Import, Reach, Script
from pinsmith.requirements import kinds, space
from pinsmith.requirements.model import RequirementSet
from pinsmith.source.tree import ModuleTree

_MAIN_FILES = ("requirements.txt", "pre-requirements.txt", "pyproject.toml", "readme.md")
_NEARBY_FILES = ("requirements.txt", "constraints.txt", "pyproject.toml")
_USUAL_APP = "app.py"
_COMMAND = "<command>"  # stands for the file of code that is on the command line
_MAX_PATH_LENGTH = 4096
_PROJECT_ROOT_MARKS = (".git", "pyproject.toml", "setup.py", "requirements.txt")


class Wishes(NamedTuple):
    """What the user's flags say about reading a project."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    expects_install: bool = False


NO_WISHES = Wishes()


def read(
    paths: Sequence[str],
    snapshot: Snapshot,
    knowledge: Knowledge,
    programs: Sequence[tuple[Program, bool]] = (),
    wishes: Wishes = NO_WISHES,
) -> Project:
    """Read the named paths, the code that a command starts, and the local modules that they import.

    Each program comes with whether it must run. A named file that cannot be read raises BadInput.
    Any other goes to `Project.unreadable`.
    """
    source = ModuleTree.of_image(snapshot) if snapshot.origin is None else None
    behind_shell = _started_by_scripts(paths, snapshot.python.executable)
    programs = [*programs, *behind_shell]
    cache = Cache(os.getcwd(), paths, programs, is_kept=source is not None)
    project_reader = _Reader(knowledge.libraries, wishes, cache)
    for program, is_certain in programs:
        project_reader.add_program(program, is_certain, source)
    project = project_reader.read(paths)
    project.has_shell = bool(behind_shell)
    if wishes.expects_install:
        _expect_install(project, snapshot, knowledge)
    if source:
        project.absent = _absent_modules(project, source, knowledge)
        project.real_paths = _real_paths(project)
    cache.save()
    return project


def _started_by_scripts(paths: Sequence[str], python: str | None) -> list[tuple[Program, bool]]:
    """Return the programs of the shell scripts that the user has named."""
    started = []
    for path in paths:
        if kinds.kind_of(path) == kinds.SHELL and os.path.isfile(path):
            from pinsmith.builds import loader, program  # here, since most projects name none

            started += program.started_by(loader.of_file(path), python)
    return started


def add_shell(project: Project, command: Sequence[str]) -> None:
    """Note that a shell starts the programs, and what it installs on the way."""
    from pinsmith.builds import loader

    project.has_shell = True
    asked = RequirementSet()
    with suppress(BadInput):  # the shell will say what is wrong with its script
        loader.add_requirements(loader.of_command(command), asked)
    path = next((each.place.file for each in (*asked.required, *asked.conditional)), _COMMAND)
    if all(file.path != path for file in project.requirements_files):
        project.requirements_files.append(RequirementsFile(path, kinds.SHELL, asked, is_main=False))


def _expect_install(project: Project, snapshot: Snapshot, knowledge: Knowledge) -> None:
    project.expects_install = True
    for file in project.requirements_files:
        if file.requirements.unnamed:
            expected.name_repositories(file.requirements, snapshot, knowledge.modules)
        if file.kind in kinds.LOCKS and not file.is_main:
            expected.trim_lock(file.requirements, project, snapshot, knowledge.libraries.libraries)
    for script in project.scripts.values():
        script.installs |= script.has_own_image


class _Reader:
    def __init__(self, table: Libraries, wishes: Wishes, cache: Cache) -> None:
        self.cache = cache
        self.table = table
        self.wishes = wishes
        self.project = Project()
        self.local_imports = LocalImports(self.project.modules)
        self.first_paths: dict[str, str] = {}  # real path -> the path that first led to the file
        self.followed: set[str] = set()  # the scripts whose imports were resolved

    def read(self, paths: Sequence[str]) -> Project:
        for path in paths:
            if not os.path.isdir(path):
                self._add(os.path.normpath(path), is_main=True)
                self._mark_entry(path, is_named=True)
        for path in paths:
            if os.path.isdir(path):
                self._add_folder(path)
        self._add_space_app()
        self._follow_imports()
        self.project.root = _root(paths, next(iter(self.project.programs), None))
        self._add_nearby_files()
        return self.project

    def add_program(self, program: Program, is_certain: bool, source: ModuleTree | None) -> None:
        """Read what a command starts. If that cannot be read or parsed, Python will say why."""
        self.project.programs.append(program)
        earlier = set(self.project.entries)
        folder = program.folder
        if program.script:
            is_link = os.path.islink(program.script)
            folder = os.path.dirname(os.path.realpath(program.script) if is_link else program.script) or "."
        self.local_imports.start_in(folder, source.provides if source else lambda _: False)

        scripts = [program.script] if program.script else []
        text = program.code
        if program.module:
            scripts = self._files_of_module(program)
            text = "" if scripts else f"import {program.module.partition('.')[0]}"
        if text:
            self._add_entry(code.read(text, os.path.normpath(os.path.join(folder, _COMMAND)), self.table))
        for path in scripts:
            with suppress(BadInput):
                self._add_started_script(path, is_imported=path != scripts[-1])
        # With packages of its own, the code runs, but perhaps on none of the image's.
        reach = Reach(guarded=program.has_own_packages, branch=not is_certain)
        for path in {*scripts, *(self.project.entries.keys() - earlier)}:
            self.project.starts[path] = min(reach, self.project.starts.get(path, reach))
        self._follow_imports()  # now, since the next program may start in another folder

    def _files_of_module(self, program: Program) -> list[str]:
        """The project's files that `python -m` runs: each parent package, and then the module."""
        place = Place(os.path.join(program.folder, _COMMAND), 1)
        statement = Import(program.module, ("__main__",), place, CERTAIN, 0, (0, 0))
        return self.local_imports.files_of(place.file, statement) or []

    def _add_started_script(self, path: str, is_imported: bool) -> None:
        text = kinds.read(path)
        if not self._add_entry(code.read_with(self.cache, text, path, self.table, is_imported)):
            return
        self.first_paths[os.path.realpath(path)] = path
        if "/// script" in text and kinds.kind_of(path) == kinds.SCRIPT:
            self.project.nearby_files.append(self._requirements_file(path, is_main=True))

    def _add_entry(self, script: Script) -> bool:
        if script.syntax_errors:
            return False
        self.project.scripts[script.path] = script
        self.project.entries[script.path] = True
        return True

    def _mark_entry(self, path: str, is_named: bool) -> None:
        first_path = self.first_paths[os.path.realpath(path)]
        if first_path in self.project.scripts:
            self.project.entries[first_path] = is_named or self.project.entries.get(first_path, False)

    def _add_folder(self, root: str) -> None:
        paths = list(files.walk(root, self.project.modules, self.project.unreadable))  # a limit fails first
        for path in paths:
            self._try_to_add(path, is_main=os.path.relpath(path, root).lower() in _MAIN_FILES)
            self._mark_entry(path, is_named=False)
        self._unmark_alternatives()
        for name in kinds.LOCKS if self.wishes.expects_install else ():
            if os.path.isfile(os.path.join(root, name)):
                self._try_to_add(os.path.normpath(os.path.join(root, name)), is_main=False)

    def _unmark_alternatives(self) -> None:
        """Of several trainer configs in a folder, any one may be meant for another machine."""
        entries = self.project.entries
        configs = [path for path, script in self.project.scripts.items() if script.is_config]
        if len(configs) > 1:
            for path in configs:
                if not entries.get(path):
                    entries.pop(path, None)

    def _add_space_app(self) -> None:
        """A Space imports its SDK, and starts its `app_file`."""
        settings = self.project.space.settings if self.project.space else {}
        if "sdk" not in settings or settings["sdk"].value in space.NOT_PACKAGES:
            return
        sdk, place = settings["sdk"]
        sdk_import = Import(sdk, (), place, CERTAIN, 0, (0, 0))
        self._add_entry(Script(place.file, imports=[sdk_import]))
        name = settings["app_file"].value if "app_file" in settings else _USUAL_APP
        path = os.path.normpath(os.path.join(os.path.dirname(place.file), name))
        if os.path.isfile(path):
            self._try_to_add(path, is_main=False)
            self._mark_entry(path, is_named=True)

    def _add_nearby_files(self) -> None:
        """Read the usual requirements at the project's top. One that cannot be read is left out."""
        for name in _NEARBY_FILES:
            path = os.path.normpath(os.path.join(self.project.root, name))
            if os.path.isfile(path) and os.path.realpath(path) not in self.first_paths:
                with suppress(BadInput):
                    self.project.nearby_files.append(self._requirements_file(path, is_main=True))

    def _follow_imports(self) -> None:
        """Read the local modules that the scripts import or may start, and theirs in turn."""
        scripts = self.project.scripts
        queue = [path for path in scripts if path not in self.followed]
        for path in queue:
            self.followed.add(path)
            for statement in scripts[path].imports:
                targets = self.local_imports.files_of(path, statement)
                if targets is None:
                    continue
                queue += self._add_new_scripts(targets, is_imported=True)
                first_paths = [self.first_paths[os.path.realpath(target)] for target in targets]
                self.project.local[path, statement] = tuple(each for each in first_paths if each in scripts)
            named = [os.path.join(os.path.dirname(path), name) for name in scripts[path].may_start]
            started = [os.path.normpath(each) for each in named if os.path.isfile(each)]
            queue += self._add_new_scripts(started, is_imported=False)

    def _add_new_scripts(self, paths: list[str], is_imported: bool) -> list[str]:
        return [path for path in paths if self._try_to_add(path, is_main=False, is_imported=is_imported)]

    def _try_to_add(self, path: str, is_main: bool, is_imported: bool = False) -> bool:
        try:
            return self._add(path, is_main, is_imported)
        except BadInput as error:
            self.project.unreadable.append(Unreadable(path, error.message, error.advice, is_main))
            return False

    def _add(self, path: str, is_main: bool, is_imported: bool = False) -> bool:
        """Read one file. Return False if it was read before."""
        real_path = os.path.realpath(path)
        if real_path in self.first_paths:
            return False
        self.first_paths[real_path] = path

        project = self.project
        kind = kinds.kind_of(path)
        if kind == kinds.PIP:  # it may be a pipe, which can be read only once
            project.requirements_files.append(self._requirements_file(path, is_main))
            return True
        if kind in (kinds.CONDA, kinds.YAML):
            self._add_yaml(path, is_named=is_main)
            return True
        text = kinds.read(path)
        if kind != kinds.SCRIPT or "/// script" in text:
            project.requirements_files.append(self._requirements_file(path, is_main))
        if kind in (kinds.SCRIPT, kinds.NOTEBOOK):
            project.scripts[path] = code.read_with(self.cache, text, path, self.table, is_imported)
        elif kind == kinds.README and is_main and project.space is None:
            project.space = space.parse(text, path)
        elif kind in (kinds.SHELL, kinds.DOCKERFILE):
            project.copies_out |= self.table.results.copies_out(text)
        return True

    def _add_yaml(self, path: str, is_named: bool) -> None:
        """The content tells what it is. In a folder, one that is of no use here is passed over."""
        if not is_named and not _may_be_of_use(path):
            return
        from pinsmith.requirements import conda, yaml_file  # here, since PyYAML is slow to load

        root = yaml_file.parse(kinds.read(path), path)
        config = code.read_config(root, is_named)
        if config:
            self.project.scripts[path] = config
        elif conda.is_environment(root) or (is_named and kinds.kind_of(path) == kinds.CONDA):
            file = self._requirements_file(path, is_named)
            self.project.requirements_files.append(replace(file, kind=kinds.CONDA))
        elif is_named:
            hint = (
                "pinsmith reads conda's environment.yml, and the configs of axolotl, LLaMA-Factory and trl."
            )
            raise BadInput(f"{path} is neither a conda environment nor a trainer's config", hint)

    def _requirements_file(self, path: str, is_main: bool) -> RequirementsFile:
        kind, requirements = kinds.kind_of(path), RequirementSet()
        if is_main or kind in kinds.LOCKS:
            requirements = RequirementSet(extras=self.wishes.extras, groups=self.wishes.groups)
        is_constraints = kind == kinds.PIP and "constraint" in os.path.basename(path).lower()
        reader.read_file(path, requirements, constraints=is_constraints)
        return RequirementsFile(path, kind, requirements, is_main)


def _may_be_of_use(path: str) -> bool:
    try:
        return code.may_be_config(kinds.read(path))
    except BadInput:  # such as a large file of data
        return False


def _root(paths: Sequence[str], program: Program | None) -> str:
    """A folder that the user named is the project's top. For a file, it is sought from there up."""
    if paths and os.path.isdir(paths[0]):
        return os.path.normpath(paths[0])
    if program and not paths and not program.script:
        return root_of(program.folder)
    file = program.script if program and not paths else paths[0]
    return root_of(os.path.dirname(file) or ".")


def _absent_modules(project: Project, source: ModuleTree, knowledge: Knowledge) -> frozenset[str]:
    imported = {library for program in project.programs for library in program.libraries}
    for script in project.scripts.values():
        imported.update(statement.module for statement in script.imports)
    absolute = [module for module in imported if not module.startswith(".")]
    absent = {module for module in absolute if not source.provides(module)}
    loaded = {option.imports for option in knowledge.options.options if option.imports}
    return frozenset(absent | {module for module in loaded if not source.exists(module)})


def _real_paths(project: Project) -> dict[str, str]:
    """Where each string argument leads, if it is taken for a path."""
    real_paths = {}
    for call in project.calls:
        for value in (call.first, *call.keywords.values()):
            if not isinstance(value, str) or value in real_paths:
                continue
            if value.isprintable() and len(value) <= _MAX_PATH_LENGTH:
                real_paths[value] = os.path.realpath(os.path.expanduser(value))
    return real_paths


# The project's own files that an import statement runs


class LocalImports:
    """Resolves imports. It adds the name of each local module that it sees on the way to `modules`."""

    def __init__(self, modules: set[str]) -> None:
        self._modules = modules
        self._listing = cache(lambda folder: frozenset(names_in(folder)))
        self._search_path = cache(self._find_search_path)
        self._first_folder: str | None = None
        self._is_installed: Callable[[str], bool] = lambda _: False

    def start_in(self, folder: str, is_installed: Callable[[str], bool]) -> None:
        """Say which folder Python puts first on `sys.path`. Only a file there hides an installed module."""
        self._first_folder = folder
        self._is_installed = is_installed
        self._modules.update(entry.partition(".")[0] for entry in self._listing(folder) if _may_load(entry))

    def files_of(self, path: str, statement: Import) -> list[str] | None:
        """Return the files that an import in the script at `path` runs. None if it is not the project's."""
        folder = os.path.dirname(path) or "."
        name = statement.module.lstrip(".")
        level = len(statement.module) - len(name)
        parts = name.split(".") if name else []
        if level > 0:
            package = os.path.join(folder, "../" * (level - 1))
            return _module_files(package, parts, statement.names)

        top = parts[0]
        for root in self._roots(folder, top):
            if self._listing(root).isdisjoint([top, f"{top}.py"]):
                continue
            files = _module_files(root, parts, statement.names)
            if files:
                return files
            # A folder of data that is called `datasets` does not hide the library.
            if any(entry.endswith(".py") for entry in self._listing(os.path.join(root, top))):
                self._modules.add(top)
        return None

    def _roots(self, folder: str, top: str) -> list[str]:
        if self._first_folder is None:
            return self._search_path(folder)
        if top in sys.stdlib_module_names or self._is_installed(top):
            return [self._first_folder]
        return [self._first_folder, *self._search_path(folder)]

    def _find_search_path(self, folder: str) -> list[str]:
        """Where a script's imports may come from: beside it, or the top of its package or its project."""
        for entry in self._listing(folder):
            if entry.endswith(".py"):
                self._modules.add(entry.removesuffix(".py"))
        roots: list[str] = []
        for parent in _with_parents(folder):
            if not roots and "__init__.py" not in self._listing(parent):
                roots.append(parent)
            if self._listing(parent).intersection(_PROJECT_ROOT_MARKS):
                roots += [parent, os.path.join(parent, "src")]
                break
        return list(dict.fromkeys([*roots, "."]))


def root_of(folder: str) -> str:
    """Return the top of the project that a folder is in: the nearest with requirements or a repository."""
    for parent in _with_parents(folder):
        if any(os.path.exists(os.path.join(parent, mark)) for mark in _PROJECT_ROOT_MARKS):
            return parent
    return folder


def _may_load(entry: str) -> bool:
    """A folder may be a namespace package."""
    return "." not in entry or entry.endswith((".py", ".pyc", ".so", ".pyd"))


def _module_files(root: str, parts: list[str], names: tuple[str, ...]) -> list[str]:
    """`from a.b import c` runs `a`, `a.b` and, if that is a module, `a.b.c`."""
    stems = [os.path.join(root, *parts[: length + 1]) for length in range(len(parts))]
    stems += [os.path.join(root, *parts, name) for name in names]
    files = []
    for stem in stems:
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if os.path.isfile(file):
                files.append(os.path.normpath(file))
    return files


def _with_parents(folder: str) -> Iterator[str]:
    for _ in os.path.abspath(folder).split(os.sep):
        yield folder
        folder = os.path.normpath(os.path.join(folder, ".."))
