"""The two streams. All text leaves through here. Prose is redacted and stripped of control characters.

Results go to standard output, progress to standard error. Standard library only, but for the spinner.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from pinsmith.base.advice import Advice, Command, Prose
from pinsmith.base.credentials import SET, is_secret, redact, strip_credentials
from pinsmith.base.errors import PinsmithError
from pinsmith.base.text import printable
from pinsmith.output.suggestions import COMMAND, completed

_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "ok": "1;32", "bold": "1", "dim": "2"}
INDENT = 9  # room for the longest label of a finding
PULSE = 30.0  # seconds between the lines that long work prints where there is no spinner
_TO_TYPE = (
    rf"(?:(?:Did you )?\w+: |`)?{COMMAND.pattern}`?|fix: (?:eval|apt-get|ENV) [^,]*|--[a-z-]+ (?:'[^']*'|\S+)"
)
_VARIABLE_KEYS = ("env", "persisted_env")
_PROSE_KEYS = ("message", "hint", "reason", "notes", "result", "detail", "failure")

quiet = False  # set by --quiet: no progress, and no notes


def is_terminal(stream: TextIO | None) -> bool:
    """A notebook's `!` commands run on a pseudo-terminal, but nobody can answer there."""
    if not (stream and stream.isatty()):
        return False
    in_kernel = "JPY_PARENT_PID" in os.environ or "ipykernel" in sys.modules
    in_kernel = in_kernel or "_inline" in os.environ.get("MPLBACKEND", "")  # ipykernel sets it
    return not in_kernel and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def say(
    text: Prose = "", style: str = "", *, label: str = "", indent: int = 0, stream: TextIO | None = None
) -> None:
    """Print a paragraph, wrapped at a terminal. A label hangs in the indent, and takes the style."""
    stream = stream or sys.stdout
    if not isinstance(text, str):
        text = completed(text)
    lines = printable(text).split("\n")
    if is_terminal(stream):
        import shutil
        import textwrap

        width = max(min(shutil.get_terminal_size().columns, 120) - indent, 30)
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        # What is there to be copied stays on one line. The text has no NUL of its own by now.
        glued = (re.sub(_TO_TYPE, lambda match: match[0].replace(" ", "\0"), line) for line in lines)
        lines = [part.replace("\0", " ") for line in glued for part in wrapper.wrap(line) or [""]]

    def paint(words: str) -> str:
        return f"\x1b[{_STYLES[style]}m{words}\x1b[0m" if style and has_colour(stream) else words

    body = ("\n" + " " * indent).join(lines)
    margin = " " * (indent - len(label))
    print(paint(label) + margin + body if label else margin + paint(body), file=stream, flush=True)


def conclude(is_ok: bool, text: Prose, stream: TextIO | None = None) -> None:
    label, style = ("ok", "ok") if is_ok else ("failed", "error")
    say(text, style, label=label, indent=INDENT, stream=stream)


def suggest(purpose: Prose, *commands: Prose, stream: TextIO | None = None) -> None:
    """Something to type, on a line of its own and never wrapped, so that it can be copied."""
    say(purpose, stream=stream)
    for command in commands:
        print(f"  {printable(completed(command))}", file=stream or sys.stdout, flush=True)


def tell(text: Prose) -> None:
    """Progress, and what was assumed."""
    if not quiet:
        say(text, "dim", stream=sys.stderr)


def write(text: str) -> None:
    """A result that is a file's content, such as a script. It is written exactly, and always in UTF-8.

    Whoever made the text has left the secrets out. Hiding values here could change a package's name.
    """
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def dumps(data: dict[str, Any]) -> str:
    """JSON for a file. It loses credentials by structure only."""
    return json.dumps(_public({"schema": 1, **data}, "", strip_credentials), indent=2) + "\n"


def emit(data: dict[str, Any]) -> None:
    """Print JSON. Its prose is redacted, and its names and versions are never changed."""
    write(json.dumps(_public({"schema": 1, **data}, "", redact), indent=2) + "\n")


def _public(value: Any, key: str, clean_prose: Callable[[str], str]) -> Any:
    if isinstance(value, dict) and key in _VARIABLE_KEYS:
        return {name: _public_variable(name, item) for name, item in value.items()}
    if isinstance(value, dict):
        return {name: _public(item, name, clean_prose) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_public(item, key, clean_prose) for item in value]
    if isinstance(value, Command | Advice):
        value = completed(value)
    if isinstance(value, str):
        return clean_prose(value) if key in _PROSE_KEYS else strip_credentials(value)
    return value


def _public_variable(name: str, value: object) -> object:
    return SET if isinstance(value, str) and is_secret(name, value) else value


def fail(error: PinsmithError, as_json: bool) -> None:
    hint = completed(error.hint)
    if as_json:
        emit({"error": {"message": error.message, "hint": hint}})
    say(error.message, "error", label="error:", indent=7, stream=sys.stderr)
    if hint:
        say(hint, "note", label="hint:", indent=7, stream=sys.stderr)


def confirm(question: str) -> bool:
    """Yes, unless somebody at a terminal says no."""
    if not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
        return True
    print(f"{printable(question)} [Y/n] ", end="", file=sys.stderr, flush=True)
    try:
        answer = sys.stdin.readline()
    except (OSError, UnicodeDecodeError):  # the terminal is gone, or sent something that is not a yes
        return False
    return answer.lower().strip(" \t") in ("\n", "y\n", "yes\n")


@contextmanager
def working(title: str) -> Iterator[None]:
    """Long work: a spinner with a clock at a terminal; elsewhere a line, and another now and then."""
    if quiet or not is_terminal(sys.stderr):
        tell(f"{title}...")
        with _every(PULSE, lambda seconds: tell(f"{title}... ({seconds:.0f} s)")):
            yield
        return
    from rich.console import Console
    from rich.text import Text

    with (
        Console(stderr=True).status(Text(printable(title))) as status,
        _every(1, lambda seconds: status.update(Text(printable(f"{title} ({seconds:.0f} s)")))),
    ):
        yield


@contextmanager
def _every(interval: float, report: Callable[[float], None]) -> Iterator[None]:
    """`report` is given the seconds that have passed."""
    import threading
    import time

    began, done = time.monotonic(), threading.Event()

    def keep_reporting() -> None:
        while not done.wait(interval):
            report(time.monotonic() - began)

    thread = threading.Thread(target=keep_reporting, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
