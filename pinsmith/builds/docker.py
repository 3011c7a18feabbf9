"""Follow a Dockerfile, stage by stage."""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput, suggest
from pinsmith.builds import faults, tables
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Files
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import Base, Build
from pinsmith.requirements import dockerfile, kinds
from pinsmith.requirements.dockerfile import Instruction
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell_words import UNKNOWN

MOST_STAGES = 50
MOST_INSTRUCTIONS = 2000
_HOLDS_PACKAGES = re.compile(
    r"/|/usr(/local)?(/lib.*)?|.*(-packages|\.local|/conda|/install|/deps|/packages)"
)
_ARCHIVE = re.compile(r".*://.*|git@.*|.*\.(tar|tgz|gz|xz|bz2)")


@dataclass
class Stage:
    """One FROM, and what follows it."""

    machine: Machine
    place: Place  # of the FROM that names its image
    env: dict[str, str]
    arguments: dict[str, str] = field(default_factory=dict)
    start: dict[str, Instruction] = field(default_factory=dict)  # its ENTRYPOINT and its CMD
    needs: list[Stage] = field(default_factory=list, compare=False)  # the stages that it copies from

    @property
    def variables(self) -> ChainMap[str, str]:
        """A scope for one instruction. What that assigns is lost afterwards."""
        return ChainMap({}, self.env, self.arguments)


