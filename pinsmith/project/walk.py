"""Walk a script's statements in the order that they run, and record its imports, uses and calls."""

from __future__ import annotations

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pinsmith.base.credentials import is_secret
from pinsmith.base.place import Place
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.libraries import Libraries
from pinsmith.project.names import Names, variable_set_by
from pinsmith.project.script import CERTAIN, UNKNOWN, Call, Import, Reach, Script, Site, Value
from pinsmith.source.module import last_name

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Placed = ast.stmt | ast.expr | ast.keyword | ast.alias
_TRY_STATEMENTS = (ast.Try, getattr(ast, "TryStar", ast.Try))  # `except*` came with Python 3.11
_RUNS_LATER = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
# A condition with one of these words asks what is installed, or what the machine can do.
_GUARD_WORDS = re.compile(
    r"version|available|installed|support|capability|hasattr|getattr|signature|find_spec|type_checking"
    r"|^_?has_|^_?have_|^dir$|fields|^platform$|^modules$",
    re.IGNORECASE,
)
_VERSION_ERRORS = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"}
_ANY_ERROR = {"Exception", "BaseException"}
_EXITS = ("exit", "_exit")
_INERT_DECORATORS = {
    "staticmethod",
    "classmethod",
    "property",
    "dataclass",
    "no_grad",
    "inference_mode",
    "cache",
    "lru_cache",
    "contextmanager",
}


class Cell(NamedTuple):
    """A parsed script, or one cell of a notebook."""

    tree: ast.Module
    place_of: Callable[[int], Place]  # takes a line number of the tree


class _Waiting(NamedTuple):
    """Where a function that was not entered yet is defined."""

    cell: int
    reach: Reach
    owner: ast.ClassDef | None  # the class of a method


