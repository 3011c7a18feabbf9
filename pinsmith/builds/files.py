"""What is known of the files of an image, or of the machine that a script runs on.

Each command that touches a file adds an entry. The last entry that covers a path decides what is there.
"""

from __future__ import annotations

import glob
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from pinsmith.base import confinement
from pinsmith.base.folders import matched_lengths
from pinsmith.base.place import Place
from pinsmith.base.text import MEGABYTE, read_requirements, read_text
from pinsmith.requirements.shell_words import UNKNOWN

MOST_ENTRIES = 3000  # past that, no file is known
_ALWAYS_THERE = ("/bin", "/dev", "/usr/bin", "/usr/lib", "/usr/local", "/usr/share")  # installers fill these


class FileState(Enum):
    """What is known of a path."""

    KNOWN = auto()  # its exact content
    MISSING = auto()
    POSSIBLE = auto()  # nothing named it, but a command or the base image may have made it
    CHANGED = auto()  # a command that is not understood named it


class Content(NamedTuple):
    """What lies at a path. One that is known has `here` or `rows`."""

    state: FileState
    here: str = ""  # the project's file or folder, on this machine
    rows: tuple[tuple[str, Place], ...] = ()  # the lines that commands wrote, each with its place

    @property
    def is_readable(self) -> bool:
        """Whether it is a file whose text is known."""
        return self.state is FileState.KNOWN and (not self.here or os.path.isfile(self.here))

    def text(self) -> str:
        """Return the text of a file that is readable."""
        if self.here:
            return read_requirements(self.here, MEGABYTE)
        return "\n".join(text for text, _ in self.rows)

    def place_of(self, row: int) -> Place:
        """Return where a row, counted from 0, is written in the project."""
        if self.here:
            return Place(self.here, row + 1)
        return self.rows[min(row, len(self.rows) - 1)][1]


class _Entry(NamedTuple):
    path: str  # it covers all below it. One that is CHANGED may be a pattern
    file: Content

    def covers(self, path: str) -> bool:
        if self.file.state is FileState.CHANGED and fnmatchcase(path, self.path):
            return True
        return is_within(path, self.path)


