"""Users' text, made safe for the files that pinsmith writes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator

from pinsmith.base.credentials import REFERENCE, references, strip_credentials
from pinsmith.base.text import escaped

_UNSAFE = re.compile('["\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]')
_SHORT = {"\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def string(text: str) -> str:
    """A string literal of both TOML and Python, with no credentials in its URLs."""
    return '"' + _UNSAFE.sub(_escape, strip_credentials(text)) + '"'


def _escape(match: re.Match[str]) -> str:
    return _SHORT.get(match[0], f"\\u{ord(match[0]):04x}")


def shell_word(text: str) -> str:
    """One word for a shell. A `${NAME}` in a URL is filled in when it runs, and all the rest stays text."""
    if not references(text):
        return shlex.quote(text)
    return "".join(_pieces(text, shlex.quote, '"${{{0}:?}}"'))


def python_word(text: str) -> str:
    """The same, as a Python expression."""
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
    """One line, which cannot run on into the next."""
    return ("# " + escaped(strip_credentials(" ".join(text.split())))).rstrip("\\ ")


def shell_setting(name: str, value: str | None) -> str:
    """None unsets."""
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
