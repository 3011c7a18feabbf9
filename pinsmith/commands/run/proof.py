"""Choose the lines that must complete in a restart, and judge it. `observer/inside/` watches."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from pinsmith.diagnosis.failure import Failure, Frame, Raised
from pinsmith.observer.endings import Death, death_of, source_of, tree_of
from pinsmith.observer.notes import Process, Stage

_OF_A_FALLBACK = ("ImportError", "ModuleNotFoundError", "AttributeError", "TypeError")


class Statement(NamedTuple):
    """A statement in a function. For one with a body, only its head."""

    file: str
    function: str
    first: int
    last: int


def stacks_to_watch(death: Death) -> list[list[Statement]]:
    """Return each failed line of the user's, with the lines below it. Call it after the repair is applied.

    There are several if the code tried one way, and then fell back on another. Either may work now.
    """
    failure, process = death.failure, death.process
    tries = [raised for raised in failure.chain if raised is failure.last or raised.kind in _OF_A_FALLBACK]
    stacks = [_stack(_from_users_line(raised), process) for raised in tries]
    if not any(stacks):  # as with `python -m vllm`
        stacks = [_stack([frame for frame in failure.last.frames if _has_file(frame)], process)]
    return [stack for stack in stacks if stack]


def _from_users_line(raised: Raised) -> Sequence[Frame]:
    for number, frame in reversed(list(enumerate(raised.frames))):
        is_library = "-packages/" in frame.file or "/lib/python" in frame.file
        is_code_of_command = frame.file == "<string>" and number == 0
        is_part_of_a_line = frame.function.startswith("<") and frame.function != "<module>"
        if (_has_file(frame) or is_code_of_command) and not (
            is_library or is_part_of_a_line or _raises(frame)
        ):
            return raised.frames[number:]
    return ()


def _stack(frames: Sequence[Frame], process: Process) -> list[Statement]:
    """Go down as far as the lines are still there. An import or a lazy name shows nothing by its inside."""
    stack: list[Statement] = []
    for frame in frames:
        statement = _find(frame, process)
        if statement is None or _raises(frame) or (stack and frame.function in ("<module>", "__getattr__")):
            break
        stack.append(statement)
    return stack


def _find(frame: Frame, process: Process) -> Statement | None:
    """The repair may have changed the file, so a line is known by its text."""
    source = source_of(frame.file, process)
    lines = [number for number, text in enumerate(source.split("\n"), 1) if text.strip() == frame.source]
    if frame.file == "<string>" or frame.line in lines:
        lines = [frame.line or 0]
    tree = tree_of(source)
    if len(lines) != 1 or tree is None:
        return None
    found = None
    for node in ast.walk(tree):  # an inner statement comes later, and wins
        if isinstance(node, ast.stmt):
            first, last = _head(node)
            if first <= lines[0] <= last:
                found = Statement(frame.file, frame.function, first, last)
    return found


def _head(node: ast.stmt) -> tuple[int, int]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return min(each.lineno for each in (node, *node.decorator_list)), node.end_lineno or node.lineno
    body = getattr(node, "body", None)
    return node.lineno, max(body[0].lineno - 1, node.lineno) if body else node.end_lineno or node.lineno


def _has_file(frame: Frame) -> bool:
    return bool(frame.source) and frame.file.endswith(".py") and "/ipykernel_" not in frame.file


def _raises(frame: Frame) -> bool:
    return frame.source.startswith("raise ")


def has_passed(restart: Stage, first: Failure, stacks: list[list[Statement]], was_stopped: bool) -> bool:
    """Whether the line that had failed has completed, and has not failed again since, as it may in a loop."""
    death = death_of(restart)
    frames = death.failure.last.frames if death else ()
    if death and death.failure.signature == first.signature:
        return False
    for (line,) in restart.facts("completed"):
        return not any(_is_in(frame, Statement(*line)) for frame in frames)

    # The watch ends after a while, and a line can train for hours. Then only the job's end can tell.
    is_open = not stacks or restart.facts("expired") or restart.facts("exited")
    if was_stopped or not is_open:
        return False
    if death:
        return any(_is_after(frame, stack[0]) for frame in frames for stack in stacks)
    return restart.first.ending is not None and restart.first.ending.code == 0


def _is_in(frame: Frame, statement: Statement) -> bool:
    return frame.file == statement.file and statement.first <= (frame.line or 0) <= statement.last


def _is_after(frame: Frame, statement: Statement) -> bool:
    is_same_function = (frame.file, frame.function) == (statement.file, statement.function)
    return is_same_function and (frame.line or 0) > statement.last and not _raises(frame)
