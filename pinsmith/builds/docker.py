"""Take a Dockerfile apart into its instructions, and follow them, stage by stage."""

from __future__ import annotations

import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.place import Place
from pinsmith.builds import faults, file_commands, installers, tables
from pinsmith.builds import launch as launches
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Content, Files, FileState, dockerignore_of, is_within
from pinsmith.builds.machine import SYSTEM, Environment, Machine, activate
from pinsmith.builds.model import PYTHON_TOOLS, Base, Build, Unknown
from pinsmith.requirements import kinds, shell, shell_words
from pinsmith.requirements.shell import ShellCommand, Word
from pinsmith.requirements.shell_words import HEREDOC, LONGEST_VALUE, UNKNOWN, WORD

MOST_STAGES = 50
MOST_INSTRUCTIONS = 2000
_HOLDS_PYTHON = ("/", "/usr", "/usr/local", "/opt", "/opt/conda")
_HOLDS_PACKAGES = re.compile(r"/usr(/local)?/lib.*|.*(-packages|\.local|conda|env|/install|/deps|/packages)")
_MOUNT_KEYS = {"src": "source", "dst": "target", "destination": "target"}
_ARCHIVE = re.compile(r".*://.*|git@.*|.*\.(tar|tgz|gz|xz|bz2)")
_VARIABLE_NAME = re.compile(r"\$\{?(\w+)")
_SET_BY_IMAGES = re.compile(r"PATH|LANG|(LD|PYTHON|CUDA|NV|NCCL|PYTORCH|LIBRARY).*")
_GAP = r"(?:\s|\\(?=[^\S\n]*\n))+"  # blanks, and the backslash that continues a line
_INSTRUCTION = re.compile(
    rf"\s*(?P<later>(?i:ONBUILD){_GAP})?(?P<keyword>[A-Za-z]+){_GAP}(?P<flags>(?:--[^\s\\]+{_GAP})*)"
)
_WITH_HEREDOCS = ("RUN", "COPY", "ADD")
_BACKTICK_ESCAPE = re.compile(r"(?:#.*=.*\n)*#\s*escape\s*=\s*`", re.IGNORECASE)
_OLD_ENV_FORM = re.compile(r"^(\w+)[ \t]+(?![ \t\\\"'])(.*)")  # `ENV NAME some value`
_OLD_QUOTED_ENV_FORM = re.compile(r"""^(\w+)[ \t]+(?=["'])""")


class Instruction(NamedTuple):
    """One instruction of a Dockerfile."""

    keyword: str  # in capitals
    flags: tuple[str, ...]  # such as `--from=builder`
    body: str
    place: Place  # of the body's first line
    is_on_build: bool = False  # it runs in a stage that starts from this one

    def flag(self, name: str) -> str:
        """Return the value of a flag, or an empty text."""
        values = [flag.partition("=")[2] for flag in self.flags if flag.startswith(f"--{name}=")]
        return "".join(values[:1])

    def exec_form(self) -> list[str] | None:
        """Return the words of a body such as `["python", "app.py"]`, or None for any other."""
        if self.body.startswith("["):
            with suppress(ValueError, RecursionError):
                words = json.loads(re.sub(r"\\[^\S\n]*\n", "", self.body))
                if all(isinstance(word, str) for word in words):
                    return list(words)
        return None

    def script(self) -> Word:
        """Return the shell code of a RUN or a CMD, with the place of its first line."""
        words = self.exec_form()
        if words is not None:
            return Word(shlex.join(words), self.place)
        first_line = self.body.partition("\n")[0]
        if [token.kind for token in shell_words.tokens(first_line)] != [HEREDOC]:
            return Word(self.body, self.place)
        script = self.heredocs()[0]  # `RUN <<EOF`: the lines below are the script
        if re.match(r"#!.*python", script.text):
            return Word(f"python3 {self.body}", self.place)
        return script

    def heredocs(self, variables: Mapping[str, str] | None = None) -> list[Word]:
        """Return the text of each here-document, with the place of its first line."""
        texts = []
        for token in shell_words.tokens(self.body + "\n"):
            if token.kind == HEREDOC:
                is_kept = token.is_literal or variables is None
                text = token.text if is_kept else shell_words.filled_in(token.text, variables or {})
                texts.append(Word(text, Place(self.place.file, self.place.line + token.row)))
        return texts

    def words(self, variables: Mapping[str, str]) -> list[str]:
        """Return the arguments of an instruction such as COPY, with the variables filled in."""
        written = self.exec_form()
        if written is not None:
            return [shell_words.filled_in(word, variables) for word in written]
        words = []
        for token in shell_words.tokens(self.body):
            if token.kind == WORD:
                words += shell_words.expand(token.text, variables)
        return words

    def assignments(self, variables: Mapping[str, str]) -> dict[str, str | None]:
        """Return what an ARG or an ENV sets. An ARG with no default gives None."""
        body = self.body
        if self.keyword == "ENV":
            body = _OLD_ENV_FORM.sub(r'\1="\2"', _OLD_QUOTED_ENV_FORM.sub(r"\1=", body))
        body = re.sub(
            r"""(\w+=)([^\s"'\\]*[<>;|&][^\s"'\\]*)(?=\s|$)""", r'\1"\2"', body
        )  # no shell reads it
        assigned: dict[str, str | None] = {}
        for word in self._replace(body=body).words(variables):
            name, equals, value = word.partition("=")
            if len(value) > LONGEST_VALUE:
                value = UNKNOWN
            assigned[name] = value if equals else None
        return assigned


