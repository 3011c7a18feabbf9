"""Users' text, made safe for the files that pinsmith writes."""

from __future__ import annotations

import re
import shlex

from pinsmith.text import printable, redact

_UNSAFE = re.compile('["\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]')
_SHORT = {"\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def string(text: str) -> str:
    """A string literal of both TOML and Python.

    A quote is never written as `\\"`, whose backslash a later redaction of a URL could swallow.
    """
    return (
        '"' + _UNSAFE.sub(lambda match: _SHORT.get(match[0], f"\\u{ord(match[0]):04x}"), redact(text)) + '"'
    )


def comment(text: str) -> str:
    """One line, which cannot run on into the next."""
    return ("# " + printable(" ".join(text.split()))).rstrip("\\ ")


def shell_setting(name: str, value: str | None) -> str:
    """None unsets."""
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
