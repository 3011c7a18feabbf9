"""One module of a library, read as text: the names that it binds, and those that it may make as it runs."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pinsmith.base.text import syntax_tree

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.ClassDef | Function

_STAR_IMPORT = re.compile(r"^[ \t]*from (\.*[\w.]*) import \*", re.MULTILINE)
_MAY_MAKE_NAMES = re.compile(r"\b(?:globals|vars|locals)\(\)|modules\[|\bexec\(|__name__ *[,)]|global_enum")
_MAKES_MODULES = re.compile(
    r"modules\[(?!__name__\]).*\] *=[^=]|modules\.(?:setdefault|update)|meta_path|import_hook|import six\b"
    r"|__path__ *(?:\+?=|\.(?:append|insert|extend))"
)
_ASKS_THE_IMAGE = re.compile(r"version|available|platform|hasattr|find_spec|has_", re.IGNORECASE)
_READING_METHODS = ("get", "keys", "items", "values", "copy")


class Imported(NamedTuple):
    """What an import statement binds: a module, or one name of it."""

    module: str
    name: str = ""


class Binding(NamedTuple):
    """One statement that gives a top-level name a meaning."""

    meaning: Definition | Imported | ast.expr | None  # an expression is what was assigned
    is_optional: bool = False  # it is under `try`, or under a test of what is installed
    is_for_types: bool = False  # it is under `if TYPE_CHECKING`


def bound_by_import(alias: ast.alias) -> tuple[str, str]:
    """Return the name that a plain `import` binds, and the module that this name stands for."""
    if alias.asname:
        return alias.asname, alias.name
    top = alias.name.partition(".")[0]
    return top, top


def last_name(node: ast.AST) -> str:
    """Return `c` for the expression `a.b.c` or `a.b.c()`, and nothing for one of another kind."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


