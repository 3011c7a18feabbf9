"""All printing goes through here. Prose is redacted, and loses its control characters.

Results go to standard output, progress to standard error. Standard library only, except for the spinner.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from pinsmith.base import stages
from pinsmith.base.advice import Prose
from pinsmith.base.credentials import redact, strip_credentials
from pinsmith.base.errors import PinsmithError
from pinsmith.base.text import printable
from pinsmith.output import settings
from pinsmith.output.json_text import to_json
from pinsmith.output.suggestions import render

INDENT = 9  # room for the longest label of a finding
PULSE = 15.0  # seconds between the lines that long work prints where there is no spinner
_REDRAW = 0.5  # seconds between the changes of a spinner's text
_ERROR_INDENT = len("error: ")
_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "ok": "1;32", "bold": "1", "dim": "2"}


def is_quiet() -> bool:
    """Say whether `--quiet` was given."""
    return settings.current().quiet


def is_terminal(stream: TextIO | None) -> bool:
    """Say whether a person is at the other end of the stream."""
    if stream is None or not stream.isatty():
        return False
    return not _is_in_notebook() and os.environ.get("TERM") != "dumb"


def _is_in_notebook() -> bool:
    """A notebook's `!` commands run on a pseudo-terminal, but nobody can answer there."""
    if "JPY_PARENT_PID" in os.environ or "ipykernel" in sys.modules:
        return True
    return "_inline" in os.environ.get("MPLBACKEND", "")  # ipykernel sets it


def say(
    text: Prose = "", style: str = "", *, label: str = "", indent: int = 0, stream: TextIO | None = None
) -> None:
    """Print a paragraph, wrapped at a terminal. A label goes in the indent, and then it gets the style."""
    stream = stream or sys.stdout
    if is_terminal(stream):
        from pinsmith.output.wrapping import wrap  # a startup script has no terminal, and must start fast

        lines = wrap(text, indent)
    else:
        lines = printable(render(text)).split("\n")
    body = ("\n" + " " * indent).join(lines)
    margin = " " * (indent - len(label))
    if label:
        label = _paint(label, style, stream)
    else:
        body = _paint(body, style, stream)
    print(f"{label}{margin}{body}\n", end="", file=stream, flush=True)  # one write: a thread may print too


def _paint(text: str, style: str, stream: TextIO) -> str:
    if not style or not is_terminal(stream) or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def conclude(is_ok: bool, text: Prose, stream: TextIO | None = None) -> None:
    """Print a result, labelled `ok` or `failed`."""
    if is_ok:
        say(text, "ok", label="ok", indent=INDENT, stream=stream)
    else:
        say(text, "error", label="failed", indent=INDENT, stream=stream)


def suggest(purpose: Prose, *commands: Prose, stream: TextIO | None = None) -> None:
    """Print commands to type. Each has its own line and is never wrapped, so that it can be copied."""
    say(purpose, stream=stream)
    for command in commands:
        print(f"  {printable(render(command))}", file=stream or sys.stdout, flush=True)


def tell(text: Prose) -> None:
    """Print progress, or what was assumed, to standard error. `--quiet` drops it."""
    if not is_quiet():
        say(text, "dim", stream=sys.stderr)


def write(text: str) -> None:
    """Print a file's content, such as a script, exactly and always in UTF-8.

    The caller must leave secrets out. Hiding values here could change a package's name.
    """
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def dumps(data: dict[str, Any]) -> str:
    """Return JSON for a file. Secret variables and the logins in URLs are left out; nothing else changes."""
    return to_json(data, strip_credentials)


def emit(data: dict[str, Any]) -> None:
    """Print JSON. Its prose is redacted, and its names and versions are never changed."""
    write(to_json(data, redact))


def fail(error: PinsmithError, as_json: bool) -> None:
    """Print an error and its hint to standard error. With `as_json`, also print them as the result."""
    if as_json:
        emit({"error": {"message": error.message, "hint": error.advice}})
    say(error.message, "error", label="error:", indent=_ERROR_INDENT, stream=sys.stderr)
    if error.hint:
        say(error.advice, "note", label="hint:", indent=_ERROR_INDENT, stream=sys.stderr)


def confirm(question: str) -> bool:
    """Ask a question at a terminal. With no terminal, the answer is yes."""
    if not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
        return True
    print(f"{printable(question)} [Y/n] ", end="", file=sys.stderr, flush=True)
    try:
        answer = sys.stdin.readline()
    except (OSError, UnicodeDecodeError):  # the terminal is gone, or sent something that is not a yes
        return False
    # The newline matters: an answer without one is the end of the input, which means no.
    return answer.lower().strip(" \t") in ("\n", "y\n", "yes\n")


@contextmanager
def working(title: str) -> Iterator[None]:
    """Show that long work goes on, and how far it is.

    A terminal gets a spinner, a notebook one line that changes, and a log a plain line now and then.
    """
    is_outermost = stages.current() is None
    with ExitStack() as stack:
        stack.enter_context(stages.opened(title))
        is_log = not (is_terminal(sys.stderr) or settings.current().in_notebook)
        if is_log:
            tell(f"{title}...")
        if is_outermost and not is_quiet():
            display = _every(PULSE, lambda: tell(_stage_text())) if is_log else _changing_line()
            stack.enter_context(display)
        yield


def _stage_text() -> str:
    return printable(str(stages.current())).replace("\n", " ")


@contextmanager
def _changing_line() -> Iterator[None]:
    if settings.current().in_notebook:
        try:
            with _every(_REDRAW, lambda: _send_status(_stage_text())):
                yield
        finally:
            _send_status("")
        return
    from rich.console import Console
    from rich.text import Text

    def line() -> Text:
        return Text(_stage_text(), no_wrap=True, overflow="ellipsis")

    with Console(stderr=True).status(line()) as status, _every(_REDRAW, lambda: status.update(line())):
        yield


def _send_status(text: str) -> None:
    """Send the line that `_api` shows in a notebook. One write, so that no other line cuts into it."""
    sys.stderr.write(f"{settings.STATUS}{text}\n")


@contextmanager
def _every(interval: float, report: Callable[[], None]) -> Iterator[None]:
    """While the block runs, call `report` at each interval."""
    import threading

    done = threading.Event()

    def keep_reporting() -> None:
        while not done.wait(interval):
            report()

    thread = threading.Thread(target=keep_reporting, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
