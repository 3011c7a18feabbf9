"""What an installed library offers: whether it has a name, and which keywords that takes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from pinsmith.knowledge.libraries import Libraries
from pinsmith.modules.source import Definition, Module, Source

_HARMLESS_BASES = ("object", "ABC", "abc.ABC", "Generic", "typing.Generic")
_DEEPEST = 20


@dataclass(frozen=True)
class SymbolInfo:
    """The answer about one dotted name. With nothing set, it is there or nobody can tell."""

    missing: str = ""  # as much of the name as it takes to fail
    elsewhere: str = ""  # the module that has it now
    siblings: tuple[str, ...] = ()  # what its module has instead
    keywords: frozenset[str] | None = None  # None if it takes any


class _Found(NamedTuple):
    module: Module
    definition: Definition | None = None


class _Unsure(Exception):
    """The source does not settle it."""


class Api:
    def __init__(self, source: Source, known: Libraries) -> None:
        self.source, self.known = source, known

    def offer(self, dotted: str, is_called: bool) -> SymbolInfo:
        try:
            found = self._resolve(dotted, is_called)
            if isinstance(found, str):
                return self._instead(found)
            return SymbolInfo(keywords=self._keywords(found, 0)) if is_called else SymbolInfo()
        except (_Unsure, SyntaxError, ValueError, RecursionError):
            return SymbolInfo()

    def _resolve(self, dotted: str, to_definition: bool = True) -> _Found | str:
        """Where it is defined, or the part of it that is missing."""
        top, *parts = dotted.split(".")
        module = self.source.module(top) if top in self.known.libraries else None
        for number, part in enumerate(parts, 1):
            if module is None:
                raise _Unsure
            is_last, name = number == len(parts), f"{module.name}.{part}"
            if self.source.exists(name) and not (is_last and to_definition):
                module = self.source.module(name)
                continue
            holder = self._holder(module, part, set()) or (self._gathered(top, part) if number == 1 else None)
            if holder is None:
                unlisted = self.known.libraries[top].unlisted
                if self.source.exists(name) or any(fnmatchcase(name, pattern) for pattern in unlisted):
                    raise _Unsure
                return name
            meaning = holder.bindings.get(part) if is_last and to_definition else None
            if meaning is None:
                raise _Unsure
            return self._defined(meaning) if isinstance(meaning, str) else _Found(holder, meaning)
        raise _Unsure

    def _defined(self, dotted: str) -> _Found:
        found = self._resolve(dotted)
        if isinstance(found, str):
            raise _Unsure
        return found

    def _holder(self, module: Module, name: str, seen: set[str]) -> Module | None:
        """The module that binds a name: this one, or one that it takes everything from."""
        is_first = not seen
        seen.add(module.name)
        if name.startswith("__") or (is_first and module.is_dynamic and not module.binds(name)):
            raise _Unsure
        if module.binds(name) if is_first else module.exports(name):
            return module
        if module.is_package and f'"{name}"' in module.text:
            return module  # a lazy module lists it
        # transformers has hundreds of these, and the likeliest is named like what is sought.
        lowered = name.lower().replace("_", "")
        for star in sorted(
            module.stars, key=lambda each: -len(stem := _stem(each)) * lowered.startswith(stem)
        ):
            other = self.source.module(star)
            if other is None and is_first and "dummy_" not in star:
                raise _Unsure
            if (
                other
                and star not in seen
                and "dummy_" not in star
                and (found := self._holder(other, name, seen))
            ):
                return found
        return None

    def _gathered(self, library: str, name: str) -> Module | None:
        """Its own list of imports, which is for type checkers, may lack some that work."""
        packages = (
            each for top in self.known.libraries[library].gathers for each in self.source.children(top)
        )
        modules = (self.source.module(each) for package in packages for each in self.source.children(package))
        return next(
            (each for each in modules if each and "__all__" in each.text and each.exports(name)), None
        )

    def _instead(self, missing: str) -> SymbolInfo:
        parent, _, name = missing.rpartition(".")
        module = self.source.module(parent)
        siblings = tuple(each for each in module.bindings if not each.startswith("_")) if module else ()
        homes = self.known.libraries[missing.partition(".")[0]].homes
        for candidate in (each for home in homes for each in (home, *self.source.children(home))):
            other = self.source.module(candidate)
            if other and name in other.text and name in other.bindings:
                is_own = isinstance(other.bindings[name], Definition)
                if is_own or other.is_package:
                    return SymbolInfo(missing, candidate)
        return SymbolInfo(missing, siblings=siblings)

    def _keywords(self, found: _Found, depth: int) -> frozenset[str]:
        node = found.definition
        if node is None or depth > _DEEPEST:
            raise _Unsure
        if isinstance(node, ast.FunctionDef):
            if node.args.kwarg:
                raise _Unsure
            return self._parameters(node)
        lineage = list(self._lineage(found, 0))
        for number, (_, each) in enumerate(lineage):
            assert isinstance(each, ast.ClassDef)
            if init := _method(each, "__init__"):
                if not init.args.kwarg:
                    return self._parameters(init)
                if not _only_forwards(init, init.args.kwarg.arg) or number + 1 == len(lineage):
                    raise _Unsure
                if len(each.bases) > 1:
                    raise _Unsure
                return self._parameters(init) | self._keywords(lineage[number + 1], depth + 1)
            if _is_dataclass(each):
                classes = [other.definition for other in lineage[number:]]
                return frozenset(name for other in classes if other for name in _fields(other))
        raise _Unsure

    def _lineage(self, found: _Found, depth: int) -> Iterator[_Found]:
        """A class and its bases, depth first. Unsure if any of them could change how it is called."""
        module, node = found
        if not isinstance(node, ast.ClassDef) or depth > _DEEPEST or node.keywords:
            raise _Unsure
        if _method(node, "__new__") or _method(node, "__init_subclass__"):
            raise _Unsure
        self._old_names(node)
        yield found
        for base in node.bases:
            name = ast.unparse(base.value if isinstance(base, ast.Subscript) else base)
            if name not in _HARMLESS_BASES:
                head, dot, rest = name.partition(".")
                meaning = module.bindings.get(head)
                parent = (
                    self._defined(meaning + dot + rest)
                    if isinstance(meaning, str)
                    else _Found(module, meaning)
                )
                yield from self._lineage(parent, depth + 1)

    def _parameters(self, function: ast.FunctionDef) -> frozenset[str]:
        names = {argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)}
        return frozenset(names - {"self"} | self._old_names(function))

    def _old_names(self, node: Definition) -> set[str]:
        """The keywords that its decorators rename. Unsure of a decorator that is not known."""
        names = set()
        for decorator in node.decorator_list:
            name = _decorator_name(decorator)
            if name in self.known.renaming_decorators:
                texts = (each.value for each in ast.walk(decorator) if isinstance(each, ast.Constant))
                names |= {text for text in texts if isinstance(text, str) and text.isidentifier()}
            elif name != "dataclass" and name not in self.known.plain_decorators:
                raise _Unsure
        return names


def config_of(trainer: str) -> str:
    """The class that goes with a trainer: `trl.SFTConfig` for `trl.SFTTrainer`."""
    module, _, name = trainer.rpartition(".")
    if not name.endswith("Trainer"):
        return trainer
    return f"{module.replace('_trainer', '_config')}.{name.removesuffix('Trainer')}Config"


def _stem(module: str) -> str:
    return module.rpartition(".")[2].replace("_", "")


def _decorator_name(node: ast.expr) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]


def _is_dataclass(node: Definition) -> bool:
    return "dataclass" in map(_decorator_name, node.decorator_list)


def _method(node: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    methods = (each for each in reversed(node.body) if isinstance(each, ast.FunctionDef))
    return next((method for method in methods if method.name == name), None)


def _fields(node: Definition) -> Iterator[str]:
    """Those under an `if` in the class's body too."""
    statements = list(node.body) if _is_dataclass(node) else []
    for statement in statements:
        if isinstance(statement, ast.If):
            statements += [*statement.body, *statement.orelse]
        elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            yield statement.target.id


def _only_forwards(init: ast.FunctionDef, name: str) -> bool:
    """Whether `**kwargs` goes to the base class, and nowhere else."""
    uses = [node for node in ast.walk(init) if isinstance(node, ast.Name) and node.id == name]
    forwarded = [
        keyword.value
        for node in ast.walk(init)
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr == "__init__"
        for keyword in node.keywords
        if keyword.arg is None and ast.unparse(node.func.value) == "super()"
    ]
    return len(uses) == 1 and uses == forwarded