def strings_in(tree: ast.AST) -> Iterator[str]:
    """Yield every text constant below a node."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@dataclass(eq=False)
class Module:
    """The source of one module.

    A search of transformers visits hundreds of large modules. So each question looks at the text first,
    and the module is parsed only if the text cannot answer.
    """

    name: str
    text: str
    is_package: bool
    is_stub: bool = False  # a `.pyi` file, which may leave names out

    @cached_property
    def tree(self) -> ast.Module:
        """Its syntax. Raises SyntaxError."""
        return syntax_tree(self.text)

    @cached_property
    def star_imports(self) -> list[str]:
        """The modules that it imports with `from ... import *`."""
        if "import *" not in self.text:
            return []
        return [self._absolute(name) for name in _STAR_IMPORT.findall(self.text) if not _is_placeholder(name)]

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        """The statements that bind each top-level name."""
        bindings: dict[str, list[Binding]] = defaultdict(list)
        for name, binding in self._bound(self.tree.body, Binding(None)):
            bindings[name].append(binding)
        return dict(bindings)

    def bindings_of(self, name: str) -> list[Binding]:
        """Return the statements that bind a name, without parsing a module that never mentions it."""
        if name not in self.text:
            return []
        return self.bindings.get(name, [])

    def quotes(self, name: str) -> bool:
        """Tell whether the name is in it as a string, which is how a lazy module lists its names."""
        return f'"{name}"' in self.text or f"'{name}'" in self.text

    def hides(self, name: str) -> bool:
        """Tell whether `from module import *` leaves out this name, though the module may have it."""
        if not self.bindings_of("__all__"):
            return name.startswith("_")
        return self._has_plain_all and not self.quotes(name)

    def may_hide(self, name: str) -> bool:
        """Tell whether it only imports the name for itself, and builds an `__all__` that may leave it out."""
        is_imported = all(isinstance(binding.meaning, Imported) for binding in self.bindings_of(name))
        return is_imported and bool(self.bindings_of("__all__")) and not self.quotes(name)

    @cached_property
    def _has_plain_all(self) -> bool:
        lists = self.bindings_of("__all__")
        is_changed = "__all__." in self.text
        return len(lists) == 1 and not is_changed and self._is_written_out(lists[0].meaning)

    def may_change(self, class_name: str, attribute: str) -> bool:
        """Tell whether a later statement sets a class's attribute, or hands the class to code that may."""
        return not self._changed.isdisjoint([class_name, f"{class_name}.{attribute}"])

    @cached_property
    def _changed(self) -> set[str]:
        changed: set[str] = set()
        pending: list[ast.AST] = list(self.tree.body)
        for node in pending:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                changed.update(each.id for each in node.value.args if isinstance(each, ast.Name))
            elif isinstance(node, ast.Assign):
                changed.update(ast.unparse(each) for each in node.targets if isinstance(each, ast.Attribute))
            elif not isinstance(node, Definition | ast.expr):
                pending += ast.iter_child_nodes(node)
        return changed

    @cached_property
    def may_make_modules(self) -> bool:
        """Whether it may supply a module that has no file, as `six` does with `six.moves`."""
        return bool(_MAKES_MODULES.search(self.text))

    def may_make(self, name: str, lazy_makers: Iterable[str]) -> bool:
        """Tell whether the module may come to have a name that none of its statements binds.

        `lazy_makers` are functions that offer only the names which the module lists.
        """
        if self.is_stub or name in self._globals:
            return True
        if self.is_lazy(lazy_makers):
            return self.quotes(name)
        if self.quotes(name) and self._lists(name):
            return True  # compiled code adds it
        for binding in self.bindings_of("__getattr__"):
            if not isinstance(binding.meaning, Function) or self._may_return(binding.meaning, name):
                return True
        return self._made_names is None or name in self._made_names

    def is_lazy(self, lazy_makers: Iterable[str]) -> bool:
        """Tell whether one of these functions gives the module its names."""
        return any(f"= {maker}(" in self.text for maker in lazy_makers)

    @cached_property
    def lazy_imports(self) -> list[str]:
        """The modules that its `__getattr__` imports before it looks at the name."""
        modules = []
        for binding in self.bindings_of("__getattr__"):
            body = binding.meaning.body if isinstance(binding.meaning, Function) else []
            for statement in body:
                if isinstance(statement, ast.ImportFrom) and not statement.level:
                    modules.append(statement.module or "")
                elif isinstance(statement, ast.Import):
                    modules += [alias.name for alias in statement.names]
                elif not isinstance(statement, ast.Expr):
                    break
        return modules

    def keys_of(self, variable: str) -> set[str]:
        """Return the keys of every statement that makes or extends the registry in a variable."""
        keys: list[ast.expr | None] = []
        for statement in self.tree.body:
            is_simple = isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr)
            if not is_simple or not re.match(rf"{variable}\b", self._lines[statement.lineno - 1]):
                continue
            for node in ast.walk(statement):
                if isinstance(node, ast.Tuple):
                    keys += node.elts[:1]
                elif isinstance(node, ast.Dict):
                    keys += node.keys
        return {key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)}

    @cached_property
    def _globals(self) -> set[str]:
        """The names that its functions declare `global`."""
        return set(re.findall(r"\w+", " ".join(re.findall(r"global ([\w, ]+)", self.text))))

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def _lists(self, name: str) -> bool:
        lists = [binding.meaning for binding in self.bindings_of("__all__")]
        return any(name in strings_in(each) for each in lists if isinstance(each, ast.AST))

    def _may_return(self, getter: Function, name: str) -> bool:
        """Whether a `__getattr__` can reach a `return` for this name."""
        if not getter.args.args or not isinstance(getter.body[-1], ast.Raise):
            return True
        parameter = getter.args.args[0].arg
        pending: list[ast.AST] = list(getter.body)
        for node in pending:
            if isinstance(node, ast.Return):
                return True
            if isinstance(node, ast.If) and self._rules_out(node.test, parameter, name):
                pending += node.orelse
            else:
                pending += ast.iter_child_nodes(node)
        return False

    def _rules_out(self, test: ast.expr, parameter: str, name: str) -> bool:
        """Whether a test such as `attr == "x"` or `attr in OLD_NAMES` is false for this name."""
        if isinstance(test, ast.BoolOp):
            results = [self._rules_out(value, parameter, name) for value in test.values]
            return any(results) if isinstance(test.op, ast.And) else all(results)
        if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq | ast.In):
            return False
        if not isinstance(test.left, ast.Name) or test.left.id != parameter:
            return False
        choices = test.comparators[0]
        return self._is_written_out(choices) and name not in self._strings_of(choices)

    def _is_written_out(self, node: ast.AST | Imported | None) -> bool:
        """Whether all that it holds is in this file: it is a literal, a class, or a name for one."""
        if isinstance(node, ast.Name):
            bindings = self.bindings_of(node.id)
            is_changed = re.search(rf"\b{node.id}(?:\.(?:update|add|append|extend)|\[.*\] *=[^=])", self.text)
            if len(bindings) != 1 or is_changed or isinstance(bindings[0].meaning, ast.Name):
                return False
            return self._is_written_out(bindings[0].meaning)
        if isinstance(node, ast.Dict):
            return all(isinstance(key, ast.Constant) for key in node.keys)
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return all(map(self._is_written_out, node.elts))
        return isinstance(node, ast.Constant | ast.ClassDef)

    @cached_property
    def _made_names(self) -> set[str] | None:
        """The names that it may add through `globals()` and the like. None if they may be any."""
        names: set[str] = set()
        if not _MAY_MAKE_NAMES.search(self.text):
            return names
        pending = list(self.tree.body)
        for statement in pending:
            if not _reaches_own_names(statement):
                continue
            if isinstance(statement, ast.If):
                pending += [*statement.body, *statement.orelse]
            elif isinstance(statement, ast.For) and self._copies_listed_names(statement):
                names.update(self._strings_of(statement.iter))
            elif isinstance(statement, ast.Assign) and self._exports_enums(statement):
                names.update(re.findall(r"^\s+(\w+) = ", self.text, re.MULTILINE))
            else:
                return None
        return names

    def _copies_listed_names(self, loop: ast.For) -> bool:
        """Whether it is like `for name in ["a", "b"]: globals()[name] = ...`."""
        keys = re.findall(r"globals\(\)(?:\[(\w+)\])?", ast.unparse(loop))
        return self._is_written_out(loop.iter) and set(keys) == {ast.unparse(loop.target)}

    def _exports_enums(self, statement: ast.Assign) -> bool:
        """Whether it is `module = sys.modules[__name__]`, only for `setattr(module, item.name, ...)`."""
        alias = re.escape(ast.unparse(statement.targets[0]))
        keys = re.findall(rf"setattr\({alias}, ([^,]+)", self.text)
        is_alias = ast.unparse(statement.value) == "sys.modules[__name__]"
        return is_alias and bool(keys) and all(key.endswith(".name") for key in keys)

    def _strings_of(self, node: ast.expr) -> set[str]:
        """The texts in a literal, or in the one that a name stands for."""
        meaning = self.bindings_of(node.id)[0].meaning if isinstance(node, ast.Name) else node
        return set(strings_in(meaning)) if isinstance(meaning, ast.AST) else set()

    def source_of(self, node: ast.ImportFrom) -> str:
        """Return the full name of the module that one of its statements imports from."""
        return self._absolute("." * node.level + (node.module or ""))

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

    def _bound(self, nodes: Iterable[ast.AST], where: Binding) -> Iterator[tuple[str, Binding]]:
        for node in nodes:
            if isinstance(node, Definition):
                if "overload" not in map(last_name, node.decorator_list) or self.is_stub:
                    yield node.name, where._replace(meaning=node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for name, imported in self._imported_by(node):
                    yield name, where._replace(meaning=imported)
            elif isinstance(node, ast.Assign) and all(isinstance(each, ast.Name) for each in node.targets):
                for target in node.targets:
                    yield last_name(target), where._replace(meaning=node.value)
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                yield node.target.id, where._replace(meaning=node.value)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                yield node.id, where._replace(is_optional=isinstance(node.ctx, ast.Del))
            elif isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
                yield from self._bound(node.body, where._replace(is_for_types=True))
                yield from self._bound(node.orelse, where)
            elif isinstance(node, ast.Try) or (
                isinstance(node, ast.If) and _ASKS_THE_IMAGE.search(ast.unparse(node.test))
            ):
                yield from self._bound(ast.iter_child_nodes(node), where._replace(is_optional=True))
            elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.NamedExpr):
                yield from self._bound(ast.iter_child_nodes(node), where)

    def _imported_by(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Imported]]:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name, module = bound_by_import(alias)
                yield name, Imported(module)
            elif not _is_placeholder(node.module or ""):
                yield alias.asname or alias.name, Imported(self.source_of(node), alias.name)