def instructions_in(text: str, path: str) -> Iterator[Instruction]:
    """Yield the instructions in order."""
    if _BACKTICK_ESCAPE.match(text):
        first_line, _, rest = text.partition("\n")
        text = f"{first_line}\n" + re.sub(r"`[^\S\n]*$", r"\\", rest, flags=re.MULTILINE)
    rows = enumerate(text.split("\n"), 1)
    for number, row in rows:
        if _is_empty(row):
            continue
        source = _with_continuations(row, rows)
        match = _INSTRUCTION.match(source)
        if match is None:
            continue
        keyword, body = match["keyword"].upper(), source[match.end() :]
        place = Place(path, number + match[0].count("\n"))
        if keyword in _WITH_HEREDOCS and "<<" in body:
            body += _heredoc_lines(body, rows, place)
        flags = tuple(match["flags"].replace("\\", " ").split())
        yield Instruction(keyword, flags, body, place, is_on_build=bool(match["later"]))


def _is_empty(row: str) -> bool:
    return not row.strip() or row.lstrip().startswith("#")


def _with_continuations(first: str, rows: Iterator[tuple[int, str]]) -> str:
    """Comments and blank lines inside an instruction do not end it."""
    lines = [first.rstrip()]
    while lines[-1].endswith("\\"):
        _, row = next(rows, (0, None))
        if row is None:
            return "\n".join(lines).rstrip("\\\n")
        lines.append("\\" if _is_empty(row) else row.rstrip())  # this keeps the line numbers right
    return "\n".join(lines)


def _heredoc_lines(body: str, rows: Iterator[tuple[int, str]], place: Place) -> str:
    lines = []
    for heredoc in shell_words.heredocs_opened_in(body):
        for _, row in rows:
            lines.append(row)
            if row.strip() == heredoc.delimiter:
                break
        else:
            message = f"{place}: this here-document is not closed"
            raise BadInput(message, f"End it with a line that holds only {heredoc.delimiter}.")
    return "".join(f"\n{line}" for line in lines)


