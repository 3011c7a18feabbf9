"""Write a requirement into a user's file. Every byte that is not edited stays as it was."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.base import versions
from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.errors import BadInput
from pinsmith.base.text import MEGABYTE, read_bytes
from pinsmith.knowledge import toml
from pinsmith.requirements import pip_format

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
LINE_END = re.compile(r"\r\n|\r|\n")
# Says whether a requirement's marker holds in the image.
Applies = Callable[[ParsedRequirement], bool]

_GAP = r"(?:[ \t]|\\\r?\n)*"  # a requirements file may continue a line anywhere
_CLAUSE = rf"[<>=!~]{{1,3}}{_GAP}[\w.*+!-]+"
_NAME_AND_RANGE = re.compile(
    rf"""
    {_GAP} [\w.-]+ (?: {_GAP} \[ [^\]]* \] )?
    (?: {_GAP} \(? {_GAP} (?P<range> {_CLAUSE} (?: {_GAP} , {_GAP} {_CLAUSE} )* ) )?
    """,
    re.VERBOSE,
)
_CAP = re.compile(rf"<=?{_GAP}[\w.+!-]+")
Key = tuple[str, ...]  # ("tool", "uv", "constraint-dependencies")
Token = re.Match[str]

_TOKEN = re.compile(
    r"""
      (?P<comment> \# [^\r\n]* )
    | (?P<string> "{3} (?: \\. | [^\\] )*? "{3,5} | '{3} .*? '{3,5} | " (?: \\. | [^"\\] )* " | ' [^']* ' )
    | \r?\n | [\w.-]+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}


@dataclass(frozen=True)
class Verbatim:
    """A file's text with its own line ends, and how it is encoded."""

    path: str
    text: str
    byte_order_mark: bytes

    def write(self, text: str) -> None:
        """Replace the file's text. Its encoding, its mode and a link to it stay."""
        data = text.encode(_ENCODINGS[self.byte_order_mark], "surrogateescape")
        with atomic_write(self.path) as draft:
            draft.write_bytes(self.byte_order_mark + data)


def read(path: str) -> Verbatim:
    """Read a file. One that does not exist is empty."""
    data = read_bytes(path, MEGABYTE) if os.path.exists(path) else b""
    mark = next(mark for mark in _ENCODINGS if data.startswith(mark))
    # An edit adds only ASCII, so the bytes of another encoding, such as Latin-1, can pass through unread.
    return Verbatim(path, data[len(mark) :].decode(_ENCODINGS[mark], "surrogateescape"), mark)


def _line_end_of(text: str) -> str:
    """Return the line end that the text uses."""
    match = LINE_END.search(text)
    return match[0] if match else "\n"


def _with_last_lines(text: str, lines: list[str]) -> str:
    """Add lines at the end. A text with no last line end still has none."""
    line_end = _line_end_of(text)
    added = line_end.join(lines)
    if not text or text.endswith(("\n", "\r")):
        return text + added + line_end
    return text + line_end + added


# One requirement


class CannotEdit(Exception):
    """The file is written in a way that pinsmith cannot change safely. The argument says why."""


def _is_about(text: str, wanted: ParsedRequirement, applies: Applies) -> bool:
    """Return whether a line of the user's is for the wanted package, on this machine."""
    if versions.name_in(text) != versions.name_in(wanted.name):
        return False
    written = versions.requirement(text)
    return written is not None and applies(written)


def _implies(text: str, wanted: ParsedRequirement) -> bool:
    """Return whether a line already says all that is wanted. It must accept the wanted version."""
    written = versions.requirement(text)
    if written is None or not wanted.extras <= written.extras:
        return False
    if written.url or versions.exact(written.specifier):
        return True
    return set(wanted.specifier) <= set(written.specifier)


def _narrowed(text: str, wanted: ParsedRequirement) -> str:
    """Add the wanted limit to the requirement at the start of the text. The rest of the text stays.

    The requirement must accept the wanted version. So a cap in it is the weaker one, and is replaced.
    """
    limit = str(wanted.specifier)
    match = _NAME_AND_RANGE.match(text)
    if match is None:
        raise CannotEdit(f"its line for {wanted.name} has an unusual form")
    if match["range"] is None:
        return text[: match.end()] + limit + text[match.end() :]
    cap = _CAP.search(text, *match.span("range"))
    if cap and limit.startswith("<"):
        return text[: cap.start()] + limit + text[cap.end() :]
    return text[: match.end()] + "," + limit + text[match.end() :]


# A requirements file


def with_line(text: str, wanted: ParsedRequirement, applies: Applies) -> str:
    """Narrow the package's line, or add a line if it has none."""
    lines = _lines_about(text, wanted, applies)
    if any(_implies(line, wanted) for line in lines.values()):
        return text

    if lines and not wanted.extras:
        start = _start_of_line(text, min(lines))
        edited = text[:start] + _narrowed(text[start:], wanted)
    elif text.rstrip().endswith("\\"):  # pip would join the next line to this one
        edited = _with_last_lines(text, ["", str(wanted)])
    else:
        edited = _with_last_lines(text, [str(wanted)])

    if not any(_implies(line, wanted) for line in _lines_about(edited, wanted, applies).values()):
        raise CannotEdit(f"its line for {wanted.name} has an unusual form")
    return edited


def _lines_about(text: str, wanted: ParsedRequirement, applies: Applies) -> dict[int, str]:
    """Return the package's requirements, by the number of their line."""
    lines = {}
    for number, line in pip_format.logical_lines(LINE_END.sub("\n", text)):
        requirement = pip_format.without_options(line)
        if _is_about(requirement, wanted, applies):
            lines[number] = requirement
    return lines


def _start_of_line(text: str, number: int) -> int:
    starts = [0, *(line_end.end() for line_end in LINE_END.finditer(text))]
    return starts[number - 1]