class Reader:
    """Reads a Dockerfile. `base` stands for the image of the last stage, if the user has described that."""

    def __init__(
        self, path: str, context: str, arguments: Mapping[str, str], base: Base | None = None
    ) -> None:
        self._path, self._context, self._given, self._base = path, context, arguments, base
        self._global_arguments: dict[str, str] = {}
        self._stages: list[Stage] = []
        self._by_name: dict[str, Stage] = {}

    def builds(self, target: str = "") -> list[Build]:
        """Return the Build of the image, and then those of the stages that it needs."""
        last = self.read(target)
        self._start(last)
        builds: list[Build] = []
        stages = [last]
        for stage in stages:
            stages += [needed for needed in stage.needs if not any(needed is each for each in stages)]
            for build in stage.machine.builds(self._path):
                env = {name: value for name, value in stage.env.items() if UNKNOWN not in value}
                build = replace(build, python_place=stage.place, env=env, is_stage=bool(builds))
                build.python_edit = "start from an image with Python {python}"
                builds.append(build)
        if not builds[0].start.scripts and last.machine.files.has_scripts:
            builds[0].start.folder = self._context
        return builds

    def read(self, target: str = "") -> Stage:
        """Follow every instruction, and return the stage that is built."""
        instructions = list(dockerfile.instructions(kinds.read(self._path), self._path))
        if len(instructions) > MOST_INSTRUCTIONS:
            raise BadInput(
                f"{self._path} has more than {MOST_INSTRUCTIONS} instructions", "Join some of them."
            )
        for instruction in instructions:
            if instruction.keyword == "FROM":
                self._add_stage(instruction)
            elif self._stages:
                self._follow(instruction, self._stages[-1])
            elif instruction.keyword == "ARG":
                self._declare(instruction, self._global_arguments, self._global_arguments)
        if not self._stages:
            raise BadInput(f"{self._path} has no FROM", "Start it with a line such as: FROM python:3.12")
        if target and target.lower() not in self._by_name:
            raise BadInput(f"{self._path} has no stage {target}", suggest(target, self._by_name))
        return self._by_name[target.lower()] if target else self._stages[-1]

    def _add_stage(self, instruction: Instruction) -> None:
        if len(self._stages) >= MOST_STAGES:
            raise BadInput(f"{self._path} has more than {MOST_STAGES} stages", "Split the file.")
        image, *rest = instruction.words(self._global_arguments) or [UNKNOWN]
        parent = self._by_name.get(image.lower())
        if parent:
            stage = replace(
                parent, machine=parent.machine.copy(), env=dict(parent.env), needs=list(parent.needs)
            )
            stage = replace(stage, arguments=dict(parent.arguments), start=dict(parent.start))
        else:
            base = self._base_of(image)
            files = Files(self._context, is_complete=base.is_complete and not self._base)
            stage = Stage(Machine.on(base, files), instruction.place, dict(base.env))
        self._by_name[str(len(self._stages))] = stage
        if len(rest) == 2:
            self._by_name[rest[1].lower()] = stage
        self._stages.append(stage)

    def _base_of(self, image: str) -> Base:
        base = tables.base_of(UNKNOWN if UNKNOWN in image else image)
        base = replace(base, title=shortened(image.partition("@")[0].replace(UNKNOWN, "..."), 100))
        if self._base is None:
            return base
        return replace(
            self._base, pythons=self._base.pythons or base.pythons, lacks=base.lacks, is_image=True
        )

    def _declare(self, instruction: Instruction, variables: Mapping[str, str], into: dict[str, str]) -> None:
        for name, default in instruction.assignments(dict(variables)).items():
            value = self._given.get(name, self._global_arguments.get(name) if default is None else default)
            if value is not None:
                into[name] = value

    def _follow(self, instruction: Instruction, stage: Stage) -> None:
        keyword, files = instruction.keyword, stage.machine.files
        if keyword == "ARG":
            self._declare(instruction, stage.variables, stage.arguments)
        elif keyword == "ENV":
            stage.env |= {
                name: value or "" for name, value in instruction.assignments(stage.variables).items()
            }
        elif keyword == "WORKDIR":
            files.folder = files.absolute(" ".join(instruction.words(stage.variables)))
        elif keyword in ("COPY", "ADD"):
            self._copy(instruction, stage)
        elif keyword == "RUN":
            self._run(instruction, stage)
        elif keyword in ("ENTRYPOINT", "CMD"):
            stage.start[keyword] = instruction

    def _run(self, instruction: Instruction, stage: Stage) -> None:
        files, variables = stage.machine.files, stage.variables
        folder, copies = files.folder, list(files.copies)
        for flag in instruction.flags:
            mount = dict(part.partition("=")[::2] for part in flag.removeprefix("--mount=").split(","))
            if flag.startswith("--mount=") and mount.get("type", "bind") == "bind":
                target = mount.get("target") or mount.get("dst") or mount.get("destination") or "."
                is_added = "from" not in mount and files.add(
                    mount.get("source") or mount.get("src") or ".", target
                )
                files.is_complete &= is_added
        Shell(stage.machine, variables).run(instruction.commands_in(variables))
        files.folder, files.copies = folder, copies

    def _copy(self, instruction: Instruction, stage: Stage) -> None:
        machine, words = stage.machine, instruction.words(stage.variables)
        origin = next(
            (flag.partition("=")[2] for flag in instruction.flags if flag.startswith("--from=")), ""
        )
        if len(words) < 2 or "<<" in instruction.body or "--parents" in instruction.flags:
            machine.files.is_complete = False
            return
        *sources, target = words
        for source in sources:
            if origin:
                self._copy_from(origin, source, target, stage)
            elif UNKNOWN in source or (instruction.keyword == "ADD" and _ARCHIVE.fullmatch(source)):
                machine.files.is_complete = False
            elif not machine.files.add(source, target) and not re.search(r"[*?[]", source):
                self._not_copied(source, instruction.place, machine)

    def _not_copied(self, source: str, place: Place, machine: Machine) -> None:
        """A file that git ignores, or that a step before the build makes, is missing here too."""
        machine.files.is_complete = False
        what, why = f"the project has no {shortened(source, 200)} to copy", "The build stops there."
        finding = faults.error(faults.MISSING_FILE, "python", place, what, "correct the path", why)
        if not re.search(r"(requirements[^/]*\.txt|\.py|pyproject\.toml)$", source):
            finding = faults.unsure(finding, "That is so unless you make it before the build.")
        machine.outcomes.append(finding)

    def _copy_from(self, origin: str, source: str, target: str, stage: Stage) -> None:
        """Packages come along with a virtual environment, or with the folder that pip installed into."""
        machine, other = stage.machine, self._by_name.get(origin.lower())
        machine.files.is_complete = False
        if other is None or other is stage:
            machine.is_open |= bool(_HOLDS_PACKAGES.fullmatch(source.rstrip("/") or "/"))
            return
        stage.needs.append(other)
        source, target = other.machine.files.absolute(source, "/"), machine.files.absolute(target)
        for path, here in other.machine.files.copies:
            if f"{path}/".startswith(f"{source}/"):
                machine.files.copies.append((target + path.removeprefix(source), here))
        for prefix, environment in other.machine.environments.items():
            if prefix != SYSTEM and f"{prefix}/".startswith(f"{source}/"):
                machine.environments[target + prefix.removeprefix(source)] = environment
                machine.is_open |= other.machine.is_open
            elif environment.installs and _HOLDS_PACKAGES.fullmatch(source):
                own = machine.environments[SYSTEM]
                new = [install for install in environment.installs if install not in own.installs]
                machine.environments[SYSTEM] = replace(own, installs=(*own.installs, *new))
                machine.is_open |= other.machine.is_open or not environment.base.is_complete
            elif prefix == SYSTEM and any(install.is_elsewhere for install in environment.installs):
                machine.is_open = True

    def _start(self, stage: Stage) -> None:
        """An ENTRYPOINT takes the CMD as its arguments. One that is a script most often runs them."""
        variables = ChainMap({}, stage.env)
        shell = Shell(stage.machine, variables, is_start=True)
        entry, command = (
            list(stage.start[keyword].commands_in(variables)) if keyword in stage.start else []
            for keyword in ("ENTRYPOINT", "CMD")
        )
        if len(entry) == 1 and len(command) == 1 and not entry[0].words[-1].text.endswith(".sh"):
            entry, command = [replace(entry[0], words=(*entry[0].words, *command[0].words))], []
        shell.run([*entry, *command])


def context_of(path: str, root: str) -> str:
    """Return the folder that a Dockerfile is likely built in: its own, unless its files are at the top."""
    own = os.path.dirname(path) or "."
    found = {own: 0, root: 0}
    for instruction in dockerfile.instructions(kinds.read(path), path):
        if instruction.keyword in ("COPY", "ADD"):
            for source in instruction.words({})[:-1]:
                for folder in found:
                    found[folder] += UNKNOWN not in source and Files(folder).add(source, "/")
    return root if found[root] > found[own] else own
