"""One installed module, read as text: the names that it defines and imports."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pinsmith.base import syntax

Definition = ast.ClassDef | ast.FunctionDef
# What a name stands for: its definition, the dotted name that it was imported from, or None if not known.
Binding = Definition | str | None

_STAR_IMPORT = re.compile(r"^[ \t]*from (\.*[\w.]*) import \*", re.MULTILINE)
_DYNAMIC = re.compile(r"^def __getattr__\(|globals\(\)(?:\.update|\[[^\]]*\] *=[^=])", re.MULTILINE)


def bound_by_import(alias: ast.alias) -> tuple[str, str]:
    """Return the name that a plain `import` binds, and the module that this name stands for."""
    if alias.asname:
        return alias.asname, alias.name
    top = alias.name.partition(".")[0]
    return top, top


def is_placeholder(module: str) -> bool:
    """Tell whether a module holds the dummy classes that a library offers when torch is missing."""
    return "dummy_" in module


@dataclass
class Module:
    """The source of one module.

    A search of transformers visits hundreds of large modules. So each question looks at the text first,
    and the module is parsed only if the text cannot answer.
    """

    name: str
    path: str  # its source file, or the folder of a package that has none
    text: str

    @property
    def is_package(self) -> bool:
        """Whether it can hold other modules."""
        return not self.path.endswith(".py") or os.path.basename(self.path) == "__init__.py"

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether it makes names at run time."""
        return bool(_DYNAMIC.search(self.text))

    @cached_property
    def star_imports(self) -> list[str]:
        """The modules that it imports with `from ... import *`."""
        if "import *" not in self.text:
            return []
        return [self._absolute(name) for name in _STAR_IMPORT.findall(self.text)]

    @cached_property
    def bindings(self) -> dict[str, Binding]:
        """What each top-level name stands for. A name with two meanings gets None."""
        bindings: dict[str, Binding] = {}
        for name, binding in self._bound(syntax.parse(self.text).body):
            if bindings.setdefault(name, binding) != binding:
                bindings[name] = None
        return bindings

    def binds(self, name: str) -> bool:
        """Tell whether the module defines or imports this name."""
        if name not in self.text:
            return False
        return self._defines(name) or name in self.bindings

    def exports(self, name: str) -> bool:
        """Tell whether `from module import *` gives this name."""
        if name not in self.text:
            return False
        start_of_all = self.text.find("\n__all__")
        if start_of_all < 0:
            return self.binds(name)
        return self._defines(name) or f'"{name}"' in self.text[start_of_all:]

    def _defines(self, name: str) -> bool:
        forms = (f"class {name}(", f"class {name}:", f"def {name}(", f"{name} = ")
        return self.text.startswith(forms) or any(f"\n{form}" in self.text for form in forms)

    def _absolute(self, imported: str) -> str:
        """Turn `..utils` into a full module name."""
        name = imported.lstrip(".")
        level = len(imported) - len(name)
        if level == 0:
            return name
        if self.is_package:
            level -= 1  # in `__init__.py`, one dot is the package itself
        parts = self.name.split(".")
        parts = parts[: len(parts) - level]
        if name:
            parts.append(name)
        return ".".join(parts)

    def _bound(self, nodes: Iterable[ast.AST]) -> Iterator[tuple[str, Binding]]:
        for node in nodes:
            if isinstance(node, Definition):
                yield node.name, node
            elif isinstance(node, ast.AsyncFunctionDef):
                yield node.name, None
            elif isinstance(node, ast.ImportFrom):
                yield from self._bound_by_import_from(node)
            elif isinstance(node, ast.Import):
                yield from map(bound_by_import, node.names)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id, None
            elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple):
                yield from self._bound(ast.iter_child_nodes(node))

    def _bound_by_import_from(self, node: ast.ImportFrom) -> Iterator[tuple[str, str]]:
        module = self._absolute("." * node.level + (node.module or ""))
        if is_placeholder(module):
            return  # it would hide the real class
        for alias in node.names:
            yield alias.asname or alias.name, f"{module}.{alias.name}"
