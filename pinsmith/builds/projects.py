"""A folder that uv or Poetry manages: `uv sync`, `uv run` and `poetry install`.

1. Choose the extras and the groups as the tool does.
2. The project's own lines are the install, and a lock says which releases they get.
3. A lock that no longer fits those lines stops `uv sync --locked` and Poetry. `uv sync --frozen` installs it
   as it is, and plain `uv sync` renews it.
"""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.text import is_true, normalise
from pinsmith.builds import arguments as options
from pinsmith.builds import faults, installers
from pinsmith.builds.arguments import POSITIONAL, Argument
from pinsmith.builds.files import State
from pinsmith.builds.installers import Invocation
from pinsmith.builds.installs import Collector
from pinsmith.builds.model import PYTHON_TOOLS, Install, Line, Unknown
from pinsmith.knowledge import toml
from pinsmith.requirements import kinds, locks, reader
from pinsmith.requirements.model import ALL, EXTRA, GROUP, RequirementSet
from pinsmith.requirements.shell import Word

UV_LOCK = kinds.UV_LOCK
_CHANGES_NOTHING = ("cache", "tool", "self", "version", "check", "show", "tree", "env", "build", "export", "")
_UNREAD_UV_SETTINGS = ("no-build-isolation-package", "extra-build-dependencies", "dependency-metadata")


@dataclass(frozen=True)
class _Choice:
    """What a command takes of a project."""

    extras: tuple[str, ...]
    groups: tuple[str, ...]
    has_main: bool = True


def run(call: Invocation) -> bool:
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
        machine.has_uv_python = True
        machine.lacks -= PYTHON_TOOLS
        if operands[:1] == ["pin"]:
            machine.files.write(".python-version", [(operands[-1], call.place)])
    elif verb in _CHANGES_NOTHING:
        machine.files.may_add(machine.files.folder)
        for path in re.findall(r" (?:-o |--output(?:-file)?[ =])(\S+)", call.command.text):
            machine.files.change(path)
    else:
        return False
    return True


def before_uv_run(call: Invocation) -> None:
    """`uv run` syncs the project first, and may add packages of its own."""
    uv_run, machine = call.launch.uv_run, call.machine
    assert uv_run is not None
    words = []
    for name, value in uv_run.options:
        words.append(Word(name if value is None else f"{name}={value}", call.place))
    is_left_alone = uv_run.has("--no-sync", "--no-project") or is_true(call.variables.get("UV_NO_SYNC"))
    if not is_left_alone and machine.files.look("pyproject.toml").state in (State.KNOWN, State.CHANGED):
        arguments = [each for each in options.in_words(words) if each.option != "directory"]
        _sync(call, arguments, is_poetry=False)
    script = machine.files.look(call.launch.script or "/")
    has_own_list = script.is_readable and "# /// script" in script.text()
    if has_own_list or any(name.startswith(("--with", "-w", "--isolated")) for name, _ in uv_run.options):
        what = "what uv installs for this run alone"
        machine.add_unknown(Unknown(call.place, what), [call.environment("python")])


def _sync(call: Invocation, arguments: list[Argument], is_poetry: bool) -> None:
    machine, files = call.machine, call.machine.files
    given = options.by_option(arguments)
    files.folder = files.absolute(given.get("project") or given.get("directory") or ".")
    pyproject = files.look_for_input("pyproject.toml")
    if pyproject.state is State.MISSING:
        what, fix = "there is no pyproject.toml when this is installed", "COPY it first"
        machine.outcomes.append(faults.error(faults.MISSING_FILE, "pyproject.toml", call.place, what, fix))
    if not pyproject.here:
        machine.lose_track(call.place, "the install of a project that cannot be read", is_install=True)
        return
    if not is_poetry:
        arguments = [*options.of_uv(files, call.variables, call.place, is_pip=False), *arguments]

    root = toml.Table(toml.parse(kinds.read(pyproject.here), pyproject.here), pyproject.here)
    everything = RequirementSet()
    reader.read_file(pyproject.here, everything)
    choose = _poetrys_choice if is_poetry else _uvs_choice
    choice = choose(arguments, root.table("tool"), everything)
    prefix = _environment(call, given, everything, is_poetry)

    collector = Collector(machine, prefix, call.place, call.variables, is_uv=True)
    collector.add_arguments([each for each in arguments if each.option != POSITIONAL])
    collector.add_project_file(pyproject.here, choice.extras, choice.groups)
    if not choice.has_main:
        main = {everything.places.get(each) for each in everything.required}
        collector.lines = [line for line in collector.lines if line.place not in main]
    is_for_members = given.get("package") or "all-packages" in given
    if is_for_members or not root.table("tool").table("uv").data.keys().isdisjoint(_UNREAD_UV_SETTINGS):
        collector.skip(call.place, "some of uv's settings for this project", frozenset())
    _apply_lock(collector, kinds.POETRY_LOCK if is_poetry else UV_LOCK, choice, everything)
    _finish(collector, call, arguments)


