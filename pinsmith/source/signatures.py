"""Read which keywords a function or a class takes from its syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pinsmith.knowledge.libraries import Libraries
from pinsmith.source.module import Definition, Module

_HARMLESS_BASES = ("object", "ABC", "abc.ABC", "Generic", "typing.Generic")
_MAX_DEPTH = 20


class Unsure(Exception):
    """Only a run could answer the question."""


class Symbol(NamedTuple):
    """A class or a function, and the module that defines it."""

    module: Module
    definition: Definition


class Signatures:
    """Reads keywords. `resolve` finds the definition of a dotted name, such as an imported base class."""

    def __init__(self, table: Libraries, resolve: Callable[[str], Symbol]) -> None:
        self._table = table
        self._resolve = resolve

    def keywords(self, symbol: Symbol, depth: int = 0) -> frozenset[str]:
        """Return the keywords that a call accepts. Raise Unsure if it may accept others.

        For a class, the first class in its lineage with an `__init__` or with `@dataclass` decides.
        """
        if depth > _MAX_DEPTH:
            raise Unsure
        if isinstance(symbol.definition, ast.FunctionDef):
            if symbol.definition.args.kwarg:
                raise Unsure
            return self._parameters(symbol.definition)
        lineage = list(self._lineage(symbol, 0))
        for position, (_, definition) in enumerate(lineage):
            assert isinstance(definition, ast.ClassDef)
            init = _method(definition, "__init__")
            if init:
                return self._of_init(definition, init, lineage[position + 1 :], depth)
            if _is_dataclass(definition):
                return _fields(lineage[position:])
        raise Unsure

    def _of_init(
        self, owner: ast.ClassDef, init: ast.FunctionDef, bases: list[Symbol], depth: int
    ) -> frozenset[str]:
        if not init.args.kwarg:
            return self._parameters(init)
        if not bases or len(owner.bases) > 1 or not _only_forwards(init, init.args.kwarg.arg):
            raise Unsure
        return self._parameters(init) | self.keywords(bases[0], depth + 1)

    def _lineage(self, symbol: Symbol, depth: int) -> Iterator[Symbol]:
        """A class and its bases, depth first. Raises Unsure if one of them could change how it is called."""
        module, node = symbol
        if not isinstance(node, ast.ClassDef) or depth > _MAX_DEPTH or node.keywords:
            raise Unsure
        if _method(node, "__new__") or _method(node, "__init_subclass__"):
            raise Unsure
        self._renamed_keywords(node)  # raises for a decorator that is not known
        yield symbol
        for base in node.bases:
            if isinstance(base, ast.Subscript):
                base = base.value
            name = ast.unparse(base)
            if name not in _HARMLESS_BASES:
                yield from self._lineage(self._base_class(module, name), depth + 1)

    def _base_class(self, module: Module, name: str) -> Symbol:
        head, dot, rest = name.partition(".")
        binding = module.bindings.get(head)
        if binding is None:
            raise Unsure
        if isinstance(binding, str):
            return self._resolve(binding + dot + rest)
        return Symbol(module, binding)

    def _parameters(self, function: ast.FunctionDef) -> frozenset[str]:
        names = {argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)}
        names.discard("self")
        return frozenset(names | self._renamed_keywords(function))

    def _renamed_keywords(self, node: Definition) -> set[str]:
        """The old keywords that its decorators still accept. Raises Unsure for an unknown decorator."""
        keywords: set[str] = set()
        for decorator in node.decorator_list:
            name = _decorator_name(decorator)
            if name in self._table.renaming_decorators:
                keywords.update(_quoted_identifiers(decorator))
            elif name != "dataclass" and name not in self._table.plain_decorators:
                raise Unsure
        return keywords


def _quoted_identifiers(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
            yield node.value


def _decorator_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        node = node.func
    return ast.unparse(node).rpartition(".")[2]


def _is_dataclass(node: Definition) -> bool:
    return "dataclass" in map(_decorator_name, node.decorator_list)


def _method(node: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    for statement in reversed(node.body):
        if isinstance(statement, ast.FunctionDef) and statement.name == name:
            return statement
    return None


def _fields(lineage: list[Symbol]) -> frozenset[str]:
    """The fields of all the dataclasses, with those under an `if` in a class body."""
    statements: list[ast.stmt] = []
    for _, definition in lineage:
        if _is_dataclass(definition):
            statements += definition.body
    names = set()
    while statements:
        statement = statements.pop()
        if isinstance(statement, ast.If):
            statements += [*statement.body, *statement.orelse]
        elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            names.add(statement.target.id)
    return frozenset(names)


def _only_forwards(init: ast.FunctionDef, kwargs: str) -> bool:
    """Whether `**kwargs` goes to the base class, and nowhere else."""
    uses = []
    forwarded = []
    for node in ast.walk(init):
        if isinstance(node, ast.Name) and node.id == kwargs:
            uses.append(node)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "super().__init__":
            forwarded += [keyword.value for keyword in node.keywords if keyword.arg is None]
    return len(uses) == 1 and forwarded == [uses[0]]
