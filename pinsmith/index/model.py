"""One place that serves packages, and the setting that named it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pinsmith.base import credentials
from pinsmith.base.errors import BadInput

_HAS_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
_HOST = re.compile(r"[\w.~%:{}-]+")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Setting:
    """A value, and where the user can change it."""

    value: str
    origin: str  # such as "PIP_INDEX_URL" or "index-url in /etc/pip.conf"

    def words(self) -> list[Setting]:
        """Split a setting that holds a list."""
        return [Setting(word, self.origin) for word in self.value.split()]


@dataclass(frozen=True)
class Index:
    """A package index, or a page or folder of links."""

    url: str  # may hold credentials
    origin: str
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)  # other keys of uv's [[index]]
    is_flat: bool = False  # one list of files, as with --find-links
    is_for_torch: bool = False  # PyTorch's index, or the user's mirror of it

    def __str__(self) -> str:
        return f"{credentials.strip_credentials(self.url)} ({self.origin})"

    @property
    def is_remote(self) -> bool:
        """Whether it is reached over the network."""
        return urlsplit(self.url).scheme != "file"

    def page(self, name: str) -> str:
        """Return the URL that lists the files of a package."""
        if self.is_flat:
            return self.url
        parts = urlsplit(self.url)
        return parts._replace(path=f"{parts.path.rstrip('/')}/{name}/").geturl()

    def has_page(self, url: str) -> bool:
        """Whether a URL in uv's output is this index itself, or its page for some package."""
        shown = credentials.redact(self.url)  # as uv's output is
        if server_of(url) != server_of(shown):
            return False
        own = unquote(urlsplit(shown).path).rstrip("/")
        other = unquote(urlsplit(url).path).rstrip("/")
        if other == own:
            return True
        is_page = urlsplit(url).path.endswith("/") and not self.is_flat
        return is_page and other.rpartition("/")[0] == own

    def login(self, env: Mapping[str, str]) -> tuple[str, str] | None:
        """Return the user name and password in the URL, or in uv's variables for an index with a name."""
        parts = urlsplit(self.url)
        if parts.username or parts.password:
            return unquote(parts.username or ""), unquote(parts.password or "")
        name = re.sub(r"[^A-Z0-9]", "_", str(self.options.get("name", "")).upper())
        user = env.get(f"UV_INDEX_{name}_USERNAME", "")
        password = env.get(f"UV_INDEX_{name}_PASSWORD", "")
        if user or password:
            return user, password
        return None


def server_of(url: str) -> tuple[str, str | None, int | None]:
    """Return the scheme, host and port of a URL. A malformed URL has no host."""
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return "", None, None


def as_url(place: str) -> str:
    """Turn a path into a `file:` URL. A URL stays as it is."""
    if _HAS_SCHEME.match(place) or "://" in place:
        return place
    return "file://" + quote(os.path.abspath(os.path.expanduser(place)), "/{}", errors="surrogateescape")


def checked_url(setting: Setting) -> str:
    """Return the setting as a URL. An error does not repeat the URL, since it may hold a password."""
    url = credentials.remember_index(as_url(setting.value.strip()))
    fault = _fault_in(url)
    if fault:
        raise BadInput(
            f"{setting.origin} is not a valid URL: {fault}",
            "Write it like https://host:8080/simple. In a password, write / as %2F, # as %23 and ? as %3F.",
        )
    return url


def _fault_in(url: str) -> str | None:
    if not url.isprintable():
        return "it has a line break or an invisible character"
    try:
        parts = urlsplit(url)
    except ValueError:
        return "its host cannot be read"
    if parts.scheme == "file":
        return None
    if parts.scheme not in _DEFAULT_PORTS:
        return "it does not start with https://, http:// or file://"
    return _fault_in_address(url)


def _fault_in_address(url: str) -> str | None:
    parts = urlsplit(url)
    if " " in url.rpartition("@")[2]:
        return "it has a space, or a comment after it"
    if "@" in url and server_of(credentials.strip_credentials(url)) != server_of(url):
        return "its login has a /, # or ?"
    if not _HOST.fullmatch(parts.hostname or ""):
        return "it has no valid host"
    if server_of(url)[1] is None:
        return "its port is not a number from 0 to 65535"
    return None
