"""The part of a log that is worth reading, in bounded memory, however long the log is."""

from __future__ import annotations

import io
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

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
    """Both ends of a file or a descriptor, and what surrounds the errors in between.

    A log is whatever programs wrote, so bytes that are not text are replaced, not refused.
    """
    kept: dict[int, str] = {}
    tail: deque[tuple[int, str]] = deque(maxlen=_ENDS)
    notables = [_Notable(marks) for marks in _MARKS]
    stretch: dict[int, str] = {}
    with open(source, "rb", closefd=isinstance(source, str)) as file:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")
        for number, block in enumerate(iter(lambda: text.read(_BLOCK) + text.readline(_BLOCK), "")):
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
    return _unwrapped("".join(("" if n - 1 in kept or not n else "\n") + kept[n] for n in sorted(kept)))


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
