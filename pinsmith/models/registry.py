"""The model types that a release of transformers registers, read from its source."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from pinsmith.base import syntax


def model_types(sources: Iterable[str], variable: str) -> set[str]:
    """The keys of every statement that makes or extends the registry."""
    found: list[ast.expr | None] = []
    for statement in (each for source in sources for each in syntax.parse(source).body):
        nodes = (
            list(ast.walk(statement)) if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr) else []
        )
        names = [node for node in nodes if isinstance(node, ast.Name)]
        if names and min(names, key=lambda name: (name.lineno, name.col_offset)).id == variable:
            found += [node.elts[0] for node in nodes if isinstance(node, ast.Tuple) and node.elts]
            found += [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
    return {key.value for key in found if isinstance(key, ast.Constant) and isinstance(key.value, str)}
