"""Find what a script does to make its imports work: it sets a variable, patches a module, or runs pip."""

from __future__ import annotations

import ast
import re

from pinsmith.base.credentials import is_secret
from pinsmith.base.text import normalise
from pinsmith.knowledge.job import Variable
from pinsmith.project.names import Names

# Only a switch is kept, such as "0" or "torch". A path could make an import write there, or run code.
_SWITCH = re.compile(r"[\w,.-]{0,40}", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_PATCH = re.compile(
    r"""(?:sys\.modules(?:\[|\.setdefault\()|setattr\([\w.]{1,200},)\s{0,40}["']([\w.]{1,200})["']"""
)
_PIP_ARGUMENTS = re.compile(r"""pip3?["',\s]{1,40}(?:un)?install([^\n]{1,500})""")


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
