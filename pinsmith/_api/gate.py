"""`pinsmith.require()`: pass the gate from inside the job."""

from __future__ import annotations

import os
import sys
import traceback
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from pinsmith._api import child, notebook, stale
from pinsmith._api.child import Display, ipython_shell
from pinsmith.base import errors
from pinsmith.base.text import listed, printable

_SUPERVISED = "_PINSMITH_SUPERVISED"  # the `_signature` of the call that started the script again
_OBSERVER = "PINSMITH_OBSERVER"  # `run --fix` sets it for its job
_RESTART_KEYWORDS = ("save", "restart", "restart_within", "max_restarts", "max_time")  # only `run` takes them
_PATH_KEYWORDS = ("profile", "requirement", "constraint", "rules", "project", "model", "lock", "wheelhouse")
_CELLS_UNSEEN = (
    "pinsmith cannot see the other cells, so it repairs this only when a cell fails.\n"
    'To repair now what they need, name this notebook: require(fix=True, project="NAME.ipynb")\n'
)


def require(requirements: Sequence[str], flags: Mapping[str, Any], fix: bool) -> None:
    """Pass the gate, set the variables in this process, and refuse to go on with stale modules."""
    if isinstance(requirements, str):
        requirements = [requirements]
    if fix:
        is_observed = _SUPERVISED in os.environ or _OBSERVER in os.environ
        if not is_observed and not ipython_shell():
            _run_again_under_pinsmith(requirements, flags)
        if os.environ.get(_SUPERVISED) == _signature(requirements, flags) and not ipython_shell():
            return  # `run` has just passed this very gate
        flags = {key: value for key, value in flags.items() if key not in _RESTART_KEYWORDS}
        flags["install"] = True
    if flags["install"]:
        stale.note_loaded_code()
    display = Display()
    if fix and ipython_shell():
        answer = _pass_gate_of_notebook(requirements, flags, display)
    else:
        answer = child.call("_require", requirements, flags, display)
    if answer["errors"] and not (fix and answer["only_in_code"]):  # a notebook may never run that cell
        message = "\n".join(["this image will not do:", *answer["errors"]])
        hint = ""
        if answer["repairable"] and not flags["install"]:
            hint = "Pass install=True to repair it."
        raise errors.Unfit(printable(message), hint)
    child.take_over(answer["env"])
    if fix and ipython_shell():
        notebook.CellWatch(_with_absolute_paths(flags)).start()
    _refuse_stale_code(stale.find(answer["packages"], answer["removed"]), display)


def _pass_gate_of_notebook(
    requirements: Sequence[str], flags: Mapping[str, Any], display: Display
) -> dict[str, Any]:
    """Repair for all the cells at once.

    Their imports are not tried first: a cell may fetch a module, or never run. The cells are the test.
    """
    if flags.get("project"):
        return child.call("_require", requirements, {"no_verify": True, **flags}, display)
    with notebook.own_notebook() as path:
        try:
            if path:
                return _pass_gate_of_notebook(requirements, {**flags, "project": path}, display)
        except (errors.Unfit, errors.BadInput, errors.OperationFailed) as error:
            display.add(printable(f"Going on without the notebook's other cells: {error.message}") + "\n")
    answer = child.call("_require", requirements, flags, display)
    if path is None and answer["has_breaks_left"] and not answer["errors"]:
        display.add(_CELLS_UNSEEN)
    return answer


def _run_again_under_pinsmith(requirements: Sequence[str], flags: Mapping[str, Any]) -> NoReturn:
    """Replace this process by `pinsmith run --fix -- THIS SCRIPT`, in the folder where the script began."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    if not script or not os.path.isfile(script):
        raise errors.BadInput(
            "fix=True starts a script again, and this code is not in a script",
            "Pass install=True. If it fails later, call pinsmith.explain().",
        )
    env = {**os.environ, _SUPERVISED: _signature(requirements, flags)}
    folder = _first_folder(script)
    if not os.path.samefile(folder, os.curdir):
        requirements = [
            _from_here(text) if text.startswith(".") or "/" in text else text for text in requirements
        ]
        flags = _with_absolute_paths(flags)
    line = [*child.command_line("run", requirements, {**flags, "fix": True}), "--", sys.executable]
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os.chdir(folder)
    os.execve(sys.executable, [*line, *sys.orig_argv[1:]], env)


def _signature(requirements: Sequence[str], flags: Mapping[str, Any]) -> str:
    """Tell one call from another. It is a checksum, since a requirement may hold a password."""
    return str(zlib.crc32(ascii(child.command_line("run", requirements, flags)[3:]).encode()))


def _first_folder(script: str) -> str:
    """Return the working folder that this process began in. Python does not keep it."""
    for word in sys.orig_argv[1:]:  # `__file__` is that folder, joined to the script as it was typed
        if word and not os.path.isabs(word) and script.endswith(os.sep + word):
            return script.removesuffix(word)
    # A shell sets PWD, but other programs pass on a stale one. So it counts only for code that can move.
    can_move = any("chdir" in frame.f_code.co_names for frame, _ in traceback.walk_stack(None))
    if can_move and os.path.isdir(os.environ.get("PWD", "")):
        return os.environ["PWD"]
    return os.curdir


def _with_absolute_paths(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _from_here(value) if key in _PATH_KEYWORDS else value for key, value in flags.items()}


def _from_here(value: Any) -> Any:
    """Make a path that exists absolute, so that it means the same from another folder."""
    if isinstance(value, list | tuple):
        return [_from_here(each) for each in value]
    if isinstance(value, str | os.PathLike) and os.path.exists(value):
        return os.path.abspath(value)
    return value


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
