"""Commands besides `pip install` that install something or make an environment: apt, conda, uv, venv."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import replace

from pinsmith.builds import faults, installs, projects, tables
from pinsmith.builds.lines import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import EVERYTHING, Base
from pinsmith.requirements import pip_arguments
from pinsmith.requirements.pip_arguments import POSITIONAL
from pinsmith.requirements.shell import ShellCommand
from pinsmith.requirements.shell_words import UNKNOWN, Variables

_PYTHON_VERSION = re.compile(r"(?:python=*)?(3\.\d+)(?:\.\d+|-\w+)?")
_INTERPRETER_PARTS = re.compile(
    r"python[\d.]*(-(pip|dev|devel|venv|distutils|full|is-python3|setuptools|wheel))?"
)


def run(command: ShellCommand, machine: Machine, variables: Variables) -> bool:
    """Record what the command does. Return False if it is none of these."""
    table = tables.builds()
    name, *texts = [posixpath.basename(command.program), *(word.text for word in command.words[1:])]
    if name in table.texts("system_installers"):
        _system_packages(texts, machine)
    elif name in table.texts("condas"):
        _conda(command, texts, machine)
    elif name == "virtualenv" or "venv" in texts[:2] or texts[:2] == ["-m", "virtualenv"]:
        return _make_environment(command, machine)
    elif name in ("uv", "poetry") and texts[:1] in (["sync"], ["install"], ["run"]):
        _sync(command, machine, variables)
        return texts[0] != "run"
    elif "config" in texts[:3] and "set" in texts and name.startswith(("pip", "python")):
        key, value = texts[-2:]
        machine.pip_settings["PIP_" + key.rpartition(".")[2].upper().replace("-", "_")] = value
    else:
        return _other(name, texts, machine)
    return True


def environment_of_start(command: ShellCommand, machine: Machine, variables: Variables) -> str:
    """Return the prefix of the environment in which a command runs its script."""
    if posixpath.basename(command.program) in ("uv", "poetry"):
        prefix = _project_environment(machine, variables)
        if prefix in machine.environments:
            return prefix
    return machine.environment_of(command.program, variables)


def _other(name: str, texts: list[str], machine: Machine) -> bool:
    if name == "rm" and any("EXTERNALLY-MANAGED" in text for text in texts):
        machine.change_base(SYSTEM, replace(machine.environments[SYSTEM].base, is_managed=False))
        return True
    return (name, *texts[:1]) in (("poetry", "config"), ("uv", "cache"), ("uv", "python"))


def _python_in(texts: list[str]) -> str:
    matches = filter(None, (_PYTHON_VERSION.fullmatch(text) for text in texts if text.startswith("python")))
    return next((match[1] for match in matches), "")


def _system_packages(texts: list[str], machine: Machine) -> None:
    if "install" not in texts and "add" not in texts:
        return
    names = [text.partition("=")[0] for text in texts if not text.startswith("-")]
    if "--no-install-recommends" in texts:
        names = [name for name in names if name != "python3-pip"]  # it only recommends the compilers
    machine.add_system_packages(names)
    base = machine.environments[SYSTEM].base
    if not base.packages:  # an image that has a Python of its own does not see the system's
        machine.change_base(SYSTEM, _with_system_python(base, names))


def _with_system_python(base: Base, names: list[str]) -> Base:
    """A second Python may become the usual one, by a link. Nothing says for sure whether it does."""
    python = _python_in(names)
    if python and python not in base.pythons[:1]:
        base = replace(base, pythons=tuple(dict.fromkeys([python, *base.pythons[:1]])), is_managed=False)
    libraries = [name for name in names if name.startswith(("python", "py3-")) or UNKNOWN in name]
    if not all(map(_INTERPRETER_PARTS.fullmatch, libraries)):
        base = replace(base, is_complete=False, may_hold=frozenset([EVERYTHING]))
    if any(UNKNOWN in name for name in libraries):
        base = replace(base, pythons=tables.likely_pythons(), is_managed=False)
    return base


def _conda(command: ShellCommand, texts: list[str], machine: Machine) -> None:
    """conda's packages are not resolved. Its new environment is taken to be the one that is used."""
    if not {"create", "install", "update"} & set(texts[:2]):
        return
    place = command.words[0].place
    machine.lose_track(place, "what conda installs")
    base, python = machine.environments[SYSTEM].base, _python_in(texts)
    base = replace(base, is_complete=False, may_hold=frozenset([EVERYTHING]), is_managed=False)
    if "create" in texts[:2]:
        base = replace(base, packages=(), pythons=tables.likely_pythons())
    machine.change_base(SYSTEM, replace(base, pythons=(python,) if python else base.pythons))
    here = next(
        filter(None, (machine.files.find(text) for text in texts if text.endswith((".yml", ".yaml")))), ""
    )
    if here and not command.conditional:
        collector = Collector(machine.files)
        collector.add_project_file(here)
        pythons = tables.likely_pythons(wanted for wanted, _ in collector.pythons)
        machine.change_base(SYSTEM, replace(base, pythons=pythons))
        machine.add_install(SYSTEM, installs.of(collector, place), collector)


def _make_environment(command: ShellCommand, machine: Machine) -> bool:
    name = posixpath.basename(command.program)
    if not name.startswith(("python", "uv", "virtualenv")):
        return False
    start = next((n for n, word in enumerate(command.words) if word.text in ("venv", "virtualenv")), 0)
    arguments = list(pip_arguments.arguments_in(command.words[start + 1 :]))
    options = {option: word.text for option, word in arguments}
    stated = _PYTHON_VERSION.fullmatch(posixpath.basename(options.get("python", name)))
    path = options.get(POSITIONAL, ".venv")
    machine.add_environment(path, stated[1] if stated else "", "system-site-packages" in options)
    return True


def _project_environment(machine: Machine, variables: Variables) -> str:
    return machine.files.absolute(variables.get("UV_PROJECT_ENVIRONMENT", ".venv"))


def _sync(command: ShellCommand, machine: Machine, variables: Variables) -> None:
    """`uv sync`, `poetry install`, and the sync that `uv run` does first."""
    place, verb = command.words[0].place, command.words[1].text
    texts = [word.text for word in command.words]
    prefix, pyproject = _project_environment(machine, variables), machine.files.find("pyproject.toml")
    if verb == "run" and (prefix in machine.environments or not pyproject or "uv" not in command.program):
        machine.is_open |= any(text.startswith("--with") for text in texts)
        return
    if pyproject is None or command.conditional:
        machine.lose_track(place, f"{verb} of a project that cannot be read")
        return
    collector = Collector(machine.files)
    extras = [word.text for option, word in pip_arguments.arguments_in(command.words) if option == "extra"]
    projects.collect(os.path.dirname(pyproject), collector, tuple(extras))
    if any(text.startswith(("--all-", "--group", "--only", "--with", "--extras", "-E")) for text in texts):
        collector.outcomes.append(faults.skipped(place, "the project's other extras and groups"))
        collector.is_open = True
    if "poetry" in command.program:
        prefix = machine.environment_of("python", variables)  # or one of its own, with the same packages
    elif prefix in ("/usr", "/usr/local"):
        prefix = SYSTEM
    elif prefix not in machine.environments:
        machine.add_environment(prefix)
        base = machine.environments[prefix].base
        pythons = projects.pythons(os.path.dirname(pyproject), collector, base.pythons)  # uv fetches a Python
        machine.change_base(prefix, replace(base, pythons=pythons, packages=(), may_hold=frozenset()))
    machine.add_install(prefix, installs.of(collector, place, is_uv=True), collector)
