"""What a project was written for: the releases in a freeze, a lock or a notebook's output, and its day."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from datetime import date
from glob import glob

from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise
from pinsmith.builds import reader
from pinsmith.project.facts import Project
from pinsmith.requirements import kinds
from pinsmith.requirements.model import RequirementSet

_LISTS = ("*freeze*.txt", "*requirements*.txt", "*lock*.txt", "environment*.y*ml")
_INSTALLED = re.compile(r"Successfully installed ([\w .+!-]+)")
_SATISFIED = re.compile(r"Requirement already satisfied: ([\w.-]+)[^\n\"]*\((\d[\w.+!]*)\)")
_PIP_INSTALL = re.compile(r"pip3? install (.{1,2000})")
_PIN = re.compile(r"(?<![\w.-])([\w.-]+)(?:\[[\w,-]+\])?==(\d[\w.]*)")
_GIT_SECONDS = 10


def versions(project: Project) -> dict[str, tuple[str, str]]:
    """Return the exact version that the project's files give for each package, with the file that does."""
    found: dict[str, tuple[str, str]] = {}
    for pattern in (*_LISTS, *kinds.LOCKS):
        for name in sorted(glob(pattern, root_dir=project.root)):
            path = os.path.normpath(os.path.join(project.root, name))
            found |= {package: (version, path) for package, version in _pins_in(path).items()}
    for script in project.entries:
        # A notebook that was saved as a script often still lies beside it.
        for path in (script, f"{os.path.splitext(script)[0]}.ipynb"):
            found |= {package: (version, path) for package, version in _said_of_pip(path).items()}
    return found


def day(path: str) -> date | None:
    """Return the day of the last commit that changed a file. None if git does not know the file."""
    folder, name = os.path.split(os.path.abspath(path))
    command = ["git", "--literal-pathspecs", "log", "-1", "--no-show-signature", "--format=%as", "--", name]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        )
        return date.fromisoformat(done.stdout.decode().strip())
    return None


def _pins_in(path: str) -> dict[str, str]:
    asked = RequirementSet()
    if os.path.isfile(path):
        with suppress(BadInput):
            reader.read_file(path, asked)
    pins = {}
    for requirement in asked.required:
        for clause in requirement.parsed.specifier:
            if clause.operator == "==" and "*" not in clause.version:
                pins[requirement.name] = clause.version
    return pins


def _said_of_pip(path: str) -> dict[str, str]:
    """The pins of a `pip install`, even in a comment, and what pip printed into a notebook."""
    text = ""
    if os.path.isfile(path):
        with suppress(BadInput):
            text = kinds.read(path)
    commands = " ".join(_PIP_INSTALL.findall(text))
    pins = {
        normalise(name): version for name, version in (*_PIN.findall(commands), *_SATISFIED.findall(text))
    }
    for word in " ".join(_INSTALLED.findall(text)).split():
        name, _, version = word.rpartition("-")
        pins[normalise(name)] = version
    return pins
