"""Write a requirement into a list in the text of a pyproject.toml.

A TOML parser keeps no positions, and a TOML writer keeps no comments. So:

1. Split the text into tokens, and those into statements: a `[header]`, or a `key = value`.
2. Change the text at the list's statement. If there is none, add one.
3. Parse the new text. Apart from that list, it must hold the same data as the old text.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.base.errors import BadInput
from pinsmith.knowledge import toml
from pinsmith.requirements import narrowing, verbatim
from pinsmith.requirements.narrowing import Applies, CannotEdit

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
class _Statement:
    table: Key  # the header that it is under, or that it is
    key: Key  # in full; empty for a header
    tokens: list[Token]  # without comments and line ends


def with_requirement(text: str, key: Key, wanted: ParsedRequirement, applies: Applies) -> str:
    """Narrow the package's item in the list at `key`, or add an item if it has none."""
    expected = toml.parse(text, "it")
    items = _list_at(expected, key)
    positions = [number for number, item in enumerate(items) if narrowing.is_about(item, wanted, applies)]
    if any(narrowing.implies(items[number], wanted) for number in positions):
        return text

    statements = _statements(text)
    statement = next((statement for statement in statements if statement.key == key), None)
    if statement is None:
        edited = _with_new_list(text, statements, key, str(wanted))
        items.append(str(wanted))
    elif positions and not wanted.extras:
        edited = _with_item_narrowed(text, _items_of(statement)[positions[0]], wanted)
        items[positions[0]] = narrowing.narrowed(items[positions[0]], wanted)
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


def _statements(text: str) -> list[_Statement]:
    statements = []
    table: Key = ()
    for tokens in _tokens_by_statement(text):
        words = [token[0] for token in tokens]
        if words[0] == "[":
            table = _key_of([word for word in words if word not in _DEPTH])
            statements.append(_Statement(table, (), tokens))
        else:
            statements.append(_Statement(table, table + _key_of(words[: words.index("=")]), tokens))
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


def _items_of(statement: _Statement) -> list[Token]:
    words = [token[0] for token in statement.tokens]
    return [token for token in statement.tokens[words.index("=") :] if token["string"]]


def _with_item_narrowed(text: str, item: Token, wanted: ParsedRequirement) -> str:
    start = item.end() - len(item[0].lstrip("\"'"))
    return text[:start] + narrowing.narrowed(text[start:], wanted)


def _with_new_item(text: str, statement: _Statement, item: str) -> str:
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
    line = (indent or "    ") + quoted + "," + verbatim.line_end_of(text[before_bracket.end() :])
    text = _inserted(text, _start_of_line(text, bracket.start()), line)
    if items and not has_last_comma:
        text = _inserted(text, before_bracket.end(), ",")
    return text


def _with_new_list(text: str, statements: list[_Statement], key: Key, item: str) -> str:
    """Add the list after the last statement of its table. With no such table, add one at the end."""
    table = key[:-1]
    neighbours = []
    for statement in statements:
        is_under_header = statement.table == table
        is_dotted_key = len(statement.table) < len(table) and statement.key[: len(table)] == table
        if is_under_header or is_dotted_key:
            neighbours.append(statement)
    if not neighbours:
        return verbatim.with_last_lines(text, ["", f"[{'.'.join(table)}]", f'{key[-1]} = ["{item}"]'])

    last = neighbours[-1]
    line = f'{".".join(key[len(last.table) :])} = ["{item}"]'
    line_end = verbatim.LINE_END.search(text, last.tokens[-1].end())
    position = line_end.start() if line_end else len(text)
    return _inserted(text, position, verbatim.line_end_of(text) + line)


def _inserted(text: str, position: int, more: str) -> str:
    return text[:position] + more + text[position:]


def _start_of_line(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _indent_at(text: str, position: int) -> str:
    line = text[_start_of_line(text, position) : position]
    return line.removesuffix(line.lstrip())