@dataclass
class DockerStage:
    """One FROM, and what follows it."""

    machine: Machine
    place: Place  # of the FROM that names its image
    env: dict[str, str]
    home: str = "/root"
    shell: list[str] = field(default_factory=list)  # of SHELL
    arguments: dict[str, str] = field(default_factory=dict)
    start: dict[str, Instruction] = field(default_factory=dict)  # its ENTRYPOINT and its CMD
    on_build: list[Instruction] = field(default_factory=list)
    needs: list[DockerStage] = field(default_factory=list, compare=False)  # the stages that it copies from

    def child(self) -> DockerStage:
        """Return a stage that starts from this one."""
        return replace(
            self,
            machine=self.machine.copy(),
            env=dict(self.env),
            arguments=dict(self.arguments),
            start=dict(self.start),
            on_build=[],
            needs=list(self.needs),
        )

    def variables_for(self, instruction: Instruction) -> dict[str, str]:
        """Return the variables that Docker itself fills in. In a known image, any other is empty."""
        variables = self.arguments | self.env
        if not self.machine.base_of(SYSTEM).has_unknown_settings and instruction.keyword != "ENV":
            for name in _VARIABLE_NAME.findall(instruction.body):
                if not _SET_BY_IMAGES.fullmatch(name):
                    variables.setdefault(name, "")
        return variables

    def new_shell(self, more: Mapping[str, str], place: Place, is_start: bool = False) -> Shell:
        """Return the shell of a RUN or a CMD. SHELL may make it log in, or put `conda run` before it."""
        variables = {"HOME": self.home, **more, **self.env, "PWD": self.machine.files.folder}
        new = Shell(self.machine, variables, is_start)
        launch = launches.read(self.shell, self.machine.files, variables)
        if launch.manager == "conda":
            activate(installers.conda_environment(self.machine, launch.environment), variables)
        if any(re.fullmatch(r"--login|-\w*[li]\w*", word) for word in launch.words):
            new.log_in(place)
        return new