# A pyproject.toml


@dataclass(frozen=True)
class _TomlStatement:
    table: Key  # the header that it is under, or that it is
    key: Key  # in full; empty for a header
    tokens: list[Token]  # without comments and line ends


def with_item(text: str, key: Key, wanted: ParsedRequirement, applies: Applies) -> str:
    """Narrow the package's item in the list at `key`, or add an item if it has none.

    A TOML parser keeps no positions, and a TOML writer keeps no comments. So:

    1. Split the text into tokens, and those into statements: a `[header]`, or a `key = value`.
    2. Change the text at the list's statement. If there is none, add one.
    3. Parse the new text. Apart from that list, it must hold the same data as the old text.
    """
    expected = toml.parse(text, "it")
    items = _list_at(expected, key)
    positions = [number for number, item in enumerate(items) if _is_about(item, wanted, applies)]
    if any(_implies(items[number], wanted) for number in positions):
        return text

    statements = _statements(text)
    statement = next((statement for statement in statements if statement.key == key), None)
    if statement is None:
        edited = _with_new_list(text, statements, key, str(wanted))
        items.append(str(wanted))
    elif positions and not wanted.extras:
        edited = _with_item_narrowed(text, _items_of(statement)[positions[0]], wanted)
        items[positions[0]] = _narrowed(items[positions[0]], wanted)
    else:
        edited = _with_new_item(text, statement, str(wanted))
        items.append(str(wanted))

    try:
        is_right = toml.parse(edited, "it") == expected
    except BadInput:  # nothing can be added to a `{ ... }` table from outside it
        is_right = False
    if not is_right:
        raise _unusual(key)
    return edited


def _unusual(key: Key) -> CannotEdit:
    return CannotEdit(f"{'.'.join(key)} is in an inline table, or is not a plain list")


def _list_at(data: dict[str, Any], key: Key) -> list[str]:
    """Return the list at `key`. It is added to the data if it is not there."""
    for name in key[:-1]:
        data = data.setdefault(name, {})
    items = data.setdefault(key[-1], [])
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise _unusual(key)
    return items


def _statements(text: str) -> list[_TomlStatement]:
    statements = []
    table: Key = ()
    for tokens in _tokens_by_statement(text):
        words = [token[0] for token in tokens]
        if words[0] == "[":
            table = _key_of([word for word in words if word not in _DEPTH])
            statements.append(_TomlStatement(table, (), tokens))
        else:
            statements.append(_TomlStatement(table, table + _key_of(words[: words.index("=")]), tokens))
    return statements


def _tokens_by_statement(text: str) -> list[list[Token]]:
    """A statement ends at the first line end that is outside all brackets."""
    groups: list[list[Token]] = [[]]
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += _DEPTH.get(token[0], 0)
        if token[0].isspace():
            if depth == 0:
                groups.append([])
        elif not token["comment"]:
            groups[-1].append(token)
    return [group for group in groups if group]


def _key_of(words: list[str]) -> Key:
    """Have the parser read a key, which may have dots and quotes."""
    value: Any = toml.parse("".join(words) + " = 0", "it")
    names = []
    while isinstance(value, dict):
        name, value = value.popitem()
        names.append(name)
    return tuple(names)


def _items_of(statement: _TomlStatement) -> list[Token]:
    words = [token[0] for token in statement.tokens]
    return [token for token in statement.tokens[words.index("=") :] if token["string"]]


def _with_item_narrowed(text: str, item: Token, wanted: ParsedRequirement) -> str:
    start = item.end() - len(item[0].lstrip("\"'"))
    return text[:start] + _narrowed(text[start:], wanted)


def _with_new_item(text: str, statement: _TomlStatement, item: str) -> str:
    """Add the item last, in the style of the list: on a line of its own, or on the same line."""
    items = _items_of(statement)
    before_bracket, bracket = statement.tokens[-2:]
    has_last_comma = before_bracket[0] == ","
    quote = items[-1][0][0] if items else '"'
    quoted = quote + item + quote

    if "\n" not in text[before_bracket.end() : bracket.start()]:
        if has_last_comma:
            quoted = f" {quoted},"
        elif items:
            quoted = f", {quoted}"
        return _inserted(text, before_bracket.end(), quoted)

    indent = _indent_at(text, items[-1].start()) if items else ""
    line = (indent or "    ") + quoted + "," + _line_end_of(text[before_bracket.end() :])
    text = _inserted(text, _start_of_line_at(text, bracket.start()), line)
    if items and not has_last_comma:
        text = _inserted(text, before_bracket.end(), ",")
    return text


def _with_new_list(text: str, statements: list[_TomlStatement], key: Key, item: str) -> str:
    """Add the list after the last statement of its table. With no such table, add one at the end."""
    table = key[:-1]
    neighbours = []
    for statement in statements:
        is_under_header = statement.table == table
        is_dotted_key = len(statement.table) < len(table) and statement.key[: len(table)] == table
        if is_under_header or is_dotted_key:
            neighbours.append(statement)
    if not neighbours:
        return _with_last_lines(text, ["", f"[{'.'.join(table)}]", f'{key[-1]} = ["{item}"]'])

    last = neighbours[-1]
    line = f'{".".join(key[len(last.table) :])} = ["{item}"]'
    line_end = LINE_END.search(text, last.tokens[-1].end())
    position = line_end.start() if line_end else len(text)
    return _inserted(text, position, _line_end_of(text) + line)


def _inserted(text: str, position: int, more: str) -> str:
    return text[:position] + more + text[position:]


def _start_of_line_at(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _indent_at(text: str, position: int) -> str:
    line = text[_start_of_line_at(text, position) : position]
    return line.removesuffix(line.lstrip())
