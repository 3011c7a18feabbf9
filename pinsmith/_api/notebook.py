"""A cell of an IPython shell has failed: explain that, or repair it and say what to do next.

pinsmith never runs a cell or restarts a kernel. Only the user knows what is safe to repeat.
"""

from __future__ import annotations

import json
import linecache
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pinsmith._api import child, stale
from pinsmith._api.child import Display, ipython_shell
from pinsmith.base.errors import BadInput, PinsmithError
from pinsmith.base.text import listed, printable
from pinsmith.observer import processes
from pinsmith.observer.inside import exceptions

_IMPORT_LINE = re.compile(
    r"^(?:import (\w+)[\w., ]*|from (\w+)[\w.]* import [\w, ]*\w) *(?:#.*)?$", re.MULTILINE
)
_SHELLS_OWN_FILE = re.compile(r"/(?:IPython|ipykernel|google/colab)/")
_RUNNER = re.compile(r"(?:^|[/-])(?:execute|nbconvert|papermill)$")  # a word of its command line
_SCRIPT = "<string>"  # the file name that pinsmith knows for code with no file
_MOST_NOTEBOOKS, _LARGEST_NOTEBOOK = 200, 20_000_000  # bytes
_SLIPS = (MemoryError, NameError, SyntaxError, ZeroDivisionError)

_repaired: set[str] = set()  # the errors that this process has had repaired


def explain(error: BaseException | None, flags: Mapping[str, Any], fix: bool) -> None:
    """Show the cause of an error, or repair it. By default it is the one being handled, or the last one."""
    error = error or sys.exc_info()[1] or getattr(sys, "last_value", None)
    if error is None:
        raise BadInput("there is no error to explain", "Call pinsmith.explain() after a cell has failed.")
    if isinstance(error, PinsmithError):
        _tell(f"That error is pinsmith's own: {error}")
    elif fix:
        _repair(error, flags, is_asked=True)
    else:
        display = Display()
        answer = _ask(error, flags, display)
        display.add(answer["explanation"])
        if answer["has_cause"] and ipython_shell():
            display.add("To have pinsmith prove a repair and make it: pinsmith.explain(fix=True)\n")


@contextmanager
def own_notebook(script: str = "") -> Iterator[str | None]:
    """Give a file with as much of this shell's notebook as can be had. `script` is the code that failed."""
    if ipython_shell() is None:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="pinsmith-") as folder:
        path = _named_by_editor() or _from_colab(folder) or _named_by_runner() or _only_one_with(script)
        # The cell may have more old calls than the one that failed.
        if path is None and _stands_alone(script):
            path = os.path.join(folder, "cell.py")
            Path(path).write_text(script, encoding="utf-8", errors="replace")
        yield path