def _is_placeholder(module: str) -> bool:
    """Whether a module holds the dummy classes that a library offers in place of its own without torch."""
    return "dummy_" in module or "dummies_" in module


def _reaches_own_names(statement: ast.stmt) -> bool:
    """Whether a top-level statement can write to the module's own names, or hands them to other code."""
    is_in_function = isinstance(statement, Definition)
    only_read = set()
    for node in ast.walk(statement):  # a parent comes before its children
        if (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)) or (
            isinstance(node, ast.Attribute) and node.attr in _READING_METHODS
        ):
            only_read.add(node.value)
        elif isinstance(node, ast.Compare):
            only_read.update(node.comparators)
        elif isinstance(node, ast.Call) and last_name(node) in ("__import__", "eval", "get_type_hints"):
            only_read.update(node.args)

        if node not in only_read and _gives_own_names(node, is_in_function):
            return True
    return False


def _gives_own_names(node: ast.AST, is_in_function: bool) -> bool:
    if isinstance(node, ast.Subscript):
        return last_name(node.value) == "modules" and last_name(node.slice) == "__name__"
    if isinstance(node, ast.Call) and last_name(node) == "globals":
        return True
    if is_in_function:
        return last_name(node) == "global_enum"
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return "__name__" in map(last_name, node.value.args)
    return isinstance(node, ast.Call) and last_name(node) in ("vars", "locals", "exec")
