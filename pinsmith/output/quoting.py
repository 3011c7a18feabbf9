"""Users' text, made safe for the files that pinsmith writes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator

from pinsmith.base.credentials import REFERENCE, references, strip_credentials
from pinsmith.base.text import escaped

# Quotes, backslashes, control characters, line separators, and the marks that reverse the text's direction.
_UNSAFE = re.compile('["\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]')
_SHORT_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def string(text: str) -> str:
    """Quote text as a string of both TOML and Python, with no credentials in its URLs."""
    return '"' + _UNSAFE.sub(_escape, strip_credentials(text)) + '"'


def _escape(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0], f"\\u{ord(match[0]):04x}")


def shell_word(text: str) -> str:
    """Quote one word for a shell. A `${NAME}` in a URL is filled in when it runs; the rest stays text."""
    if not references(text):
        return shlex.quote(text)
    return "".join(_pieces(text, shlex.quote, '"${{{0}:?}}"'))


def python_word(text: str) -> str:
    """Quote one word as a Python expression. A `${NAME}` in a URL is read from `os.environ`."""
    if not references(text):
        return string(text)
    return " + ".join(_pieces(text, string, 'os.environ["{0}"]'))


def _pieces(text: str, quote: Callable[[str], str], variable: str) -> Iterator[str]:
    for number, piece in enumerate(re.split(REFERENCE, text)):
        if number % 2:  # `split` gives text and names in turn
            yield variable.format(piece)
        elif piece:
            yield quote(piece)


def comment(text: str) -> str:
    """Make a `#` comment of exactly one line."""
    one_line = " ".join(text.split())
    line = "# " + escaped(strip_credentials(one_line))
    return line.rstrip("\\ ")  # a backslash at the end would join the next line to it


def shell_setting(name: str, value: str | None) -> str:
    """Return the shell line that sets a variable, or unsets it if the value is None."""
    if value is None:
        return f"unset {name}"
    return f"export {name}={shlex.quote(value)}"
