"""What a project's setup.py, setup.cfg or pyproject.toml declares. They are parsed, never run."""

from __future__ import annotations

import ast
import configparser
import os
from contextlib import suppress
from email.parser import HeaderParser
from typing import NamedTuple

from packaging.utils import canonicalize_name, parse_sdist_filename

from pinsmith.base import urls, versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import syntax_tree, syntax_tree_or_none
from pinsmith.knowledge import toml
from pinsmith.requirements import kinds, toml_formats


class Declared(NamedTuple):
    """The dependencies of a folder."""

    requirements: list[tuple[str, Place]]
    files: list[str]  # that hold more of them


def of_folder(folder: str, extras: tuple[str, ...]) -> Declared | None:
    """Return what a folder depends on, or None if only a build can tell."""
    pyproject, setup = (
        os.path.normpath(os.path.join(folder, name)) for name in ("pyproject.toml", "setup.py")
    )
    if os.path.isfile(pyproject):
        text = kinds.read(pyproject)
        tables = toml.root(text, pyproject)
        is_described = tables.table("project").data or tables.table("tool").table("poetry").data
        if toml_formats.takes_dependencies(text, pyproject) or (is_described and not os.path.isfile(setup)):
            return Declared([], [pyproject])
    if not os.path.isfile(setup) or extras:
        return None
    code = kinds.read(setup)
    requirements = install_requires(code)
    settings = os.path.join(folder, "setup.cfg")
    has_more = os.path.isfile(settings) and "install_requires" in kinds.read(settings)
    if requirements is not None and not has_more:
        return Declared([(text, Place(setup, line)) for text, line in requirements], [])
    path = os.path.normpath(os.path.join(folder, _list_read_by(code)))
    return Declared([], [path]) if os.path.isfile(path) and not has_more else None


def _list_read_by(code: str) -> str:
    """Name the file whose lines are all of `install_requires`. Other text in that code may change them."""
    tree = syntax_tree_or_none(code)
    value = (_setup_keywords(tree) or {}).get("install_requires") if tree else None
    if tree is None or value is None:
        return ""
    used = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    parts: list[ast.AST] = [value]
    for statement in tree.body:
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        is_helper = isinstance(statement, ast.FunctionDef) and statement.name in used
        if is_helper or (names & used and value not in ast.walk(statement)):
            parts.append(statement)
    texts = {node.value for part in parts for node in ast.walk(part) if isinstance(node, ast.Constant)}
    others = [str(text) for text in texts - {"", "#", "\n", "r", "utf-8", "utf8"}]
    return others[0] if len(others) == 1 and others[0].endswith(".txt") else ""


def programs_of(pyproject: str) -> dict[str, str]:
    """Return the programs that a project installs, each with the file of its module."""
    root = toml.root(kinds.read(pyproject), pyproject)
    scripts = (
        root.table("tool").table("poetry").table("scripts").data | root.table("project").table("scripts").data
    )
    programs = {}
    for name, target in scripts.items():
        stem = str(target).partition(":")[0].replace(".", "/")
        for tail in (f"{stem}.py", f"{stem}/__init__.py", f"src/{stem}.py", f"src/{stem}/__init__.py"):
            path = os.path.normpath(os.path.join(os.path.dirname(pyproject), tail))
            if os.path.isfile(path):
                programs[name] = path
    return programs


def install_requires(code: str) -> list[tuple[str, int]] | None:
    """Return each requirement in `setup(install_requires=[...])` with its line. None if it is computed."""
    tree = syntax_tree_or_none(code)
    keywords = _setup_keywords(tree) if tree else None
    if tree is None or keywords is None:
        return None
    if "install_requires" not in keywords:
        return None if None in keywords else []  # `**more` may hold it
    value = _followed(keywords["install_requires"], tree)
    if not isinstance(value, ast.List | ast.Tuple):
        return None
    requirements = []
    for item in value.elts:
        if not (isinstance(item, ast.Constant) and isinstance(item.value, str)):
            return None
        requirements.append((item.value, item.lineno))
    return requirements


def in_setup_cfg(text: str) -> list[str]:
    """Return the `install_requires` of a setup.cfg."""
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        parser.read_string(text)
    lines = parser.get("options", "install_requires", fallback="").splitlines()
    return [line.strip() for line in lines if versions.requirement(line.strip())]


def _setup_keywords(tree: ast.Module) -> dict[str | None, ast.expr] | None:
    """Return the keywords of `setup(...)`, if there is one such call."""
    calls = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                calls.append(node)
    if len(calls) != 1:
        return None
    return {keyword.arg: keyword.value for keyword in calls[0].keywords}


def _followed(value: ast.expr, tree: ast.Module) -> ast.expr:
    """The value of a name that is assigned once, and used once."""
    if not isinstance(value, ast.Name):
        return value
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == value.id]
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and len(uses) == 2 and statement.targets[0] in uses:
            return statement.value
    return value


# Its name


def name_at(url: str) -> str | None:
    """Read the name from a folder's metadata, or from an archive's file name. None if neither has it."""
    with suppress(ValueError):
        folder = urls.local_path(url)
        if folder and os.path.isdir(folder):
            return _name_of_folder(os.path.join(folder, urls.split(url)[2]))
        if not urls.is_git(url) and not urls.split(url)[2]:
            return canonicalize_name(parse_sdist_filename(urls.file_name(url))[0], validate=True)
    return None


def why_skipped(url: str, origin: str) -> str:
    """Say why a line with no name was not checked."""
    return f"{origin}: {strip_credentials(url)} has no name until it is built; write it as `NAME @ URL`"


def _name_of_folder(folder: str) -> str | None:
    readers = {
        "pyproject.toml": _in_pyproject,
        "setup.py": _in_setup_py,
        "setup.cfg": _in_setup_cfg,
        "PKG-INFO": _in_pkg_info,
    }
    for file, reader in readers.items():
        path = os.path.join(folder, file)
        if not os.path.isfile(path):
            continue
        # A file that cannot be understood is for the build to report.
        with suppress(BadInput, SyntaxError, ValueError, RecursionError, MemoryError, configparser.Error):
            name = reader(kinds.read(path))
            if name:
                return canonicalize_name(name, validate=True)
    return None


def _in_pyproject(text: str) -> str:
    root = toml.root(text, "pyproject.toml")
    return root.table("project").text("name") or root.table("tool").table("poetry").text("name")


def _in_setup_py(text: str) -> str:
    name = (_setup_keywords(syntax_tree(text)) or {}).get("name")
    return str(name.value) if isinstance(name, ast.Constant) else ""


def _in_setup_cfg(text: str) -> str:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser.get("metadata", "name", fallback="")


def _in_pkg_info(text: str) -> str:
    return HeaderParser().parsestr(text).get("Name", "")
