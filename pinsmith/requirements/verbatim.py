"""Read and write a user's file so that every byte that is not edited stays as it was."""

from __future__ import annotations

import codecs
import os
import re
from dataclasses import dataclass

from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.text import MEGABYTE, read_bytes

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Verbatim:
    """A file's text with its own line ends, and how it is encoded."""

    path: str
    text: str
    byte_order_mark: bytes

    def write(self, text: str) -> None:
        """Replace the file's text. Its encoding, its mode and a link to it stay."""
        data = text.encode(_ENCODINGS[self.byte_order_mark], "surrogateescape")
        with atomic_write(self.path) as draft:
            draft.write_bytes(self.byte_order_mark + data)


def read(path: str) -> Verbatim:
    """Read a file. One that does not exist is empty."""
    data = read_bytes(path, MEGABYTE) if os.path.exists(path) else b""
    mark = next(mark for mark in _ENCODINGS if data.startswith(mark))
    # An edit adds only ASCII, so the bytes of another encoding, such as Latin-1, can pass through unread.
    return Verbatim(path, data[len(mark) :].decode(_ENCODINGS[mark], "surrogateescape"), mark)


def line_end_of(text: str) -> str:
    """Return the line end that the text uses."""
    match = LINE_END.search(text)
    return match[0] if match else "\n"


def with_last_lines(text: str, lines: list[str]) -> str:
    """Add lines at the end. A text with no last line end still has none."""
    line_end = line_end_of(text)
    added = line_end.join(lines)
    if not text or text.endswith(("\n", "\r")):
        return text + added + line_end
    return text + line_end + added
