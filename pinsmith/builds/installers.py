"""Commands that install something or make an environment: pip, `uv pip`, venv, apt and conda."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.place import Place
from pinsmith.builds import arguments as options
from pinsmith.builds import faults, tables
from pinsmith.builds.arguments import POSITIONAL, UNKNOWN_SETTINGS, Argument
from pinsmith.builds.files import is_within
from pinsmith.builds.installs import Collector
from pinsmith.builds.launch import Launch
from pinsmith.builds.machine import SYSTEM, Environment, Machine
from pinsmith.builds.model import ANY_PACKAGE, PYTHON_TOOLS, Base, Install, Unknown
from pinsmith.image.snapshot import Package
from pinsmith.requirements import kinds
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.shell import ShellCommand, Variables, Word
from pinsmith.requirements.shell_words import UNKNOWN

_PIP = re.compile(r"pip[\d.]*(\.exe)?")
_PYTHON_VERSION = re.compile(r"(?:python=*)?(3\.\d+)(?:\.\d+|-\w+)?")
_CONDA_WITH_VALUE = {
    **dict.fromkeys(["-n", "--name", "-p", "--prefix"], "name"),
    **dict.fromkeys(["-f", "--file"], "file"),
    **dict.fromkeys(["-c", "--channel", "-r", "--root-prefix", "--clone", "--solver"], "other"),
}


@dataclass
class Execution:
    """A command behind its launchers, on a machine."""

    machine: Machine
    command: ShellCommand
    launch: Launch
    variables: Variables

    @property
    def name(self) -> str:
        """The program, the module or the script, without its folder."""
        return posixpath.basename(self.command.program)

    @property
    def place(self) -> Place:
        """Where the command is."""
        return self.command.place

    @property
    def arguments(self) -> list[Argument]:
        """Its arguments, read as those of pip or uv."""
        return options.in_words(self.command.words[1:])

    def project_environment(self) -> str:
        """Return where uv keeps the environment of the project in the working folder."""
        prefix = self.machine.files.absolute(self.variables.get("UV_PROJECT_ENVIRONMENT") or ".venv")
        return SYSTEM if prefix in self.machine.base_of(SYSTEM).prefixes else prefix

    def environment(self, program: str) -> str:
        """Return the prefix of the environment that a program belongs to, when this command runs it."""
        machine, launch = self.machine, self.launch
        if launch.manager == "conda":
            return conda_environment(machine, launch.environment)
        if launch.manager and self.project_environment() in machine.environments:
            prefix = self.project_environment()
            if machine.environments[prefix].has_pip or not program.startswith("pip"):
                return prefix
        return machine.environment_of(program, self.variables)

    def require_program(self, program: str, module: str = "") -> None:
        """Report a `python`, a `pip`, or a module such as venv, that the image surely lacks."""
        machine, prefix = self.machine, self.environment(program)
        environment = machine.environments[prefix]
        if self.command.conditional or self.command.may_fail or self.launch.manager:
            return
        if "/" in prefix:
            if module == "pip" and not (environment.has_pip or environment.unknowns):
                what, fix = f"uv made {prefix} without pip", "use `uv pip install`, or `uv venv --seed`"
                machine.outcomes.append(faults.error(faults.MISSING_TOOL, "pip", self.place, what, fix))
            return
        for tool in (program, module):
            if tool in machine.lacks:
                what, fix = f"the image has no {tables.tool_title(tool)}", tables.tool_fix(tool)
                why = "The command fails."
                machine.outcomes.append(faults.error(faults.MISSING_TOOL, tool, self.place, what, fix, why))
                machine.lacks -= PYTHON_TOOLS  # it is reported once


def run(call: Execution) -> bool:
    """Record what the command does. Return False if it is none of these."""
    name, operands = call.name, options.values_of(call.arguments, POSITIONAL)
    if _PIP.fullmatch(name):
        _run_pip(call, call.arguments, is_uv=False)
    elif name == "uv" and operands[:1] == ["pip"]:
        _run_pip(call, _take_operand(call.arguments)[1], is_uv=True)
    elif name in ("venv", "virtualenv"):
        _make_venv(call, operands)
    elif name == "uv" and operands[:1] == ["venv"]:
        _make_venv(call, operands[1:])
    elif name in tables.commands().system_installers:
        _install_system_packages(call.command.texts, call.place, call.machine)
    elif name == "setup.py" and operands[-1:] in (["install"], ["develop"]):
        _run_setup_py(call)
    elif name in ("ensurepip", "get-pip.py") or _reads_get_pip(call):
        _get_pip(call)
    elif name in tables.commands().add_packages:
        unknown = Unknown(call.place, f"what {name} downloads", frozenset())
        call.machine.add_unknown(unknown, [call.environment(call.launch.interpreter or name)])
    else:
        return False
    return True


def run_behind_unknown(call: Execution) -> bool:
    """Take `retry pip install trl` for an install that may run. Return False if there is none."""
    words = call.command.words
    for position, word in enumerate(words[:-1]):
        if _PIP.fullmatch(word.text) and words[position + 1].text == "install":
            command = replace(call.command, words=words[position:], conditional=True)
            inner = replace(call, command=command)
            _run_pip(inner, inner.arguments, is_uv=False)
            return True
    return False


# pip and `uv pip`


def _take_operand(arguments: list[Argument]) -> tuple[str, list[Argument]]:
    """Return the first plain argument, such as `install`, and all the others."""
    for position, (option, word) in enumerate(arguments):
        if option == POSITIONAL:
            return word.text, arguments[:position] + arguments[position + 1 :]
    return "", arguments


def _run_pip(call: Execution, arguments: list[Argument], is_uv: bool) -> None:
    verb, arguments = _take_operand(arguments)
    given = options.by_option(arguments)
    if not is_uv:
        call.require_program(call.launch.interpreter or call.command.program, "pip")
    if given.keys() & {"dry-run", "help"}:
        return
    if verb == "sync":
        arguments = [Argument(option or "requirement", word) for option, word in arguments]
        arguments.append(Argument("no-deps", Word("", call.place)))
    if verb in ("install", "sync"):
        _install(call, arguments, _target_of(call, given, is_uv), is_uv)
    elif verb == "uninstall":
        _uninstall(call, arguments, _target_of(call, given, is_uv))
    elif verb == "config":
        _configure(options.values_of(arguments, POSITIONAL), call)
    elif verb == "compile":
        write_outputs(call)
    elif verb in ("wheel", "download"):
        write_outputs(call)
        _build_wheels(call, arguments, _target_of(call, given, is_uv))


def write_outputs(call: Execution) -> None:
    """Record a command such as `uv export -o FILE`, which installs nothing."""
    call.machine.files.may_add("/")
    for path in re.findall(r" (?:-o |--output(?:-file)?[ =])(\S+)", call.command.text):
        call.machine.files.change(path)


def _target_of(call: Execution, given: dict[str, str], is_uv: bool) -> str:
    """Return the environment that pip or uv changes."""
    machine, variables = call.machine, call.variables
    python = given.get("python") or (variables.get("UV_PYTHON", "") if is_uv else "")
    if python and machine.files.absolute(python) in machine.environments:
        return machine.files.absolute(python)
    if "/" in python or python.startswith("python"):
        return call.environment(python)
    if not is_uv:
        return call.environment(call.launch.interpreter or call.command.program)
    if "system" in given or variables.get("UV_SYSTEM_PYTHON", "0").lower() not in ("0", "false", ""):
        stated = _PYTHON_VERSION.fullmatch(python)
        return machine.environment_of(f"python{stated[1]}" if stated else "python", {})
    if variables.get("VIRTUAL_ENV") and variables["VIRTUAL_ENV"] not in machine.base_of(SYSTEM).prefixes:
        return machine.environment_at(variables["VIRTUAL_ENV"])
    for prefix in machine.environments:  # a .venv in the working folder, or above it
        if prefix.endswith("/.venv") and is_within(machine.files.folder, posixpath.dirname(prefix)):
            return prefix
    return call.environment(call.launch.interpreter or "python")


def _install(call: Execution, arguments: list[Argument], prefix: str, is_uv: bool) -> None:
    machine, place = call.machine, call.place
    if is_uv:
        settings = options.of_uv(machine.files, call.variables, place, is_pip=True)
    else:
        settings = _pip_settings(call, prefix)
    collector = Collector(machine, prefix, place, call.variables, is_uv)
    collector.add_arguments([*settings, *arguments])
    _check_allowed(call, collector)
    collector.finish(call.command.may_fail, call.command.conditional)
    if any(line.name == "pip" for line in collector.lines) and "/" not in prefix:
        machine.links |= dict.fromkeys(["pip", "pip3"], prefix)  # its script comes first on PATH


def _build_wheels(call: Execution, arguments: list[Argument], prefix: str) -> None:
    collector = Collector(call.machine, prefix, call.place, call.variables)
    collector.add_arguments([*_pip_settings(call, prefix), *arguments])
    if call.command.conditional or call.command.may_fail:
        collector.findings.clear()
        collector.skip(call.place, "wheels that may not be built")
    collector.finish_as_wheels()


def _run_setup_py(call: Execution) -> None:
    folder = posixpath.dirname(call.command.program) or "."
    words = [Word(text, call.place) for text in ("--no-build-isolation", "--editable", folder)]
    _install(call, options.in_words(words), call.environment(call.launch.interpreter), is_uv=False)


def _pip_settings(call: Execution, prefix: str) -> list[Argument]:
    return options.of_pip(call.machine.files, call.variables, call.machine.pip_settings, prefix, call.place)


def _check_allowed(call: Execution, collector: Collector) -> None:
    """Both tools refuse some installs outside a virtual environment."""
    base, given = call.machine.base_of(collector.prefix), options.by_option(collector.arguments)
    if "/" in collector.prefix or given.keys() & {"target", "prefix", "root", UNKNOWN_SETTINGS}:
        return
    is_directed = {*given, *call.variables} & {"system", "python", "VIRTUAL_ENV", "CONDA_PREFIX"}
    is_exact = base.is_image and base.is_complete and not call.machine.has_lost_track
    if collector.is_uv and is_exact and not (is_directed or call.launch.interpreter):
        what, fix = "uv finds no virtual environment to install into", "add --system"
    elif base.is_managed and "break-system-packages" not in given:
        what = f"the Python of {base.title} is EXTERNALLY-MANAGED"
        fix = "add --break-system-packages, or install into a virtual environment"
    else:
        return
    collector.findings.append(faults.error(faults.REFUSED_INSTALL, "python", call.place, what, fix))


def _uninstall(call: Execution, arguments: list[Argument], prefix: str) -> None:
    texts = options.values_of(arguments, POSITIONAL)
    names = frozenset(map(versions.name_in, texts))
    if UNKNOWN in "".join(texts) or "requirement" in options.by_option(arguments):
        call.machine.add_unknown(Unknown(call.place, "what is uninstalled", is_install=True), [prefix])
    elif call.command.conditional:
        call.machine.add_unknown(Unknown(call.place, "an uninstall under a condition", names), [prefix])
    else:
        call.machine.add_install(prefix, Install(call.place, removes=names))


def _configure(operands: list[str], call: Execution) -> None:
    """`pip config set global.index-url URL`, or `unset`."""
    if len(operands) < 2 or operands[0] not in ("set", "unset"):
        return
    value = UNKNOWN if call.command.conditional else "".join(operands[2:3])
    call.machine.pip_settings[operands[1].rpartition(".")[2].replace("_", "-")] = value


def _reads_get_pip(call: Execution) -> bool:
    return bool(call.launch.interpreter) and "get-pip" in call.command.piped_text


def _get_pip(call: Execution) -> None:
    machine, prefix = call.machine, call.environment(call.launch.interpreter)
    machine.environments[prefix] = replace(machine.environments[prefix], has_pip=True)
    machine.lacks -= {"pip"}
    if "/" not in prefix:
        machine.links |= dict.fromkeys(["pip", "pip3"], prefix)


# Virtual environments


def _make_venv(call: Execution, operands: list[str]) -> None:
    machine, given = call.machine, options.by_option(call.arguments)
    python = given.get("python") or call.launch.interpreter or "python3"
    if call.name == "venv" and "without-pip" not in given:
        call.require_program(python, "venv")
    parent = machine.environments[call.environment(python)]
    pythons = parent.base.pythons
    if call.name == "uv":
        named = given.get("python") or call.variables.get("UV_PYTHON", "")
        pythons = pythons_for_uv(call, named, parent.base, [])
    elif re.fullmatch(rf"3\.\d+|.*{UNKNOWN}.*", python):
        pythons = pythons_for_uv(call, python, parent.base, [])

    prefix = machine.files.absolute(operands[-1] if operands else ".venv")
    machine.environments[prefix] = new_venv(
        parent.base, pythons, has_pip=call.name != "uv" or "seed" in given
    )
    if "system-site-packages" in given:
        machine.environments[prefix] = replace(parent, base=replace(parent.base, pythons=pythons))
    if call.command.conditional or machine.files.find(prefix):
        machine.add_unknown(Unknown(call.place, "what is in the venv already", frozenset()), [prefix])


def new_venv(parent: Base, pythons: tuple[str, ...], has_pip: bool) -> Environment:
    """Return an empty virtual environment."""
    base = replace(parent, pythons=pythons, is_complete=True, is_managed=False, has_new_pip=False)
    if not has_pip:
        return Environment(replace(base, packages=(), may_hold=frozenset()), has_pip=False)
    may_hold = frozenset(["setuptools"])  # before Python 3.12
    return Environment(replace(base, packages=(Package("pip", ""),), may_hold=may_hold))


def pythons_for_uv(call: Execution, named: str, at_hand: Base, wanted: list[str]) -> tuple[str, ...]:
    """Return the Pythons that uv may choose. It fetches one if the image has none that fits."""
    pinned = call.machine.files.look(".python-version")
    if not named and pinned.is_readable:
        named = pinned.text()
    stated = re.search(r"3\.\d+", named or call.machine.uv_python)
    if stated:
        return (stated[0],)
    fitting = tables.pythons_within(wanted, at_hand.pythons)
    if fitting and at_hand.has_python and UNKNOWN not in named + call.machine.uv_python:
        return fitting
    return tables.likely_pythons(wanted)


# The system's packages


def _install_system_packages(texts: list[str], place: Place, machine: Machine) -> None:
    if {"install", "add", "build-dep", "groupinstall"}.isdisjoint(texts):
        return
    names = [text.partition("=")[0] for text in texts[1:] if not text.startswith("-")]
    if "build-dep" in texts or "groupinstall" in texts:
        names.append(UNKNOWN)
    if "--no-install-recommends" not in texts:
        names += tables.recommended_by(names)
    machine.add_system_packages(names)

    base, table = machine.base_of(SYSTEM), tables.commands()
    if base.packages:  # an image that has a Python of its own does not see the system's
        return
    if any(name.startswith("python") for name in names):
        machine.change_base(SYSTEM, replace(base, has_python=True))
    if any(name.startswith("python") and UNKNOWN in name for name in names):
        machine.change_base(SYSTEM, replace(base, pythons=tables.likely_pythons(), has_python=True))
    libraries = [name for name in names if UNKNOWN in name or re.fullmatch(table.python_libraries, name)]
    if libraries:
        what = f"the Python packages that {libraries[0].replace(UNKNOWN, '$...')} brings"
        systems = [prefix for prefix in machine.environments if "/" not in prefix]
        machine.add_unknown(Unknown(place, what, frozenset()), systems)


# conda


def conda_environment(machine: Machine, name: str) -> str:
    """Return the prefix of the environment that conda knows by this name or path."""
    if name in ("", "base"):
        return SYSTEM
    return machine.environment_at(machine.files.absolute(name) if "/" in name else f"/envs/{name}")


def run_conda(call: Execution) -> None:
    """Record `create`, `install`, `update` and `remove`. conda's own solver is not replayed."""
    given, operands = _conda_arguments(call.command.words[1:])
    if operands and operands[0].text == "env":
        del operands[0]
        given.setdefault("file", "environment.yml")
    verb = operands.pop(0).text if operands else ""
    if verb in ("remove", "uninstall") or (verb in ("update", "upgrade") and "--all" in call.command.texts):
        call.machine.add_unknown(Unknown(call.place, "what conda changes"), [call.environment("python")])
    elif verb in ("create", "install", "update"):
        _install_with_conda(call, given, operands, is_new=verb == "create")


