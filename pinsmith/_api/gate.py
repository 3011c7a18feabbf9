"""`pinsmith.require()`: pass the gate from inside the job."""

from __future__ import annotations

import importlib
import os
import site
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from pinsmith._api import child, stale
from pinsmith._api.child import Display, notebook_shell
from pinsmith.base import errors
from pinsmith.base.text import listed, printable

_SUPERVISED = "_PINSMITH_SUPERVISED"  # set for a script that `fix=True` has started again


def require(requirements: Sequence[str], flags: Mapping[str, Any], fix: bool) -> None:
    """Pass the gate, set the variables in this process, and refuse to go on with stale modules."""
    if fix:
        _run_again_under_pinsmith(requirements, flags)
        return
    if flags["install"]:
        stale.note_loaded_code()
    display = Display()
    answer = child.call("_require", requirements, flags, display)
    if answer["errors"]:
        message = "\n".join(["this image will not do:", *answer["errors"]])
        hint = ""
        if answer["repairable"] and not flags["install"]:
            hint = "Pass install=True to repair it."
        raise errors.Unfit(printable(message), hint)
    for name, value in answer["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    _see_new_packages()
    _refuse_stale_code(stale.find(answer["packages"], answer["removed"]), display)


def _run_again_under_pinsmith(requirements: Sequence[str], flags: Mapping[str, Any]) -> None:
    """Replace this process by `pinsmith run --fix -- THIS SCRIPT`. In that second start, do nothing."""
    if os.environ.get(_SUPERVISED):
        return
    script = getattr(sys.modules["__main__"], "__file__", None)
    if notebook_shell() or not script or not os.path.isfile(script):
        raise errors.BadInput(
            "fix=True starts a script again, and this code is not in a script",
            "Pass install=True. If a cell fails later, call pinsmith.explain().",
        )
    line = [*child.command_line("run", requirements, {**flags, "fix": True}), "--", sys.executable]
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os.execve(sys.executable, [*line, *sys.orig_argv[1:]], {**os.environ, _SUPERVISED: "1"})


def _see_new_packages() -> None:
    """An install may have made the user's own site folder, which Python looks for only as it starts."""
    importlib.invalidate_caches()
    folder = site.getusersitepackages()
    if not site.ENABLE_USER_SITE or folder in sys.path or not os.path.isdir(folder):
        return
    system = site.getsitepackages()
    places = [number for number, path in enumerate(sys.path) if path in system]
    sys.path.insert(min(places, default=len(sys.path)), folder)
    site.addsitedir(folder)  # reads its .pth files


def _refuse_stale_code(found: stale.Stale, display: Display) -> None:
    if found.in_job:
        raise errors.Unfit(
            _changed(found.in_job),
            "Restart the kernel (or the script) and run this again; the image itself is in order.",
        )
    if found.others:
        display.add(printable(f"{_changed(found.others)}. The job can go on without a restart.") + "\n")


def _changed(names: Sequence[str]) -> str:
    pronoun = "it" if len(names) == 1 else "them"
    return f"{listed(names)} changed on disk after this process imported {pronoun}"
