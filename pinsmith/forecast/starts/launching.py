"""Find the script that a command such as `uvicorn main:app` or `python -m train` starts."""

from __future__ import annotations

import os
import posixpath
import re
from itertools import pairwise

from pinsmith.forecast import faults, tables
from pinsmith.forecast.starts.files import Files
from pinsmith.forecast.starts.machine import Machine
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import ShellCommand

_APP = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*(\(.*\))?")
_SCRIPT = re.compile(r"[\w./-]+\.py")


def record(command: ShellCommand, machine: Machine) -> bool:
    """Add what the command starts to the job. Return False if it starts no Python code that is known."""
    texts = [word.text for word in command.words]
    place, job = command.words[0].place, machine.job
    servers = tables.builds().table("servers").data
    modules = [text for before, text in pairwise(texts) if before == "-m"]
    launchers = [servers[name] for name in map(posixpath.basename, texts[:3]) if name in servers]
    modules += [match[1] for match in map(_APP.fullmatch, texts) if match and launchers]
    named = next(filter(_SCRIPT.fullmatch, texts), "")
    scripts = [_script_of(module, machine.files) for module in modules]
    if named:
        scripts = [_named_script(named, machine, place)]
    if not command.conditional:
        job.imports += [(module, place) for module in launchers]
        job.scripts += [script for script in scripts if script]
    return bool(launchers or named or any(scripts))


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
