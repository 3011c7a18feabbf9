"""The lines of a build log without their decoration, and what the log says about the build as a whole."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.checks.finding import Finding
from pinsmith.diagnosis import logs
from pinsmith.knowledge.goal import Knowledge
from pinsmith.knowledge.symptoms import BuildLogTable, load_build_logs, shows

NAME = r"[A-Za-z0-9][\w.-]{0,99}"
_WIDEST = 50_000  # characters of a line; pip lists every release of a package in one
_PREFIX = re.compile(
    r"(?:"
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]{5,20}Z?\]? "  # the time, in CI
    r"|#\d{1,4} |\d{1,6}\.\d{1,3} "  # Docker's step, and its seconds
    r"|remote: |Step #\d{1,4}(?: - \"[^\"]{1,60}\")?: "  # hosted builders
    r"|\[[\w: .-]{1,40}\] |[\w.-]{1,60} +\| "  # the name of a service
    r"){0,5}"
)
_BORDERS = " \t│├╰─▶\N{MULTIPLICATION SIGN}>"
_COLLECTED = re.compile(rf"Collecting (?P<name>{NAME}).{{0,300}}? \(from (?P<chain>.{{1,1000}})\)$")
_FILE_AND_LINE = re.compile(r"-r (?P<file>\S{1,300}) \(line (?P<line>\d{1,9})\)")
_STATED_PYTHON = re.compile(r"(?:Using C?Python|current Python version|different Python:) \(?(3\.\d{1,2})\b")
_WHEEL_PYTHON = re.compile(r"-cp3(\d{1,2})-cp3\1-")


class Stop(NamedTuple):
    """One reason for which the install failed."""

    finding: Finding
    number: int  # of the line that says so
    is_certain: bool = True  # False if the log shows only that it failed


class Asked(NamedTuple):
    """How a package came into the install, as pip tells it."""

    root: str  # the requirement of the user's that leads to it; empty if that is the package itself
    file: str | None
    line: int | None


@dataclass(frozen=True)
class BuildLog:
    """A log that has no colour codes and no secrets."""

    text: str
    knowledge: Knowledge

    @cached_property
    def table(self) -> BuildLogTable:
        """The known errors and tools."""
        return load_build_logs()

    @cached_property
    def raw_lines(self) -> list[str]:
        """The lines as the installer printed them, without what a builder put before them."""
        return [_PREFIX.sub("", line[:_WIDEST], count=1).rstrip() for line in self.text.splitlines()]

    @cached_property
    def lines(self) -> list[str]:
        """The same lines, without their indentation and uv's borders."""
        return [line.lstrip(_BORDERS) for line in self.raw_lines]

    @cached_property
    def is_space(self) -> bool:
        """Whether it is of a Gradio or Streamlit Space, where the user cannot change pip's command."""
        return shows(self.text, self.table.space_signs)

    @cached_property
    def python(self) -> str:
        """The Python of the build, for a message. It has the version if the log tells it."""
        named = [
            *_STATED_PYTHON.findall(self.text),
            *(f"3.{minor}" for minor in _WHEEL_PYTHON.findall(self.text)),
            *logs.pythons_in(self.text),
        ]
        return f"Python {named[0]}" if named else "the build's Python"

    def use_python(self, which: str) -> str:
        """Return the advice to take another Python, such as "an older Python"."""
        return f"use {which} (python_version in README.md)" if self.is_space else f"use {which}"

    def install_with_apt(self, packages: str) -> str:
        """Return the advice to install Debian's packages."""
        if self.is_space:
            return f"add {' and '.join(packages.split())} to packages.txt"
        return f"first run: apt-get update && apt-get install -y {packages}"

    def find(self, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
        """Yield each line that holds the pattern, with its number."""
        for number, line in enumerate(self.lines):
            match = pattern.search(line)
            if match:
                yield number, match

    @cached_property
    def requests(self) -> dict[str, Asked]:
        """For each package that pip collected for a file or for another package, where it came from."""
        requests: dict[str, Asked] = {}
        for _, match in self.find(_COLLECTED):
            *needers, last = match["chain"].split("->")
            place = _FILE_AND_LINE.match(last)
            request = Asked(last, None, None)
            if place:
                request = Asked(needers[-1] if needers else "", place["file"], int(place["line"]))
            requests.setdefault(normalise(match["name"]), request)
        return requests

    def at_line_of(self, name: str, finding: Finding) -> Finding:
        """Give a finding the line of the user's requirements that leads to a package, if pip told it."""
        request = self.requests.get(name)
        return replace(finding, file=request.file, line=request.line) if request else finding

    def who_brings(self, name: str) -> str:
        """Return a sentence that says which of the user's requirements needs a package, if pip told it."""
        request = self.requests.get(name)
        if request is None or versions.name_in(request.root) in ("", name):
            return ""
        return f"{name} comes with {request.root}."

    def is_installed_after(self, name: str, number: int) -> bool:
        """Return whether a later install of the package worked."""
        for line in self.lines[number:]:
            if line.startswith("Successfully installed "):
                if name in (normalise(word.rpartition("-")[0]) for word in line.split()):
                    return True
            elif line.startswith("+ ") and "==" in line and versions.name_in(line[2:]) == name:  # uv's list
                return True
        return False
