"""Does a release still have the code in a traceback?

A statement is described by marks that survive reformatting. A release has changed it if a mark is gone.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from pinsmith.base.text import syntax_tree_or_none
from pinsmith.source.module import Definition, last_name

Marks = set[tuple[str, ...]]

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
# A test with such a word protects its block from some versions. Other tests come and go for other reasons.
_PROTECTIVE = re.compile(r"version|available|hasattr|getattr|signature|TYPE_CHECKING", re.IGNORECASE)


@dataclass(frozen=True)
class ParsedStatement:
    """One statement, without the blocks below it."""

    node: ast.AST
    scope: str  # the innermost function or class; empty at the top of the file
    guards: tuple[str, ...]  # each `try`, and each protective `if`, around it

    @property
    def parts(self) -> list[ast.AST]:
        """The nodes directly below it, such as the test of an `if`."""
        in_blocks = {id(child) for _, child in _block_children(self.node)}
        return [child for child in ast.iter_child_nodes(self.node) if id(child) not in in_blocks]

    def nodes(self) -> Iterator[ast.AST]:
        """Yield its own node, and every node of its parts."""
        yield self.node
        for part in self.parts:
            yield from ast.walk(part)


@dataclass(frozen=True)
class Spot:
    """A frame of a traceback, found in a package's source."""

    package: str
    path: str  # below site-packages
    statements: Sequence[ParsedStatement]  # those that have the frame's line

    def asks_for(self, name: str) -> bool:
        """Return whether its statement imports, reads, calls or passes the name."""
        return bool(_marks_of(self.statements, partial(_use_marks, name)))

    def still_asks_for(self, name: str, source: str) -> bool:
        """Return whether another release of its file uses the name in the same way, under the same guards."""
        marker = partial(_use_marks, name)
        if name not in source:
            return False
        return _marks_of(self.statements, marker) <= _marks_of(statements(parse(source)), marker)

    def is_in(self, source: str) -> bool:
        """Return whether another release of its file has its statement."""
        present = _marks_of(statements(parse(source)), _statement_marks)
        return not _marks_of(self.statements, _statement_marks).isdisjoint(present)


@lru_cache(maxsize=16)
def parse(source: str) -> ast.Module:
    """Parse a file. One that this Python cannot parse counts as empty."""
    return syntax_tree_or_none(source) or ast.Module([], [])


def statements(node: ast.AST, scope: str = "", guards: tuple[str, ...] = ()) -> Iterator[ParsedStatement]:
    """Yield every statement below a node, in the order of the file."""
    if isinstance(node, Definition):
        scope = node.name
    for block, child in _block_children(node):
        child_guards = (*guards, *_guard(node, block))
        yield ParsedStatement(child, scope, child_guards)
        yield from statements(child, scope, child_guards)


def statements_at(source: str, line: str) -> list[ParsedStatement]:
    """Return the statements that have this line of a traceback."""
    numbers = [number for number, text in enumerate(source.split("\n"), 1) if text.strip() == line.strip()]
    if not line or not numbers:
        return []
    matches = []
    for statement in statements(parse(source)):
        first = getattr(statement.node, "lineno", 0)
        last = _last_line(statement)
        if any(first <= number <= last for number in numbers):
            matches.append(statement)
    return matches


def _block_children(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for block in _BLOCKS:
        children = getattr(node, block, None)
        if isinstance(children, list):
            for child in children:
                yield block, child


def _guard(node: ast.AST, block: str) -> tuple[str, ...]:
    if isinstance(node, ast.Try) and node.handlers:
        return (f"try {block}",)
    if isinstance(node, ast.If):
        test = ast.unparse(node.test)
        if _PROTECTIVE.search(test):
            return (f"if {test} {block}",)
    return ()


def _last_line(statement: ParsedStatement) -> int:
    """A compound statement ends where its first block starts."""
    for _, child in _block_children(statement.node):
        first = getattr(statement.node, "lineno", 0)
        return max(first, getattr(child, "lineno", 0) - 1)
    return getattr(statement.node, "end_lineno", None) or 0


def _marks_of(found: Iterable[ParsedStatement], marker: Callable[[ParsedStatement], Marks]) -> Marks:
    marks: Marks = set()
    for statement in found:
        marks |= marker(statement)
    return marks


def _use_marks(name: str, statement: ParsedStatement) -> Marks:
    marks: Marks = set()
    for node in statement.nodes():
        use = _use(node, name)
        if use:
            marks.add((use, *statement.guards))
    return marks


def _use(node: ast.AST, name: str) -> str:
    """Say how a node uses the name, or return nothing."""
    if isinstance(node, ast.ImportFrom | ast.Import):
        module = getattr(node, "module", None) or ""
        imported = [f"{module}.{alias.name}" for alias in node.names]
        return " ".join(dotted for dotted in imported if name in dotted.split("."))
    if isinstance(node, ast.Call) and last_name(node.func) == name:
        return f"call with {len(node.args)} and {len(node.keywords)}"
    if isinstance(node, ast.keyword) and node.arg == name:
        return "keyword"
    if isinstance(node, ast.Name | ast.Attribute) and last_name(node) == name:
        return ast.unparse(node)
    return ""


def _statement_marks(statement: ParsedStatement) -> Marks:
    """A `raise` is known by its function and its class, since messages are often reworded."""
    node = statement.node
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        words = [last_name(node.exc.func)]
    elif isinstance(node, ast.ImportFrom):
        words = [node.module or ""]
    else:
        words = [_word(part) for part in statement.nodes()]
    return {(statement.scope, type(node).__name__, " ".join(filter(None, words)), *statement.guards)}


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.name
    if isinstance(node, ast.keyword):
        return node.arg or ""
    return "" if isinstance(node, ast.Call) else last_name(node)
