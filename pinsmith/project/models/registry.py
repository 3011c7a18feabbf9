"""The model types that a release of transformers registers, read from its source."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from pinsmith.base import syntax


def model_types(sources: Iterable[str], variable: str) -> set[str]:
    """Return the keys of every statement that makes or extends the registry in `variable`."""
    types: set[str] = set()
    for source in sources:
        for statement in syntax.parse(source).body:
            if _is_about(statement, variable):
                types.update(_keys(statement))
    return types


def _is_about(statement: ast.stmt, variable: str) -> bool:
    """Whether it starts with the variable, as `NAMES = ...` and `NAMES.update(...)` do."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr):
        return False
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    if not names:
        return False
    first = min(names, key=lambda name: (name.lineno, name.col_offset))
    return first.id == variable


def _keys(statement: ast.stmt) -> Iterator[str]:
    """The keys of its dicts, and the first item of each of its pairs."""
    keys: list[ast.expr | None] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Tuple):
            keys += node.elts[:1]
        elif isinstance(node, ast.Dict):
            keys += node.keys
    for key in keys:
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            yield key.value
