"""Look at an index's page for one package, to see what uv does not report.

uv reads a login page, or the end of a redirect loop, as a package without versions. With pip's way of
joining indexes, it also reads 401 and 403 as "not here".
"""

from __future__ import annotations

import re
from enum import Enum, auto

import requests

from pinsmith.index.model import Index
from pinsmith.index.web import HttpError, Web

ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01"
_ON_EVERY_MIRROR = "pip"
_ENOUGH = 64 * 1024  # a list of files shows what it is in its first lines
_FILE_LINK = re.compile(r"""href\s*=[^<>]{0,4000}?\.(whl|tar\.\w+|tgz|zip|egg)(?![\w./-])""", re.IGNORECASE)
# The headings that index servers and plain web servers give to a list of files.
_LIST_HEADING = re.compile(
    r"links for|: links|simple index|index of|directory listing|pypi:repository-version", re.IGNORECASE
)
_PASSWORD_FIELD = re.compile(r"""type\s*=\s*["']?password""", re.IGNORECASE)
_ACTIVE_CONTENT = re.compile(r"<(form|script|input)|http-equiv\W{1,3}refresh", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")


class Page(Enum):
    """What an index answered."""

    LISTED = auto()
    ABSENT = auto()
    FORBIDDEN = auto()  # 403, which an index in a storage bucket also answers for what it lacks
    LOGIN = auto()  # it has a password field
    NOT_A_LIST = auto()  # any other page for people
    LOOP = auto()  # redirects without end
    FAILED = auto()


def look_at(index: Index, name: str, web: Web) -> Page:
    """Ask the index for the package's page, and say what kind of answer came."""
    try:
        with web.get(index.page(name), {"Accept": ACCEPT}) as response:
            if "json" in response.headers.get("Content-Type", ""):
                return Page.LISTED
            start = b""
            for block in response.iter_content(_ENOUGH):
                start += block
                if len(start) >= _ENOUGH:
                    break
    except HttpError as error:
        return {404: Page.ABSENT, 403: Page.FORBIDDEN}.get(error.status, Page.FAILED)
    except requests.TooManyRedirects:
        return Page.LOOP
    except OSError:
        return Page.FAILED
    return _kind_of(start.decode(errors="replace"), name)


def lacks_cache_headers(index: Index, web: Web) -> bool:
    """Whether the index does not say how long its pages may be kept. Many mirrors do not; PyPI does."""
    try:
        with web.get(index.page(_ON_EVERY_MIRROR), {"Accept": ACCEPT}) as response:
            return "max-age" not in response.headers.get("Cache-Control", "")
    except OSError:
        return False


def _kind_of(html: str, name: str) -> Page:
    if _FILE_LINK.search(html):
        return Page.LISTED
    if _PASSWORD_FIELD.search(html):
        return Page.LOGIN
    words = set(_TAG.sub(" ", html).lower().split())
    is_blank = words <= {name} and not _ACTIVE_CONTENT.search(html)
    if is_blank or _LIST_HEADING.search(html):
        return Page.ABSENT
    return Page.NOT_A_LIST
