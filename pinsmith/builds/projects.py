"""A folder that uv or Poetry manages: `uv sync`, `uv run` and `poetry install`.

1. Choose the extras and the groups as the tool does.
2. The project's own lines are the install, and a lock says which releases they get.
3. A lock that no longer fits those lines stops `uv sync --locked` and Poetry. `uv sync --frozen` installs it
   as it is, and plain `uv sync` renews it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from pinsmith.base import confinement, versions
from pinsmith.base.text import is_true, normalise
from pinsmith.builds import arguments as options
from pinsmith.builds import faults, installers
from pinsmith.builds.arguments import POSITIONAL, Argument
from pinsmith.builds.files import FileState
from pinsmith.builds.installers import Execution
from pinsmith.builds.installs import Collector
from pinsmith.builds.model import PYTHON_TOOLS, Install, Line, Unknown
from pinsmith.builds.uv_command import UvRun, workspace_members
from pinsmith.knowledge import toml
from pinsmith.requirements import kinds, locks, reader
from pinsmith.requirements.model import EXTRA, GROUP, RequirementSet
from pinsmith.requirements.shell import Word
from pinsmith.requirements.shell_words import UNKNOWN

_CHANGES_NOTHING = ("cache", "tool", "self", "version", "check", "show", "tree", "env", "build", "export", "")
_UNREAD_UV_SETTINGS = {"no-build-isolation-package", "extra-build-dependencies", "dependency-metadata"}


@dataclass(frozen=True)
class _Choice:
    """What a command takes of a project."""

    extras: tuple[str, ...]
    groups: tuple[str, ...]
    has_main: bool = True


def run(call: Execution) -> bool:
    """Record what a command of uv or Poetry does. Return False if that is not known."""
    if call.name not in ("uv", "poetry"):
        return False
    verb, *operands = options.values_of(call.arguments, POSITIONAL) or [""]
    machine = call.machine
    if verb == "sync" or (call.name, verb) == ("poetry", "install"):
        _sync(call, call.arguments, is_poetry=call.name == "poetry")
    elif verb == "config" and operands:
        machine.poetry_settings[operands[0]] = "".join(operands[1:2])
        machine.has_unknown_settings |= not operands[0].startswith(("virtualenvs", "installer"))
    elif verb == "lock":
        machine.files.change(f"{call.name}.lock")
    elif verb == "python":
        machine.uv_python = operands[-1] if len(operands) > 1 else UNKNOWN
        machine.lacks -= PYTHON_TOOLS
        if operands[:1] == ["pin"]:
            machine.files.write(".python-version", [(operands[-1], call.place)])
    elif verb in _CHANGES_NOTHING:
        installers.write_outputs(call)
    else:
        return False
    return True


def before_uv_run(uv_run: UvRun, call: Execution) -> None:
    """`uv run` syncs the project first, and may add packages of its own."""
    files = call.machine.files
    has_project = files.look("pyproject.toml").state in (FileState.KNOWN, FileState.CHANGED)
    is_left_alone = uv_run.has("--no-sync", "--no-project") or is_true(call.variables.get("UV_NO_SYNC"))
    if has_project and not is_left_alone:
        texts = [text for text in uv_run.with_program()[2:] if not text.startswith("--directory")]
        _sync(call, options.in_words(Word(text, call.place) for text in texts), is_poetry=False)

    script = files.look(call.launch.script)
    has_own_list = script.is_readable and "# /// script" in script.text()
    if has_own_list or uv_run.has("-w", "--with", "--with-editable", "--with-requirements", "--isolated"):
        unknown = Unknown(call.place, "what uv installs for this run alone")
        call.machine.add_unknown(unknown, [call.environment("python")])


def _sync(call: Execution, arguments: list[Argument], is_poetry: bool) -> None:
    given = options.by_option(arguments)
    path = _go_to_project(call, given.get("project") or given.get("directory", "."))
    if not path:
        return
    tool = toml.root(kinds.read(path), path).table("tool")
    project = RequirementSet()  # its main lines, and the names of its extras and groups
    reader.read_file(path, project)
    if is_poetry:
        choice, lock = _poetrys_choice(arguments, tool, project), kinds.POETRY_LOCK
        prefix = _poetrys_environment(call, project)
    else:
        arguments = [*options.of_uv(call.machine.files, call.variables, call.place, is_pip=False), *arguments]
        choice, lock = _uvs_choice(arguments, tool, project), kinds.UV_LOCK
        prefix = _uvs_environment(call, options.by_option(arguments), project)

    collector = Collector(call.machine, prefix, call.place, call.variables, is_uv=True)
    collector.add_arguments([each for each in arguments if each.option != POSITIONAL])
    for each in _projects_to_install(path, tool, given):
        collector.add_project_file(each, choice.extras, choice.groups)
    if not choice.has_main:
        main = {each.place for each in project.required}
        collector.lines = [line for line in collector.lines if line.place not in main]
    if tool.table("uv").data.keys() & _UNREAD_UV_SETTINGS:
        collector.skip(call.place, "some of uv's settings for this project", frozenset())
    _apply_lock(collector, lock, choice, project)
    _finish(collector, call, arguments)


def _projects_to_install(root: str, tool: toml.Table, given: dict[str, str]) -> list[str]:
    """Return the pyproject.toml of each. A workspace with no project at its top takes all its members."""
    folders = workspace_members(Path(root).parent, tool.table("uv").table("workspace").data)
    members = list(filter(confinement.allows, (str(folder / "pyproject.toml") for folder in folders)))
    named = [path for path in members if _name_of(path) == normalise(given.get("package", "?"))]
    if named:
        return named
    if "all-packages" in given or not _name_of(root):
        return [root, *members]
    return [root]


def _name_of(pyproject: str) -> str:
    root = toml.root(kinds.read(pyproject), pyproject)
    return normalise(root.table("project").text("name"))


def _go_to_project(call: Execution, folder: str) -> str:
    """Return its pyproject.toml on this machine, or an empty text."""
    machine = call.machine
    machine.files.folder = machine.files.absolute(folder)
    file = machine.files.look_for_input("pyproject.toml")
    if file.state is FileState.MISSING:
        what, fix = "there is no pyproject.toml when this is installed", "COPY it first"
        machine.outcomes.append(faults.error(faults.MISSING_FILE, "pyproject.toml", call.place, what, fix))
    if not file.here:
        machine.lose_track(call.place, "the install of a project that cannot be read", is_install=True)
    return file.here


def _finish(collector: Collector, call: Execution, arguments: list[Argument]) -> None:
    machine, earlier = call.machine, call.machine.environments[collector.prefix].installs
    is_repeat = bool(earlier) and set(collector.lines) <= set(earlier[-1].lines) and not collector.findings
    if not is_repeat:  # as for each `uv run`
        collector.finish(call.command.may_fail, call.command.conditional)
    left_out = options.values_of(arguments, "no-install-package")
    left_out += options.values_of(arguments, "exclude-dependencies")
    if left_out:
        machine.add_install(
            collector.prefix, Install(call.place, removes=frozenset(map(normalise, left_out)))
        )


def _offered(kind: str, project: RequirementSet) -> set[str]:
    return {name for each, name in project.offered if each == kind}


def _names(arguments: list[Argument], option: str) -> set[str]:
    """Poetry takes several in one value, as `--with a,b` or `--extras "a b"`."""
    return {
        normalise(name) for name in re.findall(r"[\w.-]+", " ".join(options.values_of(arguments, option)))
    }


def _extras(arguments: list[Argument], project: RequirementSet) -> tuple[str, ...]:
    has_all = "all-extras" in options.by_option(arguments)
    extras = _offered(EXTRA, project) if has_all else _names(arguments, "extra")
    return tuple(sorted(extras - _names(arguments, "no-extra")))


def _uvs_choice(arguments: list[Argument], tool: toml.Table, project: RequirementSet) -> _Choice:
    given = options.by_option(arguments)
    groups = _names(arguments, "default-groups") if "default-groups" in tool.table("uv").data else {"dev"}
    if "no-default-groups" in given:
        groups = set()
    elif "all-groups" in given or tool.table("uv").data.get("default-groups") == "all":
        groups = _offered(GROUP, project)
    only = _names(arguments, "only-group")
    if "only-dev" in given:
        only.add("dev")
    groups = (only or groups | _names(arguments, "group")) - _names(arguments, "no-group")
    if "no-dev" in given:
        groups.discard("dev")
    return _Choice(_extras(arguments, project), tuple(sorted(groups)), has_main=not only)


def _poetrys_choice(arguments: list[Argument], tool: toml.Table, project: RequirementSet) -> _Choice:
    tables = tool.table("poetry").table("group").tables()
    optional = {normalise(name) for name, group in tables if group.flag("optional")}
    groups = (_offered(GROUP, project) - optional) | _names(arguments, "with") | {"main"}
    groups = (_names(arguments, "only") or groups) - _names(arguments, "without")
    if "no-dev" in options.by_option(arguments):
        groups.discard("dev")
    if "only-root" in options.by_option(arguments):
        groups = set()
    return _Choice(_extras(arguments, project), tuple(sorted(groups)), has_main="main" in groups)


def _uvs_environment(call: Execution, given: dict[str, str], project: RequirementSet) -> str:
    if "active" in given and call.variables.get("VIRTUAL_ENV"):
        return call.machine.environment_at(call.variables["VIRTUAL_ENV"])
    return _own_environment(call, project, given.get("python", ""), has_pip=False)


def _poetrys_environment(call: Execution, project: RequirementSet) -> str:
    if call.variables.get("VIRTUAL_ENV"):
        return call.machine.environment_at(call.variables["VIRTUAL_ENV"])
    creates = _poetry_setting(call, "virtualenvs.create").lower() in ("", "true", "1")
    if creates and is_true(_poetry_setting(call, "virtualenvs.in-project")):
        return _own_environment(call, project, "", has_pip=True)
    return call.environment("python")  # or one of its own, which `poetry run` finds, with the same packages


def _own_environment(call: Execution, project: RequirementSet, python: str, has_pip: bool) -> str:
    """Return the project's .venv. The tool makes it if it is not there."""
    machine, prefix = call.machine, call.project_environment()
    if prefix not in machine.environments:
        base = machine.base_of(machine.environment_of("python", call.variables))
        wanted = [each for each, _ in project.pythons]
        pythons = installers.pythons_for_uv(call, python, base, wanted)
        machine.environments[prefix] = installers.new_venv(base, pythons, has_pip)
    return prefix