class Walk:
    """Fills in a Script. Each function's body is visited once:

    1. The top level is walked in order. A `def` only puts its function on the waiting list.
    2. A call that is certain to run enters a waiting function at once.
    3. The functions that still wait at the end are entered as deferred.
    """

    def __init__(self, script: Script, names: Names, cells: list[Cell], table: Libraries) -> None:
        self._script = script
        self._names = names
        self._cells = cells
        self._table = table
        self._cell = 0  # the index of the cell that the walk is in
        self._function = 0  # the number of the function that it is in; 0 at the top level
        self._entered = 0
        self._functions: dict[str, _Function] = {}
        self._waiting: dict[_Function, _Waiting] = {}
        self._maybe_called: dict[_Function, Reach] = {}  # the surest call to each waiting function
        self._class: ast.ClassDef | None = None  # whose body or method the walk is in
        self._scope = ""  # see `Site.scope`
        self._may_be_skipped = False  # the job may never enter this loop, or finish this `try`
        self._may_have_left = False  # it may have ended well before this statement
        self._sites: dict[tuple[Use, Reach, str], Site] = {}
        self._mentions: dict[str, set[str]] = defaultdict(set)
        self._optional: list[str] = []  # the names that are imported under a guard
        self._relative: set[str] = set()  # those that a relative import binds

    def run(self) -> None:
        """Walk all the cells."""
        for index, cell in enumerate(self._cells):
            self._cell = index
            self._block(cell.tree.body, CERTAIN)
        while self._waiting:
            # A callee comes straight after its caller, so that it inherits the caller's conditions.
            function = next(iter(self._maybe_called or self._waiting))
            reach = max(self._waiting[function].reach, self._maybe_called.get(function, CERTAIN))
            owner = self._waiting[function].owner
            self._scope = f"{owner.name}.{function.name}" if owner else function.name
            self._mentions[self._scope] |= set()
            self._enter(function, reach._replace(deferred=True))
        self._script.sites = list(self._sites.values())
        self._script.mentions = {scope: " ".join(sorted(names)) for scope, names in self._mentions.items()}

    def _enter(self, function: _Function, reach: Reach) -> None:
        caller = self._cell, self._function, self._class
        self._entered += 1
        self._function = self._entered
        self._cell, _, self._class = self._waiting.pop(function)
        self._maybe_called.pop(function, None)
        self._block(function.body, reach)
        self._cell, self._function, self._class = caller

    @contextmanager
    def _skippable(self) -> Iterator[None]:
        before, self._may_be_skipped = self._may_be_skipped, True
        yield
        self._may_be_skipped = before

    def _place(self, node: _Placed) -> Place:
        return self._cells[self._cell].place_of(node.lineno)

    def _block(self, body: Sequence[ast.stmt], reach: Reach) -> None:
        for node in body:
            if isinstance(node, ast.If):
                reach = self._if(node, reach)
            else:
                self._statement(node, reach)
            if leaves(node):
                is_conditional = reach.branch or reach.guarded or self._may_be_skipped
                self._may_have_left |= is_conditional and not isinstance(node, ast.Raise)
                reach = reach._replace(guarded=True)  # nothing after it runs

    def _statement(self, node: ast.stmt, reach: Reach) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node, reach)
        elif isinstance(node, _Function):
            self._define(node, reach)
        elif isinstance(node, _TRY_STATEMENTS):
            self._try(node, reach)
        elif isinstance(node, ast.Match):
            self._evaluate([node.subject], reach)
            for case in node.cases:
                self._block(case.body, reach._replace(branch=True))
        elif isinstance(node, ast.With | ast.AsyncWith):
            self._with(node, reach)
        elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
            self._loop(node, reach)
        elif isinstance(node, ast.ClassDef):
            self._define_class(node, reach)
        else:
            self._simple_statement(node, reach)

    def _evaluate(self, nodes: Sequence[ast.expr], reach: Reach) -> None:
        for node in nodes:
            self._follow_call(node, reach)
            self._expression(node, reach)

    def _define(self, node: _Function, reach: Reach) -> None:
        """A `def` runs its decorators and its defaults at once, but not its body."""
        defaults = [default for default in (*node.args.defaults, *node.args.kw_defaults) if default]
        self._evaluate([*node.decorator_list, *defaults], reach)
        is_method = self._class is not None and node in self._class.body
        self._waiting[node] = _Waiting(self._cell, reach, self._class if is_method else None)
        if not is_method:
            self._functions[node.name] = node
        if any(map(may_register, node.decorator_list)):
            self._mention(node.name, reach)

    def _define_class(self, node: ast.ClassDef, reach: Reach) -> None:
        self._evaluate([*node.decorator_list, *node.bases], reach)
        if any(map(may_register, node.decorator_list)):
            self._mention(node.name, reach)
        outer, self._class = self._class, node
        self._block(node.body, reach)
        self._class = outer
        self._mentions[node.name] |= set()

        base = self._names.base_of(node)
        methods = [statement for statement in node.body if isinstance(statement, _Function)]
        replaced = tuple(method.name for method in methods)
        for method in methods:
            if base and not method.name.startswith("__"):
                use = _override(f"{base}.{method.name}", method, replaced)
                self._record(use, method, reach, scope=node.name)

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, reach: Reach) -> None:
        if isinstance(node, ast.While):
            under_test = under_condition(node.test, reach)
            if under_test.guarded:
                reach = under_test
            self._evaluate([node.test], reach)
        else:
            self._evaluate([node.iter], reach)
        with self._skippable():
            self._block([*node.body, *node.orelse], reach)

    def _simple_statement(self, node: ast.stmt, reach: Reach) -> None:
        variable = variable_set_by(node, self._names)
        if variable and not reach.deferred:
            self._script.variables.setdefault(len(self._script.imports), []).append(variable)
        if isinstance(node, ast.Raise):
            self._follow_call(node.exc, reach)
        else:
            self._follow_call(getattr(node, "value", None), reach)
        if isinstance(node, ast.Assign):
            self._expression(node.value, reach)
        else:
            self._expression(node, reach)

    def _import(self, node: ast.Import | ast.ImportFrom, reach: Reach) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                self._record_import(alias.name, (), node, reach)
                self._record_imported(Use(UseKind.MODULE, alias.name), alias, reach)
            return
        module = "." * node.level + (node.module or "")
        self._record_import(module, tuple(alias.name for alias in node.names), node, reach)
        for alias in node.names:
            if alias.asname:
                self._mention(alias.name, reach)
            if node.level:
                self._relative.add(alias.asname or alias.name)
            if not node.level:
                self._record(Use(UseKind.MODULE, module), node, reach)
            if not node.level and alias.name != "*":
                self._record_imported(Use(UseKind.NAME, f"{module}.{alias.name}"), alias, reach)

    def _if(self, node: ast.If, reach: Reach) -> Reach:
        """Walk an `if`, and return the reach of the statements after it."""
        if is_main_test(node.test):
            self._script.is_program = True
            self._block(node.body, reach._replace(guarded=True) if self._script.is_imported else reach)
            self._block(node.orelse, reach._replace(branch=True))
            return reach
        if isinstance(node.test, ast.Constant):
            self._block(node.body if node.test.value else node.orelse, reach)
            return reach
        inner = under_condition(node.test, reach)
        self._expression(node.test, inner if inner.guarded else reach)
        self._block(node.body, inner)
        self._block(node.orelse, inner)
        if inner.guarded and isinstance(node.body[-1], ast.Return | ast.Continue):
            return inner  # `if not available: return` guards the rest of the block
        return reach

    def _try(self, node: ast.Try, reach: Reach) -> None:
        guarded = reach._replace(guarded=True)
        with self._skippable():
            self._block([*node.body, *node.orelse], guarded if catches_errors(node) else reach)
        for handler in node.handlers:
            self._block(handler.body, guarded)
        self._block(node.finalbody, reach)

    def _with(self, node: ast.With | ast.AsyncWith, reach: Reach) -> None:
        for item in node.items:
            self._expression(item, reach)
        if suppresses_errors(node):
            reach = reach._replace(guarded=True)
        self._block(node.body, reach)

    def _follow_call(self, node: ast.AST | None, reach: Reach) -> None:
        """Enter the function in `main()`, or in `sys.exit(main())`."""
        if isinstance(node, ast.Await):
            node = node.value
        if not isinstance(node, ast.Call):
            return
        for argument in node.args:
            self._follow_call(argument, reach)
        if not isinstance(node.func, ast.Name):
            return
        function = self._functions.get(node.func.id)
        if function is None or function not in self._waiting:
            return
        if reach == CERTAIN:
            self._enter(function, self._waiting[function].reach)
        else:
            self._maybe_called[function] = min(reach, self._maybe_called.get(function, reach))

    def _expression(self, root: ast.AST, outer: Reach) -> None:
        # This uses a stack: a long sum or a chain of methods is deeper than Python's recursion limit.
        stack = [(root, outer)]
        while stack:
            node, reach = stack.pop()
            if isinstance(node, ast.Attribute) and self._record_attribute(node, reach):
                continue
            if isinstance(node, ast.Name):
                self._mention(node.id, reach)
            elif isinstance(node, ast.Attribute):
                is_of_own_module = last_name(node.value) in self._relative
                self._mention(node.attr if is_of_own_module else f".{node.attr}", reach)
            elif isinstance(node, ast.Call):
                self._record_call(node, reach)
                self._record_arguments(node, reach)
            elif isinstance(node, _RUNS_LATER) and not self._may_be_skipped:
                with self._skippable():
                    self._expression(node, reach)
                continue
            elif isinstance(node, ast.IfExp):
                reach = under_condition(node.test, reach)
            elif isinstance(node, ast.BoolOp):
                reach = under_condition(node.values[0], reach)
            for child in reversed(_operands(node)):
                stack.append((child, reach))

    def _record_attribute(self, node: ast.Attribute, reach: Reach) -> bool:
        """Return whether it leads back to an import, as `trl.SFTConfig` does."""
        name = self._names.dotted(node)
        if name and isinstance(node.ctx, ast.Load):
            self._record(Use(UseKind.NAME, name), node, reach)
            self._mention(name, reach)  # it may be in a module of the project's
        return bool(name)

    def _record_import(self, module: str, names: tuple[str, ...], node: ast.stmt, reach: Reach) -> None:
        position = (self._cell, node.lineno)
        self._script.imports.append(Import(module, names, self._place(node), reach, self._function, position))

    def _record_imported(self, use: Use, alias: ast.alias, reach: Reach) -> None:
        self._record(use, alias, reach)
        if (reach.guarded or reach.branch) and "." in use.name:
            self._optional.append(use.name)

    def _record(self, use: Use, node: _Placed, reach: Reach, scope: str = "") -> None:
        if use.top in sys.stdlib_module_names:
            return
        is_import = isinstance(node, ast.alias | ast.ImportFrom)
        if not is_import and any(f"{use.name}.".startswith(f"{name}.") for name in self._optional):
            reach = reach._replace(branch=True)
        if self._may_be_skipped or self._may_have_left:
            reach = reach._replace(deferred=True)
        scope = scope or self._scope
        self._sites.setdefault((use, reach, scope), Site(use, self._place(node), reach, scope))

    def _mention(self, name: str, reach: Reach) -> None:
        if not reach.guarded and not reach.branch:
            self._mentions[self._scope].add(name)

    def _record_arguments(self, node: ast.Call, reach: Reach) -> None:
        name = self._names.callee(node.func) or self._inherited_callee(node.func)
        if not name:
            return
        if "()" in name:
            self._record(Use(UseKind.NAME, name), node, reach)
        count = sum(not isinstance(argument, ast.Starred) for argument in node.args)
        if count:
            self._record(Use(UseKind.POSITIONAL, name, positional=count), node, reach)
        for keyword in node.keywords:
            if keyword.arg:
                self._record(Use(UseKind.KEYWORD, name, keyword.arg), keyword, reach)
        if self._table.takes_a_choice(name):
            for argument in node.args[:1] or [each.value for each in node.keywords if each.arg == "task"]:
                value = self._names.value(argument)
                if isinstance(value, str):
                    self._record(Use(UseKind.VALUE, name, value), argument, reach)

    def _inherited_callee(self, node: ast.expr) -> str | None:
        """The base class for `super().__init__`, and its method for `super().method`."""
        if not self._class or not isinstance(node, ast.Attribute) or not isinstance(node.value, ast.Call):
            return None
        base = self._names.base_of(self._class)
        if not base or last_name(node.value) != "super" or node.value.args:
            return None
        if node.attr == "__init__":
            return base
        return None if node.attr.startswith("__") else f"{base}().{node.attr}"

    def _value(self, keyword: ast.keyword) -> Value:
        """A script is kept in the cache, where no token belongs."""
        value = self._names.value(keyword.value)
        return UNKNOWN if isinstance(value, str) and is_secret(keyword.arg or "", value) else value

    def _record_call(self, node: ast.Call, reach: Reach) -> None:
        name = self._names.dotted(node.func) or f".{last_name(node)}"
        if not self._table.is_of_interest(name):
            return
        keywords = {keyword.arg: keyword for keyword in node.keywords if keyword.arg}
        call = Call(
            name=name,
            first=self._names.value(node.args[0]) if node.args else None,
            keywords={key: self._value(keyword) for key, keyword in keywords.items()},
            places={key: self._place(keyword) for key, keyword in keywords.items()},
            spreads=len(keywords) < len(node.keywords),
            place=self._place(node),
            reach=reach,
        )
        self._script.calls.append(call)


