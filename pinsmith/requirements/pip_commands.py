"""Work out what a series of `pip install` commands leaves installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.text import listed
from pinsmith.knowledge.requirement import Requirement
from pinsmith.requirements import argument, locations, pip_arguments
from pinsmith.requirements.model import Include, RequirementSet
from pinsmith.requirements.pip_arguments import INDEX_OPTIONS, POSITIONAL, PipCommand
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand
from pinsmith.requirements.shell_words import UNKNOWN, Word

_LEAVE_IMAGE_ALONE = {"target", "prefix", "root", "dry-run", "help"}
_FILE_OPTIONS = ("requirement", "constraint")
_INDEX_NAME = re.compile(r"^[\w-]+=")  # uv takes `--index NAME=URL`


def read(commands: Iterable[ShellCommand], into: RequirementSet, include: Include) -> None:
    """Add what the commands install. They run in order, so a later pin replaces an earlier one."""
    history = _History(into, include)
    for command in commands:
        history.run(command)
    history.finish()


class _History:
    """The effect of the commands so far."""

    def __init__(self, into: RequirementSet, include: Include) -> None:
        self.into = into
        self.include = include
        self.requirements: list[Requirement] = []
        self.valid_from: dict[str, int] = {}  # a package's requirements before this position were replaced
        self.has_changed_folder = False

    def run(self, command: ShellCommand) -> None:
        if command.program in ("cd", "pushd"):
            self.has_changed_folder = True
        pip = pip_arguments.parse(command)
        if pip is None or pip.options & _LEAVE_IMAGE_ALONE:
            return
        if pip.verb == "install":
            self._install(pip, command)
        elif not command.conditional:
            for option, word in pip.arguments:
                if option == POSITIONAL:
                    self._forget(versions.name_in(word.text))

    def finish(self) -> None:
        for position, requirement in enumerate(self.requirements):
            if position >= self.valid_from.get(requirement.name, 0):
                self.into.required.append(requirement)
        self.into.index_options[:] = dict.fromkeys(self.into.index_options)

    def _forget(self, name: str) -> None:
        self.valid_from[name] = len(self.requirements)

    def _install(self, pip: PipCommand, command: ShellCommand) -> None:
        into = self.into
        asked = RequirementSet(places=into.places, unquoted=into.unquoted)
        for option, word in pip.arguments:
            self._read_argument(option, word, asked)
        into.skipped += asked.skipped
        if asked.unnamed or asked.skipped:
            into.is_open = True
        self._record_flags(pip.options, asked)
        if command.conditional:
            self._record_conditional(asked, command.words[0].place)
        else:
            self._record_certain(asked)

    def _record_flags(self, options: set[str], asked: RequirementSet) -> None:
        exact, loose = set(), set()
        for requirement in asked.required:
            if "==" in str(requirement.parsed.specifier):
                exact.add(requirement.name)
            else:
                loose.add(requirement.name)
        self.into.upgraded -= exact
        if "upgrade" in options:
            self.into.upgraded |= loose
        if "no-deps" in options:
            constrained = {constraint.name for constraint in asked.constraints}
            for requirement in asked.required:
                if requirement.name not in constrained:
                    self.into.no_deps.append(requirement)

    def _record_conditional(self, asked: RequirementSet, place: Place) -> None:
        self.into.conditional += asked.required
        names = [requirement.name for requirement in asked.required]
        if asked.unnamed:
            names.append("a URL")
        if names:
            self.into.skip(place, f"{listed(names)}, installed only under a condition")

    def _record_certain(self, asked: RequirementSet) -> None:
        for requirement in asked.required:
            if requirement.parsed.specifier or requirement.parsed.url:
                self._forget(requirement.name)
        self.requirements += asked.required
        into = self.into
        into.constraints += asked.constraints
        into.files |= asked.files
        into.unnamed += asked.unnamed
        into.editable |= asked.editable
        into.index_options += asked.index_options
        into.torch_builds += asked.torch_builds

    def _read_argument(self, option: str, word: Word, asked: RequirementSet) -> None:
        if option not in (POSITIONAL, "editable", *_FILE_OPTIONS, *INDEX_OPTIONS):
            return
        editable = option == "editable"
        is_glob = "*" in os.path.basename(word.text).partition("=")[0]
        if UNKNOWN in word.text or is_glob:
            asked.skip(word.place, "an argument that is only known at run time")
        elif option in INDEX_OPTIONS:
            _add_index(option, word, asked)
        elif option in _FILE_OPTIONS:
            self._add_file(word, asked, is_constraints=option == "constraint")
        elif _is_path(word.text, editable):
            self._add_path(word, asked, editable)
        else:
            _add_requirement(word, asked, editable)

    def _add_file(self, word: Word, asked: RequirementSet, is_constraints: bool) -> None:
        path = _find_in_project(word.text, os.path.dirname(word.place.file))
        if path:
            self.include(path, asked, is_constraints)
        else:
            asked.skip(word.place, f"{word.text}, which is not among the project's files")

    def _add_path(self, word: Word, asked: RequirementSet, editable: bool) -> None:
        location, bracket, extras = word.text.partition("[")
        path = locations.find(location, [os.path.dirname(word.place.file)])
        if path is None or self.has_changed_folder:
            asked.skip(word.place, f"{word.text}, a path that is only known at run time")
        else:
            argument.add(path + bracket + extras, word.place, asked, editable)


def _is_path(text: str, editable: bool) -> bool:
    if "://" in text:
        return False
    return editable or text.startswith(".") or "/" in text or text.endswith(".whl")


def _add_index(option: str, word: Word, asked: RequirementSet) -> None:
    build = argument.torch_build(word.text)
    if build:
        asked.torch_builds.append((build, word.place))  # the planner chooses torch's index itself
    elif "://" in word.text:
        if option != "find-links":
            option = (
                "extra-index-url"  # it served one command, so it must not replace the index of the others
            )
        asked.index_options.append((option, _INDEX_NAME.sub("", word.text)))


def _add_requirement(word: Word, asked: RequirementSet, editable: bool) -> None:
    if word.redirect:
        asked.unquoted.append((word.text + word.redirect, word.place))
    try:
        argument.add(word.text, word.place, asked, editable)
    except BadInput:  # more likely shell syntax that pinsmith does not follow than the user's mistake
        asked.skip(word.place, f"{shortened(word.text, 80)!r}, which is not a requirement")


def _find_in_project(path: str, folder: str) -> str | None:
    """A container has its own folders. So for `/app/train/r.txt`, try `train/r.txt` and `r.txt` too."""
    tails = [path]
    if path.startswith("/"):
        parts = path.lstrip("/").split("/")
        tails = [os.path.join(*parts[start:]) for start in range(len(parts))]
    for tail in tails:
        for candidate in (os.path.join(folder, tail), os.path.join(folder, "..", tail)):
            if os.path.isfile(candidate):
                return os.path.normpath(candidate)
    return None
