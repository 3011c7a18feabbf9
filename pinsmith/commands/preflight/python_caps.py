"""The releases that pip passes over because they set a cap on Python. uv ignores such caps."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier
from packaging.utils import parse_sdist_filename, parse_wheel_filename

from pinsmith.base import versions
from pinsmith.index.model import Index
from pinsmith.index.session import IndexSession

_PYPI = Index("https://pypi.org/simple", "the default index")
_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}
_LINK = re.compile(r'data-requires-python="([^"]*)"[^<>]*>\s*([^<>\s]+)')


def excludes(requires_python: str | None, python: str) -> bool:
    """Return whether a `Requires-Python` rules this Python out."""
    try:
        return not versions.within(python, requires_python or "")
    except InvalidSpecifier:
        return False


def excluded_versions(name: str, python: str, session: IndexSession) -> set[str]:
    """Return those of a package's versions on the default index that rule this Python out."""
    excluded = set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        for requires_python, file_name in _files(name, session):
            parse = parse_wheel_filename if file_name.endswith(".whl") else parse_sdist_filename
            with suppress(ValueError):
                if excludes(requires_python, python):
                    excluded.add(str(parse(file_name)[1]))
    return excluded


def _files(name: str, session: IndexSession) -> Iterator[tuple[str, str]]:
    with session.web.get((session.settings.default or _PYPI).page(name), _ACCEPT) as response:
        if "json" in response.headers.get("Content-Type", ""):
            yield from ((file.get("requires-python"), file["filename"]) for file in response.json()["files"])
        else:
            yield from ((html.unescape(wanted), file) for wanted, file in _LINK.findall(response.text))