def _operands(node: ast.AST) -> list[ast.AST]:
    """The parts of a node that run. Annotations and the parameters of a lambda are left out."""
    annotation = getattr(node, "annotation", None)
    operands: list[ast.AST] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr | ast.keyword | ast.comprehension) and child is not annotation:
            operands.append(child)
    return operands


def _override(name: str, method: _Function, replaced: tuple[str, ...]) -> Use:
    arguments = method.args
    in_order = [*arguments.posonlyargs, *arguments.args][1:]
    parameters = [argument.arg for argument in (*in_order, *arguments.kwonlyargs)]
    if arguments.vararg or method.decorator_list:  # a decorator may change what it takes
        parameters.append("*")
    if arguments.kwarg or method.decorator_list:
        parameters.append("**")
    return Use(
        UseKind.OVERRIDE, name, positional=len(in_order), parameters=tuple(parameters), replaced=replaced
    )


def under_condition(test: ast.expr, reach: Reach) -> Reach:
    """Return the reach of the code that runs only if `test` holds."""
    is_guard = any(_GUARD_WORDS.search(word) for word in _words(test))
    return reach._replace(guarded=reach.guarded or is_guard, branch=True)


def is_main_test(test: ast.expr) -> bool:
    """Tell whether this is the test in `if __name__ == "__main__"`."""
    return _words(test) >= {"__name__", "__main__"}


def suppresses_errors(node: ast.With | ast.AsyncWith) -> bool:
    """Tell whether this is `with suppress(...)` or `with raises(...)`."""
    return any(_words(item) & {"suppress", "raises"} for item in node.items)


def catches_errors(node: ast.Try) -> bool:
    """Tell whether a `try` is there for a missing module, name or keyword."""
    only_imports = all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in node.body)
    for handler in node.handlers:
        caught = _words(handler.type) if handler.type else _ANY_ERROR
        if caught & _VERSION_ERRORS:
            return True
        # A catch-all that logs the error and stops is no guard: the job still dies.
        if caught & _ANY_ERROR and (only_imports or not _ends_program(handler.body[-1])):
            return True
    return False


def leaves(statement: ast.stmt) -> bool:
    """Tell whether the statements after this one never run."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return last_name(statement.value) in _EXITS
    return isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break)


def may_register(decorator: ast.expr) -> bool:
    """Tell whether a decorator may hand its function to a framework, which then calls it."""
    return _words(decorator).isdisjoint(_INERT_DECORATORS)


def _ends_program(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or "exit" in _words(statement)


def _words(tree: ast.AST) -> set[str]:
    """Its names, attributes and strings."""
    words = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            words.add(node.id)
        elif isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
    return words