class Reader:
    """Reads a Dockerfile. `base` stands for the image of the last stage, if the user has described that.

    With `is_lenient`, the file may be a few lines of a Dockerfile, without their FROM and their COPY.
    """

    def __init__(
        self,
        path: str,
        context: str,
        arguments: Mapping[str, str],
        base: Base | None = None,
        is_lenient: bool = False,
    ) -> None:
        self._path, self._context, self._given, self._base = path, context, arguments, base
        self._is_lenient = is_lenient
        self._global_arguments: dict[str, str] = {}
        self._stages: list[DockerStage] = []
        self._by_name: dict[str, DockerStage] = {}
        self._own_cmd: Instruction | None = None  # the CMD that the current stage itself has set

    def builds(self, target: str = "") -> list[Build]:
        """Return the Build of the image, and then those of the stages that it needs."""
        last = self.read(target)
        _start(last)
        builds: list[Build] = []
        stages = [last]
        for stage in stages:  # the list grows while we read it
            stages += [needed for needed in stage.needs if not any(needed is each for each in stages)]
            for build in stage.machine.builds(self._path):
                build.env = {name: value for name, value in stage.env.items() if UNKNOWN not in value}
                build.python_place = stage.place
                build.python_edit = "start from an image with Python {python}"
                build.is_stage = bool(builds)
                builds.append(build)
            builds[0].read |= stage.machine.read
        main = builds[0]
        installs_project = any(os.path.basename(path) == "pyproject.toml" for path in main.read)
        if not (installs_project or main.unknowns or any(line.parsed.url for line in main.lines)):
            main.start.files = last.machine.files
        if not main.start.scripts and last.machine.files.has_scripts:
            main.start.folder = self._context
        return builds

    def read(self, target: str = "") -> DockerStage:
        """Follow every instruction, and return the stage that is built."""
        instructions = list(instructions_in(kinds.read(self._path), self._path))
        if len(instructions) > MOST_INSTRUCTIONS:
            raise BadInput(
                f"{self._path} has more than {MOST_INSTRUCTIONS} instructions", "Join some of them."
            )
        if not any(instruction.keyword == "FROM" for instruction in instructions):
            if not self._is_lenient:
                raise BadInput(f"{self._path} has no FROM", "Start it with a line such as: FROM python:3.12")
            self._stages.append(self._first_stage(UNKNOWN, Place(self._path, 1)))
        for instruction in instructions:
            if instruction.keyword == "FROM":
                self._add_stage(instruction)
            elif self._stages and instruction.is_on_build:
                self._stages[-1].on_build.append(instruction)
            elif self._stages:
                self._follow(instruction, self._stages[-1])
            elif instruction.keyword == "ARG":
                self._declare(instruction, self._global_arguments, self._global_arguments)
        if target and target.lower() not in self._by_name:
            raise BadInput(f"{self._path} has no stage {target}", suggest(target, self._by_name))
        return self._by_name[target.lower()] if target else self._stages[-1]

    def _add_stage(self, instruction: Instruction) -> None:
        if len(self._stages) >= MOST_STAGES:
            raise BadInput(f"{self._path} has more than {MOST_STAGES} stages", "Split the file.")
        image, *rest = instruction.words(self._global_arguments) or [UNKNOWN]
        parent = self._by_name.get(image.lower())
        stage = parent.child() if parent else self._first_stage(image, instruction.place)
        self._by_name[str(len(self._stages))] = stage
        if len(rest) == 2:
            self._by_name[rest[1].lower()] = stage
        self._stages.append(stage)
        self._own_cmd = None
        for trigger in parent.on_build if parent else ():
            self._follow(trigger, stage)

    def _first_stage(self, image: str, place: Place) -> DockerStage:
        base = tables.base_of(UNKNOWN if UNKNOWN in image else image)
        base = replace(base, title=shortened(image.partition("@")[0].replace(UNKNOWN, "..."), 100))
        files = Files(self._context, base.folder, ignored=dockerignore_of(self._path, self._context))
        files.guesses = self._is_lenient
        files.is_rough = self._base is not None or not base.is_complete
        if self._base:
            stated = replace(self._base, pythons=self._base.pythons or base.pythons, is_image=True)
            base = replace(stated, lacks=base.lacks - PYTHON_TOOLS)
        return DockerStage(Machine.on(base, files), place, dict(base.env))

    def _declare(self, instruction: Instruction, variables: Mapping[str, str], into: dict[str, str]) -> None:
        for name, default in instruction.assignments(variables).items():
            value = self._given.get(name, self._global_arguments.get(name) if default is None else default)
            if value is None and name.startswith(("PIP_", "UV_")):
                value = UNKNOWN  # it is there for `--build-arg` to set
            if value is not None:
                into[name] = value

    def _follow(self, instruction: Instruction, stage: DockerStage) -> None:
        keyword, files = instruction.keyword, stage.machine.files
        variables = stage.variables_for(instruction)
        if keyword == "ARG":
            self._declare(instruction, stage.arguments | stage.env, stage.arguments)
        elif keyword == "ENV":
            stage.env |= {name: value or "" for name, value in instruction.assignments(variables).items()}
        elif keyword == "WORKDIR":
            files.folder = files.absolute(" ".join(instruction.words(variables)))
        elif keyword == "USER":
            stage.home = _home_of("".join(instruction.words(variables)).partition(":")[0])
        elif keyword == "SHELL":
            stage.shell = instruction.exec_form() or []
        elif keyword in ("COPY", "ADD"):
            self._copy(instruction, stage)
        elif keyword == "RUN":
            self._run(instruction, stage)
        elif keyword == "CMD":
            stage.start[keyword] = self._own_cmd = instruction
        elif keyword == "ENTRYPOINT":  # it clears a CMD that the stage has inherited
            stage.start = {keyword: instruction}
            if self._own_cmd:
                stage.start["CMD"] = self._own_cmd

    def _run(self, instruction: Instruction, stage: DockerStage) -> None:
        files, variables = stage.machine.files, dict(stage.arguments)
        count = len(files.entries)
        for flag in instruction.flags:
            if flag.startswith("--mount="):
                text = shell_words.filled_in(flag, stage.variables_for(instruction)).replace('"', "")
                self._mount(text.removeprefix("--mount="), stage, variables)
        mounts = files.entries[count:]
        script = instruction.script()
        stage.new_shell(variables, instruction.place).run_text(script.text, shell.rows_from(script.place))
        if files.entries[count : count + len(mounts)] == mounts:
            del files.entries[count : count + len(mounts)]

    def _mount(self, text: str, stage: DockerStage, variables: dict[str, str]) -> None:
        """Add what a mount shows to one RUN."""
        files = stage.machine.files
        mount = {"type": "bind", "source": "."}
        for part in text.split(","):
            key, _, value = part.partition("=")
            mount[_MOUNT_KEYS.get(key, key)] = value
        if mount["type"] == "secret":
            files.change(mount.get("target", "/run/secrets"))
            variables[mount.get("env", "")] = UNKNOWN
            return

        source, target = mount["source"], mount.get("target", ".")
        other = self._by_name.get(mount.get("from", "").lower())
        if other:
            _copy_files(other.machine.files, source, target, files)
            stage.machine.wheels = stage.machine.wheels or other.machine.wheels
        elif mount["type"] != "bind" or "from" in mount or not files.add_from_project(source, target):
            files.may_add(target)

    def _copy(self, instruction: Instruction, stage: DockerStage) -> None:
        files, variables = stage.machine.files, stage.variables_for(instruction)
        *sources, target = instruction.words(variables) or ["."]
        origin = shell_words.filled_in(instruction.flag("from"), self._global_arguments)
        heredocs = instruction.heredocs(variables)
        if len(heredocs) == 1 and not target.endswith(("/", ".")):
            files.write(target, file_commands.rows_of(heredocs[0]))
        elif heredocs:
            files.may_add(target)
        if "--parents" in instruction.flags:
            files.may_add(target)
            return
        for source in sources:
            if origin:
                self._copy_from(origin, source, target, stage, instruction.place)
            else:
                _copy_from_project(source, target, instruction, stage.machine)

    def _copy_from(self, origin: str, source: str, target: str, stage: DockerStage, place: Place) -> None:
        machine, other = stage.machine, self._by_name.get(origin.lower())
        source = posixpath.normpath("/" + source.lstrip("/"))
        if other is None or other is stage:
            machine.files.may_add(target)
            if source in _HOLDS_PYTHON or _HOLDS_PACKAGES.fullmatch(source):
                machine.lose_track(place, f"what is copied from {shortened(origin, 100)}", is_install=True)
            return
        stage.needs.append(other)
        _copy_files(other.machine.files, source, target, machine.files)
        machine.wheels = machine.wheels or other.machine.wheels
        machine.own_programs = other.machine.own_programs | machine.own_programs
        _copy_packages(other.machine, source, machine.files.absolute(target), machine, place)


