"""The name of the package at a path or a URL, where it can be told with no download and no build."""

from __future__ import annotations

import ast
import configparser
import os
from contextlib import suppress
from email.parser import HeaderParser

from packaging.utils import canonicalize_name, parse_sdist_filename

from pinsmith.base import syntax, urls
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.knowledge import toml
from pinsmith.requirements import kinds


def of(url: str) -> str | None:
    """Read the name from a folder's metadata, or from an archive's file name. None if neither has it."""
    with suppress(ValueError):
        folder = urls.local_path(url)
        if folder and os.path.isdir(folder):
            return _of_folder(os.path.join(folder, urls.split(url)[2]))
        if not urls.is_git(url) and not urls.split(url)[2]:
            return canonicalize_name(parse_sdist_filename(urls.file_name(url))[0], validate=True)
    return None


def why_skipped(url: str, origin: str) -> str:
    """Say why a line with no name was not checked."""
    return f"{origin}: {strip_credentials(url)} has no name until it is built; write it as `NAME @ URL`"


def _of_folder(folder: str) -> str | None:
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
    root = toml.Table(toml.parse(text, "pyproject.toml"), "pyproject.toml")
    return root.table("project").text("name") or root.table("tool").table("poetry").text("name")


def _in_setup_py(text: str) -> str:
    """The name in `setup(name="...")`, if there is one such call. The code is parsed, never run."""
    names = []
    for node in ast.walk(syntax.parse(text)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("setup", "setuptools.setup"):
            names += [keyword.value for keyword in node.keywords if keyword.arg == "name"]
    if len(names) == 1 and isinstance(names[0], ast.Constant):
        return str(names[0].value)
    return ""


def _in_setup_cfg(text: str) -> str:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser.get("metadata", "name", fallback="")


def _in_pkg_info(text: str) -> str:
    return HeaderParser().parsestr(text).get("Name", "")
