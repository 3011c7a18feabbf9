"""Make one Install: from an installer's arguments, and from the files that they name."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pinsmith.base import credentials, versions
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import listed
from pinsmith.builds import arguments as options
from pinsmith.builds import faults, tables
from pinsmith.builds.arguments import CONSTRAINT_LINE, OVERRIDE_LINE, POSITIONAL, UNKNOWN_SETTINGS, Argument
from pinsmith.builds.files import Content, Files, FileState
from pinsmith.builds.machine import Machine
from pinsmith.builds.model import ANY_PACKAGE, EVERYTHING, Install, Line, LineKind, Unknown
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.knowledge import torch
from pinsmith.knowledge.requirement import Origin
from pinsmith.requirements import argument, kinds, locations, pip_format, reader, setup_files
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.shell import Word
from pinsmith.requirements.shell_words import UNKNOWN

MOST_FILES = 100  # that one install reads
MOST_INSTALLS = 200  # into one environment
_LONGEST_LINE = 4000
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_INDEX_NAME = re.compile(r"^[\w-]+=")  # uv takes `--index NAME=URL`
_STAR_AFTER_BOUND = re.compile(r"([<>]=?\s*[\d.]*\d)\.\*")
_ALL_WHEELS = re.compile(r"/\*(\.whl)?$")
_NAMELESS = "unnamed-package"
_INDEXES = ("index-url", "extra-index-url", "find-links")
_INDEX_SWITCHES = ("no-index", "pre", "only-binary", "no-binary", "prefer-binary")
_UV_CHOICES = {
    "index-strategy": r"first-index|unsafe-(first|best)-match",
    "prerelease": r"allow|disallow|explicit|if-necessary(-or-explicit)?",
    "resolution": r"highest|lowest(-direct)?",
    "exclude-newer": r"\d{4}-\d\d-\d\d(T[\d:]+Z)?",
}


class Collector:
    """Gathers what one install asks for. A fault that stops it becomes a finding."""

    def __init__(
        self, machine: Machine, prefix: str, place: Place, variables: Mapping[str, str], is_uv: bool = False
    ) -> None:
        self.machine, self.prefix, self.place, self.is_uv = machine, prefix, place, is_uv
        self.files = machine.files
        self.lines: list[Line] = []
        self.constraints: list[Line] = []
        self.overrides: list[Line] = []
        self.preferred: list[Line] = []
        self.of_conda: list[Line] = []
        self.pythons: list[tuple[str, Place]] = []  # the ranges that its projects ask for
        self.findings: list[Finding] = []
        self.unknowns: list[Unknown] = []
        self.paths: list[str] = []  # the files that were read
        self.arguments: list[Argument] = []
        self._open_lists: list[str] = []  # each includes the next
        self._seen: set[tuple[str, bool]] = set()  # each file, and whether it was read as constraints
        self._variables = variables
        self._indexes: dict[tuple[str, str], Place] = {}
        self._has_unknown_index = machine.has_unknown_settings
        self._is_under_base_pins = self._is_prebuilt = False

    def skip(self, place: Place, what: str, replaces: frozenset[str] = ANY_PACKAGE) -> None:
        """Leave out something that may install any package."""
        self.unknowns.append(Unknown(place, what, replaces, is_install=True))

    # Arguments

    def add_arguments(self, arguments: Sequence[Argument]) -> None:
        """Add a command's settings and arguments."""
        self.arguments += arguments
        for option, word in arguments:
            self._add_argument(option, word)

    def _add_argument(self, option: str, word: Word) -> None:
        files = {"requirement": self.lines, "constraint": self.constraints, "override": self.overrides}
        if option in files:
            self.add_file(word.text, word.place, files[option])
        elif option in (CONSTRAINT_LINE, OVERRIDE_LINE):
            self.add(word.text, word.place, self.overrides if option == OVERRIDE_LINE else self.constraints)
        elif option in (*_INDEXES, *_INDEX_SWITCHES):
            self.add_index(option, _INDEX_NAME.sub("", word.text), word.place)
        elif option == "torch-backend" and re.fullmatch(r"cu\d+|cpu|rocm[\d.]+", word.text):
            self.add_index("extra-index-url", torch.load().index.format(build=word.text), word.place)
            self.take_best_of_all_indexes()
        elif option in (POSITIONAL, "editable"):
            self._add_word(word, editable=option == "editable")
        elif option == UNKNOWN_SETTINGS:
            self.machine.outcomes.append(faults.skipped(word.place, "settings that only the build can read"))
            self._has_unknown_index = True
        elif UNKNOWN in option:
            self.skip(word.place, "an option that is not known")

    def _add_word(self, word: Word, editable: bool) -> None:
        if re.search(r"[{}`$]", word.text):
            self.skip(word.place, "an argument that is only known when the build runs")
            return
        if _ALL_WHEELS.search(word.text) and self.machine.wheels:
            self._add_wheels(self.machine.wheels[0])
            return
        count = len(self.lines)
        self.add(word.text, word.place, self.lines, editable)
        if word.redirect and len(self.lines) > count:
            self.lines[count] = replace(self.lines[count], lost_range=word.redirect)
            finding = faults.unquoted_range(word.text + word.redirect, word.place)
            if "<" in word.redirect and self.files.is_image:  # a script or a notebook would go on
                finding = replace(finding, severity=ERROR)
            self.findings.append(finding)

    def _add_wheels(self, built: Install) -> None:
        """`pip install /wheels/*` gets what `pip wheel` was asked for."""
        self._is_prebuilt = True
        self.lines += built.lines
        self.constraints += built.constraints
        self._indexes |= zip(built.index_options, built.index_places, strict=True)
        self._has_unknown_index |= built.has_unknown_index

    def finish_as_wheels(self) -> None:
        """Keep the lines of `pip wheel` for the install of its wheels, if they are all known."""
        self.machine.outcomes += self.findings
        is_first = self.machine.wheels is None  # several runs may fill several folders
        self.machine.wheels = (self._install(),) if is_first and not self.unknowns else ()

    def take_best_of_all_indexes(self) -> None:
        """Keep an index that serves only some packages from hiding the newer releases of the others."""
        self.arguments.append(Argument("index-strategy", Word("unsafe-best-match", self.place)))

    def add_index(self, option: str, value: str, place: Place) -> None:
        """Add an option that says where packages come from."""
        credentials.remember(value)
        is_known_url = value.startswith(("http://", "https://")) and not re.search(rf"{UNKNOWN}|\$\{{", value)
        if option in _INDEXES and not is_known_url:
            here = self.files.find(value.removeprefix("file://"))
            if here is None or not os.path.isdir(here):
                self.machine.outcomes.append(
                    faults.skipped(place, f"--{option}, which only the build can look at")
                )
                self._has_unknown_index = True
                return
            value = os.path.abspath(here)
        if option == "index-url":  # the last one counts
            self._indexes = {key: where for key, where in self._indexes.items() if key[0] != option}
        self._indexes.setdefault((option, value), place)

    # Files

    def add_file(self, path: str, place: Place, into: list[Line], folder: str = "") -> None:
        """Add a file that `-r` or `-c` names. `path` is as the image sees it."""
        file = Content(FileState.POSSIBLE) if "://" in path else self.files.look_for_input(path, folder)
        if file.state is FileState.POSSIBLE and path == self.machine.base_of(self.prefix).pins_file:
            self._is_under_base_pins = True
        elif not file.is_readable:
            self._not_found(path, file, place, folder, "requirements")
        elif file.here and kinds.kind_of(file.here) not in (kinds.PIP, *kinds.COMMANDS):
            extras = tuple(options.values_of(self.arguments, "extra"))
            has_all = "all-extras" in options.by_option(self.arguments)
            self.add_project_file(file.here, (EVERYTHING,) if has_all else extras)
        else:
            self._add_list(file, self.files.absolute(path, folder), place, into)

    def _add_list(self, file: Content, path: str, place: Place, into: list[Line]) -> None:
        if path in self._open_lists and not self.is_uv:
            what = f"{posixpath.basename(path)} includes itself"
            self.findings.append(faults.error(faults.INVALID_LINE, "pip", place, what, "remove that line"))
        elif self._is_new(file.here or path, place, into is self.constraints):
            self._open_lists.append(path)
            for number, line in pip_format.logical_lines(file.text()):
                self._add_line(line, file.place_of(number - 1), into, posixpath.dirname(path))
            self._open_lists.pop()

    def _is_new(self, path: str, place: Place, as_constraints: bool = False) -> bool:
        if len(self.paths) >= MOST_FILES:
            raise BadInput(f"{place}: one install reads more than {MOST_FILES} files", "Join some of them.")
        if (os.path.realpath(path), as_constraints) in self._seen:
            return False
        self._seen.add((os.path.realpath(path), as_constraints))
        self.paths.append(path)
        return True

    def _add_line(self, line: str, place: Place, into: list[Line], folder: str) -> None:
        line = _VARIABLE.sub(lambda match: self._variables.get(match[1], match[0]), line)
        try:
            entries = pip_format.entries_in(line, place)
        except BadInput as error:
            what = error.message.removeprefix(f"{place}: ")
            self.findings.append(faults.error(faults.INVALID_LINE, "pip", place, what, "remove that line"))
            return
        for option, value, hashes in entries:
            if not option:
                count = len(into)
                self.add(value, place, into)
                if len(into) > count:
                    into[count] = replace(into[count], origin=Origin.at(place, hashes))
            elif option in ("requirement", "constraint"):
                self.add_file(value, place, into if option == "requirement" else self.constraints, folder)
            elif option == "find-links" and self.files.find(value, folder):
                self.add_index(option, self.files.absolute(value, folder), place)
            else:
                self.add_arguments([Argument(option, Word(value, place))])

    def add_project_file(self, path: str, extras: tuple[str, ...] = (), groups: tuple[str, ...] = ()) -> None:
        """Add a file of this machine that is not in pip's format, such as a pyproject.toml."""
        if kinds.kind_of(path) in (kinds.CONDA, kinds.YAML) and self._is_for_other_system(path):
            return
        if self._is_new(path, Place(path, 1)):
            read = RequirementSet(extras=extras, groups=groups)
            reader.read_file(path, read)
            self.add_requirements(read, Place(path, 1))
        if kinds.kind_of(path) == kinds.PYPROJECT:
            self.machine.own_programs |= setup_files.programs_of(path)

    def _is_for_other_system(self, path: str) -> bool:
        """An export of conda's lists the libraries of the system that it was made on."""
        from pinsmith.requirements import conda  # here, since PyYAML is slow to load

        systems = tables.conda_systems()
        for name, place in conda.packages_in(kinds.read(path), path).items():
            if name in systems:
                what = f"this environment is for {systems[name]}: conda has no {name} for Linux"
                fix = "export it with `conda env export --from-history`, or on Linux"
                finding = faults.error(faults.OTHER_SYSTEM, "conda", place, what, fix)
                if not self.files.is_image:
                    finding = faults.unsure(finding, "That is so if you use it on Linux.")
                self.findings.append(finding)
                self.skip(place, f"an environment for {systems[name]}")
                return True
        return False

    def add_requirements(self, read: RequirementSet, top: Place) -> None:
        """Add what the reader of another format has found."""
        for each in read.required:
            line = Line(each.text, each.origin, is_editable=each.parsed.url in read.editable)
            (self.of_conda if each in read.from_conda else self.lines).append(line)
        self.constraints += [Line(each.text, each.origin) for each in read.constraints]
        for url, _ in read.unnamed:
            self.add(url, top, self.lines)
        self.add_indexes_of(read, top)
        self.pythons += read.pythons
        for place, what in read.skipped:
            names = [line.name for line in (*self.lines, *self.of_conda) if line.place == place]
            self.skip(place if isinstance(place, Place) else top, what, frozenset(names))

    def add_indexes_of(self, read: RequirementSet, place: Place) -> None:
        """Add the indexes that a project's file or a lock names."""
        for option, value in read.index_options:
            self.add_index(option, value, place)
        for url in read.torch_indexes.values():
            self.add_index("extra-index-url", url, place)

    def _not_found(self, path: str, file: Content, place: Place, folder: str, name: str) -> None:
        shown = credentials.shortened(path.replace(UNKNOWN, "..."), 200)
        if name and path.startswith("/") and re.search(tables.commands().conda_leftover, path):
            what = f"{shown} is where conda once built {name}, and `pip freeze` left it in"
            self.findings.append(faults.error(faults.MISSING_FILE, name, place, what, f"write `{name}`"))
        elif file.state is FileState.MISSING and not re.search(r"[*?]|\$\{", path):
            what, fix = f"there is no {shown} when this is installed", self._how_to_get(path, folder)
            self.findings.append(faults.error(faults.MISSING_FILE, name or "pip", place, what, fix))
        elif file.state is FileState.CHANGED:
            self.skip(place, f"{shown}, which the build makes or changes")
        else:
            self.skip(place, f"{shown}, which is not among the project's files")

    def _how_to_get(self, path: str, folder: str) -> str:
        name = posixpath.basename(path)
        here = Files.local(self.files.context).find(name)
        if here is None or not self.files.is_image:
            return "correct the path"
        if self.files.is_ignored(here):
            return f"add `!{name}` to the end of .dockerignore"
        return f"COPY {name} to {self.files.absolute(path, folder)} first"

    # Requirements

    def add(self, text: str, place: Place, into: list[Line], editable: bool = False) -> None:
        """Add one requirement: a name with a range, a URL, or a path."""
        text = credentials.remember(text.strip())
        if UNKNOWN in text or "${" in text or len(text) > _LONGEST_LINE:
            self.skip(place, "a requirement that is only known when the build runs")
        elif editable or argument.is_location(text):
            self._add_location(text, place, into, editable)
        else:
            into += self._checked(text, place)

    def _checked(self, text: str, place: Place) -> list[Line]:
        """Return the line, or none if the installer refuses it."""
        if versions.requirement(text):
            return [Line(text, Origin.at(place))]
        what = f"{credentials.shortened(text, 80)!r} is not a requirement"
        subject = versions.name_in(text) or "pip"
        finding = faults.error(faults.INVALID_LINE, subject, place, what, _correction(text))
        lenient = _STAR_AFTER_BOUND.sub(r"\1", text)
        is_strict = self.is_uv or self.machine.environments[self.prefix].has_new_pip
        if is_strict or not versions.requirement(lenient):
            self.findings.append(finding)
            return []
        self.findings.append(faults.unsure(finding, "An older pip than 24.1 accepts it."))
        return [Line(lenient, Origin.at(place))]

    def _add_location(self, written: str, place: Place, into: list[Line], editable: bool) -> None:
        text, marker = versions.split_marker(written)
        name, extras, location = locations.split(text.strip())
        here = ""
        if "://" not in location or location.startswith("file:"):
            path = re.sub(r"^file:(//(localhost)?)?", "", location)
            file = self._package_at(path)
            if not file.here:
                state = FileState.POSSIBLE if marker else file.state  # the line may be for another machine
                self._not_found(path, Content(state), place, "", versions.name_in(name))
                return
            here, location = file.here, Path(os.path.abspath(file.here)).as_uri()
        name = name or _stated_name(location)
        text = f"{name or locations.guessed_name(location) or _NAMELESS}{extras} @ {location}"
        for line in self._checked(f"{text} ; {marker}" if marker else text, place):
            line = replace(line, is_editable=editable, is_name_guessed=not name)
            if os.path.isdir(here) and into is self.lines:
                self._add_folder(line, here)
            else:
                into.append(line)

    def _package_at(self, path: str) -> Content:
        """A project's folder may have been copied one file at a time."""
        for name in ("pyproject.toml", "setup.py"):
            file = self.files.look_for_input(posixpath.join(path, name))
            if file.here:
                return Content(FileState.KNOWN, os.path.dirname(file.here) or ".")
            if file.state is FileState.CHANGED:
                return file
        return self.files.look(path)

    def _add_folder(self, line: Line, here: str) -> None:
        """A folder's dependencies are read, where that takes no build."""
        extras = tuple(line.parsed.extras)
        declared = setup_files.of_folder(here, extras)
        if declared is None:
            self.lines.append(line)
            return
        self.lines.append(replace(line, kind=LineKind.DESCRIBED))
        if "no-deps" in options.by_option(self.arguments):
            return
        for text, place in declared.requirements:
            self.lines += self._checked(text, place)
        for path in declared.files:
            self.add_project_file(path, extras)

    # The result

    def finish(self, may_fail: bool = False, is_conditional: bool = False, file: str = "") -> None:
        """Add the install to its environment, with all that was noted on the way."""
        machine = self.machine
        if len(machine.environments[self.prefix].installs) >= MOST_INSTALLS:
            raise BadInput(
                f"{self.place}: there are more than {MOST_INSTALLS} installs", "Join some of them."
            )
        install = replace(self._install(), may_fail=may_fail, file=file or self._main_file())
        machine.read.update(self.paths)
        if is_conditional:
            self._finish_conditional(install)
            return
        for finding in [*self.findings, *self._refused_constraints(install), *self._against_base_pins()]:
            if may_fail:
                finding = faults.unsure(finding, "The build goes on without it.")
            machine.outcomes.append(finding)
        for unknown in self.unknowns:
            machine.add_unknown(unknown, [self.prefix])
        if self.of_conda:
            self._finish_conda()
        if install.lines or not self.of_conda:
            machine.add_install(self.prefix, install)

    def _finish_conditional(self, install: Install) -> None:
        install = replace(install, lines=(*self.of_conda, *install.lines))
        names = list(dict.fromkeys(line.name for line in install.lines))
        replaces = frozenset(names) if install.no_deps and not self.unknowns else ANY_PACKAGE
        what = f"{listed(names) or 'something'}, installed only under a condition"
        unknown = Unknown(self.place, what, replaces, is_install=True, is_listed=not self.unknowns)
        self.machine.add_unknown(unknown, [self.prefix])
        environment = self.machine.environments[self.prefix]
        conditional = (*environment.conditional, install)
        self.machine.environments[self.prefix] = replace(environment, conditional=conditional)

    def _finish_conda(self) -> None:
        """conda runs before pip. Its own solver picks the release of a package that has no pin."""
        install = Install(self.place, tuple(self.of_conda), is_conda=True, file=self._main_file())
        loose = sorted({line.name for line in self.of_conda if not install.decides(line.name)})
        if loose:
            what = f"which release conda takes of {listed(loose)}"
            self.machine.add_unknown(Unknown(self.of_conda[0].place, what, frozenset(loose)), [self.prefix])
        self.machine.add_install(self.prefix, install)

    def _install(self) -> Install:
        given = options.by_option(self.arguments)
        if self._has_unknown_index or self._is_prebuilt:  # the usual index must stand in for that place
            self._indexes.pop(("no-index", ""), None)
        has_hashes = any(line.origin.hashes for line in self.lines) and not self.is_uv
        return Install(
            self.place,
            tuple(self.lines),
            tuple(self.constraints),
            tuple(self.overrides),
            tuple(self.preferred),
            pythons=tuple(self.pythons),
            is_uv=self.is_uv,
            index_options=tuple(self._indexes),
            index_places=tuple(self._indexes.values()),
            uv_flags=tuple(_uv_flags(given)),
            upgraded=self._upgraded(given),
            unisolated=self._unisolated(given),
            no_deps="no-deps" in given,
            ignores_python="ignore-requires-python" in given,
            allows_conflicts="legacy-resolver" in options.values_of(self.arguments, "use-deprecated"),
            requires_hashes=has_hashes or "require-hashes" in given,
            variables=frozenset(self._variables),
            has_unknown_index=self._has_unknown_index,
            is_prebuilt=self._is_prebuilt,
            is_elsewhere=bool(given.keys() & {"target", "prefix", "root"}),
        )

    def _main_file(self) -> str:
        used = {line.place.file for line in (*self.lines, *self.of_conda)}
        return next((path for path in self.paths if path in used), "")

    def _names_given_to(self, option: str) -> frozenset[str]:
        return frozenset(map(versions.name_in, options.values_of(self.arguments, option)))

    def _upgraded(self, given: Mapping[str, str]) -> frozenset[str]:
        """pip upgrades what is named. uv upgrades their dependencies too, as does a reinstall."""
        if given.keys() & {"force-reinstall", "reinstall", "ignore-installed"}:
            return ANY_PACKAGE
        if "upgrade" not in given:
            return self._names_given_to("upgrade-package")
        if self.is_uv or given.get("upgrade-strategy") == "eager":
            return ANY_PACKAGE
        return frozenset(line.name for line in self.lines)

    def _unisolated(self, given: Mapping[str, str]) -> frozenset[str]:
        if given.keys() & {"no-build-isolation", "no-use-pep517"}:
            return ANY_PACKAGE
        return self._names_given_to("no-build-isolation-package")

    def _refused_constraints(self, install: Install) -> list[Finding]:
        if self.is_uv or install.allows_conflicts:
            return []
        findings = []
        for line in self.constraints:
            if line.parsed.extras and not line.parsed.url:
                what = f"the constraint on {line.name} has an extra, which pip refuses"
                fix = f"write `{line.name}{line.parsed.specifier}`"
                findings.append(faults.error(faults.INVALID_LINE, line.name, line.place, what, fix))
        return findings

    def _against_base_pins(self) -> list[Finding]:
        base = self.machine.base_of(self.prefix)
        lines = [line for line in self.lines if line.name in base.pinned and line.parsed.specifier]
        if not (lines and self._is_under_base_pins):
            return []
        what = (
            f"{base.title} holds {listed(line.name for line in lines)} at its own release, by PIP_CONSTRAINT"
        )
        fix = "remove the range, or put `ENV PIP_CONSTRAINT=` before the install"
        finding = faults.error(faults.BASE_PIN, lines[0].name, lines[0].place, what, fix, "")
        return [faults.unsure(finding, "If that is outside the range, the install stops there.")]


def _uv_flags(given: Mapping[str, str]) -> list[str]:
    flags = []
    for option, choices in _UV_CHOICES.items():
        if re.fullmatch(choices, given.get(option, "")):
            flags.append(f"--{option}={given[option]}")
    return flags


def _stated_name(url: str) -> str:
    try:
        return locations.wheel_name(url) or setup_files.name_at(url) or ""
    except ValueError:
        return ""


def _correction(text: str) -> str:
    """The usual slips: a command in a requirements file, conda's single `=`, pip list's columns, a star."""
    guesses = (
        re.sub(r"^!?pip3? install ", "", text),
        re.sub(r"^([\w.-]+)(?:=| +)(\d[\w.]*)(=.*)?$", r"\1==\2", text),
        _STAR_AFTER_BOUND.sub(r"\1", text),
    )
    for guess in guesses:
        if versions.requirement(guess):
            return f"write `{guess}`"
    return "write one requirement on each line, such as `trl>=0.18`, or remove the line"