def _poetry_setting(call: Execution, name: str) -> str:
    variable = "POETRY_" + re.sub(r"\W", "_", name).upper()
    return call.variables.get(variable) or call.machine.poetry_settings.get(name, "")


def _apply_lock(collector: Collector, name: str, choice: _Choice, project: RequirementSet) -> None:
    given = options.by_option(collector.arguments)
    file = collector.files.look_for_input(name)
    if name == kinds.POETRY_LOCK or file.here:
        collector.take_best_of_all_indexes()
    if file.state is FileState.CHANGED:
        collector.skip(collector.place, f"{name}, which the build makes or changes")
    elif file.state is FileState.MISSING and given.keys() & {"locked", "frozen"}:
        what, fix = f"there is no {name} when this is installed", f"run `uv lock`, and COPY {name} first"
        collector.findings.append(faults.error(faults.MISSING_FILE, name, collector.place, what, fix))
    if not file.here:
        return

    lock = RequirementSet(extras=choice.extras, groups=choice.groups)
    reader.read_file(file.here, lock)
    pins = [Line(each.text, each.origin) for each in lock.required]
    collector.preferred += pins
    collector.add_indexes_of(lock, collector.place)
    collector.machine.read.add(file.here)
    stale = _first_stale(collector, file.here, project)
    if stale is None:
        _add_what_urls_need(collector, pins)
    elif "frozen" in given:
        collector.lines = pins
        collector.paths.insert(0, file.here)
        collector.arguments.append(Argument("no-deps", Word("", collector.place)))
    elif name == kinds.POETRY_LOCK or "locked" in given:
        what = f"{name} is older than what pyproject.toml says of {stale.name}"
        fix = f"run `{name.removesuffix('.lock')} lock`"
        collector.findings.append(faults.error(faults.STALE_LOCK, stale.name, stale.place, what, fix))


def _add_what_urls_need(collector: Collector, pins: list[Line]) -> None:
    """Only the lock knows what a package from a URL needs."""
    if not any(line.parsed.url for line in collector.lines):
        return
    named = {line.name for line in collector.lines}
    for pin in pins:
        if pin.name not in named and not pin.parsed.url:
            collector.lines.append(replace(pin, text=pin.with_range("")))


def _first_stale(collector: Collector, path: str, project: RequirementSet) -> Line | None:
    """Return a line of the project that the lock was surely not made from."""
    text = kinds.read(path)
    locked, made_from = locks.versions_in(text, path), locks.made_from(text, path)
    unsure = {line.name for line in collector.overrides}
    for unknown in collector.unknowns:
        unsure |= unknown.replaces
    main = {each.text for each in project.required}

    for line in collector.lines:
        wanted = line.parsed
        if wanted.url or wanted.marker or line.name in unsure:
            continue
        if not any(not each or versions.within(each, wanted.specifier) for each in locked[line.name]):
            return line
        if made_from and line.text in main and wanted.specifier not in made_from[line.name]:
            return line
    return None
