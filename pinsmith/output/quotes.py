"""Users' text, made safe for the files that pinsmith writes: scripts, Python and TOML."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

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


def toml_pairs(table: Mapping[str, Any]) -> Iterator[str]:
    """Yield a `key = value` line for each value that is not None."""
    for key, value in table.items():
        if value is not None:
            yield f"{_toml_key(key)} = {_toml_value(value)}"


def toml_section(header: str, table: Mapping[str, Any]) -> list[str]:
    """Return the lines of one table: a blank line, the header, and the pairs."""
    return ["", header, *toml_pairs(table)]


def toml_variables(env: Mapping[str, str | None]) -> dict[str, str | bool]:
    """Prepare variables for TOML. It has no null, so `false` means that a variable is unset."""
    return {name: False if value is None else value for name, value in env.items()}


def _toml_key(key: str) -> str:
    if re.fullmatch("[A-Za-z0-9_-]+", key):
        return key
    return string(key)


def _toml_value(value: Any) -> str:
    """Write a value. A list of several items gets a line for each, and a tuple stays on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(toml_pairs(value))} }}"
    if isinstance(value, list) and len(value) > 1:
        return "[\n" + "".join(f"    {_toml_value(item)},\n" for item in value) + "]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_value, value))}]"
    if isinstance(value, str):
        return string(value)
    return str(value).lower()  # a number, a date, `true` or `false`
