"""Decide which exception a stage died of, if any.

1. An exception that was not caught counts. So does one in whose handler the process exited.
2. So does one whose handler logs it, and hands on the code that the process then exits with.
3. A child's failure counts if its parent ends because of it. It is nearer to the cause than the parent's.
4. A failure that the shell tests for, as in `python -c 'import x' || ...`, is expected.

Any other exception was survived.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

from pinsmith.base import text
from pinsmith.base.text import read
from pinsmith.diagnosis.failure import Failure, Frame
from pinsmith.knowledge.effects import effects_table
from pinsmith.observer import processes
from pinsmith.observer.contacts import SHELLS
from pinsmith.observer.notes import Process, Stage, failure_of
from pinsmith.requirements import shell

_STDERR = 2
_PARENTS_SECONDS = 40  # a launcher first stops the other ranks
_TESTING_WORDS = {"if", "elif", "while", "until", "!"}
_EXIT_CODE = re.compile(r"\.(returncode|exitcode)\b|\b(os\.system|subprocess\.call)\(|\.wait\(\)")
_GIVING_UP_WORDS = {"exit", "return", "die"}


@dataclass(frozen=True)
class Death:
    """The exception that ended a stage, and the process that it was raised in."""

    failure: Failure
    process: Process


def death_of(stage: Stage) -> Death | None:
    """Steps 1 to 3."""
    first = stage.first
    if first.ending is None or first.ending.code <= 0:
        return None
    own = _own_failure(first)
    for death in _deaths_of_children(stage):
        if _is_passed_on(death, stage, own):
            return death
    return Death(own, first) if own else None


def unheeded_death(child: Process, stage: Stage) -> Failure | None:
    """What a child has died of, unless it was a probe. Its parent may go on, or drop its exit code."""
    return None if child is stage.first or _is_probe(child, stage.first) else _own_failure(child)


def _is_probe(child: Process, parent: Process) -> bool:
    """A parent that takes a child's errors for itself has reckoned with them."""
    shares_errors = child.streams.get(_STDERR, ())[:2] == parent.streams.get(_STDERR, ())[:2]
    return not shares_errors or _only_imports(child)


def _own_failure(process: Process) -> Failure | None:
    ending = process.ending
    if ending is None or ending.code <= 0:
        return None
    if ending.failure is None and process.shown:
        last = failure_of(process.shown[-1][0])
        if last.last.frames and _handler_gives_up(last.last.frames[0], process, ending.code):
            return last
    return ending.failure


def _handler_gives_up(catcher: Frame, process: Process, code: int) -> bool:
    """Step 2. Whether the handler around this line leads straight to the exit."""
    tree = tree_of(source_of(catcher.file, process))
    gives_up = False
    for parent in ast.walk(tree) if tree else ():  # outer nodes come first
        for node, following in pairwise([*ast.iter_child_nodes(parent), ast.Pass()]):
            if isinstance(node, ast.Try) and node.lineno <= (catcher.line or 0) <= _last_line(node.body[-1]):
                lasts = [handler.body[-1] for handler in node.handlers]
                gives_up = any(_hands_on(last, following, code) for last in lasts) if lasts else gives_up
    return gives_up


def _hands_on(last: ast.stmt, following: ast.AST, code: int) -> bool:
    """Either `return 1`, or `ok = False` just before an exit that depends on `ok`."""
    if isinstance(last, ast.Return):
        return isinstance(last.value, ast.Constant) and last.value.value == code
    if not isinstance(last, ast.Assign) or not isinstance(
        following, ast.Return | ast.Expr | ast.If | ast.Raise
    ):
        return False
    words = set(re.findall(r"\w+", ast.unparse(following)))
    return ast.unparse(last.targets[0]) in words and bool(words & {"exit", "return", "SystemExit"})


def _last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def source_of(file: str, process: Process) -> str:
    """The text of a frame's file, as it is now."""
    return process.inline_code if file == "<string>" else read(file) or ""


def tree_of(source: str) -> ast.Module | None:
    """The syntax tree of the job's code. It may be for a newer Python than pinsmith's."""
    try:
        return text.syntax_tree(source)
    except (SyntaxError, ValueError):
        return None


def _deaths_of_children(stage: Stage) -> Iterator[Death]:
    """The earliest comes first: other ranks often fail only because it did. A worker only shows its own."""
    deaths = []
    for child in stage.processes[1:]:
        own = _own_failure(child)
        if own and child.ending:
            deaths.append((child.ending.at, Death(own, child)))
        else:
            deaths += [(at, Death(failure_of(chain), child)) for chain, at in child.shown]
    for _, death in sorted(deaths, key=lambda pair: pair[0]):
        yield death


