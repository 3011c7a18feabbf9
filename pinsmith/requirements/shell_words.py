"""Split shell code into commands and words.

`shlex` cannot do this. It drops the quotes that decide whether a variable is expanded, splits `$(a b)`,
knows no here-documents, and does not tell `trl>=1` from `trl >=1`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, MutableMapping
from typing import NamedTuple

from pinsmith.requirements.place import Place

UNKNOWN = "\0"  # stands for text that is only known at run time
Variables = MutableMapping[str, str]

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*\""""
_EXPANSION = r"\$\([^()]*\)|\$\{[^{}]*\}|`[^`]*`"
_TOKEN = re.compile(
    r"(?P<blank>(?:[^\S\n]|\\[^\S\n]*\n)+|#[^\n]*)"
    r"""|(?P<heredoc><<-?[ \t]*['"]?(?P<delimiter>[A-Za-z_]\w*)['"]?)"""
    r"|(?P<redirect>[\d&]?[<>]+&?)"
    r"|(?P<operator>&&|\|\||[\n;|&()])"
    rf"|(?P<word>(?:\\[^\n]|{_QUOTED}|{_EXPANSION}|[^\s;&|()<>\\])+)"
    r"|(?P<other>.)",
    re.DOTALL,
)
_WORD_PART = re.compile(rf"\\.|{_QUOTED}|{_EXPANSION}|\$\w+|[\w./=-]+|.", re.DOTALL)
_VARIABLE = re.compile(
    rf"\$\{{(?P<braced>\w+)(?::?-(?P<default>[^{{}}$`]*))?\}}|\$(?P<bare>\w+)|{_EXPANSION}|\$.?"
)
_ESCAPE_IN_QUOTES = re.compile(r'\\(["\\])|\\\n')
_ASSIGNMENT_START = re.compile(r"[A-Za-z_]\w*=")
_VERSION_START = re.compile(r"=?\d+\.|=\d")


class Word(NamedTuple):
    """One argument of a command."""

    text: str
    place: Place
    redirect: str = ""  # `>=1.2` straight after it, without quotes


class _Token(NamedTuple):
    kind: str | None  # the name of a group in _TOKEN
    text: str
    row: int


def split(
    text: str, place_of: Callable[[int], Place], variables: Variables
) -> Iterator[tuple[list[Word], str]]:
    """Yield the words of each simple command, and the operator that ends it.

    It reads `variables` as it goes, so the caller can assign to them between two commands.
    """
    words: list[Word] = []
    redirect = ""  # a `>` or `<` that still waits for its file name
    redirect_touches_word = False
    previous_kind = None
    for kind, token, row in _tokens(text):
        if kind == "word" and redirect:
            if redirect_touches_word and words and _VERSION_START.match(token):
                words[-1] = words[-1]._replace(redirect=words[-1].redirect + redirect + token)
            redirect = ""
        elif kind == "word":
            words += [Word(expanded, place_of(row)) for expanded in _expand(token, variables)]
        elif kind == "redirect":
            redirect = token
            redirect_touches_word = previous_kind == "word"
        elif kind == "operator":
            yield words, token
            words, redirect = [], ""
        previous_kind = kind
    yield words, "\n"


def _tokens(text: str) -> Iterator[_Token]:
    """The body of a here-document is skipped."""
    position = row = 0
    delimiter = ""
    while position < len(text):
        match = _TOKEN.match(text, position)
        assert match is not None  # its last group takes any character
        yield _Token(match.lastgroup, match[0], row)
        end = match.end()
        if match["delimiter"]:
            delimiter = match["delimiter"]
        elif delimiter and match[0] == "\n":
            closing = re.compile(rf"^[ \t]*{delimiter}[ \t]*$", re.MULTILINE).search(text, end)
            if closing is None:
                return
            end, delimiter = closing.end(), ""
        row += text.count("\n", position, end)
        position = end


def _expand(word: str, variables: Variables) -> list[str]:
    """Remove the quotes and fill in the variables. A variable outside quotes may hold several words."""

    def value_of(match: re.Match[str]) -> str:
        name = match["braced"] or match["bare"]
        if match["default"] is not None:
            return variables.get(name) or match["default"].strip("'\"")
        return variables.get(name, UNKNOWN)

    words = [""]
    is_assignment = _ASSIGNMENT_START.match(word)
    for part in _WORD_PART.findall(word):
        if part[0] == '"' and len(part) > 1:
            words[-1] += _ESCAPE_IN_QUOTES.sub(r"\1", _VARIABLE.sub(value_of, part[1:-1]))
        elif part[0] == "'":
            words[-1] += part[1:-1]
        elif part[0] not in "$`":
            words[-1] += part.removeprefix("\\") or part
        elif is_assignment:
            words[-1] += _VARIABLE.sub(value_of, part)
        else:
            first, *others = re.split(r"\s+", _VARIABLE.sub(value_of, part))
            words[-1] += first
            words += others
    return [expanded for expanded in words if expanded]
