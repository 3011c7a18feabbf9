"""Text on its way in from users' files, and on its way out to a terminal or a log."""

from __future__ import annotations

import ast
import codecs
import os
import re
import warnings
from collections.abc import Iterable
from functools import cache

from pinsmith.base import confinement
from pinsmith.base.credentials import redact
from pinsmith.base.errors import BadInput

MEGABYTE = 1024 * 1024

_SEPARATORS = re.compile(r"[-_.]+")
# Compiled when first needed, which on a healthy image is never.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_CODING_LINE = rb"(?:[^\n]*\n)??[ \t]*#[^\n]*?coding[:=][ \t]*([-\w.]+)"  # on the first or second line
# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


def encoding_of(start: bytes) -> str:
    """Return the encoding that a file's byte order mark names, or UTF-8 if it has none."""
    for marks, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(marks):
            return encoding
    return "utf-8-sig"


def read_bytes(path: str | os.PathLike[str], limit: int = 16 * MEGABYTE) -> bytes:
    """Read a user's file. Raises BadInput if it cannot be read, or is larger than the limit."""
    if not confinement.allows(path):
        raise BadInput(f"{path} is not a file of the project", "Pass --trust to read it.")
    reader = _read_start if os.path.isfile(path) else _read_pipe
    try:
        data = reader(os.fspath(path), limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(data) > limit:
        raise BadInput(
            f"{path} is larger than the limit of {limit / MEGABYTE:g} MB", "Check that it is the right file."
        )
    return data


def _read_start(path: str, size: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


# A pipe gives its content once, and `run --install` reads its files again after the repair.
_read_pipe = cache(_read_start)


def read(path: str) -> str | None:
    """Read a file that may be missing or damaged, such as a package's. None if it cannot be read."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return None


def read_text(path: str | os.PathLike[str], limit: int = 16 * MEGABYTE) -> str:
    """Read a user's file, in UTF-8 or with a byte order mark. Every line end becomes `\\n`."""
    data = read_bytes(path, limit)
    return _decoded(data, encoding_of(data), path)


def read_requirements(path: str | os.PathLike[str], limit: int = 16 * MEGABYTE) -> str:
    """As `read_text`, but a `# coding: latin-1` line names the encoding, as it does for pip."""
    data = read_bytes(path, limit)
    coding = re.match(_CODING_LINE, data)
    encoding = coding[1].decode() if coding else encoding_of(data)
    return _decoded(data, encoding, path)


def _decoded(data: bytes, encoding: str, path: str | os.PathLike[str]) -> str:
    try:
        text = data.decode(encoding)
    except LookupError:
        raise BadInput(f"{path} names an unknown encoding, {encoding}", "Correct its coding line.") from None
    except UnicodeDecodeError as error:
        name = encoding.removesuffix("-sig").upper()
        raise BadInput(f"{path} is not {name} text (byte {error.start})", "Save it as UTF-8.") from None
    except UnicodeError:  # from a codec that is not meant for files, such as idna
        raise BadInput(f"{path} is not {encoding} text", "Save it as UTF-8.") from None
    if "\0" in text[:2]:
        raise BadInput(f"{path} is not text, or is UTF-16 with no byte order mark", "Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def normalise(name: str) -> str:
    """Return a package's name as PEP 503 spells it."""
    return _SEPARATORS.sub("-", name).lower()


def printable(text: str) -> str:
    """Return the text without secrets, and unable to move the cursor or recolour a terminal."""
    return escaped(redact(text))


def escaped(text: str) -> str:
    """Return the text with its control characters spelled out, as `\\x1b`."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda match: ascii(match[0]).strip("'"), text)


def is_true(value: str | None) -> bool:
    """Return whether Hugging Face's libraries read this value of a variable as true."""
    return (value or "").upper() in ("1", "ON", "YES", "TRUE")


def listed(words: Iterable[str], most: int = 6) -> str:
    """Join words as `a`, `a and b`, `a, b and c`, or `a, b and 7 more`."""
    items = list(words)
    if len(items) > most:
        shown = items[: most - 1]
        items = [*shown, f"{len(items) - len(shown)} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def counted(number: int, noun: str) -> str:
    """Write `1 file` or `2 files`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"


def size(number: int) -> str:
    """Write a number of bytes in GB or MB. The smallest result is 0.1 MB."""
    if number >= 1e9:
        return f"{number / 1e9:.1f} GB"
    return f"{max(number / 1e6, 0.1):.1f} MB"


def syntax_tree(code: str | bytes) -> ast.Module:
    """The syntax tree of some code. Raises SyntaxError, and prints no warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as for "\d", which is not ours to report
        return ast.parse(code)


def syntax_tree_or_none(code: str) -> ast.Module | None:
    """As `syntax_tree`, for code that may be damaged, or written for a newer Python."""
    try:
        return syntax_tree(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
