"""Work out what shell commands do to an image. None of them is run.

Behind its launchers, a command is one of these:

1. Understood: pip, uv, Poetry, conda, apt, a shell script, `cd`, `cp`, `echo`. Its effect is exact.
2. Of a known reach, by builds.toml or by its own text: `sed` changes the files that it names, `git` adds
   some, and `ls` does nothing. What lies within its reach becomes unknown.
3. Any other may do anything. Then no package, tool, file or index is surely absent any more.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from pinsmith.base.credentials import shortened
from pinsmith.base.place import Place
from pinsmith.base.text import read_text
from pinsmith.builds import faults, file_commands, installers, projects, tables
from pinsmith.builds import launch as launches
from pinsmith.builds.files import Content, Files, FileState
from pinsmith.builds.installers import Execution
from pinsmith.builds.launch import SHELLS
from pinsmith.builds.machine import SYSTEM, Machine, activate
from pinsmith.builds.model import Started, Unknown
from pinsmith.knowledge.job import Program
from pinsmith.requirements import shell
from pinsmith.requirements.shell import ShellCommand, Variables, Word
from pinsmith.requirements.shell_words import LONGEST_VALUE, UNKNOWN

MOST_SCRIPTS = 30  # shell scripts and `sh -c` texts that one image runs
_SOURCE = ("source", ".")
_MAY_INSTALL = re.compile(r"\b(pip3?|conda|uv|poetry|ensurepip|setup\.py)\b|(site|dist)-packages|\.sh\b")
_STARTS_OTHERS = re.compile(r"subprocess|os\.(system|popen|exec)|import pip|from pip|ensurepip|site-packages")
_LOGIN_FILES = ("/etc/bash.bashrc", "{home}/.bashrc")


class Shell:
    """Reads commands into a Machine. With `is_start`, the Python programs that they run are the job."""

    def __init__(self, machine: Machine, variables: Variables, is_start: bool = False) -> None:
        self.machine = machine
        self.variables = variables
        self.is_start = is_start
        self._pushed_folders: list[str] = []
        variables.setdefault("PWD", machine.files.folder)

    def run_text(self, text: str, place_of: Callable[[int], Place]) -> None:
        """Read some shell code."""
        self.run(shell.commands(text, place_of, self.variables))

    def run(self, commands: Iterable[ShellCommand]) -> None:
        """Read the commands in order. The machine's working folder is the same afterwards."""
        files = self.machine.files
        folder = files.folder
        for command in commands:
            files.folder = self.variables["PWD"]
            call = self._behind_launchers(command)
            if command.output:  # its path does not start at the folder that a launcher goes to
                file_commands.redirect(command, call.command.texts, files)
            files.folder = files.absolute(call.launch.folder)
            self._run(call)
        files.folder = folder

    def _behind_launchers(self, command: ShellCommand) -> Execution:
        launch = launches.read(command.texts, self.machine.files, self.variables)
        # What is left is the end of the command, unless a launcher has added to it.
        written = {word.text: word for word in command.words}
        words = [written.get(text, Word(text, command.place)) for text in launch.words]
        inner = replace(command, words=tuple(words) or (Word("", command.place),))
        return Execution(self.machine, inner, launch, self.variables | launch.variables)

    def _run(self, call: Execution) -> None:
        if call.launch.is_unreadable:
            self._lose_track(call, "a command that cannot be read")
            return
        if call.launch.uv_run:
            projects.before_uv_run(call.launch.uv_run, call)
        if installers.run(call) or projects.run(call):
            return
        if call.launch.interpreter:
            self._run_python(call)
        elif call.name in ("cd", "pushd", "popd"):
            self._change_folder(call)
        elif call.name in SHELLS:
            self._child(call)._run_shell(call)
        elif call.name in _SOURCE:
            self._source(call)
        elif call.name in tables.commands().condas:
            self._run_conda(call)
        elif call.name == "deactivate":
            self._deactivate()
        elif not file_commands.run(call.command, self.machine):
            self._run_other(call)

    def _lose_track(self, call: Execution, what: str, is_install: bool = False) -> None:
        self.machine.lose_track(call.place, what, is_install)
        file_commands.change_named(call.command.texts[1:], self.machine.files)

    def _run_other(self, call: Execution) -> None:
        command, machine = call.command, self.machine
        if not command.program or command.texts[-1] in ("]]", "]"):  # the rest of a test, after its `&&`
            return
        own = machine.own_programs.get(call.name)
        if own and self.is_start:
            self._record(Program(script=own), call, own)
        elif own:
            self._run_unread_program(read_text(own), call)
        elif call.name.endswith(".sh") or machine.files.look(command.program).rows:
            self._child(call)._run_script(command.program, command.texts[1:], call)
        elif call.name == "make" and machine.files.look("Makefile").is_readable and len(command.words) < 3:
            self._run_unread_program(machine.files.look("Makefile").text(), call)
        elif not installers.run_behind_unknown(call):
            is_install = call.name == UNKNOWN or bool(_MAY_INSTALL.search(command.text))
            self._lose_track(call, f"{_shown(call.name)}, which is not run", is_install)

    # The shell's own state

    def _change_folder(self, call: Execution) -> None:
        variables = self.variables
        targets = [text for text in call.command.texts[1:] if text == "-" or not text.startswith("-")]
        target = targets[-1] if targets else variables.get("HOME", UNKNOWN)
        if call.name == "pushd":
            self._pushed_folders.append(variables["PWD"])
        elif call.name == "popd":
            target = self._pushed_folders.pop() if self._pushed_folders else UNKNOWN
        elif target == "-":
            target = variables.get("OLDPWD", UNKNOWN)
        folder = self.machine.files.absolute(target)
        variables["OLDPWD"] = variables["PWD"]
        variables["PWD"] = folder if len(folder) <= LONGEST_VALUE else UNKNOWN

    def _run_conda(self, call: Execution) -> None:
        texts = call.command.texts
        if texts[1:2] == ["activate"]:
            names = [text for text in texts[2:] if not text.startswith("-")]
            activate(installers.conda_environment(self.machine, names[-1] if names else ""), self.variables)
        elif texts[1:2] == ["deactivate"]:
            self._deactivate()
        else:
            installers.run_conda(call)

    def _deactivate(self) -> None:
        programs = f"{self.variables.get('VIRTUAL_ENV', '')}/bin"
        folders = [folder for folder in self.variables.get("PATH", "").split(":") if folder != programs]
        self.variables.update(PATH=":".join(folders), VIRTUAL_ENV="")

    # Shell scripts

    def _child(self, call: Execution) -> Shell:
        """Return the shell that a command starts. What it sets is lost afterwards."""
        child = Shell(self.machine, dict(call.variables, PWD=self.machine.files.folder), self.is_start)
        if call.launch.manager:
            activate(call.environment("python"), child.variables)
        return child

    def _run_shell(self, call: Execution) -> None:
        switches, operands = _shell_arguments(call.command.words[1:])
        texts, given = [word.text for word in operands], call.command.input
        if set(switches) & {"l", "i"}:
            self.log_in(call.place)
        if texts and "c" in switches:
            shell.set_arguments(self.variables, texts[2:])
            self._run_nested(texts[0], shell.rows_at(operands[0].place), call)
        elif texts and "s" not in switches:
            self._run_script(texts[0], texts[1:], call)
        elif given and given.text != UNKNOWN:
            self._run_nested(given.text, shell.rows_from(given.place), call)
        elif given:
            self._run_unread_script(call.command.piped_text, call)

    def _source(self, call: Execution) -> None:
        path, *arguments = call.command.texts[1:] or [UNKNOWN]
        if posixpath.basename(path) == "activate":
            self._activate([path, *arguments])
        else:
            self._run_script(path, arguments, call)

    def _activate(self, texts: list[str]) -> None:
        """`source activate NAME` is conda's."""
        prefix = posixpath.dirname(posixpath.dirname(self.machine.files.absolute(texts[0])))
        if len(texts) > 1 or texts[0] == "activate":
            prefix = installers.conda_environment(self.machine, "".join(texts[1:2]))
        elif prefix not in self.machine.base_of(SYSTEM).prefixes:
            prefix = self.machine.environment_at(prefix)
        activate(prefix, self.variables)

    def log_in(self, place: Place) -> None:
        """Read what the build has added to the files of a login shell."""
        for pattern in _LOGIN_FILES:
            path = pattern.format(home=self.variables.get("HOME", "/root"))
            file = self.machine.files.look(path)
            if self.machine.files.is_image and file.state in (FileState.KNOWN, FileState.CHANGED):
                self.run([ShellCommand((Word("source", place), Word(path, place)))])

    def _run_script(self, path: str, arguments: list[str], call: Execution) -> None:
        files = self.machine.files
        file = files.look_for_input(path)
        if not file.is_readable:
            if self.is_start and file.state is FileState.MISSING:
                self._report_missing(path, call.place)
            self._run_unread_script("" if file.state is FileState.CHANGED else path, call)
            return
        if call.name not in _SOURCE:
            self.variables["0"] = files.absolute(path)
            shell.set_arguments(self.variables, arguments)
        self.variables["BASH_SOURCE"] = files.absolute(path)
        self.machine.read.add(file.here)
        self._run_nested(file.text(), file.place_of, call)

    def _run_unread_script(self, source: str, call: Execution) -> None:
        """`source` is its path, or the command that fetches it."""
        if re.search(tables.commands().harmless_scripts, source):
            self.machine.files.may_add(self.variables.get("HOME", "/root"))
        elif call.name in _SOURCE and self.machine.files.look(source).state is FileState.MISSING:
            return
        else:
            self._lose_track(call, "a shell script that is not among the project's files", is_install=True)

    def _run_nested(self, text: str, place_of: Callable[[int], Place], call: Execution) -> None:
        self.machine.scripts_run += 1
        if self.machine.scripts_run > MOST_SCRIPTS:
            self._lose_track(call, f"more than {MOST_SCRIPTS} shell scripts", is_install=True)
            return
        commands = shell.commands(text, place_of, self.variables, call.command.conditional)
        if call.command.may_fail:
            commands = (replace(each, may_fail=True) for each in commands)
        self.run(commands)

    # Python programs

    def _run_python(self, call: Execution) -> None:
        launch, files = call.launch, self.machine.files
        call.require_program(launch.interpreter)
        given = call.command.input
        if given and not (launch.script or launch.module or launch.code):
            launch.code = given.text
        program = replace(launch, folder=".").program(files)
        if self.is_start:
            self._start(program, call)
        elif launch.script or launch.module or launch.code:
            self._run_during_build(program, call)

    def _run_during_build(self, program: Program | None, call: Execution) -> None:
        machine, launch = self.machine, call.launch
        if launch.module and file_commands.run(call.command, machine):
            return
        path = program and (program.script or _file_of(launch.module, machine.files))
        if call.command.piped_from and launch.code == UNKNOWN:
            self._run_unread_script(call.command.piped_text, call)
        else:
            self._run_unread_program(read_text(path) if path else launch.code or UNKNOWN, call)

    def _run_unread_program(self, text: str, call: Execution) -> None:
        """Such a program most often downloads a model, or compiles. Its text tells whether it may do more."""
        may_start_others = call.name == "make" or _STARTS_OTHERS.search(text)
        if text == UNKNOWN or (may_start_others and _MAY_INSTALL.search(text)):
            self._lose_track(call, f"{_shown(call.name or 'python')}, which is not run")
        self.machine.files.may_add("/")
        file_commands.change_mentioned(f"{text} {call.command.text}", self.machine.files)

    def _start(self, program: Program | None, call: Execution) -> None:
        launch, start, files = call.launch, self.machine.start, self.machine.files
        if program is None and launch.script:
            program = self._not_in_image(launch.script, call)
        if not call.command.conditional:
            start.imports += [(library, call.place) for library in launch.libraries]
        module = launch.module or launch.app
        if program:
            self._record(program, call, program.script or _file_of(module, files))
        elif launch.libraries and not call.command.conditional:
            start.environment = call.environment(launch.interpreter)

    def _record(self, program: Program, call: Execution, script: str) -> None:
        """Add a program to what is started. `script` is its file, if the project has that."""
        machine, start, module = self.machine, self.machine.start, call.launch.module
        interpreter = call.launch.interpreter
        prefix = activated = call.environment(interpreter or call.command.program)
        if "/" in interpreter:
            interpreter, activated = machine.files.absolute(interpreter), ""
        start.programs.append(
            Started(program, call.place, not call.command.conditional, interpreter, activated)
        )
        if call.command.conditional:
            return

        if start.environment not in (None, prefix):  # the job is what runs in the last environment
            start.scripts.clear()
        start.environment = prefix
        if script:
            start.scripts.append(script)
        elif module and machine.files.look(module.partition(".")[0]).state is FileState.MISSING:
            start.imports.append((module, call.place))
        self._doubt_modules(call, prefix)
        machine.settled = dict(machine.environments)

    def _doubt_modules(self, call: Execution, prefix: str) -> None:
        """Note what may give the program packages that its environment does not show."""
        files = self.machine.files
        folders = [
            folder for folder in call.variables.get("PYTHONPATH", "").split(":") if folder.strip(UNKNOWN)
        ]
        what = ""
        if call.variables.get("VIRTUAL_ENV") == UNKNOWN:
            what = "an environment that is activated only under a condition"
        elif any(files.look(folder).state in (FileState.POSSIBLE, FileState.CHANGED) for folder in folders):
            what = "what PYTHONPATH leads to"
        if what:
            self.machine.add_unknown(Unknown(call.place, what, frozenset()), [prefix])

    def _not_in_image(self, path: str, call: Execution) -> Program | None:
        """A script that was not copied may be mounted when the container starts, if the project has it."""
        files = self.machine.files
        state = files.look(path).state
        if state is FileState.CHANGED:
            self.machine.outcomes.append(
                faults.skipped(call.place, f"{_shown(path)}, which the build changes")
            )
            return None
        if state is FileState.MISSING and not call.command.conditional:
            self._report_missing(path, call.place)
        here = _in_project(path, files) if state is FileState.MISSING else files.look_for_input(path).here
        return Program(script=here, libraries=call.launch.libraries) if here else None

    def _report_missing(self, path: str, place: Place) -> None:
        files = self.machine.files
        if not files.is_image:
            return
        what, why = f"the image has no {files.absolute(path)}", "The container stops at once."
        finding = faults.error(
            faults.MISSING_FILE, "python", place, what, "correct the path, or COPY it", why
        )
        if _in_project(path, files) or not files.has_scripts:
            finding = faults.unsure(finding, "That is so unless you mount it.")
        self.machine.outcomes.append(finding)


def _shell_arguments(words: Iterable[Word]) -> tuple[str, list[Word]]:
    """Return the letters of a shell's switches, and the words after them."""
    switches, operands = "", list(words)
    while operands and operands[0].text.startswith(("-", "+")):
        text = operands.pop(0).text.replace("--login", "-l")
        if not text.startswith("--"):
            switches += text[1:]
            del operands[: text.count("o")]  # as in `-euo pipefail`
    return switches, operands


def _in_project(path: str, files: Files) -> str:
    project = Files.local(files.context)
    candidates: list[Content] = [project.look(path.lstrip("/")), project.look(posixpath.basename(path))]
    return next((file.here for file in candidates if file.is_readable), "")


def _file_of(module: str, files: Files) -> str:
    stem = module.replace(".", "/")
    for folder in (".", "src") if module else ():
        for path in (f"{stem}.py", f"{stem}/__main__.py", f"{stem}/__init__.py"):
            here = files.find(posixpath.join(folder, path))
            if here:
                return here
    return ""


def _shown(text: str) -> str:
    return shortened(text.replace(UNKNOWN, "$..."), 40)
