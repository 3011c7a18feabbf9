"""Blame a name that is not defined because its import did not run.

Libraries import a name under a test, such as `if is_accelerate_available("1.10.1"):`, and then use it
without one. The import says whose name it is, and the test often says which version has it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from packaging.specifiers import SpecifierSet

from pinsmith.base import text
from pinsmith.diagnosis import clues
from pinsmith.diagnosis.blame import Blame, BlameKind, Way, into_range
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.source.module import bound_by_import
from pinsmith.source.module_index import ModuleIndex

_MOST_FILES_PARSED = 8
_VERSION_IN_TEST = re.compile(r"['\"][<>= ]*(\d+(?:\.\d+)+)|\((\d+, \d+)|_(\d+_\d+)\b")
_OPERATOR = re.compile(r"[<>]=?")
_OPPOSITE = {">=": "<", ">": "<=", "<": ">=", "<=": ">"}


@dataclass(frozen=True)
class GuardedImport:
    """An import that runs only sometimes."""

    owner: str  # the package in whose source it stands
    module: str  # empty for a relative import
    name: str  # empty for a plain `import`
    test: str  # of the nearest `if`; empty under `try`
    is_in_else: bool


def find_import(blame: Blame, name: str, module_index: ModuleIndex) -> GuardedImport | None:
    """Find the guarded import that should have bound the name. One under a version test is preferred."""
    imports: list[GuardedImport] = []
    for owner, source in islice(_sources(blame, name, module_index), _MOST_FILES_PARSED):
        try:
            imports += _guarded(text.syntax_tree(source), name, GuardedImport(owner, "", "", "", False))
        except (SyntaxError, ValueError, RecursionError):
            continue  # it may be written for a newer Python than pinsmith's
    imports.sort(key=lambda guarded: not _VERSION_IN_TEST.search(guarded.test))
    return imports[0] if imports else None


def by_test(blame: Blame, guarded: GuardedImport, module_index: ModuleIndex) -> Blame | None:
    """Blame the installed package that the import's test is about. Return None if there is none."""
    if not guarded.test or "TYPE_CHECKING" in guarded.test:
        return None
    words = re.findall(r"is_(\w+?)_(?:available|version|greater)", guarded.test)
    words += [guarded.module, *re.findall("[a-z][a-z0-9]+", guarded.test.lower())]
    providers = clues.unique(module_index.provider_of(word) for word in words if word)
    for provider in providers:
        if provider not in (guarded.owner, "packaging"):  # `packaging` only does the comparing
            return _against(provider, blame, guarded, module_index)
    return None


def _against(provider: str, blame: Blame, guarded: GuardedImport, module_index: ModuleIndex) -> Blame:
    blame = replace(blame, requirer=guarded.owner, provider=provider, by_user=False)
    way = _way(guarded, module_index.packages[provider].public_version)
    if way and guarded.name and module_index.provider_of(guarded.module) == provider:
        request = Request(RequestKind.NAME, module=guarded.module, name=guarded.name)
        return replace(blame, kind=BlameKind.MISSING_NAME, request=request, way=way)
    return replace(blame, kind=BlameKind.REFUSED_VERSION, request=Request(RequestKind.VERSION), way=way)


def _way(guarded: GuardedImport, installed: str) -> Way | None:
    match = _VERSION_IN_TEST.search(guarded.test)
    if match is None:
        return None
    version = ".".join(re.findall(r"\d+", match[0]))
    comparison = _OPERATOR.search(guarded.test)
    operator = comparison[0] if comparison else ">="  # as in `is_available("1.2")`
    if guarded.is_in_else != guarded.test.startswith("not "):
        operator = _OPPOSITE[operator]
    word = "unless" if guarded.is_in_else else "only if"
    reason = f"{guarded.owner} imports the name {word} `{guarded.test}`."
    return into_range(installed, SpecifierSet(operator + version), reason, is_sure=True)


def _sources(blame: Blame, name: str, module_index: ModuleIndex) -> Iterator[tuple[str, str]]:
    """Yield the files that may hold the import, each with its package."""
    source = clues.source_asking(blame, module_index)
    if blame.requirer and re.search(rf"\b{name}\b", source):
        yield blame.requirer, source
        return
    # The failing file only evaluates an annotation, which was written elsewhere.
    pattern = rf"import (?:\([^)]{{0,2000}}?|[^\n(]{{0,200}}?)\b{name}\b"
    for owner in blame.callers:
        for match in module_index.matches(pattern, owner):
            yield owner, match.string


def _guarded(node: ast.AST, name: str, around: GuardedImport) -> Iterator[GuardedImport]:
    """Yield the imports of the name that stand under an `if` or a `try`, outside any function."""
    for child in ast.iter_child_nodes(node):
        inside = around
        if isinstance(node, ast.If):
            inside = replace(around, test=ast.unparse(node.test), is_in_else=child in node.orelse)
        if isinstance(child, ast.If | ast.Try):
            yield from _guarded(child, name, inside)
        elif not isinstance(node, ast.Module):
            yield from _binding(child, name, inside)


def _binding(node: ast.AST, name: str, around: GuardedImport) -> Iterator[GuardedImport]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            if bound_by_import(alias)[0] == name:
                yield replace(around, module=alias.name)
    elif isinstance(node, ast.ImportFrom):
        module = "" if node.level else node.module or ""
        for alias in node.names:
            if name == (alias.asname or alias.name):
                yield replace(around, module=module, name=alias.name)
