"""Looks for the code in a traceback: does a release still do what failed?

A statement is described by marks that survive reformatting. A release fits if a mark is gone.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pinsmith.index.contents import Contents
from pinsmith.repair.looks import offers, syntax
from pinsmith.repair.looks.look import Look, LookKind
from pinsmith.repair.looks.syntax import Statement

Marks = set[tuple[str, ...]]
Marker = Callable[[Statement], Marks]


@dataclass(frozen=True)
class Site:
    """A frame of a traceback, found in a package's source."""

    package: str
    path: str  # below site-packages
    statements: Sequence[Statement]  # those that have the frame's line

    def marks(self, marker: Marker) -> Marks:
        """Return the marks of its statements."""
        return _marks_of(self.statements, marker)

    def asks_for(self, name: str) -> bool:
        """Return whether its statement imports, reads, calls or passes the name."""
        return bool(self.marks(partial(_use_marks, name)))


def stops_asking(site: Site, name: str) -> Look:
    """Return a look for a release that does not use the name as the site does."""
    return Look(site.package, LookKind.STOPS_ASKING, partial(_stops_asking, site, name))


def lacks_statement(site: Site) -> Look:
    """Return a look for a release without the site's statement."""
    return Look(site.package, LookKind.LACKS_STATEMENT, partial(_lacks_a_statement, [site]))


def other_path(sites: Sequence[Site]) -> Look:
    """Return a look for a release that lacks the statement of any of these sites, all in one package."""
    return Look(sites[0].package, LookKind.OTHER_PATH, partial(_lacks_a_statement, sites))


def other_definition(package: str, module: str, name: str, installed: Contents) -> Look:
    """Return a look for a release whose module binds the name in another way."""
    bound_as = _ways_of_binding(module, name, installed)

    def test(contents: Contents) -> bool:
        ways = _ways_of_binding(module, name, contents)
        return bool(ways) and ways != bound_as

    return Look(package, LookKind.OTHER_DEFINITION, test)


def _ways_of_binding(module: str, name: str, contents: Contents) -> list[type]:
    return [type(node) for node in syntax.bindings(offers.module_source(module, contents), name)]


def _marks_of(statements: Sequence[Statement], marker: Marker) -> Marks:
    marks: Marks = set()
    for statement in statements:
        marks |= marker(statement)
    return marks


def _marks_in(source: str, marker: Marker) -> Marks:
    return _marks_of(list(syntax.statements(syntax.parse(source))), marker)


def _stops_asking(site: Site, name: str, contents: Contents) -> bool:
    source = contents.read(site.path)
    if not source:  # the code may only have moved
        return not contents.is_large and not offers.mentions_anywhere(name, contents)
    if name not in source:
        return True
    marker = partial(_use_marks, name)
    return not site.marks(marker) <= _marks_in(source, marker)


def _lacks_a_statement(sites: Sequence[Site], contents: Contents) -> bool:
    for site in sites:
        present = _marks_in(contents.read(site.path), _statement_marks)
        if site.marks(_statement_marks).isdisjoint(present):
            return True
    return False


def _use_marks(name: str, statement: Statement) -> Marks:
    marks: Marks = set()
    for node in statement.nodes():
        use = _use(node, name)
        if use:
            marks.add((use, *statement.guards))
    return marks


def _use(node: ast.AST, name: str) -> str:
    """Say how a node uses the name, or return nothing."""
    if isinstance(node, ast.ImportFrom | ast.Import):
        module = getattr(node, "module", None) or ""
        imported = [f"{module}.{alias.name}" for alias in node.names]
        return " ".join(dotted for dotted in imported if name in dotted.split("."))
    if isinstance(node, ast.Call) and syntax.last_name(node.func) == name:
        return f"call with {len(node.args)} and {len(node.keywords)}"
    if isinstance(node, ast.keyword) and node.arg == name:
        return "keyword"
    if syntax.last_name(node) == name:
        return ast.unparse(node)
    return ""


def _statement_marks(statement: Statement) -> Marks:
    """A `raise` is known by its function and its class, since messages are often reworded."""
    node = statement.node
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        words = [syntax.last_name(node.exc.func)]
    elif isinstance(node, ast.ImportFrom):
        words = [node.module or ""]
    else:
        words = [_word(part) for part in statement.nodes()]
    return {(statement.scope, type(node).__name__, " ".join(filter(None, words)), *statement.guards)}


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.name
    if isinstance(node, ast.keyword):
        return node.arg or ""
    return syntax.last_name(node)
