"""Read the part of a log that matters, in bounded memory, however long the log is.

The log is read in numbered blocks. Both ends are kept. In between, a block is kept if it has an error
or a warning that was not seen before, together with the block on each side of it.
"""

from __future__ import annotations

import io
import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, TextIO

from pinsmith.base import versions
from pinsmith.base.credentials import redact
from pinsmith.base.text import encoding_of
from pinsmith.checks.case import Case

_BLOCK = 32 * 1024
_ENDS = 32  # blocks that are kept at each end, whatever they hold
_MOST_REMEMBERED = 100_000
_NO_DIGITS = str.maketrans("", "", "0123456789")
_FIRST_KEPT = 8  # stretches of each kind
_LAST_KEPT = 12
_JSON_LINE = re.compile(r"^(?:data: |[,\[])?(\{.*\}),?$", re.MULTILINE)
_JSON_STRING = re.compile(r'^ +(".*"),?$', re.MULTILINE)
_PRINTED_KEYS = ("log", "data", "message", "text", "traceback", "exc_info")


_Blocks = dict[int, str]  # by their number in the log
_PYTHON_3 = re.compile(
    r"/(?:lib|lib64|include)/python3\.(\d{1,2})t?[/\s]"  # Linux and macOS
    r"|[\\/]Python3(\d{1,2})[\\/]"  # Windows
    r"|[-.]cpython-3(\d{1,2})\b"  # a compiled module, or a folder of its build
    r"|\bFROM (?:[\w./]{1,60}/)?python:3\.(\d{1,2})\b"  # a Docker build
)


class _Collector:
    """Keeps the first and the last few stretches of the log that have one of its marks."""

    def __init__(self, *marks: str, keeps_repeats: bool = False) -> None:
        self.patterns = [re.compile(re.escape(mark) + r"[^\n]{0,100}") for mark in marks]
        self.keeps_repeats = keeps_repeats
        self.seen: set[int] = set()
        self.first: list[_Blocks] = []
        self.last: deque[_Blocks] = deque(maxlen=_LAST_KEPT)

    def consider(self, block: str, stretch: _Blocks) -> None:
        """Keep the stretch around a block, if a marked line of the block says something new."""
        marked_lines = set()
        for pattern in self.patterns:
            marked_lines.update(pattern.findall(block))
        if not marked_lines:
            return
        # Lines that differ only in their numbers say the same.
        shapes = set(map(hash, "\n".join(marked_lines).translate(_NO_DIGITS).split("\n")))
        if shapes <= self.seen and not self.keeps_repeats:
            return
        if len(self.seen) > _MOST_REMEMBERED:
            self.seen.clear()
        self.seen |= shapes
        if len(self.first) < _FIRST_KEPT:
            self.first.append(stretch)
        else:
            self.last.append(stretch)


def excerpt(source: str | int) -> str:
    """Return both ends of a file or a descriptor, and the text around its errors, without secrets.

    A log is whatever programs wrote, so bytes that are not text are replaced, not refused.
    """
    with open(source, "rb", closefd=isinstance(source, str)) as file:
        text = io.TextIOWrapper(file, encoding_of(file.peek(4)), errors="replace")
        kept = _select(_blocks(text))
    return redact(_unwrapped(_joined(kept)))


def _select(blocks: Iterator[str]) -> _Blocks:
    # Each kind has its own collector, so that a flood of warnings cannot push out a traceback.
    collectors = [
        _Collector("Traceback (most", keeps_repeats=True),  # every traceback starts with the same words
        _Collector("Error", "Exception"),
        _Collector("error", "ERROR", "Warning", "WARNING"),
    ]
    kept: _Blocks = {}
    tail: deque[tuple[int, str]] = deque(maxlen=_ENDS)
    stretch: _Blocks = {}
    for number, block in enumerate(blocks):
        stretch[number] = block  # this completes the last block's stretch, which a collector may hold
        stretch = {number: block}
        if tail:
            stretch.update([tail[-1]])
        tail.append((number, block))
        if number < _ENDS:
            kept[number] = block
        for collector in collectors:
            collector.consider(block, stretch)

    for collector in collectors:
        for stretch in (*collector.first, *collector.last):
            kept.update(stretch)
    kept.update(tail)
    return kept


def _blocks(text: TextIO) -> Iterator[str]:
    """Yield blocks of whole lines. NULs are dropped: a log that was cut while open starts with them."""
    while True:
        block = text.read(_BLOCK) + text.readline(_BLOCK)
        if not block:
            return
        block = block.replace("\0", "")
        if block:
            yield block


def _joined(kept: _Blocks) -> str:
    """Join the blocks in order. A word that a gap cuts in two is dropped: it may be part of a secret."""
    parts: list[str] = []
    for number in sorted(kept):
        block = kept[number]
        if number and number - 1 not in kept:
            before = parts.pop()
            last_word = _first_word(before[::-1])[::-1]
            parts.append(before.removesuffix(last_word) + "\n")
            block = block.removeprefix(_first_word(block))
        parts.append(block)
    return "".join(parts)


def _first_word(text: str) -> str:
    return re.split(r"\s", text, maxsplit=1)[0]


def _unwrapped(text: str) -> str:
    """A saved notebook holds its tracebacks in JSON, as do the logs of Docker, Spaces and Kaggle."""
    is_notebook = text.lstrip().startswith("{") and '"cells"' in text
    if not is_notebook:
        return _JSON_LINE.sub(_unwrapped_line, text)
    printed = _printed_in_json(text)
    if printed:
        return printed
    # A notebook that is too long to keep whole still has a string on each line.
    return _JSON_STRING.sub(_unwrapped_line, text)


def _unwrapped_line(line: re.Match[str]) -> str:
    return _printed_in_json(line[1]) or line[0]


def _printed_in_json(text: str) -> str:
    """Return the program output that a JSON text holds, or nothing if it is not JSON."""
    try:
        return "\n".join(_printed(json.loads(text)))
    except (ValueError, RecursionError):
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


def pythons_in(log: str) -> list[str]:
    """Return each Python that the log names, such as "3.13". The most frequent one comes first."""
    minors = Counter("".join(groups) for groups in _PYTHON_3.findall(log))
    return [f"3.{minor}" for minor, _ in minors.most_common()]


def other_python(log: str, case: Case) -> str | None:
    """Return the log's Python, unless the log names none or names the image's too."""
    named = pythons_in(log)
    own = versions.numbers(case.snapshot.python.version or "")[:2]
    if not named or own in map(versions.numbers, named):
        return None
    return named[0]