def _finish(collector: Collector, call: Invocation, arguments: list[Argument]) -> None:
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


def _environment(call: Invocation, given: dict[str, str], project: RequirementSet, is_poetry: bool) -> str:
    """Return the environment that the project goes into. The tool makes it if it is not there."""
    machine, variables = call.machine, call.variables
    active = machine.environment_of("python", variables)
    if variables.get("VIRTUAL_ENV") and (is_poetry or "active" in given):
        return machine.environment_at(variables["VIRTUAL_ENV"])
    creates = _poetry_setting(call, "virtualenvs.create").lower() in ("", "true")
    if is_poetry and not (creates and is_true(_poetry_setting(call, "virtualenvs.in-project"))):
        return active  # or one of its own, which `poetry run` finds, with the same packages

    prefix = call.project_environment()
    if prefix not in machine.environments:
        base = machine.base_of(active)
        stated = re.search(r"3\.\d+", given.get("python") or variables.get("UV_PYTHON", ""))
        pythons = installers.pythons_for_uv(call, base, [wanted for wanted, _ in project.pythons])
        machine.environments[prefix] = installers.new_venv(
            base, (stated[0],) if stated else pythons, is_poetry
        )
    return prefix


def _poetry_setting(call: Invocation, name: str) -> str:
    variable = "POETRY_" + re.sub(r"\W", "_", name).upper()
    return call.variables.get(variable) or call.machine.poetry_settings.get(name, "")


def _apply_lock(collector: Collector, name: str, choice: _Choice, project: RequirementSet) -> None:
    given = options.by_option(collector.arguments)
    file = collector.files.look_for_input(name)
    if name == kinds.POETRY_LOCK or file.here:
        collector.take_best_of_all_indexes()
    if file.state is State.CHANGED:
        collector.skip(collector.place, f"{name}, which the build makes or changes")
    elif file.state is State.MISSING and given.keys() & {"locked", "frozen"}:
        what, fix = f"there is no {name} when this is installed", f"run `uv lock`, and COPY {name} first"
        collector.findings.append(faults.error(faults.MISSING_FILE, name, collector.place, what, fix))
    if not file.here:
        return

    lock = RequirementSet(extras=choice.extras, groups=choice.groups)
    reader.read_file(file.here, lock)
    pins = [Line(each.text, lock.places[each]) for each in lock.required]
    collector.preferred += pins
    collector.add_indexes_of(lock, collector.place)
    collector.machine.read.add(file.here)
    stale = _first_stale(collector, file.here, project)
    if stale and "frozen" in given:
        collector.lines = pins
        collector.paths.insert(0, file.here)
        collector.arguments.append(Argument("no-deps", Word("", collector.place)))
    elif stale and (name == kinds.POETRY_LOCK or "locked" in given):
        what = f"{name} is older than what pyproject.toml says of {stale.name}"
        fix = f"run `{posixpath.splitext(name)[0]} lock`"
        collector.findings.append(faults.error(faults.STALE_LOCK, stale.name, stale.place, what, fix))
    elif any(line.parsed.url for line in collector.lines):  # only the lock knows what such a package needs
        named = {line.name for line in collector.lines}
        more = [pin for pin in pins if pin.name not in named and not pin.parsed.url]
        collector.lines += [replace(pin, text=pin.with_range("")) for pin in more]


def _first_stale(collector: Collector, path: str, project: RequirementSet) -> Line | None:
    """Return a line of the project that the lock was surely not made from."""
    everything = RequirementSet(extras=(ALL,), groups=(ALL,))
    reader.read_file(path, everything)
    locked: dict[str, list[str]] = {}
    for pin in everything.required:
        version = everything.locked_versions.get(pin, str(pin.parsed.specifier).removeprefix("=="))
        locked.setdefault(pin.name, []).append(version)
    made_from = locks.made_from(kinds.read(path), path)
    unsure = {line.name for line in collector.overrides}
    for unknown in collector.unknowns:
        unsure |= unknown.replaces
    main = {each.text for each in project.required}

    for line in collector.lines:
        wanted = line.parsed
        if wanted.url or wanted.marker or line.name in unsure:
            continue
        if not any(versions.within(version, wanted.specifier) for version in locked.get(line.name, ())):
            return line
        if line.text in main and wanted.specifier not in made_from.get(line.name, [wanted.specifier]):
            return line
    return None
