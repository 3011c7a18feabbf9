"""The failures in a log, as Python, IPython, rich, pytest and faulthandler print them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pinsmith.base.credentials import redact, redact_all

_WIDEST = 2000  # patterns see no more of a line, so that none can be slow
_MESSAGE_LINES = 12
_ESCAPES = re.compile(r"(?:\x1b|\\u001b|\\x1b|\\033|\^\[|␛|�)\[[0-9;?]{0,40}[A-Za-z]")
_HEADER = "Traceback (most recent call last)"
_WORKER = re.compile(r"\[(?:rank|default)\d{1,5}\]|\bpid=\d{1,9}")
_BORDERS = " \t│|"
_FRAME = re.compile(r'File "(?P<file>[^"]{1,500})", line \d+(?:,? in (?P<function>\S+))?')
_OTHER_FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?:File )?(?P<file>\S{1,500}\.(?:py|pyx|pxi))(?::\d+)?[,:]?\s+in\s+(?P<function><module>|[\w.]+)",
        r"File (?P<file>\S{1,500}):\d+(?:, in (?P<function>\S+))?",
        r"(?P<file>Cell In ?\[\d*\]|Input In \[\d*\]|<ipython-input-[\w-]+>|<cell line: \d+>)",
    )
)
_MARKED_SOURCE = re.compile(r"(?:-+> *\d+|❱ *\d+[ │]) *(.*)")
# pytest prints some frames source first, and the last of them after the error.
_PYTEST_PLACE = re.compile(r"(?P<file>\S{1,500}\.py):\d+: ?(?P<kind>\w*)$")
_ENDINGS = "Error|Exception|Warning|Exit|Interrupt|Failed|Unsupported|NotFound|Conflict|Enabled"
_ERROR = re.compile(rf"(?<![\w.])(?P<kind>(?:[\w.]{{0,120}}[a-zA-Z])?(?:{_ENDINGS})): +(?P<message>.*)")
_ANY_ERROR = re.compile(
    r"(?:E +)?(?P<kind>(?:[\w<>]{1,60}\.){0,9}_?[A-Z]\w{0,80}|\w{1,60}\.\w{1,60})(?::|$)(?P<message>.*)"
)
_FATAL = re.compile(r"Fatal Python error: (?P<message>.*)")
CRASH = "Fatal error"


@dataclass(frozen=True)
class Frame:
    file: str
    function: str = ""
    source: str = ""


@dataclass(frozen=True)
class Raised:
    kind: str  # the exception's class, as printed
    message: str
    frames: tuple[Frame, ...] = ()  # outermost first
    incidental: bool = False  # raised while the one before was handled, not because of it

    def __str__(self) -> str:
        first = redact_all(self.message.strip().partition("\n")[0])
        first = first if len(first) <= 240 else first[:240] + "..."
        return ": ".join(filter(None, [self.kind, first]))


@dataclass(frozen=True)
class Failure:
    chain: tuple[Raised, ...]  # the root first

    @property
    def text(self) -> str:
        return "\n".join(f"{raised.kind}: {raised.message}" for raised in self.chain)

    @property
    def signature(self) -> tuple[str, ...]:
        """What stays the same when it recurs with other paths, versions and addresses."""
        lines = (raised.kind + raised.message.strip().partition("\n")[0] for raised in self.chain)
        firsts = (line.partition(". Did you mean")[0] for line in lines)
        return tuple(re.sub(r"\S*/\S*|\b0x\w+|\b\d[\w.+]*", "", line[:300]) for line in firsts)


def plain(text: str) -> str:
    """Without colour codes, or the hard spaces of a copy from a web page.

    It is redacted here, before any line is cut, and after the colour codes that may split a URL are gone.
    """
    return redact(_ESCAPES.sub("", text).replace("\xa0", " "))


def failures(text: str) -> list[Failure]:
    """Each distinct failure, in the order in which they were last seen."""
    streams: dict[str, _Stream] = {}
    found: list[tuple[int, Failure]] = []
    for number, line in enumerate(_lines(plain(text))):
        worker = _WORKER.search(line, 0, 200)
        name = worker[0] if worker else ""
        if name not in streams:
            streams[name] = _Stream(found)
        streams[name].read(number, line)
    for stream in streams.values():
        stream.end_chain()
    found.sort(key=lambda pair: pair[0], reverse=True)
    distinct: dict[tuple[str, ...], Failure] = {}
    for _, failure in found:
        known = distinct.setdefault(failure.signature, failure)
        if failure.chain[-1].frames and not known.chain[-1].frames:  # a summary repeats the last line
            distinct[failure.signature] = failure
    return list(reversed(distinct.values()))


def _lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if len(line) > _WIDEST:  # a progress bar may run straight into the error
            yield line[:_WIDEST]
            yield line[max(_WIDEST - 200, len(line) - _WIDEST) :]
        else:
            yield line


class _Stream:
    """The lines of one process: ranks print their tracebacks through one another."""

    def __init__(self, found: list[tuple[int, Failure]]) -> None:
        self.found = found
        self.chain: list[Raised] = []
        self.ended_at = 0
        self.frames: list[Frame] = []
        self.prefix = ""  # what the logger put before the traceback's first line
        self.link = ""  # "cause" or "context", once the log has said that another exception follows
        self.room = 0  # for more lines of the last message
        self.wants_source = False
        self.pytest_source = ""

    def read(self, number: int, line: str) -> None:
        body = self._without_prefix(line)
        text = body.strip(_BORDERS)
        if _HEADER in line:
            self._start(line.partition(_HEADER)[0])
        elif "was the direct cause of the following" in line:
            self.link, self.room = "cause", 0
        elif "During handling of the above exception" in line:
            self.link, self.room = "context", 0
        elif fatal := _FATAL.search(line):
            self.frames, self.link = [], ""
            self._add(number, CRASH, fatal["message"])
        elif frame := _frame(text):
            self._add_frame(frame)
        elif self.frames and (marked := _MARKED_SOURCE.match(text)):
            self._set_source(marked[1].strip(_BORDERS))
        elif body.startswith(">   ") and not self.wants_source:
            self.pytest_source = body[1:].strip()
        elif place := _PYTEST_PLACE.match(text):
            self._add_pytest_frame(Frame(place["file"], source=self.pytest_source), bool(place["kind"]))
        elif error := self._error(body, text):
            self._add(number, error["kind"], error["message"].strip())
        elif self.wants_source and text:
            self._set_source(text)
        elif self.room and text:
            self.chain[-1] = replace(self.chain[-1], message=f"{self.chain[-1].message}\n{text}")
            self.room -= 1

    def _start(self, before: str) -> None:
        is_decoration = re.search(r"(?:\w {3,}|─ ?)$", before)  # IPython's class name, or rich's box
        self.prefix = "" if is_decoration else before.replace("+ Exception Group ", "| ")
        self.frames, self.room, self.wants_source = [], 0, False
        if self.chain and self.chain[-1].kind == CRASH:
            self.end_chain()

    def _without_prefix(self, line: str) -> str:
        """A prefix has the same words on each line, and other numbers."""
        if not self.prefix:
            return line
        end = 0
        for word in self.prefix.split():
            start = len(line) - len(line[end:].lstrip())
            found = line[start:].partition(" ")[0]
            if re.sub(r"\d+", "0", found) != re.sub(r"\d+", "0", word):
                return line.removeprefix(self.prefix)
            end = start + len(found)
        return line[end + len(self.prefix) - len(self.prefix.rstrip()) :]

    def _add_frame(self, frame: Frame) -> None:
        self.room = 0
        if self.chain and self.chain[-1].kind == CRASH:  # innermost first; the last thread is the main one
            self.chain[-1] = replace(self.chain[-1], frames=(frame, *self.chain[-1].frames[:200]))
        else:
            self.frames.append(frame)
            del self.frames[100:-100]  # runaway recursion
            self.wants_source = True

    def _add_pytest_frame(self, frame: Frame, is_last: bool) -> None:
        if is_last and self.chain:
            self.chain[-1] = replace(self.chain[-1], frames=(*self.chain[-1].frames, frame))
        else:
            self.frames.append(frame)
        self.room = 0

    def _set_source(self, text: str) -> None:
        self.frames[-1] = replace(self.frames[-1], source=text)
        self.wants_source = False

    def _error(self, body: str, text: str) -> re.Match[str] | None:
        if self.frames:
            if not body[:1].isspace() and (match := _ANY_ERROR.match(body)):
                return match
            # Source lines name exceptions too: `except ImportError: pass`.
            match = _ERROR.search(text) if ": " in text else None
            return match if match and not re.search(r"except |raise |[\"'#]", text[: match.start()]) else None
        match = _ERROR.search(text) if ": " in text and not self.link else None
        if match is None and self.link:
            return _ANY_ERROR.match(text)
        return match if match and not match["kind"].endswith("Warning") else None

    def _add(self, number: int, kind: str, message: str) -> None:
        if not self.link:
            self.end_chain()
        self.chain.append(Raised(kind, message, tuple(self.frames), self.link == "context"))
        del self.chain[10:-10]
        self.room = _MESSAGE_LINES if self.frames else 2 * (not message)
        self.ended_at, self.frames, self.link, self.wants_source = number, [], "", False

    def end_chain(self) -> None:
        if self.chain:
            self.found.append((self.ended_at, Failure(tuple(self.chain))))
        self.chain, self.room = [], 0


def _frame(text: str) -> Frame | None:
    match = _FRAME.search(text) if 'File "' in text else None
    if match is None and (".p" in text or text.startswith(("Cell", "Input", "<", "File"))):
        match = next(filter(None, (pattern.match(text) for pattern in _OTHER_FRAMES)), None)
    if match is None:
        return None
    return Frame(match["file"].replace("\\", "/"), match.groupdict().get("function") or "")
