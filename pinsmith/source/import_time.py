"""What a library's module is sure to run as it loads: its imports, and the names that it reads.

What may not run, or may fail without harm, is left out: a branch, a loop, a function, a `try` that catches.
A caller that knows more can vouch for a branch or a function.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pinsmith.base.text import normalise, syntax_tree_or_none
from pinsmith.source.module import Module, bound_by_import

_BREAKS = re.compile(r"\b(BaseException|Exception|(Import|ModuleNotFound|Attribute|Runtime|Type)Error)\b")
_AVAILABLE = re.compile(r"is_(\w+)_available\(\)")
_MAY_NOT_RUN = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_PLAIN = (ast.Import, ast.ImportFrom, ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise)


class Premises(NamedTuple):
    """What the caller takes for granted."""

    installed: Collection[str] = ()  # packages
    called: Collection[str] = ()  # functions, and their decorators
    given: Collection[str] = ()  # parts of conditions that hold; `not ...` stands for an `else`

    def hold(self, condition: str) -> bool:
        """Tell whether the test of an `if` is known to be true."""
        available = _AVAILABLE.fullmatch(condition)
        if available and normalise(available[1]) in self.installed:
            return True
        is_negative = condition.startswith("not ")
        return any(part in condition and part.startswith("not ") == is_negative for part in self.given)


class SureCode:
    """The part of one module that is sure to run."""

    def __init__(self, module: Module, premises: Premises) -> None:
        self._module = module
        self._premises = premises
        self._has_annotations = "import annotations" not in module.text
        self._tree = syntax_tree_or_none(module.text) or ast.Module([], [])
        self.nodes = list(self._sure(self._tree.body))

    def imports(self) -> list[tuple[str, str]]:
        """Return each imported module, with a name that is taken from it or with an empty one."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                found += [(alias.name, "") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(self._module.source_of(node), alias.name.strip("*")) for alias in node.names]
        return found

    def attributes(self) -> list[str]:
        """Return the dotted names that it reads from what it imports, such as `numpy.float_`."""
        meanings = self._meanings()
        found = []
        pending = list(self.nodes)
        for node in pending:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                first, _, rest = ast.unparse(node).partition(".")
                if len(meanings[first]) == 1 and "" not in meanings[first]:
                    found.append(f"{min(meanings[first])}.{rest}")
            if not isinstance(node, _MAY_NOT_RUN):
                pending += ast.iter_child_nodes(node)
        return [name for name in dict.fromkeys(found) if re.fullmatch(r"[\w.]+", name)]

    def _meanings(self) -> dict[str, set[str]]:
        """What each name may stand for. An empty text is something that no import gave."""
        meanings: dict[str, set[str]] = defaultdict(set)
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    name, module = bound_by_import(alias)
                    meanings[name].add(module)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    meanings[alias.asname or alias.name].add(f"{self._module.source_of(node)}.{alias.name}")
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                meanings[node.id].add("")
            elif isinstance(node, ast.ClassDef | ast.FunctionDef):
                meanings[node.name].add("")
        return meanings

    def _sure(self, body: Iterable[ast.stmt]) -> Iterator[ast.AST]:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield from self._of_function(node)
            elif isinstance(node, ast.ClassDef):
                yield from node.bases
                yield from self._sure(node.body)
            elif isinstance(node, ast.If):
                yield from self._of_branch(node)
            elif isinstance(node, ast.Try) and not any(map(_swallows_a_break, node.handlers)):
                yield from self._sure(node.body)
            elif isinstance(node, ast.AnnAssign) and node.value:
                yield node.value
            elif isinstance(node, _PLAIN):
                yield node

    def _of_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[ast.AST]:
        yield from (*node.decorator_list, *node.args.defaults)
        if self._has_annotations:
            yield from filter(None, (node.args, node.returns))
        called = self._premises.called
        if node.name in called:
            decorators = {ast.unparse(each).partition("(")[0] for each in node.decorator_list}
            if decorators.issubset(called):  # any other may catch the error
                yield from self._sure(node.body)

    def _of_branch(self, node: ast.If) -> Iterator[ast.AST]:
        yield node.test
        condition = ast.unparse(node.test)
        if self._premises.hold(condition):
            yield from self._sure(node.body)
        elif condition == "TYPE_CHECKING" or self._premises.hold(f"not {condition}"):
            yield from self._sure(node.orelse)


def _swallows_a_break(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or bool(_BREAKS.search(ast.unparse(handler.type)))
    return catches and not isinstance(handler.body[-1], ast.Raise)
