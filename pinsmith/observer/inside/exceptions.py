"""Turn a live exception into plain data. No code of the job runs here, except the exception's `__str__`."""

from __future__ import annotations

import sys

from .channel import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Subject = tuple[str, str, str, bool]  # as `diagnosis.failure.Subject`

_LONGEST_CHAIN = 20
_MOST_FRAMES = 200
_LONGEST_TEXT = 20_000
_LONGEST_CALL = 40  # lines
_MOST_VALUES = 20_000
_MODULE = type(sys)


def describe(error: BaseException) -> list[dict[str, Any]]:
    """Return the exception and those that led to it, the root first."""
    chain: list[dict[str, Any]] = []
    current: BaseException | None = error
    while current is not None and len(chain) < _LONGEST_CHAIN:
        earlier = current.__cause__
        is_incidental = earlier is None and not current.__suppress_context__
        if is_incidental:
            earlier = current.__context__
        if type(current).__name__.endswith("ExceptionGroup"):
            earlier, is_incidental = getattr(current, "exceptions", [earlier])[0], False
        if not isinstance(current, SystemExit):
            chain.insert(0, _describe_one(current, is_incidental and earlier is not None))
        current = earlier
    return chain


def _describe_one(error: BaseException, is_incidental: bool) -> dict[str, Any]:
    kind = type(error).__qualname__
    if type(error).__module__ not in ("builtins", "__main__"):
        kind = f"{type(error).__module__}.{kind}"
    calls = calls_of(error)
    frames = []
    for frame, line in calls:
        file = frame.f_code.co_filename
        frames.append((file, frame.f_code.co_name, "".join(_lines(file)[line - 1 : line]).strip(), line))
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((str(error.filename), "<module>", (error.text or "").strip(), error.lineno or 0))
    message = "\n".join(map(str, [error, *getattr(error, "__notes__", ())]))[:_LONGEST_TEXT]
    subject = _subject(error, message, calls)
    return {
        "kind": kind,
        "message": message,
        "frames": frames,
        "incidental": is_incidental,
        "subject": subject,
    }


def calls_of(error: BaseException) -> list[tuple[FrameType, int]]:
    """Each frame with its line, outermost first. The frames above a handler are not among them."""
    calls = []
    step = error.__traceback__
    while step:
        calls.append((step.tb_frame, step.tb_lineno or 0))
        step = step.tb_next
    return calls[-_MOST_FRAMES:]


def last_line_of(error: BaseException) -> tuple[str, int] | None:
    """The file and the line that raised it, or that called `exit`."""
    for frame, line in reversed(calls_of(error)):
        if (
            frame.f_globals.get("__name__") != "_sitebuiltins"
            and frame.f_globals.get("__package__") != __package__
        ):
            return frame.f_code.co_filename, line
    return None


def is_from_signal_handler(error: BaseException) -> bool:
    """A handler of the job's can run at any line, also the observer's. Its exception belongs to the job."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    return any(frame.f_code in handlers for frame, _ in calls_of(error))


def _lines(file: str) -> list[str]:
    """A notebook's cells are in no file, only in linecache."""
    remembered = getattr(sys.modules.get("linecache"), "cache", {}).get(file, ())
    if len(remembered) > 2:
        return list(remembered[2])
    try:
        with open(file, encoding="utf-8", errors="replace") as source:
            return source.readlines()
    except (OSError, ValueError):
        return []


def _subject(error: BaseException, message: str, calls: list[tuple[FrameType, int]]) -> Subject | None:
    name = getattr(error, "name", None) if isinstance(error, (AttributeError, ImportError)) else None
    if isinstance(error, AttributeError) and isinstance(name, str):
        return (*_names_of(getattr(error, "obj", None)), name, False)
    if isinstance(error, ImportError) and isinstance(name, str):
        return name, "", _quoted_after("cannot import name ", message), False
    keyword = _quoted_after("unexpected keyword argument ", message)
    if isinstance(error, TypeError) and keyword:
        for frame, line in reversed(calls):
            callee = _callee(frame, line, keyword)
            if callee is not None:
                return (*_names_of(callee), keyword, True)
    return None


def _quoted_after(words: str, message: str) -> str:
    return message.partition(words + "'")[2].partition("'")[0]


def _names_of(thing: Any) -> tuple[str, str]:
    """The module of a class or a function, and its name there. Any other object stands for its class."""
    if issubclass(type(thing), _MODULE):
        return str(vars(thing).get("__name__", "")), ""
    if not issubclass(type(thing), type) and "function" not in type(thing).__name__:
        thing = type(thing)
    return str(thing.__module__), str(thing.__qualname__)


def _callee(frame: FrameType, line: int, keyword: str) -> Any:
    """The object that this line calls with the keyword, if the line spells both out."""
    text = "".join(_lines(frame.f_code.co_filename)[line - 1 : line - 1 + _LONGEST_CALL])
    open_calls: list[str] = []
    word = previous = ""
    for character in text:
        if character.isalnum() or character in "_.":
            word += character
            continue
        previous, word = word or previous, ""
        if character == "=" and previous == keyword and open_calls:
            return _look_up(frame, open_calls[-1])
        if character == "(":
            open_calls.append(previous)
        elif character == ")":
            del open_calls[-1:]
        elif character == "\n" and not open_calls:
            break
        if not character.isspace():
            previous = ""
    return None


def _look_up(frame: FrameType, dotted: str) -> Any:
    """Follow a dotted name through dictionaries alone, since a property could do anything."""
    first, *rest = dotted.split(".")
    thing: Any = frame.f_locals.get(first, frame.f_globals.get(first))
    for name in rest:
        classes = thing.__mro__ if issubclass(type(thing), type) else type(thing).__mro__
        spaces = [_attributes(thing), *map(vars, classes)]
        thing = next((space[name] for space in spaces if name in space), None)
    return thing.__func__ if type(thing) in (classmethod, staticmethod) else thing


def _attributes(thing: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(thing, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def paths_in(error: BaseException) -> list[str]:
    """The paths that the user's own code holds, in its variables or its text. Native code may write there."""
    values: list[Any] = [_attributes(sys.modules.get("__main__"))]
    for frame, _ in calls_of(error):
        if is_users(frame.f_code.co_filename):
            values += [frame.f_code, dict(frame.f_locals), frame.f_globals]
    paths, seen = [], set()
    for value in values:  # it grows as it is read
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is str or type(value).__module__.startswith("pathlib"):
            paths.append(str(value))
        elif len(values) < _MOST_VALUES:
            values += _parts(value)[:500]
    return [path for path in paths if path.startswith(("/", "~/", "../")) and len(path) < 1000]


def is_users(file: str) -> bool:
    """Whether a file of code is neither a library's nor Python's."""
    return "-packages/" not in file and "/lib/python" not in file and not file.startswith("<frozen")


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return [part for key, part in list(dict.items(value)) if type(key) is not str or key[:2] != "__"]
    if kind in (list, tuple):
        return list(value[:500])
    if kind.__name__ == "code":
        return list(value.co_consts)
    if kind.__name__ == "function":
        return [value.__code__, value.__defaults__] if is_users(value.__code__.co_filename) else []
    if issubclass(kind, _MODULE) and not is_users(str(vars(value).get("__file__") or "<frozen>")):
        return []
    return [_attributes(value)]
