"""Read the failures in a log, as Python, IPython, rich, pytest and faulthandler print them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from pinsmith.base.credentials import redact
from pinsmith.diagnosis.failure import CRASH, Failure, Frame, Raised
from pinsmith.knowledge import symptoms

_WIDEST = 2000  # patterns see no more of a line, so that none can be slow
_MESSAGE_LINES = 12
_LATE_MESSAGE_LINES = 2  # for a lone error line whose message starts on the next line
_LONGEST_WRAPPED_MESSAGE = 40  # lines
_NOT_FOUND, _NOT_FITTING = "cannot open shared object", "undefined symbol"  # the words of the loader
_FRAMES_AT_EACH_END = 100  # runaway recursion prints thousands
_EXCEPTIONS_AT_EACH_END = 10
_ESCAPES = re.compile(r"(?:\x1b|\\u001b|\\x1b|\\033|\^\[|␛|�)\[[0-9;?]{0,40}[A-Za-z]")
_HEADER = "Traceback (most recent call last)"
_WORKER = re.compile(r"\[(?:rank|default)\d{1,5}\]|\bpid=\d{1,9}")
_BORDERS = " \t│|"
_FRAME = re.compile(r'File "(?P<file>[^"]{1,500})", line (?P<line>\d{1,9})(?:,? in (?P<function>\S+))?')
_OTHER_FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?:File )?(?P<file>\S{1,500}\.(?:py|pyx|pxi))(?::(?P<line>\d{1,9}))?[,:]?"
        r"\s+in\s+(?P<function><module>|[\w.]+)",
        r"File (?P<file>\S{1,500}):(?P<line>\d{1,9})(?:, in (?P<function>\S+))?",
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


def plain(text: str) -> str:
    """Remove colour codes, secrets, and the hard spaces of a copy from a web page.

    Secrets go before any line is cut, and after the colour codes that may split a URL are gone.
    """
    return redact(_ESCAPES.sub("", text).replace("\xa0", " "))


def failures(text: str) -> list[Failure]:
    """Return each distinct failure, in the order in which they were last seen."""
    streams: dict[str, _Stream] = {}
    ended: list[tuple[int, Failure]] = []
    for number, line in enumerate(_lines(plain(text))):
        worker = _WORKER.search(line, 0, 200)
        name = worker[0] if worker else ""
        if name not in streams:
            streams[name] = _Stream(ended)
        streams[name].read(number, line)
    for stream in streams.values():
        stream.end_chain()

    ended.sort(key=lambda pair: pair[0], reverse=True)
    distinct: dict[tuple[str, ...], Failure] = {}
    for _, failure in ended:
        later = distinct.setdefault(failure.signature, failure)
        if failure.last.frames and not later.last.frames:  # a summary repeats only the last line
            distinct[failure.signature] = failure
    return _without_summaries(list(reversed(distinct.values())))


def _without_summaries(found: list[Failure]) -> list[Failure]:
    """Drop the lone lines that repeat a traceback's error, cut off with `...` as in pytest's summary."""
    whole = "\n".join(
        f"{failure.last.kind}: {failure.last.first_line}" for failure in found if failure.last.frames
    )
    kept = []
    for failure in found:
        line = f"{failure.last.kind}: {failure.last.first_line}"
        is_summary = not failure.last.frames and line.endswith("...") and line.removesuffix("...") in whole
        if not is_summary:
            kept.append(failure)
    return kept


def ranked_failures(text: str) -> list[Failure]:
    """Return the failures, starting with the one that most likely ended the run.

    A later failure goes before an earlier one. But a traceback goes before a lone line,
    and a launcher's report that a worker died goes last.
    """
    relayed = symptoms.load().relayed
    latest_first = failures(text)[::-1]
    # A loader may try one file for each release of a library. Only the one that it found matters.
    unfit_at = {failure.last.frames for failure in latest_first if _NOT_FITTING in failure.text}

    def is_other_try(failure: Failure) -> bool:
        is_not_found = _NOT_FOUND in failure.text and _NOT_FITTING not in failure.text
        return is_not_found and failure.last.frames in unfit_at

    def order(failure: Failure) -> tuple[bool, bool]:
        is_from_launcher = symptoms.shows(str(failure.root), relayed)
        is_lone_line = not failure.last.frames
        return is_from_launcher, is_lone_line

    return sorted((failure for failure in latest_first if not is_other_try(failure)), key=order)


def unwrapped(failure: Failure) -> Failure:
    """Return the worker's own failure, if its parent has only raised the text of that again."""
    for raised in failure.chain:
        inner = failures(raised.message) if _HEADER in raised.message else []
        if inner:
            return inner[-1]
    return failure