def _home_of(user: str) -> str:
    if user in ("root", "0"):
        return "/root"
    return UNKNOWN if user.isdigit() or UNKNOWN in user else f"/home/{user}"


def _copy_from_project(source: str, target: str, instruction: Instruction, machine: Machine) -> None:
    is_unpacked = instruction.keyword == "ADD" and _ARCHIVE.fullmatch(source)
    if is_unpacked or UNKNOWN in source:
        machine.files.may_add(target)
        return
    is_pattern = re.search(r"[*?[]", source)  # it may match nothing
    if not machine.files.add_from_project(source, target) and not is_pattern:
        _report_not_copied(source, instruction.place, machine)
        machine.files.may_add(target)


def _report_not_copied(source: str, place: Place, machine: Machine) -> None:
    """A file that git ignores, or that a step before the build makes, is missing here too."""
    shown, why = shortened(source, 200), "The build stops there."
    if os.path.exists(os.path.join(machine.files.context, source.lstrip("/"))):
        what, fix = f".dockerignore leaves out {shown}", f"add `!{shown}` to the end of .dockerignore"
        machine.outcomes.append(faults.error(faults.MISSING_FILE, "python", place, what, fix, why))
        return
    what = f"the project has no {shown} to copy"
    finding = faults.error(faults.MISSING_FILE, "python", place, what, "correct the path", why)
    if not re.search(r"(requirements[^/]*\.txt|\.py|pyproject\.toml)$", source):
        finding = faults.unsure(finding, "That is so unless you make it before the build.")
    machine.outcomes.append(finding)


def _copy_files(other: Files, source: str, target: str, files: Files) -> None:
    source = other.absolute(source, "/")
    file = other.look(source)
    if file.is_readable:
        files.put(file, posixpath.basename(source), target)
    elif file.state is FileState.CHANGED and "." in posixpath.basename(source):
        files.put(Content(FileState.CHANGED), posixpath.basename(source), target)
    else:
        files.add_tree(other, source, target)


