"""Split shell code into tokens, and fill in the variables of a word.

`shlex` cannot do this. It drops the quotes that decide whether a variable is expanded, splits `$(a b)`,
knows no here-documents, and does not tell `trl>=1` from `trl >=1`.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

UNKNOWN = "\0"  # stands for text that is only known at run time
NEXT_WORD = "\x1f"  # separates the items of `$@` and of an array, also inside quotes
LONGEST_VALUE = 10_000  # `A=$A$A` doubles with each line
WORD, REDIRECT, OPERATOR, HEREDOC = "word", "redirect", "operator", "heredoc"

_LONGEST_EXPANSION = 400  # this also limits how deeply they nest
_NOT_A_WORD = re.compile(
    r"(?P<blank>(?:[^\S\n]|\\[^\S\n]*\n)+|#[^\n]*)"
    r"""|(?P<heredoc><<-?[ \t]*(?P<quote>['"\\]?)(?P<delimiter>[A-Za-z_][\w.-]*)['"]?)"""
    r"|(?P<redirect>[\d&]?[<>]+&?)"
    r"|(?P<operator>&&|\|\||;;|\|&|[\n;|&()])"
)
_PLAIN_PART = re.compile(r"""'[^']*'|\\[^\n]|\$(?:[A-Za-z_]\w*|[\d@*#?$!])|[^\s;&|()<>\\'"`$]+|[$']""")
_OPENING = re.compile(r"""\$[({]|["`]""")
_MARK = re.compile(r"""\\.|\$[({]|["'`()}]""", re.DOTALL)
_CLOSING = {"$(": ")", "(": ")", "${": "}", '"': '"', "'": "'", "`": "`"}
_IN_QUOTES = re.compile(r"""\\["\\$`\n]|\$(?:[A-Za-z_]\w*|[\d@*#?$!])|\$[({]|`""")
_PARAMETER = re.compile(
    r"(?P<name>\w+|[@*])(?:\[[@*]\])?(?P<operator>:?[-=+?]|%%?|##?|//?|$)(?P<rest>.*)", re.DOTALL
)
_ASSIGNMENT_START = re.compile(r"[A-Za-z_]\w*\+?=")


class Token(NamedTuple):
    """A word as it is written, an operator, a redirect, or the body of a here-document."""

    kind: str
    text: str
    row: int  # counted from 0
    is_literal: bool = False  # a here-document whose variables are not filled in
    touches_word: bool = False  # no blank lies between it and the word before


class Heredoc(NamedTuple):
    """The start of a here-document."""

    delimiter: str
    is_literal: bool


def tokens(text: str) -> list[Token]:
    """Return the tokens of some shell code."""
    return _Scanner(text).scan()


def heredocs_opened_in(line: str) -> list[Heredoc]:
    """Return the here-documents that one line starts. A `<<` within quotes starts none."""
    scanner = _Scanner(line.replace("\\\n", " "))
    scanner.scan()
    return list(scanner.open_heredocs.values())


class _Scanner:
    def __init__(self, text: str) -> None:
        self.open_heredocs: dict[int, Heredoc] = {}  # by the position of the token that waits for the body
        self._text = text
        self._tokens: list[Token] = []
        self._position = self._row = 0

    def scan(self) -> list[Token]:
        end_of_last_word = -1
        while self._position < len(self._text):
            match = _NOT_A_WORD.match(self._text, self._position)
            if match:
                self._add_other(match, touches_word=self._position == end_of_last_word)
                continue
            end_of_last_word = max(_end_of_word(self._text, self._position), self._position + 1)
            self._tokens.append(Token(WORD, self._text[self._position : end_of_last_word], self._row))
            self._advance(end_of_last_word)
        return self._tokens

    def _add_other(self, match: re.Match[str], touches_word: bool) -> None:
        if match["heredoc"]:
            self.open_heredocs[len(self._tokens)] = Heredoc(match["delimiter"], bool(match["quote"]))
            self._tokens.append(Token(HEREDOC, UNKNOWN, self._row))
        elif not match["blank"]:
            kind = REDIRECT if match["redirect"] else OPERATOR
            self._tokens.append(Token(kind, match[0], self._row, touches_word=touches_word))
        self._advance(match.end())
        if match[0] == "\n":
            self._read_heredocs()

    def _read_heredocs(self) -> None:
        for position, heredoc in self.open_heredocs.items():
            last_line = re.compile(rf"^[ \t]*{re.escape(heredoc.delimiter)}[ \t]*$\n?", re.MULTILINE)
            closing = last_line.search(self._text, self._position)
            end_of_body, end = closing.span() if closing else (len(self._text), len(self._text))
            body = self._text[self._position : end_of_body]
            self._tokens[position] = Token(HEREDOC, body, self._row, heredoc.is_literal)
            self._advance(end)
        self.open_heredocs = {}

    def _advance(self, end: int) -> None:
        self._row += self._text.count("\n", self._position, end)
        self._position = end


def _end_of_word(text: str, start: int) -> int:
    end = start
    for part in _parts(text, start):
        end += len(part)
    if text.startswith("(", end) and _ASSIGNMENT_START.fullmatch(text, start, end):  # an array
        return _end_of_nested(text, end)
    return end


def _parts(text: str, position: int = 0) -> Iterator[str]:
    """Yield the pieces of one word: plain text, quoted text and expansions."""
    while True:
        plain = _PLAIN_PART.match(text, position)
        if _OPENING.match(text, position):
            end = _end_of_nested(text, position)
        elif plain:
            end = plain.end()
        else:
            return
        yield text[position:end]
        position = end


def _end_of_nested(text: str, start: int) -> int:
    """Return where the quotes or the brackets that open at `start` are closed."""
    opened: list[str] = []
    for match in _MARK.finditer(text, start):
        mark = match[0]
        inside = opened[-1] if opened else ""
        if mark == _CLOSING.get(inside):
            opened.pop()
            if not opened:
                return match.end()
        elif inside in ("'", "`") or (inside == '"' and mark in ("'", "(")):
            continue
        elif mark in _CLOSING:
            opened.append(mark)
    return len(text)


def expand(word: str, variables: Mapping[str, str]) -> list[str]:
    """Remove the quotes and fill in the variables. A variable outside quotes may hold several words."""
    assignment = _ASSIGNMENT_START.match(word)
    if assignment and word.startswith("(", assignment.end()):
        items = _words_in(word[assignment.end() + 1 : -1], variables)
        return [assignment[0] + NEXT_WORD.join(items)]
    if word == "~" or word.startswith("~/"):
        word = '"$HOME"' + word[1:]

    text = ""
    for part in _parts(word):
        if part[0] == '"':
            text += filled_in(part[1:-1], variables) if part[1:].endswith('"') else UNKNOWN
        elif part[0] == "'":
            text += part[1:-1]
        elif part[0] not in "$`":
            text += part.removeprefix("\\")
        elif assignment:
            text += _value_of(part, variables)
        else:
            text += re.sub(r"\s+", NEXT_WORD, _value_of(part, variables))
    return [each for each in text.split(NEXT_WORD) if each]


def filled_in(text: str, variables: Mapping[str, str]) -> str:
    """Return text that stands within double quotes, or in a here-document, with its variables filled in."""
    pieces, position = [], 0
    while match := _IN_QUOTES.search(text, position):
        pieces.append(text[position : match.start()])
        position = _end_of_nested(text, match.start()) if match[0] in _CLOSING else match.end()
        if match[0].startswith("\\"):
            pieces.append(match[0][1:].strip("\n"))
        else:
            pieces.append(_value_of(text[match.start() : position], variables))
    return "".join([*pieces, text[position:]])


def _words_in(code: str, variables: Mapping[str, str]) -> list[str]:
    """Return the words of a short piece of code. Its operators count as words."""
    words = []
    for token in tokens(code):
        if token.kind == WORD and not _ASSIGNMENT_START.match(token.text):
            words += expand(token.text, variables)
        elif token.text != "\n":
            words.append(token.text)
    return words


def _value_of(expansion: str, variables: Mapping[str, str]) -> str:
    if expansion == "$":
        return expansion
    if len(expansion) > _LONGEST_EXPANSION:
        return UNKNOWN
    if expansion.startswith("${"):
        return _parameter(expansion[2:-1].replace("BASH_SOURCE[0]", "BASH_SOURCE"), variables)
    if expansion.startswith(("$(", "`")):
        return _output_of(_words_in(expansion.removeprefix("$")[1:-1], variables), variables)
    return _parameter(expansion[1:], variables)


def _output_of(words: list[str], variables: Mapping[str, str]) -> str:
    """Know the commands with which a script finds its own folder."""
    folder = variables.get("PWD", UNKNOWN)
    match [word for word in words if not word.startswith("-")]:
        case ["dirname", path]:
            return posixpath.dirname(path) or (UNKNOWN if UNKNOWN in path else ".")
        case ["pwd"]:
            return folder
        case ["realpath" | "readlink", path] | ["cd", path, *_, "pwd"]:
            return posixpath.normpath(posixpath.join(folder, path))
    return UNKNOWN


def _parameter(text: str, variables: Mapping[str, str]) -> str:
    """Work out the inside of `${...}`."""
    match = _PARAMETER.fullmatch(text)
    if match is None:
        return UNKNOWN
    name, operator = match["name"].replace("*", "@"), match["operator"].removeprefix(":")
    rest = filled_in(match["rest"], variables).strip("'\"")
    if operator in ("-", "="):
        return variables.get(name) or rest
    if operator == "+" and variables.get(name) != UNKNOWN:
        return rest if variables.get(name) else ""
    value = variables.get(name, UNKNOWN)
    if operator in ("", "?"):
        return value
    if UNKNOWN in value + rest or len(value) > _LONGEST_EXPANSION:
        return UNKNOWN
    if operator.startswith("/"):
        return _replaced(value, rest, everywhere=operator == "//")
    return _trimmed(value, operator, rest)


def _replaced(value: str, rule: str, everywhere: bool) -> str:
    old, _, new = rule.partition("/")
    if not old or re.search(r"[*?[\\#%]", old):
        return UNKNOWN
    return value.replace(old, new, -1 if everywhere else 1)


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """`#` takes the shortest match off the start, and `%` off the end. Doubled, they take the longest."""
    lengths = list(range(len(value) + 1))
    if len(operator) == 2:
        lengths.reverse()
    for length in lengths:
        rest = len(value) - length
        if operator[0] == "#" and fnmatchcase(value[:length], pattern):
            return value[length:]
        if operator[0] == "%" and fnmatchcase(value[rest:], pattern):
            return value[:rest]
    return value
