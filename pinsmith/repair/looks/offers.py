"""Looks for the side that lacked something: does a release have the module, the name or the keyword?

Source does not settle that, since Python can make names at run time. So each function offers several
tests, the most exact first, and `building` keeps only those that the installed release fails.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.index.contents import Contents
from pinsmith.repair.looks import syntax
from pinsmith.repair.looks.look import Look, LookKind, Test

Place = tuple[str, str]  # a file, and a class or function in it

_MOST_CLASSES = 8  # of a class and its bases
_COMPILED = (".so", ".pyd")


def of_module(package: str, request: Request) -> Iterator[Look]:
    """Yield looks for a request that names a module."""
    module, name = request.module, request.name
    if request.kind is RequestKind.MODULE:
        yield _look(package, partial(has_module, module))
    elif request.kind is RequestKind.NAME and name:
        yield _look(package, partial(_module_binds, module, name))
        yield _look(package, partial(_module_lists, module, name))
        yield _look(package, partial(_defines_below, module.replace(".", "/"), name), reads_all=True)


def of_holder(package: str, request: Request, installed: Contents, called: Sequence[str]) -> Iterator[Look]:
    """Yield looks for a request that names a class or a function. `called` is the traceback's files."""
    parts = [part for part in request.holder.split(".") if not part.startswith("<")]
    name = request.name
    if not parts:
        return
    if request.kind is RequestKind.NAME:
        places = _lineage(installed, parts[-1])
        if places:
            yield _look(package, partial(_has_member, places, name))
        yield _look(package, partial(_defines_below, "", name), reads_all=True)
        return

    places = _lineage(installed, parts[0])
    function = parts[-1]
    if places and name:
        yield _look(package, partial(_takes_keyword, places, function, name))
        yield _look(package, partial(_any_mentions, called, name))  # a decorator may take the keyword
        yield _look(package, partial(mentions_anywhere, name), reads_all=True)
    elif places:
        signatures = _signatures(places, function, installed)
        yield _look(package, partial(_has_other_signature, places, function, signatures))


def has_module(module: str, contents: Contents) -> bool:
    """Return whether the release has a module or a package of this name."""
    stem = module.replace(".", "/")
    return any(path.startswith((f"{stem}/", f"{stem}.")) for path in contents.paths)


def module_source(module: str, contents: Contents) -> str:
    """Return the source of a module, or nothing."""
    stem = module.replace(".", "/")
    return contents.read(f"{stem}/__init__.py") or contents.read(f"{stem}.py") or contents.read(f"{stem}.pyi")


def mentions_anywhere(name: str, contents: Contents) -> bool:
    """Return whether any source file has the name."""
    return _any_mentions(_sources(contents), name, contents)


def could_have(name: str, contents: Contents) -> bool:
    """Return False only if nothing in the release can have the name: no path, source or compiled file."""
    if any(name in path or path.endswith(_COMPILED) for path in contents.paths):
        return True
    return mentions_anywhere(name, contents)


def _look(package: str, test: Test, reads_all: bool = False) -> Look:
    return Look(package, LookKind.OFFERS, test, reads_all)


def _sources(contents: Contents) -> list[str]:
    return [path for path in contents.paths if path.endswith((".py", ".pyi")) and "/tests/" not in path]


def _any_mentions(paths: Sequence[str], name: str, contents: Contents) -> bool:
    return any(syntax.mentions(contents.read(path), name) for path in paths)


def _module_binds(module: str, name: str, contents: Contents) -> bool:
    found = syntax.bindings(module_source(module, contents), name)
    if found:
        return not isinstance(found[-1], ast.Delete)
    return has_module(f"{module}.{name}", contents)


def _module_lists(module: str, name: str, contents: Contents) -> bool:
    """A lazy module has its names only as strings."""
    source = module_source(module, contents)
    return f'"{name}"' in source or f"'{name}'" in source


def _defines_below(folder: str, name: str, contents: Contents) -> bool:
    word = re.escape(name)
    definition = re.compile(rf"(?:def|class) {word}\b|(?:^ *|\.){word}(?::[^=\n]+| )= ", re.MULTILINE)
    for path in _sources(contents):
        if path.startswith(folder):
            source = contents.read(path)
            if name in source and definition.search(source):
                return True
    return False


def _lineage(installed: Contents, name: str) -> list[Place]:
    """Find a class or function in the installed release, and the bases of a class in the same package."""
    sources = {path: installed.read(path) for path in _sources(installed) if "dummy_" not in path}
    places: list[Place] = []
    names = [name]
    for wanted in names:  # the list grows while we read it
        for path, definition in _top_definitions(sources, wanted):
            places.append((path, wanted))
            for base in map(syntax.last_name, getattr(definition, "bases", ())):
                if base and base not in names and len(names) < _MOST_CLASSES:
                    names.append(base)
    return places[: 2 * _MOST_CLASSES]


def _top_definitions(sources: dict[str, str], name: str) -> Iterator[tuple[str, ast.AST]]:
    start = re.compile(rf"^(?:class|(?:async )?def) {re.escape(name)}\b", re.MULTILINE)
    for path, source in sources.items():
        if name in source and start.search(source):
            for definition in syntax.definitions(source, name):
                yield path, definition


def _definitions(places: Sequence[Place], contents: Contents, word: str) -> Iterator[ast.AST]:
    """Yield the definitions at the places. Parsing is slow, so files without `word` are skipped."""
    for path, name in places:
        source = contents.read(path)
        if word in source:
            yield from syntax.definitions(source, name)


def _has_member(places: Sequence[Place], name: str, contents: Contents) -> bool:
    return any(syntax.has_member(definition, name) for definition in _definitions(places, contents, name))


def _functions_in(definition: ast.AST, name: str) -> Iterator[syntax.Function]:
    for node in ast.walk(definition):
        if isinstance(node, syntax.Function) and node.name == name:
            yield node


def _takes_keyword(places: Sequence[Place], function: str, keyword: str, contents: Contents) -> bool:
    for definition in _definitions(places, contents, keyword):
        functions = list(_functions_in(definition, function))
        if not functions and function == "__init__" and syntax.has_member(definition, keyword):
            return True  # a field of a dataclass
        for node in functions:
            decorators = " ".join(map(ast.unparse, node.decorator_list))  # one may rename an old keyword
            if keyword in syntax.parameters(node) or syntax.mentions(decorators, keyword):
                return True
    return False


def _signatures(places: Sequence[Place], function: str, contents: Contents) -> set[tuple[str, ...]]:
    signatures: set[tuple[str, ...]] = set()
    for definition in _definitions(places, contents, function):
        signatures.update(map(syntax.parameters, _functions_in(definition, function)))
    return signatures


def _has_other_signature(
    places: Sequence[Place], function: str, installed: set[tuple[str, ...]], contents: Contents
) -> bool:
    return bool(_signatures(places, function, contents) - installed)
