"""Tell whether the author expects some code to fail, and has guarded it with an `if`, `try` or `with`."""

from __future__ import annotations

import ast
import re

from pinsmith.project.script import Reach
from pinsmith.source.module import last_name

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