def _lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if len(line) > _WIDEST:  # a progress bar may run straight into the error, so keep both ends
            yield line[:_WIDEST]
            yield line[max(_WIDEST - 200, len(line) - _WIDEST) :]
        else:
            yield line


class _Link(Enum):
    """How the log says that the next exception follows from the last one."""

    CAUSE = auto()  # `raise ... from`
    CONTEXT = auto()  # raised inside an `except` block


class _Stream:
    """Reads the lines of one process. Ranks mix their tracebacks in one log, so each has a stream."""

    def __init__(self, ended: list[tuple[int, Failure]]) -> None:
        self.ended = ended  # finished failures, each with its line number; all streams share the list
        self.chain: list[Raised] = []
        self.ended_at = 0
        self.frames: list[Frame] = []  # of the exception that has not been named yet
        self.prefix = ""  # what the logger put before the traceback's first line
        self.link: _Link | None = None
        self.message_lines_left = 0
        self.wants_source = False
        self.pytest_source = ""
        self.box_width = 0  # of rich's traceback
        self.last_length = 0

    def read(self, number: int, line: str) -> None:
        """Take one line. The first reader that knows the line gets it."""
        body = self._without_prefix(line)
        text = body.strip(_BORDERS)
        if self._read_heading(number, line) or self._read_frame(body, text):
            return
        error = self._match_error(body, text)
        if error:
            self._add_exception(number, error["kind"], error["message"].strip())
        elif text and self.wants_source:
            self._set_source(text)
        elif text and self.message_lines_left:
            self._add_to_message(text)
            self.message_lines_left -= 1
        elif self._is_late_loader_line(number, text):
            self._add_to_message(text)
        self.last_length = len(body)

    def _add_to_message(self, text: str) -> None:
        """rich starts a new line where the next word would not fit in its box."""
        is_wrapped = 0 < self.box_width <= self.last_length + len(text.split()[0])
        message = self.chain[-1].message + (" " if is_wrapped else "\n") + text
        self.chain[-1] = replace(self.chain[-1], message=message)

    def end_chain(self) -> None:
        """Finish the failure that is being read, if there is one."""
        if self.chain:
            self.ended.append((self.ended_at, Failure(tuple(self.chain))))
        self.chain = []
        self.message_lines_left = 0

    @property
    def _is_in_crash(self) -> bool:
        return bool(self.chain) and self.chain[-1].kind == CRASH

    def _is_late_loader_line(self, number: int, text: str) -> bool:
        """A wrapper may put the loader's own words below a long message."""
        if not self.chain or self.frames or number - self.ended_at > _LONGEST_WRAPPED_MESSAGE:
            return False
        return _NOT_FOUND in text or _NOT_FITTING in text

    def _read_heading(self, number: int, line: str) -> bool:
        """Take a line that starts a traceback or joins two. Return whether it was one."""
        if _HEADER in line:
            self._start_traceback(line.partition(_HEADER)[0])
            self.box_width = len(line.strip()) if "─" in line else 0
        elif "was the direct cause of the following" in line:
            self.link = _Link.CAUSE
            self.message_lines_left = 0
        elif "During handling of the above exception" in line:
            self.link = _Link.CONTEXT
            self.message_lines_left = 0
        else:
            fatal = _FATAL.search(line)
            if fatal is None:
                return False
            self.frames = []
            self.link = None
            self._add_exception(number, CRASH, fatal["message"])
        return True

    def _read_frame(self, body: str, text: str) -> bool:
        """Take a line that gives a frame's place, or marks its source. Return whether it was one."""
        frame = _parse_frame(text)
        if frame:
            self._add_frame(frame)
            return True
        marked = _MARKED_SOURCE.match(text)
        if marked and self.frames:
            self._set_source(marked[1].strip(_BORDERS))
            return True
        if body.startswith(">   ") and not self.wants_source:
            self.pytest_source = body[1:].strip()
            return True
        place = _PYTEST_PLACE.match(text)
        if place:
            frame = Frame(place["file"], source=self.pytest_source)
            self._add_pytest_frame(frame, is_last=bool(place["kind"]))
            return True
        return False

    def _start_traceback(self, before_header: str) -> None:
        if re.search(r"(?:\w {3,}|─ ?)$", before_header):  # IPython's class name, or rich's box
            self.prefix = ""
        else:
            self.prefix = before_header.replace("+ Exception Group ", "| ")
        self.frames = []
        self.message_lines_left = 0
        self.wants_source = False
        if self._is_in_crash:
            self.end_chain()

    def _without_prefix(self, line: str) -> str:
        """Remove the logger's prefix. It has the same words on each line, but other numbers."""
        if not self.prefix:
            return line
        end = 0
        for expected in self.prefix.split():
            start = len(line) - len(line[end:].lstrip())
            word = line[start:].partition(" ")[0]
            if re.sub(r"\d+", "0", word) != re.sub(r"\d+", "0", expected):
                return line.removeprefix(self.prefix)
            end = start + len(word)
        trailing_spaces = len(self.prefix) - len(self.prefix.rstrip())
        return line[end + trailing_spaces :]

    def _add_frame(self, frame: Frame) -> None:
        self.message_lines_left = 0
        if self._is_in_crash:  # faulthandler prints the innermost frame first, and the main thread last
            inner = self.chain[-1].frames[: 2 * _FRAMES_AT_EACH_END]
            self.chain[-1] = replace(self.chain[-1], frames=(frame, *inner))
        else:
            self.frames.append(frame)
            del self.frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END]
            self.wants_source = True

    def _add_pytest_frame(self, frame: Frame, is_last: bool) -> None:
        if is_last and self.chain:
            self.chain[-1] = replace(self.chain[-1], frames=(*self.chain[-1].frames, frame))
        else:
            self.frames.append(frame)
        self.message_lines_left = 0

    def _set_source(self, text: str) -> None:
        self.frames[-1] = replace(self.frames[-1], source=text)
        self.wants_source = False

    def _match_error(self, body: str, text: str) -> re.Match[str] | None:
        """Match a line that names an exception. Where one is due, its class can have any name."""
        if self.frames:
            return _match_error_below_frames(body, text)
        if self.link:
            return _ANY_ERROR.match(text)
        match = _search_error(text)
        if match and match["kind"].endswith("Warning"):
            return None
        return match

    def _add_exception(self, number: int, kind: str, message: str) -> None:
        if self.link is None:
            self.end_chain()
        self.chain.append(Raised(kind, message, tuple(self.frames), incidental=self.link is _Link.CONTEXT))
        del self.chain[_EXCEPTIONS_AT_EACH_END:-_EXCEPTIONS_AT_EACH_END]
        if self.frames or self.box_width:
            self.message_lines_left = _MESSAGE_LINES
        elif message:
            self.message_lines_left = 0
        else:
            self.message_lines_left = _LATE_MESSAGE_LINES
        self.ended_at = number
        self.frames = []
        self.link = None
        self.wants_source = False


def _search_error(text: str) -> re.Match[str] | None:
    if ": " not in text:  # most lines of a long log end here, before the slower pattern
        return None
    return _ERROR.search(text)


def _match_error_below_frames(body: str, text: str) -> re.Match[str] | None:
    match = _ANY_ERROR.match(body)  # only a line that is not indented
    if match:
        return match
    match = _search_error(text)
    # Source lines name exceptions too: `except ImportError: pass`.
    if match and re.search(r"except |raise |[\"'#]", text[: match.start()]):
        return None
    return match


def _parse_frame(text: str) -> Frame | None:
    match = _FRAME.search(text)
    if match:
        return _frame_of(match)
    # Most lines of a long log end here, before the slower patterns.
    if ".p" not in text and not text.startswith(("Cell", "Input", "<", "File")):
        return None
    for pattern in _OTHER_FRAMES:
        match = pattern.match(text)
        if match:
            return _frame_of(match)
    return None


def _frame_of(match: re.Match[str]) -> Frame:
    function, line = match.groupdict().get("function"), match.groupdict().get("line")
    return Frame(match["file"].replace("\\", "/"), function or "", line=int(line) if line else None)
