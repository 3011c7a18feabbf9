"""What the names in one script stand for."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterable

from pinsmith.project.script import UNKNOWN, Dotted, Value
from pinsmith.source.module import bound_by_import

_PATH_FUNCTIONS = ("pathlib.Path", "os.path.join", "os.fspath")
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_MAX_DEPTH = 8
_MAX_PARTS = 8

_Meaning = str | ast.expr | None  # an import's dotted name, what was assigned, or None if not known


class Names:
    """The names of a whole file. Scopes are ignored: a name with two meanings anywhere in it has none."""

    def __init__(self, trees: Iterable[ast.Module] = ()) -> None:
        self._meanings: dict[str, _Meaning] = {}
        self._assigned_attributes: list[ast.Attribute] = []
        statements: list[ast.AST] = list(trees)
        for statement in statements:  # the list grows as blocks are opened
            self._read(statement)
            for block in _BLOCKS:
                statements += getattr(statement, block, ())
        self.assigned = {self.dotted(node) or node.attr for node in self._assigned_attributes}

    def dotted(self, node: ast.expr) -> str | None:
        """Return `torch.nn.Linear` for `nn.Linear`. Return None if it does not lead back to an import."""
        attributes = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        meaning = self._meaning_of(node)
        if not isinstance(meaning, str):
            return None
        return ".".join([meaning, *reversed(attributes)])

    def value(self, node: ast.expr, depth: int = 0) -> Value:
        """Work out a constant, or a path that is built from constants. Unknown parts of a path become `*`."""
        if depth > _MAX_DEPTH:
            return UNKNOWN
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str | int | float | None) else UNKNOWN
        if isinstance(node, ast.List | ast.Tuple):
            return self._texts(node.elts, depth)
        if isinstance(node, ast.Dict):
            return self._texts([key for key in node.keys if key], depth)
        dotted = self.dotted(node)
        if dotted:
            return Dotted(dotted)
        assigned = self._assigned_to(node)
        if assigned:
            return self.value(assigned, depth + 1)
        return self._built_text(node, depth)

    def _texts(self, nodes: list[ast.expr], depth: int) -> Value:
        values = [self.value(node, depth + 4) for node in nodes[:_MAX_PARTS]]
        texts = frozenset(value for value in values if isinstance(value, str))
        return texts if texts or not nodes else UNKNOWN

    def _meaning_of(self, node: ast.expr) -> _Meaning:
        if isinstance(node, ast.Name):
            return self._meanings.get(node.id)
        return None

    def _assigned_to(self, node: ast.expr) -> ast.expr | None:
        """The expression behind a variable, or behind `config.x` after `config = Config(x=...)`."""
        meaning = self._meaning_of(node)
        if isinstance(meaning, ast.expr):
            return meaning
        if isinstance(node, ast.Attribute) and node.attr not in self.assigned:
            owner = self._meaning_of(node.value)
            if isinstance(owner, ast.Call):
                for keyword in owner.keywords:
                    if keyword.arg == node.attr:
                        return keyword.value
        return None

    def _built_text(self, node: ast.expr, depth: int) -> Value:
        """The value of an f-string, of `a + b`, of `a / b`, or of a call that joins paths."""
        if isinstance(node, ast.FormattedValue):
            return self.value(node.value, depth + 1)
        if isinstance(node, ast.JoinedStr):
            return self._join(node.values, depth, as_path=False)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
            return self._join([node.left, node.right], depth, as_path=isinstance(node.op, ast.Div))
        if isinstance(node, ast.Call):
            is_str = isinstance(node.func, ast.Name) and node.func.id == "str"
            if is_str or self.dotted(node.func) in _PATH_FUNCTIONS:
                return self._join(node.args, depth, as_path=True)
        return UNKNOWN

    def _join(self, nodes: list[ast.expr], depth: int, as_path: bool) -> Value:
        # A join counts as two levels, since each one multiplies the work.
        values = [self.value(node, depth + 2) for node in nodes[:_MAX_PARTS]]
        if not values or not isinstance(values[0], str):
            return UNKNOWN
        if values[0] == "/" and len(values) > 1:
            return UNKNOWN  # the root alone does not tell which disk it is on
        parts = [value if isinstance(value, str) else "*" for value in values]
        if as_path:
            return posixpath.join(*parts)
        return "".join(parts)

    def _read(self, node: ast.AST) -> None:
        """Record the names that one statement binds."""
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self._assign(target, node.value)
        elif isinstance(node, ast.AnnAssign):
            self._assign(node.target, node.value)
        elif isinstance(node, ast.AugAssign | ast.For | ast.AsyncFor):
            self._assign(node.target, None)
        elif isinstance(node, ast.With | ast.AsyncWith):
            for item in node.items:
                self._assign(item.optional_vars, None)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._read_import(node)
        elif isinstance(node, ast.ClassDef):
            self._bind(node.name, None)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self._read_function(node)

    def _read_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self._bind(*bound_by_import(alias))
            elif node.level:
                self._bind(alias.asname or alias.name, None)
            else:
                self._bind(alias.asname or alias.name, f"{node.module}.{alias.name}")

    def _read_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._bind(node.name, None)
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            self._bind(parameter.arg, None)

    def _assign(self, target: ast.expr | None, value: ast.expr | None) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            self._assigned_attributes.append(target)
        elif isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                self._assign(element, None)

    def _bind(self, name: str, meaning: _Meaning) -> None:
        if self._meanings.setdefault(name, meaning) != meaning:
            self._meanings[name] = None
