"""What the names in one file stand for. A name that is given two meanings anywhere in it has none."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterable

from pinsmith.project.script import UNKNOWN, Dotted, Value

_PATH_MAKERS = ("pathlib.Path", "os.path.join", "os.fspath")
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_DEEPEST = 8


class Names:
    def __init__(self, trees: Iterable[ast.Module]) -> None:
        self._meanings: dict[str, str | ast.expr | None] = {}  # an import's dotted name, or what was assigned
        self._attributes: list[ast.Attribute] = []
        statements: list[ast.AST] = list(trees)
        for node in statements:  # expressions are nine tenths of a tree, and are not entered
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    self._assign(target, node.value)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._bind(alias.asname or top, alias.name if alias.asname else top)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    self._bind(
                        alias.asname or alias.name, None if node.level else f"{node.module}.{alias.name}"
                    )
            elif not isinstance(node, ast.Expr):
                self._bind_header(node)
                for block in _BLOCKS:
                    statements += getattr(node, block, ())
        self.assigned = {self.dotted(node) or node.attr for node in self._attributes}

    @property
    def imported(self) -> dict[str, str]:
        return {name: meaning for name, meaning in self._meanings.items() if isinstance(meaning, str)}

    def _bind_header(self, node: ast.AST) -> None:
        if isinstance(node, ast.AnnAssign | ast.AugAssign | ast.For | ast.AsyncFor):
            self._assign(node.target, node.value if isinstance(node, ast.AnnAssign) else None)
        elif isinstance(node, ast.With | ast.AsyncWith):
            for item in node.items:
                self._assign(item.optional_vars, None)
        elif isinstance(node, ast.ClassDef):
            self._bind(node.name, None)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            given = node.args
            for name in (
                node.name,
                *(each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)),
            ):
                self._bind(name, None)

    def _assign(self, target: ast.expr | None, value: ast.expr | None) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            self._attributes.append(target)
        for part in getattr(target, "elts", ()):
            self._assign(part, None)

    def _bind(self, name: str, meaning: str | ast.expr | None) -> None:
        if self._meanings.setdefault(name, meaning) != meaning:
            self._meanings[name] = None

    def dotted(self, node: ast.expr) -> str | None:
        """`torch.nn.Linear` for `nn.Linear`, if it leads back to an import."""
        attributes = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        meaning = self._meanings.get(node.id) if isinstance(node, ast.Name) else None
        return ".".join([meaning, *reversed(attributes)]) if isinstance(meaning, str) else None

    def value(self, node: ast.expr, depth: int = 0) -> Value:
        """A constant, or a path built from constants. What is unknown after a path's start becomes `*`."""
        if depth > _DEEPEST:
            return UNKNOWN
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str | int | float | None) else UNKNOWN
        if dotted := self.dotted(node):
            return Dotted(dotted)
        if isinstance(node, ast.Name) and isinstance(meaning := self._meanings.get(node.id), ast.expr):
            return self.value(meaning, depth + 1)
        if isinstance(node, ast.Attribute) and node.attr not in self.assigned:  # as in `config.output_dir`
            made = self._meanings.get(getattr(node.value, "id", ""))
            given = (each.value for each in getattr(made, "keywords", ()) if each.arg == node.attr)
            return next((self.value(each, depth + 1) for each in given), UNKNOWN)
        if isinstance(node, ast.FormattedValue):
            return self.value(node.value, depth + 1)
        if isinstance(node, ast.JoinedStr):
            return self._joined(node.values, False, depth)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
            return self._joined([node.left, node.right], isinstance(node.op, ast.Div), depth)
        if isinstance(node, ast.Call) and (
            self.dotted(node.func) in _PATH_MAKERS or getattr(node.func, "id", None) == "str"
        ):
            return self._joined(node.args, True, depth)
        return UNKNOWN

    def _joined(self, nodes: list[ast.expr], as_path: bool, depth: int) -> Value:
        values = [self.value(node, depth + 2) for node in nodes[:_DEEPEST]]
        if not values or not isinstance(values[0], str) or (values[0] == "/" and len(values) > 1):
            return UNKNOWN
        parts = [value if isinstance(value, str) else "*" for value in values]
        return posixpath.join(*parts) if as_path else "".join(parts)
