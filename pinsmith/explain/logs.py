"""The part of a log that is worth reading, in bounded memory, however long the log is."""

from __future__ import annotations

import io
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

from pinsmith.base.credentials import redact
from pinsmith.base.text import encoding_of

_BLOCK = 32 * 1024
_ENDS = 32  # blocks that are kept at each end, whatever they hold
_MOST_REMEMBERED = 100_000
_NO_DIGITS = str.maketrans("", "", "0123456789")
# Each has an allowance of its own, so that a flood of warnings cannot push out a traceback.
_MARKS = (("Traceback (most",), ("Error", "Exception"), ("error", "ERROR", "Warning", "WARNING"))
_JSON_LINE = re.compile(r"^(?:data: |[,\[])?(\{.*\}),?$", re.MULTILINE)
_JSON_STRING = re.compile(r'^ +(".*"),?$', re.MULTILINE)
_PRINTED_KEYS = ("log", "data", "message", "text", "traceback", "exc_info")


class _Notable:
    """The first and the last few stretches in which a marked line says something new."""

    def __init__(self, marks: tuple[str, ...]) -> None:
        self.patterns = [re.compile(re.escape(mark) + r"[^\n]{0,100}") for mark in marks]
        self.seen: set[int] = set()
        self.first: list[dict[int, str]] = []
        self.last: deque[dict[int, str]] = deque(maxlen=12)
        self.takes_repeats = marks == _MARKS[0]  # every traceback starts with the same words

    def consider(self, block: str, stretch: dict[int, str]) -> None:
        marked = "\n".join({line for pattern in self.patterns for line in pattern.findall(block)})
        shapes = set(map(hash, marked.translate(_NO_DIGITS).split("\n")))
        if marked and (self.takes_repeats or not shapes <= self.seen):
            if len(self.seen) > _MOST_REMEMBERED:
                self.seen.clear()
            self.seen |= shapes
            (self.first if len(self.first) < 8 else self.last).append(stretch)


def excerpt(source: str | int) -> str:
    """Both ends of a file or a descriptor, and what surrounds the errors in between. It is redacted.

    A log is whatever programs wrote, so bytes that are not text are replaced, not refused.
    """
    kept: dict[int, str] = {}
    tail: deque[tuple[int, str]] = deque(maxlen=_ENDS)
    notables = [_Notable(marks) for marks in _MARKS]
    stretch: dict[int, str] = {}
    with open(source, "rb", closefd=isinstance(source, str)) as file:
        text = io.TextIOWrapper(file, encoding_of(file.peek(4)), errors="replace")
        for number, block in enumerate(_blocks(text)):
            stretch[number] = block  # a stretch is a block, and its neighbours on both sides
            stretch = {**dict([tail[-1]] if tail else []), number: block}
            tail.append((number, block))
            if number < _ENDS:
                kept[number] = block
            for notable in notables:
                notable.consider(block, stretch)
    for notable in notables:
        for each in (*notable.first, *notable.last):
            kept.update(each)
    kept.update(tail)
    return redact(_unwrapped(_joined(kept)))


def _blocks(text: TextIO) -> Iterator[str]:
    """Whole lines where possible. NULs are dropped: a log that was truncated while open starts with them."""
    while True:
        block = text.read(_BLOCK) + text.readline(_BLOCK)
        if not block:
            return
        block = block.replace("\0", "")
        if block:
            yield block


def _joined(kept: dict[int, str]) -> str:
    """The blocks in order. A word that a gap cuts in two is dropped, since it may be part of a secret."""
    parts: list[str] = []
    for number in sorted(kept):
        block = kept[number]
        if number and number - 1 not in kept:
            before = parts.pop()
            parts += [before[: len(before) - len(_first_word(before[::-1]))], "\n"]
            block = block[len(_first_word(block)) :]
        parts.append(block)
    return "".join(parts)


def _first_word(text: str) -> str:
    return re.split(r"\s", text, maxsplit=1)[0]


def _unwrapped(text: str) -> str:
    """A saved notebook holds its tracebacks in JSON, as do the logs of Docker, Spaces and Kaggle."""
    is_notebook = text.lstrip().startswith("{") and '"cells"' in text
    if is_notebook and (printed := _loaded(text)):
        return printed
    # A notebook that is too long to keep whole still has a string on each line.
    return (_JSON_STRING if is_notebook else _JSON_LINE).sub(lambda line: _loaded(line[1]) or line[0], text)


def _loaded(text: str) -> str:
    with suppress(ValueError, RecursionError):
        return "\n".join(_printed(json.loads(text)))
    return ""


def _printed(value: Any, key: str = "log") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _printed(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _printed(item, key)
    elif isinstance(value, str) and key in _PRINTED_KEYS:
        yield value.removesuffix("\n")
