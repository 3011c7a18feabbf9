"""The commands of a shell script or a Dockerfile, as far as they can be told without running it."""

from __future__ import annotations

import json
import re
import shlex
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from pinsmith.requirements.place import Place

UNKNOWN = "\0"  # stands for text that is only known at run time

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*\""""
_EXPANSION = r"\$\([^()]*\)|\$\{[^{}]*\}|`[^`]*`"
_TOKEN = re.compile(
    r"(?P<blank>(?:[^\S\n]|\\[^\S\n]*\n)+|#[^\n]*)"
    r"""|(?P<heredoc><<-?[ \t]*['"]?(?P<delimiter>[A-Za-z_]\w*)['"]?)"""
    r"|(?P<redirect>[\d&]?[<>]+&?)"
    r"|(?P<operator>&&|\|\||[\n;|&()])"
    rf"|(?P<word>(?:\\[^\n]|{_QUOTED}|{_EXPANSION}|[^\s;&|()<>\\])+)",
    re.DOTALL,
)
_PART = re.compile(rf"\\.|{_QUOTED}|{_EXPANSION}|\$\w+|[\w./=-]+|.", re.DOTALL)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)|\$\{[^{}]*\}|\$\([^()]*\)|`[^`]*`|\$.?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_OPENERS, _CLOSERS = ("if", "case", "for", "while", "until", "{"), ("fi", "esac", "done", "}")
_PREFIXES = ("then", "else", "elif", "do", "!")
_KEYWORDS = frozenset((*_OPENERS, *_CLOSERS, *_PREFIXES))
_TESTS = ("[", "[[", "test", "command", "which", "type", "grep")
_INSTRUCTION = re.compile(r"\s*(RUN|ARG|ENV)\s+(?:--\S+\s+(?:\\\s*\n\s*)*)*", re.IGNORECASE)
_LONGEST_VALUE = 10_000

_Variables = MutableMapping[str, str]


class Word(NamedTuple):
    text: str
    place: Place
    redirect: str = ""  # `>=1.2` straight after it, without quotes


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]
    conditional: bool

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


def script_commands(text: str, path: str) -> Iterator[Command]:
    return commands(text, lambda row: Place(path, row + 1), {})


def dockerfile_commands(text: str, path: str) -> Iterator[Command]:
    """Those of every RUN, with the defaults of ARG and ENV filled in."""
    variables: dict[str, str] = {}
    for first, instruction in _instructions(text):
        if not (match := _INSTRUCTION.match(instruction)):
            continue
        body = instruction[match.end() :]
        place_of = partial(_place, path, first + match[0].count("\n"))
        if match[1].upper() != "RUN":
            for command in commands(re.sub(r"^(\w+)[ \t]+(.*)", r'\1="\2"', body), place_of, variables):
                _assign(list(command.words), variables, False)
            continue
        with suppress(ValueError, TypeError, RecursionError):
            body = shlex.join(json.loads(body)) if body.startswith("[") else body
        body = re.sub(r"\A(?:(?:ba)?sh\s*)?<<.*", "", body)  # the lines below are the script
        yield from commands(body, place_of, ChainMap({}, variables))


def commands(
    text: str, place_of: Callable[[int], Place], variables: _Variables, conditional: bool = False
) -> Iterator[Command]:
    """`place_of` is given a row of the text, counted from 0."""
    depth, is_branch = int(conditional), False
    for words, operator in _split(text, place_of, variables):
        keywords = list(takewhile(_KEYWORDS.__contains__, (word.text for word in words)))
        del words[: len(keywords)]
        for keyword in keywords:
            depth = max(depth + (keyword in _OPENERS) - (keyword in _CLOSERS), int(conditional))
        if words and words[0].text == "function" and words[-1].text == "{":
            depth += 1
        if words and not _assign(words, variables, bool(depth or is_branch)):
            yield Command(tuple(words), bool(depth or is_branch))
        if words or operator != "\n":
            is_test = bool(words) and words[0].text in _TESTS
            is_branch = operator == "||" or (operator in ("&&", "(") and (is_branch or is_test))


def _place(path: str, first: int, row: int) -> Place:
    return Place(path, first + row + 1)


def _instructions(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first row. Comments and blank lines inside one do not end it."""
    rows: list[str] = []
    delimiter = None
    for number, row in enumerate([*text.split("\n"), "END"]):
        if delimiter:
            delimiter = None if row.strip() == delimiter else delimiter
        elif not row.strip() or row.lstrip().startswith("#"):
            rows += ["\\"] * bool(rows)
            continue
        elif heredoc := re.search(r"""(?<!<)<<-?['"]?([A-Za-z_]\w*)""", row):
            delimiter = heredoc[1]
        rows.append(row)
        if not delimiter and not row.rstrip().endswith("\\"):
            yield number - len(rows) + 1, "\n".join(rows)
            rows = []


def _split(
    text: str, place_of: Callable[[int], Place], variables: _Variables
) -> Iterator[tuple[list[Word], str]]:
    """The words of each simple command, and the operator that ends it."""
    words: list[Word] = []
    position = row = 0
    redirect, delimiter, last_kind, touches = "", "", None, False
    while position < len(text):
        match = _TOKEN.match(text, position)
        kind, end = (match.lastgroup, match.end()) if match else (None, position + 1)
        token = text[position:end]
        if kind == "word" and redirect:
            if touches and words and re.match(r"=?\d+\.|=\d", token):
                words[-1] = words[-1]._replace(redirect=words[-1].redirect + redirect + token)
            redirect = ""
        elif kind == "word":
            words += [Word(each, place_of(row)) for each in _expand(token, variables)]
        elif kind == "redirect":
            redirect, touches = token, last_kind == "word"
        elif kind == "heredoc" and match:
            delimiter = match["delimiter"]
        elif kind == "operator":
            yield words, token
            words, redirect = [], ""
            if token == "\n" and delimiter:
                closing = re.compile(rf"^[ \t]*{delimiter}[ \t]*$", re.MULTILINE).search(text, end)
                end, delimiter = closing.end() if closing else len(text), ""
        row += text.count("\n", position, end)
        position, last_kind = end, kind
    yield words, "\n"


def _expand(word: str, variables: _Variables) -> list[str]:
    """Without its quotes. A variable outside quotes may hold several words."""

    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2], UNKNOWN)

    words = [""]
    is_assignment = _ASSIGNMENT.match(word)
    for part in _PART.findall(word):
        if part[0] == '"' and len(part) > 1:
            words[-1] += re.sub(r'\\(["\\])|\\\n', r"\1", _VARIABLE.sub(value, part[1:-1]))
        elif part[0] in "$`":
            filled = _VARIABLE.sub(value, part)
            first, *others = [filled] if is_assignment else re.split(r"\s+", filled)
            words[-1:] = [words[-1] + first, *others]
        else:
            words[-1] += part[1:-1] if part[0] == "'" else part.removeprefix("\\") or part
    return [each for each in words if each]


def _assign(words: list[Word], variables: _Variables, conditional: bool) -> bool:
    """Record the variables, if setting them is all that the command does."""
    texts = [word.text for word in words if word.text not in ("export", "local", "readonly")]
    found = [match for match in map(_ASSIGNMENT.fullmatch, texts) if match]
    if len(found) < len(texts):
        return False
    for match in found:
        variables[match[1]] = UNKNOWN if conditional or len(match[2]) > _LONGEST_VALUE else match[2]
    return True
