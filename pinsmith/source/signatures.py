"""What a function or a class accepts, and what a class has, from syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pinsmith.knowledge.libraries import Libraries
from pinsmith.source.module import Definition, Function, Module, last_name, strings_in

_HARMLESS_BASES = ("object", "ABC", "Generic", "Protocol")
_PLAIN_DECORATORS = ("dataclass", "staticmethod", "classmethod", "abstractmethod", "override", "final")
_MAX_DEPTH = 20


class Unsure(Exception):
    """Only a run could answer the question."""


class Symbol(NamedTuple):
    """A class or a function, and the module that defines it."""

    module: Module
    definition: Definition

    @property
    def name(self) -> str:
        """Its dotted name, where it is defined."""
        return f"{self.module.name}.{self.definition.name}"


class Signature(NamedTuple):
    """What a call may pass."""

    keywords: frozenset[str]
    positional: int | None  # the most; None if there is no limit, or it is not known
    is_open: bool  # it may take other keywords too
    is_hidden: bool = False  # it is open only since a decorator or a metaclass could not be read


class Signatures:
    """Reads definitions. `resolve` finds what an expression in a module stands for, or raises Unsure."""

    def __init__(self, table: Libraries, resolve: Callable[[Module, ast.expr], Symbol]) -> None:
        self._table = table
        self._resolve = resolve

    def lineage(self, symbol: Symbol, depth: int = 0) -> list[Symbol | None]:
        """Return a class and its bases, the nearest first. None stands for a base that cannot be read."""
        if not isinstance(symbol.definition, ast.ClassDef) or depth > _MAX_DEPTH:
            return [None]
        found: list[Symbol | None] = [symbol]
        for base in symbol.definition.bases:
            if isinstance(base, ast.Subscript):
                base = base.value
            if last_name(base) in _HARMLESS_BASES:
                continue
            try:
                found += self.lineage(self._resolve(symbol.module, base), depth + 1)
            except Unsure:
                found.append(None)
        # A base that two classes share comes after both of them.
        return [each for at, each in enumerate(found) if each is None or each not in found[at + 1 :]]

    def member(self, owner: Symbol, name: str) -> Symbol | bool:
        """Return a method or an inner class, or else whether there is such an attribute."""
        lineage = self.lineage(owner)
        for symbol in lineage:
            if symbol is None:
                raise Unsure
            bindings = _bindings_in(symbol.definition, name)
            if symbol.module.may_change(symbol.definition.name, name):
                if bindings:
                    return True
                raise Unsure
            if len(bindings) == 1 and isinstance(bindings[0], Definition):
                return Symbol(symbol.module, bindings[0])
            if bindings:
                return True
        if any(_sets_attribute(symbol, name) for symbol in filter(None, lineage)):
            return True
        for symbol in filter(None, lineage):
            if self._may_gain_members(symbol) or symbol.module.quotes(name):
                raise Unsure
        return False

    def of_call(self, symbol: Symbol, is_bound: bool = False) -> Signature:
        """Return what a call accepts. A bound method has its first argument already."""
        if symbol.module.is_stub:  # a stub leaves out what is deprecated
            arguments = [node.arg for node in ast.walk(symbol.definition) if isinstance(node, ast.arg)]
            return Signature(frozenset(arguments), None, is_open=True)
        if isinstance(symbol.definition, ast.ClassDef):
            signature = self._of_class(self.lineage(symbol))
            if self.makes_plain_objects(symbol):
                return signature
            return Signature(
                signature.keywords, None, is_open=True, is_hidden=signature.is_hidden or not signature.is_open
            )
        decorators = [last_name(decorator) for decorator in symbol.definition.decorator_list]
        has_first = "classmethod" in decorators or (is_bound and "staticmethod" not in decorators)
        return self._of_function(symbol, has_first)

    def makes_plain_objects(self, symbol: Symbol) -> bool:
        """Tell whether a call of a class does no more than run its `__init__` on a new object."""
        return not any(map(self._may_change_its_call, filter(None, self.lineage(symbol))))

    def calls_of(self, owner: Symbol, method: str, replaced: Sequence[str]) -> Iterator[ast.Call]:
        """Yield each `self.method(...)` that the class makes under no condition.

        A subclass has `replaced` some methods, and their calls are then not made.
        """
        hidden = set(replaced)
        for symbol in self.lineage(owner):
            if symbol is None:
                return
            for function in symbol.definition.body:
                if not isinstance(function, Function) or function.name in hidden:
                    continue
                calls = list(_unconditional_calls(function.body))
                yield from (call for call in calls if ast.unparse(call.func) == f"self.{method}")
                if not any(ast.unparse(call.func) == f"super().{function.name}" for call in calls):
                    hidden.add(function.name)

    def _of_class(self, lineage: Sequence[Symbol | None]) -> Signature:
        """The first class in the lineage with an `__init__` or with `@dataclass` decides."""
        for position, symbol in enumerate(lineage):
            if symbol is None:
                break
            inits = _bindings_in(symbol.definition, "__init__")
            if len(inits) == 1 and isinstance(inits[0], Function):
                return self._of_init(Symbol(symbol.module, inits[0]), lineage[position + 1 :])
            if inits:
                break
            if _is_dataclass(symbol.definition):
                return Signature(_fields(lineage[position:]), None, is_open=False)
        raise Unsure

    def _of_init(self, init: Symbol, bases: Sequence[Symbol | None]) -> Signature:
        own = self._of_function(init, has_first=True)
        assert isinstance(init.definition, Function)
        receivers = _receivers_of_kwargs(init.definition)
        if receivers != ["super().__init__"] or not self._has_plain_decorators(init):
            return own
        try:
            inherited = self._of_class(bases)
        except Unsure:
            return own
        return Signature(
            own.keywords | inherited.keywords, own.positional, inherited.is_open, inherited.is_hidden
        )

    def _of_function(self, symbol: Symbol, has_first: bool) -> Signature:
        assert isinstance(symbol.definition, Function)
        arguments = symbol.definition.args
        in_order = [*arguments.posonlyargs, *arguments.args]
        keywords = {argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)}
        if has_first and in_order:
            keywords.discard(in_order.pop(0).arg)
        for decorator in symbol.definition.decorator_list:
            if last_name(decorator) in self._table.renaming_decorators:
                keywords.update(word for word in strings_in(decorator) if word.isidentifier())
        is_open = bool(arguments.kwarg) or not self._has_plain_decorators(symbol)
        # A decorator often lets old positional arguments through, for a while.
        is_wrapped = any(
            last_name(each) not in _PLAIN_DECORATORS for each in symbol.definition.decorator_list
        )
        positional = None if arguments.vararg or is_wrapped else len(in_order)
        return Signature(frozenset(keywords), positional, is_open, is_hidden=is_open and not arguments.kwarg)

    def _has_plain_decorators(self, symbol: Symbol) -> bool:
        """Whether no decorator takes a keyword of its own, or swallows one."""
        known = (*_PLAIN_DECORATORS, *self._table.plain_decorators, *self._table.renaming_decorators)
        for decorator in symbol.definition.decorator_list:
            if last_name(decorator) in known:
                continue
            name = decorator.func if isinstance(decorator, ast.Call) else decorator
            try:
                definition = self._resolve(symbol.module, name).definition
            except Unsure:
                return False
            if not isinstance(definition, Function) or not _passes_keywords_on(definition):
                return False
        return True

    def _may_change_its_call(self, symbol: Symbol) -> bool:
        node = symbol.definition
        if _has_metaclass(node) or _bindings_in(node, "__new__") or symbol.module.is_stub:
            return True
        if any("__init__" in ast.unparse(hook) for hook in _bindings_in(node, "__init_subclass__")):
            return True
        return symbol.module.may_change(node.name, "__init__") or not self._has_plain_decorators(symbol)

    def _may_gain_members(self, symbol: Symbol) -> bool:
        node = symbol.definition
        if _has_metaclass(node) or symbol.module.is_stub:
            return True
        if any(_bindings_in(node, hook) for hook in ("__getattr__", "__getattribute__", "__new__")):
            return True
        known = (*_PLAIN_DECORATORS, *self._table.plain_decorators)
        if any(last_name(decorator) not in known for decorator in node.decorator_list):
            return True
        return "setattr(" in symbol.module.text or "__dict__.update(" in symbol.module.text


def _has_metaclass(node: Definition) -> bool:
    return isinstance(node, ast.ClassDef) and any(
        last_name(each.value) != "ABCMeta" for each in node.keywords
    )


def _is_dataclass(node: Definition) -> bool:
    return "dataclass" in map(last_name, node.decorator_list)


def _statements(body: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The statements of a class or a function, with those in its blocks, but not in its inner definitions."""
    for node in body:
        yield node
        if not isinstance(node, Definition):
            yield from _statements(
                [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
            )


def _bindings_in(owner: Definition, name: str) -> list[ast.AST]:
    """The statements in a class's body that bind a name."""
    found: list[ast.AST] = []
    for node in _statements(owner.body):
        if isinstance(node, Definition):
            if node.name == name and "overload" not in map(last_name, node.decorator_list):
                found.append(node)
        elif isinstance(node, ast.alias):
            if (node.asname or node.name) == name:
                found.append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if last_name(target) != "__doc__" or name == "__doc__":  # `fit.__doc__ = ...` keeps `fit`
                    found += [each for each in ast.walk(target) if last_name(each) == name]
    return found


def _sets_attribute(owner: Symbol, name: str) -> bool:
    """Whether the class has `self.name = ...`."""
    if f".{name}" not in owner.module.text:
        return False
    for node in ast.walk(owner.definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr == name:
            return True
    return False


def _fields(lineage: Sequence[Symbol | None]) -> frozenset[str]:
    """The fields of all the dataclasses, with those under an `if` in a class body."""
    names = set()
    for symbol in lineage:
        if symbol is None:
            raise Unsure
        if _is_dataclass(symbol.definition):
            for node in _statements(symbol.definition.body):
                if isinstance(node, ast.AnnAssign):
                    names.add(last_name(node.target))
    return frozenset(names)


def _receivers_of_kwargs(function: Function) -> list[str] | None:
    """What the function hands its `**kwargs` to. None if it has none, or does anything else with them."""
    if function.args.kwarg is None:
        return None
    name = function.args.kwarg.arg
    uses, receivers = 0, []
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and node.id == name:
            uses += 1
        elif isinstance(node, ast.Call):
            spread = [ast.unparse(keyword.value) for keyword in node.keywords if keyword.arg is None]
            if name in spread:
                receivers.append(ast.unparse(node.func))
    return receivers if len(receivers) == uses else None


def _passes_keywords_on(decorator: Function) -> bool:
    """Whether a decorator gives back the function itself, or a wrapper that hands it every keyword."""
    functions = [node for node in ast.walk(decorator) if isinstance(node, Function)]
    parameters = {argument.arg for function in functions for argument in function.args.args}
    harmless = parameters | {function.name for function in functions}
    inner_names = {function.name for function in functions[1:]}
    for function in functions:
        inner = [node for node in _statements(function.body) if isinstance(node, Function)]
        is_wrapper = function is not decorator and not inner and function.args.kwarg is not None
        if is_wrapper:
            receivers = _receivers_of_kwargs(function) or []
            has_own_keywords = function.args.kwonlyargs or function.args.defaults
            if has_own_keywords or parameters.isdisjoint(receivers):
                return False
            continue
        for node in _statements(function.body):
            if isinstance(node, ast.Assign) and not harmless.isdisjoint(map(ast.unparse, node.targets)):
                return False
            if isinstance(node, ast.Assign) and "__init__" in map(last_name, node.targets):
                return False
            if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) not in harmless:
                return False
            if isinstance(node, ast.Expr) and inner_names & {last_name(each) for each in ast.walk(node)}:
                return False  # it puts the wrapper somewhere, as with `setattr(cls, "__init__", wrapper)`
    return True


def _unconditional_calls(body: Sequence[ast.stmt]) -> Iterator[ast.Call]:
    for statement in body:
        if isinstance(statement, ast.With | ast.For | ast.While):
            yield from _unconditional_calls(statement.body)
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Return):
            nodes = list(ast.walk(statement))
            if not any(isinstance(node, ast.IfExp | ast.BoolOp | ast.Lambda) for node in nodes):
                yield from (node for node in nodes if isinstance(node, ast.Call))
