"""Work out what shell commands do to an image. None of them is run.

A command is one of four sorts:

1. It installs Python packages, or makes an environment: that is recorded.
2. It starts a shell script of the project: that script's commands are read in turn.
3. The table in builds.toml says that it installs nothing.
4. Any other may install anything, so no later error may rest on a package or a tool being absent.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.text import MEGABYTE, is_true, read_text
from pinsmith.builds import faults, installs, launching, managers, tables
from pinsmith.builds.lines import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.requirements import pip_arguments, shell
from pinsmith.requirements.pip_arguments import PipCommand
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand
from pinsmith.requirements.shell_words import UNKNOWN, Variables

MOST_SCRIPTS = 30  # shell scripts and `sh -c` texts that one image runs
MOST_INSTALLS = 200  # into one environment
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_WRAPPERS = ("sudo", "exec", "time", "env", "nohup", "tini", "dumb-init", "--", "-E", "-H")
_SHELLS = ("sh", "bash", "dash", "zsh", "source", ".")
_PYTHON = re.compile(r"(?:python|pip)(3\.\d+)?[\d.]*")
_VERSIONED = re.compile(r"(?:python|pip)(3\.\d+)")


class Shell:
    """Reads commands into a Machine. With `is_start`, they are those that start the job."""

    def __init__(self, machine: Machine, variables: Variables, is_start: bool = False) -> None:
        self.machine = machine
        self.variables = variables
        self.is_start = is_start

    def run(self, commands: Iterable[ShellCommand]) -> None:
        """Read the commands in order."""
        for command in commands:
            words, own = list(command.words), {}
            while words and (words[0].text in _WRAPPERS or _ASSIGNMENT.fullmatch(words[0].text)):
                name, _, value = words.pop(0).text.partition("=")
                own[name] = value
            if words:
                self._run(replace(command, words=tuple(words)), ChainMap(own, self.variables))

    def _run(self, command: ShellCommand, variables: Variables) -> None:
        name = posixpath.basename(command.program)
        pip = pip_arguments.parse(command)
        if name in _SHELLS or name.endswith(".sh"):
            self._run_shell(command, name)
        elif pip and pip.before[0] != "pipx" and name not in tables.builds().texts("system_installers"):
            self._run_pip(pip, command, variables)
        elif name in ("cd", "pushd") and len(command.words) > 1:
            self._change_folder(command)
        elif not managers.run(command, self.machine, self.variables):
            self._run_other(command, name, variables)

    def _change_folder(self, command: ShellCommand) -> None:
        files, target = self.machine.files, command.words[-1].text
        if UNKNOWN in target or target.startswith(("~", "-")) or command.conditional:
            files.is_complete = False  # most such lines go to the script's own folder
        else:
            files.folder = files.absolute(target)

    def _run_other(self, command: ShellCommand, name: str, variables: Variables) -> None:
        machine, table = self.machine, tables.builds()
        texts = [word.text for word in command.words]
        if name in table.texts("harmless"):
            return
        if name in table.texts("make_files"):
            machine.files.is_complete = False
        elif self.is_start and launching.record(command, machine):
            machine.used = managers.environment_of_start(command, machine, variables)
        elif (
            _PYTHON.fullmatch(name)
            and "setup.py" not in texts
            and not re.search("pip.*install", command.text)
        ):
            machine.files.is_complete = False  # such as a script that downloads a model
        else:
            machine.lose_track(
                command.words[0].place, f"{shortened(name.replace(UNKNOWN, '$'), 40)}, which is not run"
            )

    def _run_shell(self, command: ShellCommand, name: str) -> None:
        machine, place = self.machine, command.words[0].place
        texts = [word.text for word in command.words[1 if name in _SHELLS else 0 :]]
        operand = next((text for text in texts if not text.startswith("-") and text != "pipefail"), "")
        here = machine.files.find(operand) if operand else None
        if name in _SHELLS and any(re.fullmatch(r"-[a-z]*c", text) for text in texts[:3]):
            self._run_text(operand, command, one_place=place)
        elif operand.endswith("/bin/activate"):
            activate(machine.files.absolute(operand.removesuffix("/bin/activate")), self.variables)
        elif here and os.path.isfile(here):
            self._run_text(read_text(here, MEGABYTE), command, path=here)
        elif operand or not self.is_start:
            machine.lose_track(place, "a shell script that is not among the project's files")

    def _run_text(
        self, text: str, command: ShellCommand, one_place: Place | None = None, path: str = ""
    ) -> None:
        machine = self.machine
        machine.scripts_run += 1
        if machine.scripts_run > MOST_SCRIPTS:
            machine.lose_track(command.words[0].place, f"more than {MOST_SCRIPTS} shell scripts")
            return
        machine.read.add(path)
        is_sourced = command.program in ("source", ".")
        variables = self.variables if is_sourced else ChainMap({}, self.variables)
        folder = machine.files.folder
        commands = shell.commands(
            text, lambda row: one_place or Place(path, row + 1), variables, command.conditional
        )
        if command.may_fail:
            commands = (replace(each, may_fail=True) for each in commands)
        Shell(machine, variables, self.is_start).run(commands)
        if not is_sourced:
            machine.files.folder = folder

    def _run_pip(self, pip: PipCommand, command: ShellCommand, variables: Variables) -> None:
        machine, place = self.machine, command.words[0].place
        if pip.options & {"dry-run", "help"}:
            return
        if command.conditional:
            machine.outcomes.append(
                faults.skipped(place, f"a pip {pip.verb} that runs only under a condition")
            )
            machine.is_open = True
            return
        is_uv = any(posixpath.basename(word) == "uv" for word in pip.before)
        prefix = self._environment(pip, is_uv, variables)
        if len(machine.environments[prefix].installs) >= MOST_INSTALLS:
            raise BadInput(f"{place}: there are more than {MOST_INSTALLS} installs", "Join some of them.")
        collector = Collector(machine.files, {k: v for k, v in variables.items() if UNKNOWN not in v})
        if pip.verb == "uninstall":
            machine.add_install(prefix, installs.removal(pip.arguments, place), collector)
            return
        if prefix == SYSTEM:
            self._check_allowed(pip, is_uv, variables, collector, place)
        settings = installs.from_variables(ChainMap(variables, machine.pip_settings), is_uv, place)
        install = installs.read([*settings, *pip.arguments], is_uv, place, collector)
        install = replace(install, may_fail=command.may_fail, variables=frozenset(variables))
        machine.add_install(prefix, install, collector)

    def _environment(self, pip: PipCommand, is_uv: bool, variables: Variables) -> str:
        """The environment that a command installs into. `python3.11 -m pip` also settles its Python."""
        machine = self.machine
        options = {option: word.text for option, word in pip.arguments}
        program = options.get("python") or pip.before[0]
        prefix = machine.environment_of(program, variables)
        if is_uv and not options.keys() & {"python", "system"}:
            candidates = (variables.get("VIRTUAL_ENV"), machine.files.absolute(".venv"))
            prefix = next((each for each in candidates if each and each in machine.environments), prefix)
        elif machine.files.absolute(program) in machine.environments:
            prefix = machine.files.absolute(program)
        stated = _VERSIONED.fullmatch(posixpath.basename(program))
        base = machine.environments[prefix].base
        if stated and not f"{base.pythons[0]}.".startswith(f"{stated[1]}."):
            base = replace(base, is_managed=False)
        if stated and (len(base.pythons) > 1 or not f"{base.pythons[0]}.".startswith(f"{stated[1]}.")):
            machine.change_base(prefix, replace(base, pythons=(stated[1],)))
        return prefix

    def _check_allowed(
        self, pip: PipCommand, is_uv: bool, variables: Variables, collector: Collector, place: Place
    ) -> None:
        """Both tools refuse some installs outside a virtual environment."""
        machine = self.machine
        base = machine.environments[SYSTEM].base
        if machine.is_open or len(machine.environments) > 1 or pip.options & {"target", "prefix", "root"}:
            return
        settings = ChainMap(variables, machine.pip_settings)
        is_directed = pip.options & {"system", "python"} or pip.before[0] != "uv"
        has_setting = settings.keys() & {"UV_SYSTEM_PYTHON", "UV_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX"}
        may_break = "break-system-packages" in pip.options or is_true(
            settings.get("UV_BREAK_SYSTEM_PACKAGES" if is_uv else "PIP_BREAK_SYSTEM_PACKAGES", "").replace(
                UNKNOWN, "1"
            )
        )
        if is_uv and base.is_image and base.is_complete and not (is_directed or has_setting):
            what, fix = "uv finds no virtual environment to install into", "add --system"
        elif base.is_managed and not may_break:
            what = f"the Python of {base.title} is EXTERNALLY-MANAGED"
            fix = "add --break-system-packages, or install into a virtual environment"
        else:
            return
        collector.outcomes.append(faults.error(faults.REFUSED_INSTALL, "python", place, what, fix))


def activate(prefix: str, variables: Variables) -> None:
    """Do what a virtual environment's `activate` does."""
    variables["VIRTUAL_ENV"] = prefix
    variables["PATH"] = f"{prefix}/bin:{variables.get('PATH', '')}"[: shell.MAX_VALUE_LENGTH]
