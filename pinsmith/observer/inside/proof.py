"""In a restart, see whether the line that failed now completes. That is the proof of a repair.

It traces the job, which slows plain Python code. So it stops at the proof, or at a deadline.
"""

from __future__ import annotations

import sys
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .channel import Channel

    Line = tuple[str, str, int, int]  # a file, a function, and the first and last line of a statement

_NO_FAILURES = (StopIteration, StopAsyncIteration, GeneratorExit)


class Proof:
    """Each of `stacks` has a line of the user's that failed, and then the lines that it had called.

    It is enough that the first completes, or the last. The first may be one that trains or serves for days.
    """

    def __init__(self, channel: Channel, stacks: list[list[Line]], seconds: float) -> None:
        import opcode
        import threading

        self._channel, self._stacks = channel, stacks
        self._deadline = monotonic() + seconds
        self._returns = {number for name, number in opcode.opmap.items() if name.startswith("RETURN_")}
        self._functions = {line[1] for stack in stacks for line in (stack[0], stack[-1])}
        self._was_reached = False
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, _event: str, _value: object) -> Any:
        if monotonic() > self._deadline:
            sys.settrace(None)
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
        is_running = False

        def follow(frame: FrameType, event: str, value: Any) -> Any:
            nonlocal is_running
            if event == "exception":
                is_running = is_running and issubclass(value[0], _NO_FAILURES)
            elif event == "line" and any(_is_at(frame, line) for line in lines):
                is_running = True
                self._reach()
            elif is_running and (event == "line" or frame.f_code.co_code[frame.f_lasti] in self._returns):
                self._finish()
            return follow

        return follow

    def _reach(self) -> None:
        if not self._was_reached:
            self._was_reached = True
            self._channel.note("reached")

    def _finish(self) -> None:
        self._deadline = 0
        sys.settrace(None)
        self._channel.note("completed")
        self._channel.ring()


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
