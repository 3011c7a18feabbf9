"""In a restart, see whether the line that failed now completes. That is the proof of a repair.

It traces the job, which slows plain Python code. So it stops at the proof, or at a deadline.
"""

from __future__ import annotations

import builtins
import os
import sys
from time import monotonic

from .exceptions import is_from_signal_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .channel import Channel

    Line = tuple[str, str, int, int]  # a file, a function, and the first and last line of a statement

_NO_FAILURES = (StopIteration, StopAsyncIteration, GeneratorExit)


class LineWatch:
    """Each of `stacks` has a line of the user's that failed, and then the lines that it had called.

    It is enough that the first completes, or the last. The first may be one that trains or serves for days.
    It notes "completed", "exited" if the line itself ended the program, or "expired" if time ran out in it.
    """

    def __init__(self, channel: Channel, stacks: list[list[Line]], seconds: float) -> None:
        import opcode
        import threading

        self._channel, self._stacks = channel, stacks
        self._deadline = monotonic() + seconds
        self._returns = {number for name, number in opcode.opmap.items() if name.startswith("RETURN_")}
        self._functions = {line[1] for stack in stacks for line in (stack[0], stack[-1])}
        self._running: dict[FrameType, Line] = {}  # the frames that are at a watched line
        self._real_import = builtins.__import__
        if not any("-packages/" in stack[0][0] for stack in stacks):
            builtins.__import__ = self._import
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _import(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """No watched line runs while a library loads, and tracing would make that half as slow again."""
        is_paused = _is_library(name) and sys.gettrace() == self._on_call
        if is_paused:
            builtins.__import__ = self._real_import
            sys.settrace(None)
        try:
            return self._real_import(name, *arguments, **keywords)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # without this frame
            raise
        finally:
            if is_paused and self._deadline:
                sys.settrace(self._on_call)
                if builtins.__import__ is self._real_import:
                    builtins.__import__ = self._import

    # With such a file name, `warnings` passes over this frame, and names the job's own line.
    _import.__code__ = _import.__code__.replace(co_filename="<frozen pinsmith, as importlib._bootstrap>")

    def _on_call(self, frame: FrameType, _event: str, _value: object) -> Any:
        if monotonic() > self._deadline:
            self._finish("expired" if self._running else "")
            return None
        if frame.f_code.co_name not in self._functions:
            return None
        if frame.f_trace:
            return frame.f_trace  # a generator or a coroutine goes on
        lines = []
        for stack in self._stacks:
            if _is_in(frame, stack[0]):
                lines.append(stack[0])
            elif _is_in(frame, stack[-1]) and _has_callers(frame, stack[:-1]):
                lines.append(stack[-1])
        return self._follower(lines) if lines else None

    def _follower(self, lines: list[Line]) -> Any:
        def follow(frame: FrameType, event: str, value: Any) -> Any:
            at = [line for line in lines if _is_at(frame, line)]
            if event == "line" and at:
                self._running[frame] = at[0]
            elif frame not in self._running:
                pass
            elif event == "exception":
                self._on_exception(frame, value[0], value[1])
            elif event == "line" or frame.f_code.co_code[frame.f_lasti] in self._returns:
                self._finish("completed", self._running[frame])
            return follow

        return follow

    def _on_exception(self, frame: FrameType, kind: type, error: BaseException) -> None:
        if issubclass(kind, _NO_FAILURES):
            return
        line = self._running.pop(frame)
        if isinstance(error, SystemExit) and [line] in self._stacks and not is_from_signal_handler(error):
            self._channel.note("exited")

    def _finish(self, kind: str, line: Line | None = None) -> None:
        sys.settrace(None)
        if builtins.__import__ == self._import:
            builtins.__import__ = self._real_import
        if kind and self._deadline:
            self._channel.note(kind, line)
            self._channel.ring()
        self._deadline = 0
        self._running.clear()


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    sites = [folder for folder in sys.path if folder.endswith("-packages")]
    return bool(top) and any(os.path.isdir(f"{site}/{top}") for site in sites)


def _has_callers(frame: FrameType, lines: list[Line]) -> bool:
    """A library's line may serve other calls too, and those prove nothing."""
    caller = frame.f_back
    for line in reversed(lines):
        if caller is None or not _is_in(caller, line) or not _is_at(caller, line):
            return False
        caller = caller.f_back
    return True


def _is_in(frame: FrameType, line: Line) -> bool:
    if line[0] == "<string>" and frame.f_back:
        return False  # it is some `exec`, and not the code of `python -c`
    return frame.f_code.co_filename == line[0] and frame.f_code.co_name == line[1]


def _is_at(frame: FrameType, line: Line) -> bool:
    return line[2] <= (frame.f_lineno or 0) <= line[3]
