"""Start pinsmith's command line with the keywords of a Python call, and show its messages."""

from __future__ import annotations

import importlib
import json
import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from pinsmith.base import errors
from pinsmith.base.process import own_python
from pinsmith.observer.boot import _pinsmith_installs
from pinsmith.output import settings

_ERROR_BY_EXIT_CODE = {1: errors.Unfit, 2: errors.BadInput, 4: errors.NotRestored}


def call(
    command: str, words: Sequence[str], flags: Mapping[str, Any], display: Display | None = None
) -> dict[str, Any]:
    """Run a command with `--json`, and return what it prints. A failure raises `PinsmithError`."""
    line = [*command_line(command, words, flags), "--json"]
    exit_code, output = run(line, display or Display(), is_prose=display is not None)
    try:
        start = output.index("{")  # a `.pth` file in the image may print something first
        answer: dict[str, Any] = json.loads(output[start:])
    except ValueError:
        fail(exit_code, f"pinsmith ended with code {exit_code}", "Run it again.")
    if "error" in answer:
        fail(exit_code, answer["error"]["message"], answer["error"]["hint"])
    return answer


def fail(exit_code: int, message: str, hint: str) -> NoReturn:
    """Raise the error that a child's exit code stands for."""
    raise _ERROR_BY_EXIT_CODE.get(exit_code, errors.OperationFailed)(message, hint) from None


def command_line(command: str, words: Sequence[str], flags: Mapping[str, Any]) -> list[str]:
    """Return the whole command line. The image is the caller's own, unless a keyword names another."""
    if isinstance(words, str):
        words = [words]
    if not flags.get("source"):
        flags = {"python": sys.executable, **flags}
    return [*own_python("pinsmith.cli.main"), command, *_as_arguments(flags), *map(os.fspath, words)]


def _as_arguments(flags: Mapping[str, Any]) -> list[str]:
    """Spell keywords as flags: `omit=["a", "b"]` becomes `--omit=a --omit=b`."""
    arguments = []
    for keyword, given in flags.items():
        flag = "--from" if keyword == "source" else "--" + keyword.replace("_", "-")
        values = given if isinstance(given, list | tuple) else [given]
        for value in values:
            if value is True:
                arguments.append(flag)
            elif value is not None and value is not False:
                arguments.append(f"{flag}={value}")
    return arguments


def run(line: Sequence[str], display: Display, is_prose: bool) -> tuple[int, str]:
    """Run pinsmith and show its standard error. Return its exit code and its standard output.

    `is_prose` says that a person will read the result. In a notebook, commands are then written for a cell.
    """
    env = dict(os.environ)
    if is_prose and ipython_shell():
        env[settings.NOTEBOOK] = "1"
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            line,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as child:
            try:
                for text in child.stderr or ():
                    display.add(text)
            except KeyboardInterrupt:
                child.terminate()
                child.communicate()  # it restores the image before it exits
                raise
            finally:
                display.finish()
        output.seek(0)
        return child.returncode, output.read().decode(errors="replace")


def take_over(variables: Mapping[str, str | None]) -> None:
    """Make this process part of the job that a child has just prepared."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    _see_new_packages()
    install_hook().start()  # some programs call pip as a function


def install_hook() -> Any:
    """Return the module that binds the job's installs. Under `run`, Python has loaded it at its start."""
    return sys.modules.get("_pinsmith_installs", _pinsmith_installs)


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


def ipython_shell() -> Any:
    """Return IPython's shell, in a notebook's kernel or at a terminal, or else None."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def _is_kernel() -> bool:
    return hasattr(ipython_shell(), "kernel")


class Display:
    """The messages of one call. In a notebook they are one output, which changes in place."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._status = ""  # how far the work is; the next one replaces it
        self._output: Any = None

    def add(self, text: str) -> None:
        """Show one or more whole lines."""
        if not _is_kernel():
            if not text.startswith(settings.STATUS):
                _print(text)
            return
        if text.startswith(settings.STATUS):
            self._status = text.removeprefix(settings.STATUS).strip()
        else:
            self._lines += text.splitlines()
        self._draw()

    def finish(self) -> None:
        """Take away the line that shows progress."""
        if self._status:
            self.add(settings.STATUS)

    def _draw(self) -> None:
        # Plain text, so that a package's name or a path is never read as HTML.
        content = {"text/plain": "\n".join([*self._lines, self._status]).rstrip()}
        if self._output:
            self._output.update(content, raw=True)
        elif content["text/plain"]:
            self._output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)


def _print(text: str) -> None:
    """The caller's stream may be full or closed. That must not stop the child, which may be installing."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(text, end="", file=sys.stderr, flush=True)