@dataclass
class Files:
    """The files that commands see, and the folder that they run in."""

    context: str  # the project's folder on this machine
    folder: str = "/"
    entries: list[_Entry] = field(default_factory=list)
    is_image: bool = True  # otherwise the commands see this machine's own files
    ignored: tuple[str, ...] = ()  # the lines of .dockerignore
    is_rough: bool = False  # the folder that they start in is a guess, so no file is surely missing
    guesses: bool = False  # `/app/r.txt` may be taken for the project's r.txt

    @classmethod
    def local(cls, context: str, is_rough: bool = False) -> Files:
        """Return the files of a project that is used where it lies."""
        return cls(context, os.path.abspath(context), is_image=False, is_rough=is_rough)

    @property
    def has_scripts(self) -> bool:
        """Whether any of the project's code may have been copied."""
        copied = [entry.file.here for entry in self.entries]
        return any(os.path.isdir(here) or here.endswith(".py") for here in copied)

    def copy(self) -> Files:
        """Return the same files, for a later stage to add to."""
        return replace(self, entries=list(self.entries))

    def absolute(self, path: str, folder: str = "") -> str:
        """Return a path in full. A relative one starts at `folder`, or else at the working folder."""
        if path.startswith(UNKNOWN):
            return path
        return posixpath.normpath("/" + posixpath.join(folder or self.folder, path).lstrip("/"))

    # Looking

    def look(self, path: str, folder: str = "") -> Content:
        """Return what lies at a path."""
        wanted = self.absolute(path, folder)
        is_possible = UNKNOWN in wanted or any(is_within(wanted, each) for each in _ALWAYS_THERE)
        for entry in reversed(self.entries):
            if not entry.covers(wanted):
                continue
            if entry.file.state is FileState.POSSIBLE:
                is_possible = True
            elif entry.file.here:
                here = os.path.normpath(os.path.join(entry.file.here, posixpath.relpath(wanted, entry.path)))
                if self._has(here):
                    return Content(FileState.KNOWN, here)
                if os.path.lexists(here) and not self.is_ignored(here):  # it is there, and may not be read
                    return Content(FileState.CHANGED)
            elif entry.file.state is FileState.MISSING and is_possible:
                return Content(FileState.POSSIBLE)
            elif entry.file.state is not FileState.KNOWN or entry.path == wanted:
                return entry.file
        if not self.is_image:
            return self._on_this_machine(wanted, is_possible)
        return Content(FileState.POSSIBLE if is_possible or self.is_rough else FileState.MISSING)

    def find(self, path: str, folder: str = "") -> str | None:
        """Return where a file or a folder is on this machine, if it is the project's and unchanged."""
        return self.look(path, folder).here or None

    def look_for_input(self, path: str, folder: str = "") -> Content:
        """As `look`, for what an installer is given. Where the folder is not known, try the likely ones."""
        file = self.look(path, folder)
        if file.state in (FileState.KNOWN, FileState.CHANGED):
            return file
        for guess in self._guesses(path, folder):
            if self._has(guess):
                return Content(FileState.KNOWN, guess)
        return file

    def _guesses(self, path: str, folder: str) -> Iterator[str]:
        wanted, top = self.absolute(path, folder), os.path.abspath(self.context)
        tails = []
        if self.is_rough and not self.is_image and (folder or self.folder) == top and not os.path.isabs(path):
            tails = [path]
        elif self.guesses and not self._is_fetched(wanted):
            parts = wanted.strip("/").split("/")
            tails = ["/".join(parts[start:]) for start in range(len(parts))]
        for tail in tails:
            yield os.path.normpath(os.path.join(self.context, tail))
            yield os.path.normpath(os.path.join(self.context, "..", tail))

    def _is_fetched(self, path: str) -> bool:
        """Return whether a path lies in a folder that a command such as `git clone` may have made."""
        above = posixpath.dirname(posixpath.dirname(path))
        return any(entry.file.state is FileState.POSSIBLE and entry.covers(above) for entry in self.entries)

    def _has(self, here: str) -> bool:
        if not (os.path.exists(here) and confinement.allows(here)):
            return False
        return not self.is_ignored(here)

    def is_left_behind(self, here: str) -> bool:
        """Return whether a file of the project is surely nowhere in the image."""
        if self.look(os.path.basename(here)).state is not FileState.MISSING:
            return False  # a command may have put it into the working folder
        copied = [os.path.abspath(entry.file.here) for entry in self.entries if entry.file.here]
        return self.is_ignored(here) or not any(is_within(os.path.abspath(here), path) for path in copied)

    def is_ignored(self, here: str) -> bool:
        """Return whether .dockerignore leaves a file out. The last line that matches decides."""
        if not self.ignored or os.path.isdir(here):
            return False
        names = os.path.relpath(here, self.context).split(os.sep)
        for line in reversed(self.ignored):
            # Unlike git's, Docker's patterns always start at the top. One for a folder covers all below it.
            pattern = posixpath.normpath(line.removeprefix("!").strip()).strip("/").split("/")
            if matched_lengths(pattern, names):
                return not line.startswith("!")
        return False

    def _on_this_machine(self, path: str, is_possible: bool) -> Content:
        if UNKNOWN in path:
            return Content(FileState.POSSIBLE)
        if self._has(path):
            return Content(FileState.KNOWN, self.shown(path))
        is_own = is_within(path, os.path.abspath(self.context)) and not os.path.lexists(path)
        return Content(
            FileState.MISSING if is_own and not (is_possible or self.is_rough) else FileState.POSSIBLE
        )

    def shown(self, path: str) -> str:
        """Return a path of this machine as the user would write it: relative, if it is near."""
        if os.path.isabs(self.context):
            return path
        near = (os.getcwd(), os.path.abspath(self.context))
        return os.path.relpath(path) if any(is_within(path, folder) for folder in near) else path

    # Changing

    def add_from_project(self, source: str, target: str) -> bool:
        """Copy as Docker does. Return False if the project has no such file."""
        pattern = os.path.join(glob.escape(self.context), posixpath.normpath(f"/{source}").lstrip("/"))
        paths = [os.path.normpath(path) for path in sorted(glob.glob(pattern))]
        paths = [path for path in paths if not self.is_ignored(path)]
        for here in paths:
            if os.path.isdir(here):
                self._record(target, Content(FileState.KNOWN, here))
            else:
                self.put(Content(FileState.KNOWN, here), os.path.basename(here), target)
        if UNKNOWN in self.absolute(target):
            self.may_add("/")
        return bool(paths)

    def put(self, file: Content, name: str, target: str) -> None:
        """Copy one file. The target is its new path, or a folder."""
        if not target.endswith(("/", ".")) and self.absolute(target) != self.folder:
            is_folder = os.path.isdir(self.find(target) or "")
            if not is_folder and (file.state is FileState.KNOWN or "." in posixpath.basename(target)):
                self._record(target, file)
        self._record(posixpath.join(target, name), file)  # it may be a folder that is there already

    def add_tree(self, other: Files, source: str, target: str) -> None:
        """Copy what a folder holds, from these files or from those of another stage."""
        source, target = other.absolute(source), self.absolute(target)
        entries = list(other.entries)
        top = other.look(source)
        self.may_add(target)
        if top.here:
            self._record(target, top)
        for entry in entries:
            if is_within(entry.path, source):
                path = posixpath.join(target, posixpath.relpath(entry.path, source))
                self._record(
                    path, Content(FileState.CHANGED) if entry.file.state is FileState.MISSING else entry.file
                )

    def write(self, path: str, rows: list[tuple[str, Place]], appends: bool = False) -> None:
        """Record the exact lines that a command writes."""
        before = self.look(path) if appends else Content(FileState.MISSING)
        if before.is_readable:
            old = [(text, before.place_of(row)) for row, text in enumerate(before.text().splitlines())]
            rows = [*old, *rows]
        if UNKNOWN in self.absolute(path) or not (before.is_readable or before.state is FileState.MISSING):
            self.change(path)
        else:
            self._record(path, Content(FileState.KNOWN, rows=tuple(rows)))

    def remove(self, path: str) -> None:
        """Record that a file or a folder is surely gone."""
        self._record(path, Content(FileState.MISSING))

    def may_add(self, path: str) -> None:
        """Record that files may have appeared below a path. Those that were there stay known."""
        self._record("/" if UNKNOWN in path else path, Content(FileState.POSSIBLE))

    def change(self, path: str) -> None:
        """Record that what is at a path, or matches a pattern, is no longer known."""
        self._record(self.absolute(path).replace(UNKNOWN, "*"), Content(FileState.CHANGED))

    def _record(self, path: str, file: Content) -> None:
        entry = _Entry(path if path.startswith("*") else self.absolute(path), file)
        if len(self.entries) >= MOST_ENTRIES:
            self.entries = [_Entry("/", Content(FileState.CHANGED))]
        if self.entries[-1:] != [entry]:
            self.entries.append(entry)


def is_within(path: str, folder: str) -> bool:
    """Return whether an absolute path is the folder, or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def dockerignore_of(dockerfile: str, context: str) -> tuple[str, ...]:
    """Return the patterns that apply to a Dockerfile: those of its own file, or else the context's."""
    for path in (f"{dockerfile}.dockerignore", os.path.join(context, ".dockerignore")):
        if os.path.isfile(path):
            lines = [line.strip() for line in read_text(path, MEGABYTE).splitlines()]
            return tuple(line for line in lines if line and not line.startswith("#"))
    return ()
