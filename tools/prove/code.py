"""What a release's code is sure to do: the names that it asks for, and the statements that it runs.

1. Start at one module, and follow its imports within the package.
2. Leave out what may not run, or may fail without harm: a branch, a function, a `try` that catches.
3. A proof can vouch for a branch or a function, by naming it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pinsmith.base import text
from pinsmith.base.text import normalise
from pinsmith.index.contents import Contents
from pinsmith.knowledge.modules import with_parents

_BREAKS = re.compile(r"\b(BaseException|Exception|(Import|ModuleNotFound|Attribute|Runtime|Type)Error)\b")
_AVAILABLE = re.compile(r"is_(\w+)_available\(\)")


@dataclass(frozen=True)
class Premises:
    """What a proof takes for granted."""

    installed: Collection[str]  # packages
    called: Collection[str]  # functions, and their decorators
    given: Collection[str]  # parts of conditions that hold; `not ...` stands for an `else`

    def hold(self, condition: str) -> bool:
        available = _AVAILABLE.fullmatch(condition)
        if available and normalise(available[1]) in self.installed:
            return True
        is_negative = condition.startswith("not ")
        return any(part in condition and part.startswith("not ") == is_negative for part in self.given)


@dataclass(frozen=True)
class Run:
    """The part of one module that is sure to run."""

    names: set[str]  # dotted: `torch.xpu`
    imported: set[str]
    nodes: list[ast.AST]

    @cached_property
    def code(self) -> str:
        return "\n".join(map(ast.unparse, self.nodes))


def runs_from(starts: Iterable[str], files: Contents, premises: Premises) -> Iterator[Run]:
    """Yield what runs in these modules, and then in each one of the package that it loads."""
    paths = set(files.paths)
    queue = list(dict.fromkeys(parent for start in starts for parent in with_parents(start)))
    for module in queue:
        stem = module.replace(".", "/")
        path = next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in paths), None)
        if path is None:
            continue
        try:
            tree = text.syntax_tree(files.read(path))
        except SyntaxError:  # written for Python 2
            continue
        run = _run_of(tree, path, premises)
        yield run
        loaded = {parent for name in run.imported for parent in with_parents(name)}
        queue += sorted(loaded.difference(queue))


def _run_of(tree: ast.Module, path: str, premises: Premises) -> Run:
    meanings: dict[str, str] = {}
    for node in ast.walk(tree):
        meanings.update(_imports(node, path))
    run_nodes = list(_sure_nodes(tree.body, premises))
    imported = {name for node in run_nodes for _, name in _imports(node, path, is_whole=True)}
    names = set(imported)
    for node in run_nodes:
        for attribute in ast.walk(node):
            if isinstance(attribute, ast.Attribute) and isinstance(attribute.ctx, ast.Load):
                first, _, rest = ast.unparse(attribute).partition(".")
                if first in meanings:
                    names.add(f"{meanings[first]}.{rest}")
    return Run(names, imported, run_nodes)


def _imports(node: ast.AST, path: str, is_whole: bool = False) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, with what it stands for or, if `is_whole`, what it loads."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname or is_whole else top
    elif isinstance(node, ast.ImportFrom):
        package = path.split("/")[: -node.level] if node.level else []
        for alias in node.names:
            yield alias.asname or alias.name, ".".join(filter(None, [*package, node.module, alias.name]))


def _sure_nodes(body: Iterable[ast.stmt], premises: Premises) -> Iterator[ast.AST]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from filter(None, (*node.decorator_list, node.args, node.returns))
            decorators = {ast.unparse(each).partition("(")[0] for each in node.decorator_list}
            if node.name in premises.called and decorators.issubset(premises.called):  # one may catch
                yield from _sure_nodes(node.body, premises)
        elif isinstance(node, ast.ClassDef):
            yield from node.bases
            yield from _sure_nodes(node.body, premises)
        elif isinstance(node, ast.If):
            yield node.test
            condition = ast.unparse(node.test)
            if premises.hold(condition):
                yield from _sure_nodes(node.body, premises)
            elif condition == "TYPE_CHECKING" or premises.hold(f"not {condition}"):
                yield from _sure_nodes(node.orelse, premises)
        elif isinstance(node, ast.Try):
            if not any(map(_swallows_a_break, node.handlers)):
                yield from _sure_nodes(node.body, premises)
        elif isinstance(node, ast.With | ast.For):
            yield from _sure_nodes(node.body, premises)
        else:
            yield node


def _swallows_a_break(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or bool(_BREAKS.search(ast.unparse(handler.type)))
    return catches and not isinstance(handler.body[-1], ast.Raise)
