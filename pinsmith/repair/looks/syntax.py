"""Read facts from the text of one Python file: what it binds, and what its statements do."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from pinsmith.base import syntax

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
# A test with such a word protects its block from some versions. Other tests come and go for other reasons.
_PROTECTIVE = re.compile(r"version|available|hasattr|getattr|signature|TYPE_CHECKING", re.IGNORECASE)


@dataclass(frozen=True)
class Statement:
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


@lru_cache(maxsize=16)
def parse(source: str) -> ast.Module:
    """Parse a file. One that this Python cannot parse counts as empty."""
    try:
        return syntax.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def mentions(source: str, name: str) -> bool:
    """Return whether the name is in the text, as a whole word."""
    return name in source and re.search(rf"\b{re.escape(name)}\b", source) is not None


def statements(node: ast.AST, scope: str = "", guards: tuple[str, ...] = ()) -> Iterator[Statement]:
    """Yield every statement below a node, in the order of the file."""
    if isinstance(node, Function | ast.ClassDef):
        scope = node.name
    for block, child in _block_children(node):
        child_guards = (*guards, *_guard(node, block))
        yield Statement(child, scope, child_guards)
        yield from statements(child, scope, child_guards)


def statements_at(source: str, line: str) -> list[Statement]:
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


def bindings(source: str, name: str) -> list[ast.AST]:
    """Return the statements at the top of a file that give the name a meaning, or delete it."""
    if name not in source:
        return []
    matches = []
    for statement in statements(parse(source)):
        if not statement.scope and any(_bound_name(node) == name for node in statement.nodes()):
            matches.append(statement.node)
    return matches


def definitions(source: str, name: str) -> list[Function | ast.ClassDef]:
    """Return the functions and classes of this name, at any depth."""
    if f"def {name}" not in source and f"class {name}" not in source:
        return []
    matches = []
    for statement in statements(parse(source)):
        node = statement.node
        if isinstance(node, Function | ast.ClassDef) and node.name == name:
            matches.append(node)
    return matches


def has_member(definition: ast.AST, name: str) -> bool:
    """Return whether a class defines the name, in its body or by `self.name = ...`."""
    for node in ast.walk(definition):
        is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_stored and last_name(node) == name:
            return True
    for statement in statements(ast.Module(getattr(definition, "body", []), [])):
        if not statement.scope and any(_bound_name(node) == name for node in statement.nodes()):
            return True
    return False


def parameters(function: Function) -> tuple[str, ...]:
    """Return the names of a function's parameters, with `*` and `**` for the open ones."""
    arguments = function.args
    names = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
    if arguments.vararg:
        names.append("*")
    if arguments.kwarg:
        names.append("**")
    return tuple(names)


def last_name(node: ast.AST) -> str:
    """Return `c` for the expression `a.b.c`, and nothing for an expression of another kind."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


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


def _last_line(statement: Statement) -> int:
    """A compound statement ends where its first block starts."""
    for _, child in _block_children(statement.node):
        first = getattr(statement.node, "lineno", 0)
        return max(first, getattr(child, "lineno", 0) - 1)
    return getattr(statement.node, "end_lineno", None) or 0


def _bound_name(node: ast.AST) -> str:
    if isinstance(node, Function | ast.ClassDef):
        return node.name
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    return ""
