"""Collect the lines of one install: from its arguments, and from the files that they name."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from pinsmith.base import credentials, urls, versions
from pinsmith.base.errors import BadInput
from pinsmith.base.text import MEGABYTE, read_requirements
from pinsmith.builds import faults, tables
from pinsmith.builds.files import Files
from pinsmith.builds.model import Line, LineKind
from pinsmith.checks.finding import Finding, Skipped
from pinsmith.requirements import argument, kinds, locations, pip_format, reader, setup_files, static_name
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell_words import UNKNOWN

MOST_FILES = 100  # that one install reads
_LONGEST_LINE = 4000
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_REPOSITORY = re.compile(r"(.+?)(?:\.git|\.zip|\.tar\.gz)?$")
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_NAMELESS = "unnamed-package"


@dataclass
class Collector:
    """Gathers what one install asks for. A fault that stops pip becomes a finding."""

    files: Files
    variables: dict[str, str] = field(default_factory=dict)  # the image's own
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    overrides: list[Line] = field(default_factory=list)
    preferred: list[Line] = field(default_factory=list)
    index_options: list[tuple[str, str]] = field(default_factory=list)
    pythons: list[tuple[str, Place]] = field(default_factory=list)  # the ranges that its projects ask for
    outcomes: list[Finding | Skipped] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # the files that were read
    is_open: bool = False
    has_unknown_index: bool = False

    def skip(self, place: Place, what: str) -> None:
        """Leave out something that may install any package."""
        self.outcomes.append(faults.skipped(place, what))
        self.is_open = True

    def add_file(self, path: str, place: Place, into: list[Line], folder: str = "") -> None:
        """Add a file that `-r` or `-c` names. `path` is as the image sees it."""
        here = None if "://" in path else self.files.find(path, folder)
        if here is None or not os.path.isfile(here):
            self._not_found(path, place, folder, "requirements")
        elif kinds.kind_of(here) != kinds.PIP:
            self.add_project_file(here)
        elif self._is_new(here, place):
            start = posixpath.dirname(self.files.absolute(path, folder))
            for number, line in pip_format.logical_lines(read_requirements(here, MEGABYTE)):
                self._add_line(line, Place(here, number), into, start)

    def add_project_file(self, path: str, extras: tuple[str, ...] = ()) -> None:
        """Add a file of this machine that is not in pip's format, such as a pyproject.toml."""
        if not self._is_new(path, Place(path, 1)):
            return
        read = RequirementSet()
        reader.read_file(path, read)
        for requirements, into in ((read.required, self.lines), (read.constraints, self.constraints)):
            into += [Line(each.text, read.places.get(each, Place(path, 1))) for each in requirements]
        for text in setup_files.of_extras(path, extras):
            self.add(text, Place(path, 1), self.lines)
        for option, value in read.index_options:
            self.add_index(option, value, Place(path, 1))
        self.pythons += read.pythons
        self.outcomes += [Skipped("replay", f"{origin}: {what}") for origin, what in read.skipped]
        for url, _ in read.unnamed:
            self.add(url, Place(path, 1), self.lines)
        self.is_open |= bool(read.skipped)

    def add_index(self, option: str, value: str, place: Place) -> None:
        """Add an option that says where packages come from."""
        credentials.remember(value)
        if option not in ("index-url", "extra-index-url", "find-links"):
            self.index_options.append((option, value))
            return
        here = (
            None if "://" in value.removeprefix("file://") else self.files.find(value.removeprefix("file://"))
        )
        if UNKNOWN not in value and "${" not in value and value.startswith(("http://", "https://")):
            self.index_options.append((option, value))
        elif here and os.path.isdir(here):
            self.index_options.append((option, os.path.abspath(here)))
        else:
            self.outcomes.append(faults.skipped(place, f"--{option}, which only the build can look at"))
            self.has_unknown_index = True

    def add(self, text: str, place: Place, into: list[Line], editable: bool = False) -> None:
        """Add one requirement: a name with a range, a URL, or a path."""
        text = credentials.remember(text.strip())
        if UNKNOWN in text or "${" in text or len(text) > _LONGEST_LINE:
            self.skip(place, "a requirement that is only known when the build runs")
        elif editable or argument.is_location(text):
            self._add_location(text, place, into)
        else:
            self._add_checked(text, place, into)

    def _is_new(self, path: str, place: Place) -> bool:
        if len(self.paths) >= MOST_FILES:
            raise BadInput(f"{place}: one install reads more than {MOST_FILES} files", "Join some of them.")
        if os.path.realpath(path) in map(os.path.realpath, self.paths):
            return False
        self.paths.append(path)
        return True

    def _add_line(self, line: str, place: Place, into: list[Line], folder: str) -> None:
        line = _VARIABLE.sub(lambda match: self.variables.get(match[1], match[0]), line)
        text = pip_format.without_options(line)
        if not text.startswith("-"):
            self.add(text, place, into)
            return
        try:
            options = list(pip_format.options_in(text, place))
        except BadInput as error:
            what = error.message.removeprefix(f"{place}: ")
            self.outcomes.append(faults.error(faults.INVALID_LINE, "pip", place, what, "remove that line"))
            return
        for option, value in options:
            if option in ("requirement", "constraint"):
                self.add_file(value, place, into if option == "requirement" else self.constraints, folder)
            elif option == "editable":
                self.add(value, place, into, editable=True)
            elif option not in ("use-feature", "require-hashes", "trusted-host"):
                self.add_index(option, value, place)

    def _add_checked(self, text: str, place: Place, into: list[Line]) -> None:
        if versions.requirement(text):
            into.append(Line(text, place))
            return
        what = f"{credentials.shortened(text, 80)!r} is not a requirement"
        subject = versions.name_in(text) or "pip"
        self.outcomes.append(faults.error(faults.INVALID_LINE, subject, place, what, _correction(text)))

    def _add_location(self, text: str, place: Place, into: list[Line]) -> None:
        text, marker = versions.split_marker(text)
        name, extras, location = locations.split(text.strip())
        marker = f" ; {marker}" if marker else ""
        if "://" in location and not location.startswith("file:"):
            self._add_checked(f"{name or _name_at(location)}{extras} @ {location}{marker}", place, into)
            return
        path = re.sub(r"^file:(//(localhost)?)?", "", location)
        here = self.files.find_package(path) or self._own_absolute_path(path)
        if here is None and marker:
            self.skip(place, f"{credentials.shortened(path, 200)}, which is not among the project's files")
        elif here is None:
            self._not_found(path, place, "", versions.name_in(name))
        else:
            url = Path(os.path.abspath(here)).as_uri()
            self._add_local(f"{name or _name_at(url)}{extras} @ {url}{marker}", here, place, into)

    def _own_absolute_path(self, path: str) -> str | None:
        """A path that is spelled as this machine has it."""
        inside = os.path.relpath(path, os.path.abspath(self.files.context))
        is_own = os.path.isabs(path) and not inside.startswith("..")
        return Files.mounted(self.files.context).find(inside) if is_own else None

    def _add_local(self, text: str, here: str, place: Place, into: list[Line]) -> None:
        """A folder's dependencies are read, where that takes no build."""
        parsed = versions.requirement(text)
        if parsed is None or not os.path.isdir(here) or into is not self.lines:
            self._add_checked(text, place, into)
            return
        declared = setup_files.of_folder(here, tuple(parsed.extras))
        if declared is None:
            into.append(Line(text, place))
            return
        into.append(Line(text, place, LineKind.DESCRIBED))
        for requirement, where in declared.requirements:
            self._add_checked(requirement, where, into)
        for path in declared.files:
            if kinds.kind_of(path) == kinds.PIP:
                self._add_file_here(path, place)
            else:
                self.add_project_file(path, tuple(parsed.extras))

    def _add_file_here(self, path: str, place: Place) -> None:
        """setup.py reads only the requirements of such a file, and none of its options."""
        if self._is_new(path, place):
            for number, line in pip_format.logical_lines(read_requirements(path, MEGABYTE)):
                if versions.requirement(line):
                    self.lines.append(Line(line, Place(path, number)))

    def _not_found(self, path: str, place: Place, folder: str, name: str) -> None:
        shown = credentials.shortened(path.replace(UNKNOWN, "..."), 200)
        is_plain = not re.search(rf"[*?{UNKNOWN}]|://|\$\{{", path)
        if name and path.startswith("/") and re.search(tables.builds().text("conda_leftover"), path):
            what = f"{shown} is where conda once built {name}, and `pip freeze` left it in"
            self.outcomes.append(faults.error(faults.MISSING_FILE, name, place, what, f"write `{name}`"))
        elif is_plain and self.files.is_missing(path, folder):
            fix = "correct the path"
            if Files.mounted(self.files.context).find(posixpath.basename(path)):
                fix = f"COPY {posixpath.basename(path)} to {self.files.absolute(path, folder)} first"
            what = f"there is no {shown} when this is installed"
            self.outcomes.append(faults.error(faults.MISSING_FILE, name or "pip", place, what, fix))
        else:
            self.skip(place, f"{shown}, which is not among the project's files")


def _name_at(url: str) -> str:
    """The name of the package at a URL. That of a repository is a guess, which is nearly always right."""
    try:
        name = locations.wheel_name(url) or static_name.of(url)
        address, _, subdirectory = urls.split(url)
    except ValueError:
        return _NAMELESS
    if not name:
        before_archive = re.split("/(?:archive|zipball|tarball)/", address)[0]
        guess = _REPOSITORY.match((subdirectory or before_archive).rstrip("/").rpartition("/")[2])
        name = guess[1] if guess else ""
    return name if _NAME.fullmatch(name) else _NAMELESS


def _correction(text: str) -> str:
    """The usual slips: a command in a requirements file, conda's single `=`, and pip list's columns."""
    guesses = (
        re.sub(r"^!?pip3? install ", "", text),
        re.sub(r"^([\w.-]+)(?:=| +)(\d[\w.]*)(=.*)?$", r"\1==\2", text),
    )
    for guess in guesses:
        if versions.requirement(guess):
            return f"write `{guess}`"
    return "write one requirement on each line, such as `trl>=0.18`, or remove the line"