def _copy_packages(other: Machine, source: str, target: str, machine: Machine, place: Place) -> None:
    """Packages come along with a virtual environment, or with the folder that pip installed into."""
    for prefix, environment in other.environments.items():
        is_venv = prefix.startswith("/")
        if "/envs/" in prefix and ("conda" in source or source.endswith(prefix)):
            machine.environments[prefix] = environment
        elif is_venv and is_within(prefix, source):
            moved = posixpath.normpath(posixpath.join(target, posixpath.relpath(prefix, source)))
            machine.environments[moved] = environment
            if environment.has_pip:  # uv may have fetched a Python of its own
                _check_python(environment, machine, place)
        elif is_venv and not is_within(source, prefix):
            continue
        elif source in _HOLDS_PYTHON:
            machine.environments[prefix] = environment
            machine.lacks -= PYTHON_TOOLS
        elif _HOLDS_PACKAGES.fullmatch(source) and (environment.installs or environment.unknowns):
            _add_to_system(environment, source, target, machine, place)
        elif any(install.is_elsewhere for install in environment.installs):
            machine.add_unknown(Unknown(place, f"what {source} holds", frozenset()), [SYSTEM])


def _add_to_system(copied: Environment, source: str, target: str, machine: Machine, place: Place) -> None:
    is_renamed = re.findall(r"python3\.\d+", source) != re.findall(r"python3\.\d+", target)
    if not is_renamed:
        _check_python(copied, machine, place)
    if is_renamed or not copied.base.is_complete:
        machine.add_unknown(Unknown(place, f"all that {source} holds", frozenset()), [SYSTEM])
    own = machine.environments[SYSTEM]
    installs = [install for install in copied.installs if install not in own.installs]
    unknowns = [replace(each, position=each.position + len(own.installs)) for each in copied.unknowns]
    machine.environments[SYSTEM] = replace(
        own, installs=(*own.installs, *installs), unknowns=(*own.unknowns, *unknowns)
    )


def _check_python(copied: Environment, machine: Machine, place: Place) -> None:
    """Packages lie in `lib/python3.11`, where another Python does not look."""
    bases = (copied.base, machine.base_of(SYSTEM))
    if machine.has_lost_track or not copied.installs:
        return
    if not all(len(base.pythons) == 1 and base.packages for base in bases):
        return
    theirs, own = (versions.minor(base.pythons[0]) for base in bases)
    if theirs != own:
        what = f"these packages were installed for Python {theirs}, and this stage has {own}"
        fix, why = "start both stages from the same Python", "It does not find them."
        machine.outcomes.append(faults.error(faults.OTHER_PYTHON, "python", place, what, fix, why))


def _start(stage: DockerStage) -> None:
    """Read what the container starts. What runs after the job's last program cannot change its packages."""
    machine = stage.machine
    entry, command = stage.start.get("ENTRYPOINT"), stage.start.get("CMD")
    machine.settled = dict(machine.environments)
    if entry and entry.exec_form() is None:
        _start_with(entry, stage)
        command = None  # the shell form ignores CMD
    elif entry and entry.exec_form():
        words = _words_of(entry)
        if command:
            words += _words_of(command)
        replace(stage, shell=[]).new_shell({}, entry.place, is_start=True).run([ShellCommand(words)])
    if command and not machine.start.programs:  # an ENTRYPOINT that was not read most often runs it
        _start_with(command, stage)
    if machine.start.environment in (None, *machine.settled):
        machine.environments = machine.settled


def _words_of(instruction: Instruction) -> tuple[Word, ...]:
    texts = instruction.exec_form()
    if texts is None:
        texts = ["/bin/sh", "-c", instruction.body]
    return tuple(Word(text, instruction.place) for text in texts)


def _start_with(instruction: Instruction, stage: DockerStage) -> None:
    if instruction.exec_form() is not None:
        stage = replace(stage, shell=[])
    script = instruction.script()
    stage.new_shell({}, instruction.place, is_start=True).run_text(script.text, shell.rows_from(script.place))


def context_of(path: str, root: str) -> str:
    """Return the folder that a Dockerfile is likely built in: its own, unless its files are at the top."""
    own = os.path.dirname(path) or "."
    found = {own: 0, root: 0}
    for instruction in instructions_in(kinds.read(path), path):
        if instruction.keyword not in ("COPY", "ADD") or instruction.flag("from"):
            continue
        for source in instruction.words({})[:-1]:
            for folder in found:
                if UNKNOWN not in source and Files(folder).add_from_project(source, "/"):
                    found[folder] += 1
    return root if found[root] > found[own] else own
