"""Python source -> Script. The code is parsed, never run."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from pinsmith.base.syntax import parse
from pinsmith.knowledge import libraries
from pinsmith.project.names import Names
from pinsmith.project.script import Call, Import, Reach, Script, Use
from pinsmith.requirements import kinds, notebook
from pinsmith.requirements.place import Place

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_LEAVES = {ast.Constant, ast.Name}
_WORD_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value"}
_GUARD_WORDS = re.compile(
    r"version|available|installed|support|capability|hasattr|getattr|signature|find_spec|type_checking"
    r"|^_?has_|^_?have_|^dir$|fields|^platform$|^modules$",
    re.IGNORECASE,
)
_EXPECTED = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"}
_ANYTHING = {"Exception", "BaseException"}
_PATH_WORDS = ("sys.path", "sys.modules[", "sys.meta_path", "os.chdir", "addsitedir")
_PATH_COMMANDS = ("cd", "git", "wget", "curl", "unzip", "tar", "run", "writefile", "file", "conda", "cp")
_INNER_IMPORT = re.compile(r"(?:\n[ \t]|[:;])[ \t]*(?:import |from \S+ import)")
_PIP_CALL = re.compile(r"""pip3?["',\s]+install""")
_MOST_WORDS = 200
_SPAWNS = ("subprocess", "os.system", "get_ipython")


class _Cell(NamedTuple):
    tree: ast.Module
    place: Callable[[int], Place]
    lines: list[int]  # that name something of interest, in order: no other expression needs a visit
    imports_inside: bool  # it may have an import that is not at the margin


def read(text: str, path: str) -> Script:
    script = Script(path)
    known = libraries.load()
    sources: list[tuple[str, Callable[[int], Place]]] = [(text, partial(Place, path))]
    if kinds.kind_of(path) == kinds.NOTEBOOK:
        parsed = notebook.parse(text, path)
        sources = [(cell.code, cell.place) for cell in parsed.cells]
        text = "\n".join(code for code, _ in sources)
        script.extends_path = any(command.words[0].text in _PATH_COMMANDS for command in parsed.commands)
        script.copies_out = any(known.results.copies_out(command.text) for command in parsed.commands)
    script.extends_path |= any(word in text for word in _PATH_WORDS)
    if any(word in text for word in _SPAWNS):
        script.installs = bool(_PIP_CALL.search(text))
        script.copies_out |= known.results.copies_out(text)
    parsed_cells = [(tree, code, place) for code, place in sources if (tree := _parse(code, place, script))]
    is_of_interest = any(word in text for word in known.words)
    names = Names(tree for tree, _, _ in parsed_cells if is_of_interest)
    script.assigned = names.assigned
    words = [*known.words, *(name for name, dotted in names.imported.items() if known.is_of_interest(dotted))]
    words += [f".{known.results.train}("] * bool(names.imported)
    cells = [
        _Cell(tree, place, _lines_with(words, code), bool(_INNER_IMPORT.search(code)))
        for tree, code, place in parsed_cells
    ]
    try:
        _Walk(script, names, cells).run()
    except RecursionError:
        script.uses, script.calls = [], []
    return script


def _parse(code: str, place: Callable[[int], Place], script: Script) -> ast.Module | None:
    try:
        return parse(code)
    except SyntaxError as error:
        script.syntax_errors.append((place(error.lineno or 1), error.msg))
    except (ValueError, RecursionError, MemoryError) as error:
        script.syntax_errors.append((place(1), str(error) or "it is nested too deeply"))
    return None


def _lines_with(words: list[str], code: str) -> list[int]:
    if len(words) > _MOST_WORDS:  # visiting every line is then quicker than searching
        return list(range(1, code.count("\n") + 2))
    positions = []
    for word in words:
        position = -1
        while (position := code.find(word, position + 1)) >= 0:
            positions.append(position)
    positions.sort()
    return list(accumulate((code.count("\n", *pair) for pair in pairwise([0, *positions])), initial=1))[1:]


