"""Find the script that a command such as `uvicorn main:app` or `python -m train` starts."""

from __future__ import annotations

import os
import posixpath
import re
from itertools import pairwise

from pinsmith.builds import faults, tables
from pinsmith.builds.files import Files
from pinsmith.builds.machine import Machine
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand

_APP = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*(\(.*\))?")
_SCRIPT = re.compile(r"[\w./-]+\.py")


def record(command: ShellCommand, machine: Machine) -> bool:
    """Add what the command starts to the job. Return False if it starts no Python code that is known."""
    texts = [word.text for word in command.words]
    place, job = command.words[0].place, machine.start
    servers = tables.builds().table("servers").data
    launchers = [servers[name] for name in map(posixpath.basename, texts[:3]) if name in servers]
    named = next(filter(_SCRIPT.fullmatch, texts), "")
    if named:
        scripts = [_named_script(named, machine, place)]
    else:
        scripts = [_script_of(module, machine.files) for module in _modules_in(texts, bool(launchers))]
    if not command.conditional:
        job.imports += [(module, place) for module in launchers]
        job.scripts += filter(None, scripts)
    return bool(launchers or named or any(scripts))


def _modules_in(texts: list[str], has_server: bool) -> list[str]:
    """Those after `-m`, and the `main` of a server's `main:app`."""
    modules = [text for before, text in pairwise(texts) if before == "-m"]
    if has_server:
        modules += [match[1] for match in map(_APP.fullmatch, texts) if match]
    return modules


def _script_of(module: str, files: Files) -> str | None:
    stem = module.replace(".", "/")
    paths = (f"{stem}.py", f"{stem}/__main__.py", f"{stem}/__init__.py", f"src/{stem}.py")
    return next(filter(None, map(files.find, paths)), None)


def _named_script(path: str, machine: Machine, place: Place) -> str | None:
    """A script that was not copied may be mounted when the container starts, if the project has it."""
    files = machine.files
    here = files.find(path)
    if here and os.path.isfile(here):
        return here
    mounted = Files.mounted(files.context)
    here = mounted.find(path) or mounted.find(posixpath.basename(path))
    if files.is_missing(path) and files.is_image:
        what, why = f"the image has no {files.absolute(path)}", "The container stops at once."
        finding = faults.error(
            faults.MISSING_FILE, "python", place, what, "correct the path, or COPY it", why
        )
        if here or not files.copies:
            finding = faults.unsure(finding, "That is so unless you mount it.")
        machine.outcomes.append(finding)
    return here