def _is_passed_on(death: Death, stage: Stage, parents_own: Failure | None) -> bool:
    """Step 3."""
    parent, child, raised = stage.first, death.process, death.failure.last
    if parents_own and raised.first_line and raised.first_line in parents_own.text:
        return True
    if parent.ending is None or parent.ending.at - _failed_at(death) > _PARENTS_SECONDS:
        return False
    has_failed = child.is_fork or (child.ending is not None and child.ending.code > 0)
    is_tested = (
        has_failed and (not parents_own or parents_own.last.is_deliberate) and _tests_exit_code(parent)
    )
    if is_tested and not _only_imports(child) and _is_last_to_end(child, stage):
        return True
    if parents_own:
        kind = parents_own.root.kind.rpartition(".")[2]
        is_this_child = kind != "CalledProcessError" or _program_word(child)[:20] in parents_own.text
        return has_failed and is_this_child and kind in effects_table().child_errors
    code = child.ending.code if child.ending else 1
    return has_failed and not _is_probe(child, parent) and parent.ending.code in (code, 1)


def _is_last_to_end(child: Process, stage: Stage) -> bool:
    """Whether the parent started nothing after this child had ended."""
    later = [each for each in stage.processes[1:] if child.ending and each.began > child.ending.at]
    commands = stage.facts("run")
    return not later and (
        child.is_fork or _program_word(child) in " ".join(commands[-1][0] if commands else ())
    )


def _tests_exit_code(parent: Process) -> bool:
    """Whether the parent ended under a test of an exit code, as in `if done.returncode: raise ...`."""
    file, line = (parent.ending and parent.ending.last_line) or ("", 0)
    tree = tree_of(source_of(file, parent)) if file else None
    nodes = list(ast.walk(tree)) if tree else []
    codes = set()  # the variables that hold one
    for node in nodes:
        if isinstance(node, ast.Assign) and _EXIT_CODE.search(ast.unparse(node.value)):
            codes.add(ast.unparse(node.targets[0]))
    for node in nodes:
        if isinstance(node, ast.If | ast.Assert) and node.lineno <= line <= _last_line(node):
            test = ast.unparse(node.test)
            if _EXIT_CODE.search(test) or not codes.isdisjoint(re.findall(r"\w+", test)):
                return True
    return False


def _failed_at(death: Death) -> float:
    process = death.process
    return process.ending.at if process.ending else process.shown[-1][1]


def is_expected(process: Process) -> bool:
    """Step 4. The process must still live, so that its shell can be found."""
    script = _script_around(process)
    if script is None:
        return False
    commands = shell.split(script)
    wanted = _program_word(process)
    matches = {}
    for number, (words, _) in enumerate(commands):
        if any(os.path.basename(word) == wanted or word == wanted for word in words):
            matches[number] = len(set(words) & set(process.argv))
    best = [number for number, score in matches.items() if score == max(matches.values())]
    if not best:
        return _only_imports(process)
    return all(_is_tested(commands, number, _only_imports(process)) for number in best)


def _script_around(process: Process) -> str | None:
    """The code of the nearest shell above a process, or None if there is none in the job."""
    for pid in takewhile(lambda pid: pid != os.getpid(), processes.ancestors_of(process.pid)):
        program, *arguments = processes.command_of(pid) or [""]
        if os.path.basename(program) not in SHELLS:
            continue
        for argument in arguments:
            if not argument.startswith(("-", "+")) and argument != "pipefail":
                # The shell may have changed its folder, but it keeps its script open.
                opened = [
                    path for path in processes.open_files(pid).values() if path.endswith(argument.lstrip("."))
                ]
                return read(opened[0] if opened else argument) or argument
        return ""
    return None


def _is_tested(commands: list[tuple[list[str], str]], number: int, is_probe: bool) -> bool:
    """Whether the script goes another way if this command fails, other than by giving up."""
    first = last = number
    while first > 0 and commands[first - 1][1] in ("&&", "||", "|"):
        first -= 1
    while last < len(commands) - 1 and commands[last][1] in ("&&", "|"):
        last += 1
    if _TESTING_WORDS.intersection(commands[first][0][:2]):
        return True
    if commands[last][1] != "||":
        return is_probe and commands[number][1] == "&&"
    fallback = commands[last + 1 : last + 2]
    if fallback and fallback[0][0][:1] == ["{"]:
        fallback = list(takewhile(lambda command: command[0] != ["}"], commands[last + 1 :]))
    return not any(_GIVING_UP_WORDS.intersection(words[:2]) for words, _ in fallback)


def _program_word(process: Process) -> str:
    """The word by which a command names what this process runs: its code, its module or its script."""
    plain = [word for word in process.argv[1:] if not word.startswith("-")]
    return process.inline_code or os.path.basename("".join(plain[:1]))


def _only_imports(process: Process) -> bool:
    """Whether it is `python -c` with nothing but imports, and perhaps a print of a version."""
    tree = tree_of(process.inline_code)
    if not tree or not tree.body:
        return False
    calls = [ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return set(calls) <= {"print"}