class _Walk:
    """Visits statements in the order that they run, entering a function where it is certainly called."""

    def __init__(self, script: Script, names: Names, cells: list[_Cell]) -> None:
        self.script, self.names, self.cells = script, names, cells
        self.known = libraries.load()
        # Most files of a project have nothing of interest inside a function.
        self.is_flat = not any(cell.lines or cell.imports_inside for cell in cells)
        self.cell = self.function = 0
        self.by_name: dict[str, _Function] = {}
        self.waiting: dict[_Function, tuple[int, Reach]] = {}  # not entered yet -> its cell and its reach
        self.called: dict[_Function, Reach] = {}  # the surest of the uncertain calls to it

    def run(self) -> None:
        for number, cell in enumerate(self.cells):
            self.cell = number
            self.block(cell.tree.body, Reach())
        while self.waiting:
            # A caller goes before its callees, so that they inherit its conditions.
            function = next((each for each in self.called if each in self.waiting), next(iter(self.waiting)))
            reach = max(self.waiting[function][1], self.called.get(function, Reach()))
            self.enter(function, reach._replace(deferred=True))

    def enter(self, function: _Function, reach: Reach) -> None:
        outer = self.cell, self.function
        self.cell, self.function = self.waiting.pop(function)[0], id(function)
        self.called.pop(function, None)
        self.block(function.body, reach)
        self.cell, self.function = outer

    def place(self, node: ast.stmt | ast.expr | ast.keyword | ast.alias) -> Place:
        return self.cells[self.cell].place(node.lineno)

    def block(self, body: Sequence[ast.stmt], reach: Reach) -> None:
        for node in body:
            if type(node) is ast.Assign or type(node) is ast.Expr:  # most are
                self.follow(node.value, reach)
                self.expression(node.value, reach)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self.imports(node, reach)
            elif isinstance(node, _Function):
                if self.is_flat:
                    continue
                self.waiting[node] = self.cell, reach
                self.by_name[node.name] = node
            elif isinstance(node, ast.If):
                reach = self.condition(node, reach)
            elif hasattr(node, "handlers"):
                self.attempt(node, reach)  # type: ignore[arg-type]  # Try, or TryStar from Python 3.11
            elif isinstance(node, ast.Match):
                for case in node.cases:
                    self.block(case.body, reach._replace(branch=True))
            elif isinstance(node, ast.With | ast.AsyncWith):
                words = {word for item in node.items for word in _words(item)}
                for item in node.items:
                    self.expression(item, reach)
                self.block(
                    node.body, reach._replace(guarded=True) if words & {"suppress", "raises"} else reach
                )
            elif isinstance(node, ast.For | ast.AsyncFor | ast.While | ast.ClassDef):
                for base in getattr(node, "bases", ()):
                    self.expression(base, reach)
                self.block([*node.body, *getattr(node, "orelse", ())], reach)
            else:
                self.follow(getattr(node, "value", None) or getattr(node, "exc", None), reach)
                self.expression(node, reach)

    def imports(self, node: ast.Import | ast.ImportFrom, reach: Reach) -> None:
        where = (self.place(node), reach, self.function, (self.cell, node.lineno))
        prefix = ""
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            self.script.imports.append(Import(module, tuple(alias.name for alias in node.names), *where))
            prefix = module + "."
        else:
            self.script.imports += [Import(alias.name, (), *where) for alias in node.names]
        for alias in node.names:
            self.use((prefix + alias.name).removesuffix(".*"), alias, reach)

    def condition(self, node: ast.If, reach: Reach) -> Reach:
        """Gives the reach of what follows it."""
        words = set(_words(node.test))
        if "__name__" in words and "__main__" in words:
            self.script.is_program = True
            self.block(node.body, reach)
            self.block(node.orelse, reach._replace(branch=True))
            return reach
        if isinstance(node.test, ast.Constant):
            self.block(node.body if node.test.value else node.orelse, reach)
            return reach
        inner = _under(words, reach)
        self.expression(node.test, inner if inner.guarded else reach)
        self.block(node.body, inner)
        self.block(node.orelse, inner)
        leaves = isinstance(node.body[-1], ast.Return | ast.Continue)
        return inner if leaves and inner.guarded else reach

    def attempt(self, node: ast.Try, reach: Reach) -> None:
        inner = reach
        for handler in node.handlers:
            caught = set(_words(handler.type)) if handler.type else _ANYTHING
            ends = isinstance(handler.body[-1], ast.Raise) or "exit" in _words(handler.body[-1])
            is_import = all(isinstance(each, ast.Import | ast.ImportFrom) for each in node.body)
            if caught & _EXPECTED or (caught & _ANYTHING and (is_import or not ends)):
                inner = reach._replace(guarded=True)
        self.block([*node.body, *node.orelse], inner)
        for handler in node.handlers:
            self.block(handler.body, reach._replace(guarded=True))
        self.block(node.finalbody, reach)

    def follow(self, node: ast.AST | None, reach: Reach) -> None:
        """Into `main()`, also inside `sys.exit(main())`."""
        if isinstance(node, ast.Await):
            node = node.value
        if not isinstance(node, ast.Call) or not self.waiting:
            return
        for argument in node.args:
            self.follow(argument, reach)
        function = self.by_name.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if function is None or function not in self.waiting:
            return
        if reach == Reach():
            self.enter(function, self.waiting[function][1])
        else:
            self.called[function] = min(reach, self.called.get(function, reach))

    def expression(self, node: ast.AST, reach: Reach) -> None:
        if first := getattr(node, "lineno", 0):
            lines = self.cells[self.cell].lines
            index = bisect_left(lines, first)
            if index == len(lines) or lines[index] > getattr(node, "end_lineno", first):
                return
        if type(node) is ast.Attribute and (name := self.names.dotted(node)):
            if type(node.ctx) is ast.Load:
                self.use(name, node, reach)
            return
        if type(node) is ast.Call:
            self.call(node, reach)
        elif type(node) is ast.IfExp or type(node) is ast.BoolOp:
            reach = _under(_words(node.test if isinstance(node, ast.IfExp) else node.values[0]), reach)
        for child in _children(node):
            if type(child) not in _LEAVES and child is not getattr(node, "annotation", None):
                self.expression(child, reach)

    def use(self, name: str, node: ast.expr | ast.alias, reach: Reach) -> None:
        if name.partition(".")[0] in self.known.libraries:
            self.script.uses.append(Use(name, self.place(node), reach))

    def call(self, node: ast.Call, reach: Reach) -> None:
        names = self.names
        name = names.dotted(node.func) or "." + getattr(node.func, "attr", getattr(node.func, "id", ""))
        if not self.known.is_of_interest(name):
            return
        given = {keyword.arg: keyword for keyword in node.keywords if keyword.arg}
        call = Call(
            name,
            names.value(node.args[0]) if node.args else None,
            {key: names.value(keyword.value) for key, keyword in given.items()},
            {key: self.place(keyword) for key, keyword in given.items()},
            len(given) < len(node.keywords),
            self.place(node),
            reach,
        )
        self.script.calls.append(call)


def _under(test: Iterable[str], reach: Reach) -> Reach:
    return Reach(reach.guarded or any(map(_is_guard_word, test)), True, reach.deferred)


@cache
def _is_guard_word(word: str) -> bool:
    return bool(_GUARD_WORDS.search(word))


def _children(node: ast.AST) -> list[ast.AST]:
    """Quicker than ast.iter_child_nodes, and without the operators."""
    found: list[ast.AST] = []
    for value in vars(node).values():
        if type(value) is list:
            found += [each for each in value if isinstance(each, ast.AST)]
        elif isinstance(value, ast.expr):
            found.append(value)
    return found


def _words(tree: ast.AST) -> list[str]:
    """Its names, attributes and strings."""
    nodes = [tree]
    for node in nodes:
        nodes += _children(node)
    values = (getattr(node, _WORD_FIELDS[type(node)]) for node in nodes if type(node) in _WORD_FIELDS)
    return [value for value in values if isinstance(value, str)]
