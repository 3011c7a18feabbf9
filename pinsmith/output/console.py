"""All printing goes through here. Prose is redacted, and loses its control characters.

Results go to standard output, progress to standard error. Standard library only, except for the spinner.
"""

from __future__ import annotations

import io
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TextIO

from pinsmith.base import progress
from pinsmith.base.advice import Advice, Command, Prose, advice
from pinsmith.base.credentials import SET, is_secret, redact, strip_credentials
from pinsmith.base.errors import PinsmithError
from pinsmith.base.text import printable
from pinsmith.output import settings
from pinsmith.output.settings import render

INDENT = 9  # room for the longest label of a finding
PULSE = 15.0  # seconds between the lines that long work prints where there is no spinner
_PATIENCE = 4.0  # seconds that a terminal may be silent
_REDRAW = 0.5  # seconds between the changes of a spinner's text
_ERROR_INDENT = len("error: ")
_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "ok": "1;32", "bold": "1", "dim": "2"}
_SCHEMA = 1
_VARIABLE_KEYS = ("env", "persisted_env")
_PROSE_KEYS = ("message", "hint", "fix", "reason", "notes", "result", "detail", "failure")
_WIDEST = 120
_NARROWEST = 30
_GLUE = "\0"  # stands for a space at which no line may end; `printable` leaves no NUL in the text
_LEAD_IN = r"(?:Did you )?\b\w+: $"  # as in "fix: ", which stays on the line of its command
_SHELL_FIX = r"fix: (?:eval|apt-get|ENV) [^,\n]*"
_FLAG_WITH_VALUE = r"--[a-z-]+ (?:'[^'\n]*'|\S+)"
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_write_failures: dict[int, OSError] = {}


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
    lines = _wrap(text, indent) if is_terminal(stream) else printable(render(text)).split("\n")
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


def warn(text: str) -> None:
    """Print a warning to standard error. `--quiet` does not drop it."""
    say(text, "warning", label="warning", indent=INDENT, stream=sys.stderr)


def write(text: str) -> None:
    """Print a file's content, such as a script, exactly and always in UTF-8.

    The caller must leave secrets out. Hiding values here could change a package's name.
    """
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def dumps(data: dict[str, Any]) -> str:
    """Return JSON for a file. Secret variables and the logins in URLs are left out; nothing else changes."""
    return _to_json(data, strip_credentials)


def emit(data: dict[str, Any]) -> None:
    """Print JSON. Its prose is redacted, and its names and versions are never changed."""
    write(_to_json(data, redact))


def fail(error: PinsmithError, as_json: bool) -> None:
    """Print an error and its hint to standard error. With `as_json`, also print them as the result."""
    if as_json:
        emit({"error": {"message": error.message, "hint": error.advice}})
    say(error.message, "error", label="error:", indent=_ERROR_INDENT, stream=sys.stderr)
    if error.hint:
        say(error.advice, "note", label="hint:", indent=_ERROR_INDENT, stream=sys.stderr)


def can_ask() -> bool:
    """Say whether a person can answer a question."""
    return is_terminal(sys.stdin) and is_terminal(sys.stderr)


def confirm(question: str) -> bool:
    """Ask a question at a terminal. With no terminal, the answer is yes."""
    if not can_ask():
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
    is_outermost = progress.current_stage() is None
    with ExitStack() as stack:
        stack.enter_context(progress.stage(title))
        is_log = not (is_terminal(sys.stderr) or settings.current().in_notebook)
        if is_log:
            tell(f"{title}...")
        if is_outermost and not is_quiet():
            display = _every(PULSE, lambda: tell(_stage_text())) if is_log else _changing_line()
            stack.enter_context(display)
        yield


def waiting(stage: progress.Activity) -> AbstractContextManager[None]:
    """At a terminal, name a wait every few seconds, unless a stage is shown already."""
    if not is_terminal(sys.stderr):
        return nullcontext()

    def name_it() -> None:
        if progress.current_stage() is None:
            tell(str(stage))

    return _every(_PATIENCE, name_it)


def _stage_text() -> str:
    return printable(str(progress.current_stage())).replace("\n", " ")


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


def _to_json(data: dict[str, Any], clean_prose: Callable[[str], str]) -> str:
    """Return the JSON text. Sentences go through `clean_prose`; other strings lose only a URL's login."""
    return json.dumps(_public({"schema": _SCHEMA, **data}, "", clean_prose), indent=2) + "\n"


def _public(value: Any, key: str, clean_prose: Callable[[str], str]) -> Any:
    if isinstance(value, Command | Advice):
        value = render(value)
    if isinstance(value, str):
        return clean_prose(value) if key in _PROSE_KEYS else strip_credentials(value)
    if isinstance(value, list | tuple):
        return [_public(item, key, clean_prose) for item in value]
    if not isinstance(value, dict):
        return value
    if key in _VARIABLE_KEYS:
        return {name: _public_variable(name, item) for name, item in value.items()}
    return {name: _public(item, name, clean_prose) for name, item in value.items()}


def _public_variable(name: str, value: object) -> object:
    if isinstance(value, str) and is_secret(name, value):
        return SET
    return value


def _wrap(prose: Prose, indent: int) -> list[str]:
    """Return printable lines that fit the terminal, when each is indented by `indent`."""
    import textwrap  # here, since a startup script has no terminal, and must start fast

    columns = min(shutil.get_terminal_size().columns, _WIDEST)
    width = max(columns - indent, _NARROWEST)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in _glued_text(prose).split("\n"):
        lines += wrapper.wrap(paragraph) or [""]
    return [line.replace(_GLUE, " ") for line in lines]


def _glued_text(prose: Prose) -> str:
    text = ""
    for part in advice(prose).parts:
        piece = printable(render(part))
        if isinstance(part, Command):
            text = _glue(_LEAD_IN, text)
            piece = piece.replace(" ", _GLUE)
        text += piece
    text = _glue(_SHELL_FIX, text)
    return _glue(_FLAG_WITH_VALUE, text)


def _glue(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: match[0].replace(" ", _GLUE), text)


# Standard streams that cannot fail. Standard library only.
#
# A full disk or a closed pipe must not stop an install half way, or keep `run` from starting its command.
# So a write that fails is dropped, and `main` asks afterwards whether a result was lost.


class _Descriptor(io.FileIO):
    """After its first failure it writes nothing more, so that the output has no hole in the middle."""

    def write(self, data: Any, /) -> int:
        if self.fileno() in _write_failures:
            return len(data)
        while True:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # another program made this pipe non-blocking, and it is full
                import select

                select.select([], [self], [])
            except OSError as error:
                _write_failures[self.fileno()] = error
                return len(data)


def protect_streams() -> None:
    """Make writing to standard output and standard error safe, whatever they are connected to."""
    _fill_closed_descriptors()
    if sys.stdout is sys.__stdout__:  # or else the caller has put a stream of its own there
        sys.stdout = _protected(_STDOUT, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _protected(_STDERR, sys.stderr)


def lost_output() -> OSError | None:
    """Return the error that kept some of standard output from being written, if there was one."""
    sys.stdout.flush()
    return _write_failures.get(_STDOUT)


def _fill_closed_descriptors() -> None:
    """Open each closed stream. Otherwise the next file, such as the journal, would receive the output."""
    for number in (_STDIN, _STDOUT, _STDERR):
        try:
            os.fstat(number)
        except OSError:
            # It gets the lowest free number. It is read-only, so that a write still counts as lost.
            os.open(os.devnull, os.O_RDONLY)


def _protected(number: int, original: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Descriptor(number, "w", closefd=False)),
        encoding=original.encoding if original else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )
