"""What one module defines and imports, read from its text."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

_ALL = re.compile(rb"^__all__ = [\[(]([^\])]*)[\])]$", re.MULTILINE)
_AVAILABLE = re.compile(r"is_(\w+)_available\(\)")
_LAZY = ("__getattr__", "_import_structure", "_SUBMOD_ATTRS")


@dataclass(frozen=True)
class Import:
    module: str  # with its leading dots
    name: str = ""  # empty for `import module`
    given: str = ""  # the package of an enclosing `if is_PACKAGE_available():`


@dataclass
class Module:
    names: set[str] = field(default_factory=set)  # everything that it may define
    stars: list[str] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)  # that run on import, and are not caught
    opaque: bool = False  # it may define any name


def declared_names(text: bytes) -> set[str] | None:
    """A plain `__all__`. Not parsing the file matters: one star import can reach two thousand of them."""
    match = _ALL.search(text)
    if match is None or text.count(b"__all__") > 1 or b"*" in match[1]:
        return None
    return {name.decode() for name in re.findall(rb"""["'](\w+)["']""", match[1])}


def parse(text: bytes) -> Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return Module(opaque=True)
    module = Module()
    _read(tree.body, module, given="")
    if module.names.intersection(_LAZY):
        # A lazy module lists what it offers as strings.
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        module.names.update(value for value in constants if isinstance(value, str) and value.isidentifier())
    return module


def _read(body: Iterable[ast.AST], module: Module, given: str | None) -> None:
    """`given` is None where an import may not run, or may fail without harm."""
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            _read_import(node, module, given)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            module.names.add(node.name)
        elif isinstance(node, ast.If):
            available = _AVAILABLE.fullmatch(ast.unparse(node.test))
            _read(node.body, module, available[1] if available and given == "" else None)
            _read(node.orelse, module, None)
        elif isinstance(node, ast.Try):
            reraises = all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
            _read(node.body, module, given if reraises else None)
            _read([*node.handlers, *node.orelse, *node.finalbody], module, None)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            module.names.add(node.id)
        elif not isinstance(node, ast.Dict | ast.Call):
            _read(ast.iter_child_nodes(node), module, None)


def _read_import(node: ast.Import | ast.ImportFrom, module: Module, given: str | None) -> None:
    for alias in node.names:
        if isinstance(node, ast.Import):
            source, name = alias.name, ""
        else:
            source, name = "." * node.level + (node.module or ""), alias.name
        if name != "*":
            module.names.add(alias.asname or alias.name.partition(".")[0])
        elif given is not None or source.startswith("."):
            # A guarded absolute star is left out: one typo under TYPE_CHECKING would vouch for every name.
            module.stars.append(source)
        if given is not None:
            module.imports.append(Import(source, name.strip("*"), given))
