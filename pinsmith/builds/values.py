"""The values in a script that are plain from its text: strings, lists of them, and names for those."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict

from pinsmith.requirements.shell_words import UNKNOWN

MOST_STEPS = 5000  # to work out one value. Names that double one another would never end
_DEEPEST = 50
_LONGEST_TEXT = 10_000


def keywords_of(call: ast.Call) -> dict[str, ast.expr]:
    """Return the keyword arguments of a call."""
    return {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


def last_name(node: ast.expr) -> str:
    """Return `c` for `a.b.c` and for `c`."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


class Values:
    """Looks names up among a script's top-level assignments. What only a run can tell is UNKNOWN."""

    def __init__(self, tree: ast.Module) -> None:
        self._assigned: dict[str, list[tuple[int, ast.expr]]] = defaultdict(list)
        self._steps = 0
        for statement in tree.body:
            line = statement.end_lineno or statement.lineno
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                for target in getattr(statement, "targets", None) or [statement.target]:  # type: ignore[union-attr]
                    self._assigned[getattr(target, "id", "")].append((line, statement.value))
            elif not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                for node in ast.walk(statement):  # such as an assignment under an `if`
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        self._assigned[node.id].append((line, ast.Constant(UNKNOWN, lineno=line)))

    def followed(self, node: ast.expr) -> ast.expr:
        """Return what a name was last given above its line. Any other expression stays as it is."""
        while isinstance(node, ast.Name):
            assignments = self._assigned.get(node.id, [])
            position = bisect_left(assignments, node.lineno, key=lambda assignment: assignment[0])
            if position == 0:
                break
            node = assignments[position - 1][1]
        return node

    def texts(self, node: ast.expr | None) -> list[str]:
        """Return a string, or the strings of a list."""
        return [text for text, _ in self.located(node)]

    def located(self, node: ast.expr | None) -> list[tuple[str, int]]:
        """As `texts`, each with the line that it is written on."""
        self._steps = 0
        return self._located(node, 0) if node else []

    def table(self, node: ast.expr | None) -> dict[str, str]:
        """Return a dict of strings."""
        value = self.followed(node) if node else None
        if not isinstance(value, ast.Dict):
            return {}
        pairs = zip(value.keys, value.values, strict=True)
        return {"".join(self.texts(key)): "".join(self.texts(item)) for key, item in pairs}

    def _located(self, node: ast.expr, depth: int) -> list[tuple[str, int]]:
        node = self.followed(node)
        self._steps += 1
        if self._steps > MOST_STEPS or depth > _DEEPEST:
            return [(UNKNOWN, node.lineno)]
        if isinstance(node, ast.Constant):
            return [] if node.value is None or node.value is False else [(str(node.value), node.lineno)]
        if isinstance(node, ast.Starred | ast.FormattedValue):
            return self._located(node.value, depth + 1)
        if isinstance(node, ast.List | ast.Tuple):
            return [each for item in node.elts for each in self._located(item, depth + 1)]
        if isinstance(node, ast.JoinedStr):
            text = "".join(text for part in node.values for text, _ in self._located(part, depth + 1))
            return [(text if len(text) <= _LONGEST_TEXT else UNKNOWN, node.lineno)]
        return [(UNKNOWN, node.lineno)]
