"""Parse Python source without running it."""

from __future__ import annotations

import ast
import warnings


def parse(code: str | bytes) -> ast.Module:
    """The syntax tree of some code. Raises SyntaxError, and prints no warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as for "\d", which is not ours to report
        return ast.parse(code)