def _named_by_editor() -> str | None:
    """JupyterLab and VS Code tell a kernel its file."""
    path = str(ipython_shell().user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", ""))
    for place in (path, os.path.basename(path)):  # an older server gives it from its own root
        if place.endswith(".ipynb") and os.path.isfile(place):
            return place
    return None


def _from_colab(folder: str) -> str | None:
    """Colab keeps the notebook in the browser, which sends it on request. That interface is not public."""
    if "google.colab._message" not in sys.modules:
        return None
    with suppress(Exception):
        reply = sys.modules["google.colab._message"].blocking_request("get_ipynb", timeout_sec=10)
        cells = [{**cell, "outputs": []} for cell in reply["ipynb"]["cells"]]
        path = Path(folder, "notebook.ipynb")
        path.write_text(json.dumps({**reply["ipynb"], "cells": cells}, indent=1), encoding="ascii")
        return str(path)
    return None


def _named_by_runner() -> str | None:
    """A program that runs a whole notebook stops at the first cell that fails. Its command names the file.

    It may also name its output, which has the same cells, or more. Among different notebooks, none is taken.
    """
    parent = os.getppid()
    words = processes.command_of(parent)
    if not any(map(_RUNNER.search, words)):
        return None
    folder = os.path.realpath(f"/proc/{parent}/cwd")
    paths = [Path(folder, word) for word in words if word.endswith(".ipynb")]
    lines = {path: _lines_of(path) for path in paths if path.is_file()}
    if not lines:
        return None
    shortest = min(lines, key=lambda path: len(lines[path]))
    is_in_all = all(lines[shortest] <= others for others in lines.values())
    return str(shortest) if lines[shortest] and is_in_all else None


def _only_one_with(script: str) -> str | None:
    """Find the notebook in the working folder that has all these lines, if just one has."""
    wanted = {line.strip() for line in script.splitlines() if line.strip() and "get_ipython()" not in line}
    paths = islice(Path().glob("*.ipynb"), _MOST_NOTEBOOKS if wanted else 0)
    found = [str(path) for path in paths if wanted <= _lines_of(path)]
    return found[0] if len(found) == 1 else None


def _lines_of(notebook: Path) -> set[str]:
    """The lines of all cells. There are none if the file is too large, or is no notebook."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if notebook.stat().st_size <= _LARGEST_NOTEBOOK:
            text = "\n".join("".join(cell["source"]) for cell in json.loads(notebook.read_bytes())["cells"])
            return set(map(str.strip, text.splitlines()))
    return set()


class CellWatch:
    """Repairs what the later cells of one shell die of."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = flags
        self._depth = 0  # `%%capture` runs a cell inside a cell, and would hide what is said there
        self._seen = getattr(sys, "last_value", None)

    def start(self) -> None:
        """Take the place of any earlier watch, since a cell with `require` is often run again."""
        events = ipython_shell().events
        for event, callback in (("pre_run_cell", self._before_cell), ("post_run_cell", self._after_cell)):
            for earlier in list(events.callbacks[event]):
                if isinstance(getattr(earlier, "__self__", None), CellWatch):
                    events.unregister(event, earlier)
            events.register(event, callback)

    def _before_cell(self, *_: object) -> None:
        self._depth += 1

    def _after_cell(self, *_: object) -> None:
        self._depth = max(self._depth - 1, 0)
        if not self._depth:
            child.install_hook().tell_if_torch_changed()
        error = getattr(sys, "last_value", None)  # unlike the cell's result, it also has an error of `%run`
        if self._depth or error is self._seen:
            return
        self._seen = error
        if not isinstance(error, Exception) or _is_a_slip(error):
            return
        try:
            _repair(error, self._flags, is_asked=False)
        except PinsmithError as failure:
            _tell(f"pinsmith could not repair this: {failure}")
        except KeyboardInterrupt:
            _tell("pinsmith was interrupted. To go on with the repair: pinsmith.explain(fix=True)")


def _is_a_slip(error: Exception) -> bool:
    """A typing mistake in a cell should not make its user wait."""
    calls = exceptions.calls_of(error)
    files = [frame.f_code.co_filename for frame, _ in calls] + [str(getattr(error, "filename", ""))]
    in_library = any("-packages/" in file and not _SHELLS_OWN_FILE.search(file) for file in files)
    return isinstance(error, PinsmithError) or (isinstance(error, _SLIPS) and not in_library)


def _repair(error: BaseException, flags: Mapping[str, Any], is_asked: bool) -> None:
    text = f"{type(error).__name__}: {error}"
    if text in _repaired and not is_asked:
        _repaired.remove(text)  # a library has remembered what it found when it was imported
        _tell("pinsmith has repaired this, but the kernel still has the old state. Restart the kernel.")
        return
    stale.note_loaded_code()
    display = Display()
    answer = _ask(error, {**flags, "install": True}, display)
    lines = answer["lines"]
    if not lines:
        if is_asked:
            _tell(
                "pinsmith: nothing in this error points at a version. If the code worked on an earlier day, "
                "put it in a script, and try: !pinsmith fix --good DATE -- python SCRIPT"
            )
        return

    child.take_over(answer["env"])
    found = stale.find(answer["packages"], answer["removed"])
    changed = [*found.in_job, *found.others]
    if changed:
        lines.append(f"Restart the kernel, and run your cells again: it still has the old {listed(changed)}.")
    elif answer["is_repaired"]:
        _repaired.add(text)
        lines.append("Run the cell again. No restart is needed.")
    display.add(printable("\n".join(lines)) + "\n")


def _ask(error: BaseException, flags: Mapping[str, Any], display: Display) -> dict[str, Any]:
    cell = _as_one_script(exceptions.describe(error))
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.NamedTemporaryFile("w", prefix="pinsmith-", suffix=".json"))
        json.dump(cell, file)
        file.flush()
        if flags.get("install") and not flags.get("project"):
            flags = {**flags, "project": stack.enter_context(own_notebook(cell["script"]))}
        return child.call("_require", (), {**flags, "cell": file.name}, display)


def _stands_alone(script: str) -> bool:
    """Whether code imports nothing from the working folder. A copy elsewhere would not find that."""
    modules = re.findall(r"^\s*(?:import|from) (\w+)", script, re.MULTILINE)
    return bool(modules) and not any(os.path.isdir(name) or os.path.isfile(f"{name}.py") for name in modules)


def _as_one_script(chain: list[dict[str, Any]]) -> dict[str, Any]:
    """Make a cell's failure look like a script's: the earlier imports, and then the cells that it ran in.

    The shell's own frames go, so that it is never blamed.
    """
    shell = ipython_shell()
    if shell is None:
        return {"chain": chain, "script": ""}
    lines = _earlier_imports(shell)
    starts: dict[str, int] = {}  # a cell's file name -> the number of lines before it
    for raised in chain:
        frames = []
        for file, function, source, line in raised["frames"]:
            if re.search(r"<ipython-input-|/ipykernel_\d+/", file):
                if file not in starts:
                    starts[file] = len(lines)
                    lines += [text.rstrip("\n") for text in linecache.getlines(file)]
                frames.append((_SCRIPT, function, source, starts[file] + line))
            elif not _SHELLS_OWN_FILE.search(file):
                frames.append((file, function, source, line))
        raised["frames"] = frames
    return {"chain": chain, "script": "\n".join(lines) + "\n"}


def _earlier_imports(shell: Any) -> list[str]:
    history = "\n".join(shell.user_ns.get("_ih") or ())
    found = [match[0] for match in _IMPORT_LINE.finditer(history) if (match[1] or match[2]) in sys.modules]
    return list(dict.fromkeys(found))


def _tell(text: str) -> None:
    Display().add(printable(text) + "\n")
