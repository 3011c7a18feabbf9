"""What the names in one script stand for, and what it sets up before its imports."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable

from pinsmith.base.credentials import is_secret
from pinsmith.base.text import normalise
from pinsmith.knowledge.job import Variable
from pinsmith.project.script import UNKNOWN, Dotted, Value
from pinsmith.source.module import bound_by_import

_PATH_FUNCTIONS = ("pathlib.Path", "os.path.join", "os.fspath")
_MAX_DEPTH = 8
_MAX_PARTS = 8
# Only a switch is kept, such as "0" or "torch". A path could make an import write there, or run code.
_SWITCH = re.compile(r"[\w,.-]{0,40}", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_PATCH = re.compile(
    r"""(?:sys\.modules(?:\[|\.setdefault\()|setattr\([\w.]{1,200},)\s{0,40}["']([\w.]{1,200})["']"""
)
_PIP_ARGUMENTS = re.compile(r"""pip3?["',\s]{1,40}(?:un)?install([^\n]{1,500})""")

# An import's dotted name, what was assigned, a class, or None if that is not known.
_Meaning = str | ast.expr | ast.ClassDef | None


class Names:
    """The names of a whole file. Scopes are ignored: a name with two meanings anywhere in it has none."""

    def __init__(self, trees: Iterable[ast.Module] = ()) -> None:
        self._meanings: dict[str, _Meaning] = {}
        self._assigned_attributes: list[ast.Attribute] = []
        self._targets: set[ast.AST] = set()  # the names whose assignment was read
        for tree in trees:
            for node in ast.walk(tree):
                self._read(node)
        self.assigned = {self.dotted(node) or node.attr for node in self._assigned_attributes}

    def dotted(self, node: ast.expr) -> str | None:
        """Return `torch.nn.Linear` for `nn.Linear`. Return None if it does not lead back to an import."""
        attributes = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        meaning = self._meaning_of(node)
        if not isinstance(meaning, str):
            return None
        return ".".join([meaning, *reversed(attributes)])

    def callee(self, node: ast.expr) -> str | None:
        """As `dotted`, and for a method of an object whose class is plain to see: `trl.SFTTrainer().train`.

        A class of the project's that only inherits its `__init__` is called as its base is.
        """
        meaning = self._meaning_of(node)
        if isinstance(meaning, ast.ClassDef):
            defined = {getattr(statement, "name", "") for statement in meaning.body}
            is_plain = not meaning.decorator_list and defined.isdisjoint(["__init__", "__new__"])
            return self.base_of(meaning) if is_plain else None
        if not isinstance(node, ast.Attribute) or self.dotted(node):
            return self.dotted(node)
        made = self._meaning_of(node.value) or node.value
        maker = self.dotted(made.func) if isinstance(made, ast.Call) else None
        if maker and maker.rpartition(".")[2][0].isupper() and node.attr not in self.assigned:
            return f"{maker}().{node.attr}"
        return None

    def base_of(self, node: ast.ClassDef) -> str | None:
        """Return the imported class that is the only base of this one."""
        if len(node.bases) != 1 or node.keywords:
            return None
        return self.dotted(node.bases[0])

    def value(self, node: ast.expr, depth: int = 0) -> Value:
        """Work out a constant, or a path that is built from constants. Unknown parts of a path become `*`."""
        if depth > _MAX_DEPTH:
            return UNKNOWN
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str | int | float | None) else UNKNOWN
        if isinstance(node, ast.List | ast.Tuple):
            return self._texts(node.elts, depth)
        if isinstance(node, ast.Dict):
            return self._texts([key for key in node.keys if key], depth)
        dotted = self.dotted(node)
        if dotted:
            return Dotted(dotted)
        assigned = self._assigned_to(node)
        if assigned:
            return self.value(assigned, depth + 1)
        return self._built_text(node, depth)

    def _texts(self, nodes: list[ast.expr], depth: int) -> Value:
        values = [self.value(node, depth + 4) for node in nodes[:_MAX_PARTS]]
        texts = frozenset(value for value in values if isinstance(value, str))
        return texts if texts or not nodes else UNKNOWN

    def _meaning_of(self, node: ast.expr) -> _Meaning:
        if isinstance(node, ast.Name):
            return self._meanings.get(node.id)
        return None

    def _assigned_to(self, node: ast.expr) -> ast.expr | None:
        """The expression behind a variable, or behind `config.x` after `config = Config(x=...)`."""
        meaning = self._meaning_of(node)
        if isinstance(meaning, ast.expr):
            return meaning
        if isinstance(node, ast.Attribute) and node.attr not in self.assigned:
            owner = self._meaning_of(node.value)
            if isinstance(owner, ast.Call):
                for keyword in owner.keywords:
                    if keyword.arg == node.attr:
                        return keyword.value
        return None

    def _built_text(self, node: ast.expr, depth: int) -> Value:
        """The value of an f-string, of `a + b`, of `a / b`, or of a call that joins paths."""
        if isinstance(node, ast.FormattedValue):
            return self.value(node.value, depth + 1)
        if isinstance(node, ast.JoinedStr):
            return self._join(node.values, depth, as_path=False)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
            return self._join([node.left, node.right], depth, as_path=isinstance(node.op, ast.Div))
        if isinstance(node, ast.Call):
            is_str = isinstance(node.func, ast.Name) and node.func.id == "str"
            if is_str or self.dotted(node.func) in _PATH_FUNCTIONS:
                return self._join(node.args, depth, as_path=True)
        return UNKNOWN

    def _join(self, nodes: list[ast.expr], depth: int, as_path: bool) -> Value:
        # A join counts as two levels, since each one multiplies the work.
        values = [self.value(node, depth + 2) for node in nodes[:_MAX_PARTS]]
        if not values or not isinstance(values[0], str):
            return UNKNOWN
        if values[0] == "/" and len(values) > 1:
            return UNKNOWN  # the root alone does not tell which disk it is on
        parts = [value if isinstance(value, str) else "*" for value in values]
        if as_path:
            return posixpath.join(*parts)
        return "".join(parts)

    def _read(self, node: ast.AST) -> None:
        """Record what one node binds. A statement comes before its parts."""
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load | ast.Del) and node not in self._targets:
                self._bind(node.id, None)
        elif isinstance(node, ast.Attribute):
            if isinstance(node.ctx, ast.Store):
                self._assigned_attributes.append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    self._targets.add(target)
                    self._bind(target.id, node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._read_import(node)
        elif isinstance(node, ast.ClassDef):
            self._bind(node.name, node)
        elif isinstance(node, ast.arg):
            self._bind(node.arg, None)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ExceptHandler | ast.MatchAs):
            self._bind(node.name or "", None)

    def _read_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self._bind(*bound_by_import(alias))
            elif node.level:
                self._bind(alias.asname or alias.name, None)
            else:
                self._bind(alias.asname or alias.name, f"{node.module}.{alias.name}")

    def _bind(self, name: str, meaning: _Meaning) -> None:
        if self._meanings.setdefault(name, meaning) != meaning:
            self._meanings[name] = None


def variable_set_by(node: ast.stmt, names: Names) -> Variable | None:
    """Return the switch that `os.environ[NAME] = VALUE` or `os.environ.setdefault(NAME, VALUE)` sets."""
    if isinstance(node, ast.Assign):
        target = node.targets[0]
        if isinstance(target, ast.Subscript) and names.dotted(target.value) == "os.environ":
            return _switch(target.slice, node.value, names, is_default=False)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        call = node.value
        if len(call.args) == 2 and names.dotted(call.func) == "os.environ.setdefault":
            return _switch(call.args[0], call.args[1], names, is_default=True)
    return None


def patched_in(code: str, names: Names) -> set[str]:
    """Return the modules that the code puts into `sys.modules`, and the names that it sets in a module."""
    return {*_PATCH.findall(code), *(name for name in names.assigned if "." in name)}


def installed_in(code: str) -> set[str]:
    """Return the words after each `pip install`. Some of them are the names of packages."""
    arguments = " ".join(_PIP_ARGUMENTS.findall(code))
    return set(map(normalise, re.findall(r"[A-Za-z][\w-]*", arguments)))


def _switch(name_node: ast.expr, value_node: ast.expr, names: Names, is_default: bool) -> Variable | None:
    name, value = names.value(name_node), names.value(value_node)
    if not isinstance(name, str) or not isinstance(value, str) or is_secret(name, value):
        return None
    if not _VARIABLE_NAME.fullmatch(name) or not _SWITCH.fullmatch(value):
        return None
    return Variable(name, value, is_default)
