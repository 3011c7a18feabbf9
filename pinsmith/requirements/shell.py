"""Find the commands of a shell script, as far as that is possible without running it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pinsmith.requirements.place import Place
from pinsmith.requirements.shell_words import UNKNOWN, Variables, Word, split

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_OPENERS = ("if", "case", "for", "while", "until", "{")
_CLOSERS = ("fi", "esac", "done", "}")
_KEYWORDS = frozenset((*_OPENERS, *_CLOSERS, "then", "else", "elif", "do", "!"))
_TESTS = ("[", "[[", "test", "command", "which", "type", "grep")  # what follows their `&&` may not run
MAX_VALUE_LENGTH = 10_000  # `A=$A$A` doubles with each line


@dataclass(frozen=True)
class ShellCommand:
    """One simple command, with its variables filled in."""

    words: tuple[Word, ...]
    conditional: bool  # it does not run every time
    may_fail: bool = False  # `||` follows it

    @property
    def program(self) -> str:
        """Its first word."""
        return self.words[0].text

    @property
    def text(self) -> str:
        """Its words on one line, without quotes."""
        return " ".join(word.text for word in self.words)


def script_commands(text: str, path: str) -> Iterator[ShellCommand]:
    """Yield the commands of a shell script."""
    return commands(text, lambda row: Place(path, row + 1), {})


def commands(
    text: str, place_of: Callable[[int], Place], variables: Variables, conditional: bool = False
) -> Iterator[ShellCommand]:
    """Yield the commands in some shell code, and record its assignments in `variables`.

    `place_of` takes a row of the text, counted from 0. `conditional` applies to all the code.
    """
    depth = 0  # how many blocks are open
    is_branch = False  # the command comes after `||`, or after a test and `&&`
    for words, operator in split(text, place_of, variables):
        words, depth = _strip_keywords(words, depth)
        if not words and operator == "\n":
            continue  # a line may end after `&&`
        is_conditional = conditional or depth > 0 or is_branch
        if words and not assign(words, variables, is_conditional):
            yield ShellCommand(tuple(words), is_conditional, may_fail=operator == "||")
        is_branch = _starts_branch(words, operator, is_branch)


def assign(words: list[Word], variables: Variables, conditional: bool) -> bool:
    """If the command does nothing but set variables, record them and return True."""
    assignments = []
    for word in words:
        if word.text in ("export", "local", "readonly"):
            continue
        match = _ASSIGNMENT.fullmatch(word.text)
        if match is None:
            return False
        assignments.append((match[1], match[2]))
    for name, value in assignments:
        if conditional or len(value) > MAX_VALUE_LENGTH:
            value = UNKNOWN
        variables[name] = value
    return True


def _strip_keywords(words: list[Word], depth: int) -> tuple[list[Word], int]:
    """The command without the keywords before it, and how many blocks are then open."""
    start = 0
    for word in words:
        if word.text not in _KEYWORDS:
            break
        start += 1
        if word.text in _OPENERS:
            depth += 1
        elif word.text in _CLOSERS and depth > 0:
            depth -= 1
    words = words[start:]
    if words and words[0].text == "function" and words[-1].text == "{":
        depth += 1
    return words, depth


def _starts_branch(words: list[Word], operator: str, was_branch: bool) -> bool:
    """Whether the command after this operator may not run."""
    if operator in ("&&", "("):
        is_test = bool(words) and words[0].text in _TESTS
        return was_branch or is_test
    return operator == "||"
