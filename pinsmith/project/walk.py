"""Walk a script's statements in the order that they run, and record its imports and calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pinsmith.knowledge.libraries import Libraries
from pinsmith.project import guards, preparations
from pinsmith.project.names import Names
from pinsmith.project.script import CERTAIN, Call, Import, Reach, Script, Use
from pinsmith.requirements.place import Place

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_TRY_STATEMENTS = (ast.Try, getattr(ast, "TryStar", ast.Try))  # `except*` came with Python 3.11


class Cell(NamedTuple):
    """A parsed script, or one cell of a notebook."""

    tree: ast.Module
    place_of: Callable[[int], Place]  # takes a line number of the tree


class _Waiting(NamedTuple):
    """Where a function that was not entered yet is defined."""

    cell: int
    reach: Reach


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

    def run(self) -> None:
        """Walk all the cells."""
        for index, cell in enumerate(self._cells):
            self._cell = index
            self._block(cell.tree.body, CERTAIN)
        while self._waiting:
            # A callee comes straight after its caller, so that it inherits the caller's conditions.
            function = next(iter(self._maybe_called or self._waiting))
            reach = max(self._waiting[function].reach, self._maybe_called.get(function, CERTAIN))
            self._enter(function, reach._replace(deferred=True))

    def _enter(self, function: _Function, reach: Reach) -> None:
        caller = self._cell, self._function
        self._entered += 1
        self._function = self._entered
        self._cell = self._waiting.pop(function).cell
        self._maybe_called.pop(function, None)
        self._block(function.body, reach)
        self._cell, self._function = caller

    def _place(self, node: ast.stmt | ast.expr | ast.keyword | ast.alias) -> Place:
        return self._cells[self._cell].place_of(node.lineno)

    def _block(self, body: Sequence[ast.stmt], reach: Reach) -> None:
        for node in body:
            if isinstance(node, ast.If):
                reach = self._if(node, reach)
            else:
                self._statement(node, reach)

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
            self._evaluate([*node.decorator_list, *node.bases], reach)
            self._block(node.body, reach)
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
        self._waiting[node] = _Waiting(self._cell, reach)
        self._functions[node.name] = node

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, reach: Reach) -> None:
        if isinstance(node, ast.While):
            under_test = guards.under_condition(node.test, reach)
            if under_test.guarded:
                reach = under_test
            self._evaluate([node.test], reach)
        else:
            self._evaluate([node.iter], reach)
        self._block([*node.body, *node.orelse], reach)

    def _simple_statement(self, node: ast.stmt, reach: Reach) -> None:
        variable = preparations.variable_set_by(node, self._names)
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
                self._record_use(alias.name, alias, reach)
            return
        module = "." * node.level + (node.module or "")
        self._record_import(module, tuple(alias.name for alias in node.names), node, reach)
        for alias in node.names:
            self._record_use(f"{module}.{alias.name}".removesuffix(".*"), alias, reach)

    def _if(self, node: ast.If, reach: Reach) -> Reach:
        """Walk an `if`, and return the reach of the statements after it."""
        if guards.is_main_test(node.test):
            self._script.is_program = True
            self._block(node.body, reach._replace(guarded=True) if self._script.is_imported else reach)
            self._block(node.orelse, reach._replace(branch=True))
            return reach
        if isinstance(node.test, ast.Constant):
            self._block(node.body if node.test.value else node.orelse, reach)
            return reach
        inner = guards.under_condition(node.test, reach)
        self._expression(node.test, inner if inner.guarded else reach)
        self._block(node.body, inner)
        self._block(node.orelse, inner)
        if inner.guarded and isinstance(node.body[-1], ast.Return | ast.Continue):
            return inner  # `if not available: return` guards the rest of the block
        return reach

    def _try(self, node: ast.Try, reach: Reach) -> None:
        guarded = reach._replace(guarded=True)
        self._block([*node.body, *node.orelse], guarded if guards.catches_errors(node) else reach)
        for handler in node.handlers:
            self._block(handler.body, guarded)
        self._block(node.finalbody, reach)

    def _with(self, node: ast.With | ast.AsyncWith, reach: Reach) -> None:
        for item in node.items:
            self._expression(item, reach)
        if guards.suppresses_errors(node):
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
            if isinstance(node, ast.Call):
                self._record_call(node, reach)
            elif isinstance(node, ast.IfExp):
                reach = guards.under_condition(node.test, reach)
            elif isinstance(node, ast.BoolOp):
                reach = guards.under_condition(node.values[0], reach)
            for child in reversed(_operands(node)):
                stack.append((child, reach))

    def _record_attribute(self, node: ast.Attribute, reach: Reach) -> bool:
        """Return whether it leads back to an import, as `trl.SFTConfig` does."""
        name = self._names.dotted(node)
        if name and isinstance(node.ctx, ast.Load):
            self._record_use(name, node, reach)
            self._record_class(name, node, reach)
        return bool(name)

    def _record_import(self, module: str, names: tuple[str, ...], node: ast.stmt, reach: Reach) -> None:
        position = (self._cell, node.lineno)
        self._script.imports.append(Import(module, names, self._place(node), reach, self._function, position))

    def _record_use(self, name: str, node: ast.expr | ast.alias, reach: Reach) -> None:
        if name.partition(".")[0] in self._table.libraries:
            self._script.uses.append(Use(name, self._place(node), reach))

    def _record_class(self, name: str, node: ast.Attribute, reach: Reach) -> None:
        """Record `diffusers.FluxPipeline` for `diffusers.FluxPipeline.from_pretrained`."""
        module, *attributes = name.split(".")
        if attributes[0][0].isupper():
            self._script.classes.append(Use(f"{module}.{attributes[0]}", self._place(node), reach))

    def _record_call(self, node: ast.Call, reach: Reach) -> None:
        name = self._names.dotted(node.func) or f".{_last_name(node.func)}"
        if not self._table.is_of_interest(name):
            return
        keywords = {keyword.arg: keyword for keyword in node.keywords if keyword.arg}
        call = Call(
            name=name,
            first=self._names.value(node.args[0]) if node.args else None,
            keywords={key: self._names.value(keyword.value) for key, keyword in keywords.items()},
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


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""
