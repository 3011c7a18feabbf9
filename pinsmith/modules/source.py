"""The modules of the image, read as text: which exist, and what names each defines."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pinsmith.base import syntax
from pinsmith.base.text import read
from pinsmith.image.snapshot import Snapshot

Definition = ast.ClassDef | ast.FunctionDef
_MODULE_FILE = re.compile(r"(\w+)(?:\.py|\.pyc|(?:\.[\w-]+)?\.(?:so|pyd))?")
_STAR = re.compile(r"^[ \t]*from (\.*[\w.]*) import \*", re.MULTILINE)
_DYNAMIC = re.compile(r"^def __getattr__\(|globals\(\)(?:\.update|\[[^\]]*\] *=[^=])", re.MULTILINE)
_METHOD = re.compile(r"\n    def (?!__)\w+\(.*(?:\n(?:     .*|    \).*|(?=\n)))*")
_FINDER_KEY = re.compile(r"'(\w+)[\w.]*': '([^']+)'")


@dataclass
class Module:
    name: str
    path: str  # its source file, or the folder of a package that has none
    text: str

    @property
    def is_package(self) -> bool:
        return not self.path.endswith(".py") or os.path.basename(self.path) == "__init__.py"

    @cached_property
    def is_dynamic(self) -> bool:
        """It makes names at run time."""
        return ("__getattr__" in self.text or "globals()" in self.text) and bool(_DYNAMIC.search(self.text))

    @cached_property
    def stars(self) -> list[str]:
        return [self.absolute(name) for name in _STAR.findall(self.text)] if "import *" in self.text else []

    def defines(self, name: str) -> bool:
        """Told without parsing, which is slow for files of thousands of lines."""
        forms = (f"class {name}(", f"class {name}:", f"def {name}(", f"{name} = ")
        return name in self.text and any(
            f"\n{form}" in self.text or self.text.startswith(form) for form in forms
        )

    def binds(self, name: str) -> bool:
        return self.defines(name) or (name in self.text and name in self.bindings)

    def exports(self, name: str) -> bool:
        """To `import *`."""
        start = self.text.find("\n__all__") if name in self.text else -1
        return self.binds(name) if start < 0 else self.defines(name) or f'"{name}"' in self.text[start:]

    def absolute(self, name: str) -> str:
        level = len(name) - len(name.lstrip("."))
        if not level:
            return name
        parents = self.name.split(".")
        return ".".join(filter(None, [*parents[: len(parents) - level + self.is_package], name[level:]]))

    @cached_property
    def bindings(self) -> dict[str, Definition | str | None]:
        """Name -> its definition, the dotted name that it was imported from, or else None."""
        found: dict[str, Definition | str | None] = {}
        for name, meaning in self._bound(_outline(self.text).body):
            if found.setdefault(name, meaning) != meaning:
                found[name] = None
        return found

    def _bound(self, nodes: Sequence[ast.AST]) -> Iterator[tuple[str, Definition | str | None]]:
        for node in nodes:
            if isinstance(node, Definition):
                yield node.name, node
            elif isinstance(node, ast.AsyncFunctionDef):
                yield node.name, None
            elif isinstance(node, ast.ImportFrom):
                module = self.absolute("." * node.level + (node.module or ""))
                # Stand-ins for when torch is missing would hide the real class.
                if "dummy_" not in module:
                    yield from ((each.asname or each.name, f"{module}.{each.name}") for each in node.names)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    yield alias.asname or top, alias.name if alias.asname else top
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id, None
            elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple):
                yield from self._bound(list(ast.iter_child_nodes(node)))


def _outline(text: str) -> ast.Module:
    """Without its ordinary methods, which are most of a trainer's file and say nothing of its keywords."""

    def stub(method: re.Match[str]) -> str:
        is_whole = method[0].count('"""') % 2 == 0  # else it ended early, inside a string
        return "\n    def _(): pass" if is_whole else method[0]

    try:
        return syntax.parse(_METHOD.sub(stub, text))
    except SyntaxError:
        return syntax.parse(text)


class Source:
    """Of a live image."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._listings: dict[str, dict[str, str]] = {}
        self._modules: dict[str, Module | None] = {}
        self._folders = list(snapshot.python.path)
        self._editable: dict[str, str] = {}  # setuptools maps these in a finder, not through sys.path
        for folder in self._folders:
            for name, path in self._listing(folder).items():
                if name.startswith("__editable__"):
                    self._editable.update(_FINDER_KEY.findall(read(path) or ""))

    def provides(self, module: str) -> bool:
        """A namespace such as `google` provides only what lies in it."""
        parts = module.split(".")
        if parts[0] in self._editable:
            return True
        paths = self._paths(parts[0])
        is_namespace = all(os.path.isdir(path) and "__init__" not in self._listing(path) for path in paths)
        return bool(paths) and (not is_namespace or len(parts) == 1 or bool(self._paths(".".join(parts[:2]))))

    def exists(self, module: str) -> bool:
        return bool(self._paths(module))

    def module(self, name: str) -> Module | None:
        """None if it is not there, or is compiled."""
        if name not in self._modules:
            path = next(iter(self._paths(name)), "")
            file = os.path.join(path, "__init__.py") if os.path.isdir(path) else path
            text = read(file) if file.endswith(".py") else None
            if text is None and os.path.isdir(path) and "__init__" not in self._listing(path):
                file, text = path, ""
            self._modules[name] = None if text is None else Module(name, file, text)
        return self._modules[name]

    def children(self, package: str) -> list[str]:
        names = {name for path in self._paths(package)[:1] for name in self._listing(path)}
        return [f"{package}.{name}" for name in sorted(names) if not name.startswith("__")]

    def _paths(self, module: str) -> list[str]:
        parent, _, name = module.rpartition(".")
        folders = self._paths(parent) if parent else self._folders
        found = [self._listing(folder)[name] for folder in folders if name in self._listing(folder)]
        if not parent and name in self._editable:
            found.append(self._editable[name])
        # As in Python, a real package wins over any bare folder of that name.
        real = [path for path in found if not os.path.isdir(path) or "__init__" in self._listing(path)]
        return real[:1] or found

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            try:
                entries = sorted(os.listdir(folder), reverse=True)
            except OSError:
                entries = []
            matches = filter(None, map(_MODULE_FILE.fullmatch, entries))
            listing = self._listings[folder] = {}
            for match in matches:
                path = os.path.join(folder, match[0])
                if (
                    match[1] not in listing
                    or match[0].endswith(".py")
                    or os.path.isfile(f"{path}/__init__.py")
                ):
                    listing[match[1]] = path
        return self._listings[folder]