def _install_with_conda(call: Execution, given: dict[str, str], specs: list[Word], is_new: bool) -> None:
    from pinsmith.requirements import conda  # here, since PyYAML is slow to load

    here = call.machine.files.look_for_input(given.get("file", UNKNOWN)).here
    is_yaml = kinds.kind_of(here) in (kinds.CONDA, kinds.YAML)
    name = given.get("name", "")
    if is_yaml and not name:
        name = conda.name_in(kinds.read(here), here)
    prefix = conda_environment(call.machine, name) if name else call.environment("python")

    collector = Collector(call.machine, prefix, call.place, call.variables)
    collector.add_arguments(_pip_settings(call, prefix))
    if is_yaml:
        collector.add_project_file(here)
    elif "file" in given:
        collector.skip(call.place, "what conda installs")
    asked = RequirementSet()
    conda.add_specs([(word.text, word.place) for word in specs], asked)
    collector.add_requirements(asked, call.place)
    _prepare_for_conda(collector, is_new and prefix != SYSTEM)
    collector.finish(call.command.may_fail, call.command.conditional)


def _conda_arguments(words: tuple[Word, ...]) -> tuple[dict[str, str], list[Word]]:
    given, operands = {}, []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.text.partition("=")
        if name in _CONDA_WITH_VALUE:
            given[_CONDA_WITH_VALUE[name]] = value if equals else next(remaining, word).text
        elif not name.startswith("-"):
            operands.append(word)
    return given, operands


def _prepare_for_conda(collector: Collector, is_new: bool) -> None:
    """conda brings packages, tools and compilers that no line names, and may change the Python."""
    machine, prefix = collector.machine, collector.prefix
    base = replace(machine.base_of(prefix), is_complete=False, may_hold=ANY_PACKAGE, is_managed=False)
    wanted = [each for each, _ in collector.pythons]
    fitting = tables.pythons_within(wanted, base.pythons)
    if is_new or not fitting:
        base = replace(base, title="the conda environment", packages=())
        fitting = tables.likely_pythons(wanted)
    machine.change_base(prefix, replace(base, pythons=fitting, has_python=True))
    machine.lacks = frozenset()
    if is_new:
        machine.assumed = prefix
