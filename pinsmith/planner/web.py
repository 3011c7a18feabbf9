"""The little that pinsmith asks of an index itself, under the same settings as uv."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import requests

from pinsmith.knowledge.urls import local_path
from pinsmith.uv import is_on

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")
_BLOCK = 256 * 1024


class Web:
    def __init__(
        self, env: Mapping[str, str], more_indexes: tuple[str, ...] = (), timeout: float = 30
    ) -> None:
        self._env, self._timeout = env, timeout
        self._served: dict[str, bool] = {}
        self._session = requests.Session()
        found = (url for name in _INDEX_VARIABLES for url in re.findall(r"https?://\S+", env.get(name, "")))
        self._logins = {
            (parts.scheme, parts.hostname, parts.port): (
                unquote(parts.username),
                unquote(parts.password or ""),
            )
            for parts in map(urlsplit, (*found, *more_indexes))
            if parts.username
        }

    def get(
        self, url: str, headers: dict[str, str] | None = None, timeout: float | None = None
    ) -> requests.Response:
        """The body is not read until it is used. Raises OSError, as all of requests' errors are."""
        if is_on(self._env.get("UV_OFFLINE")):
            raise OSError("UV_OFFLINE is set")
        parts, proxy = urlsplit(url), self._env.get("ALL_PROXY")
        bypass = requests.utils.should_bypass_proxies(url, None)
        response = self._session.get(
            url,
            headers=headers,
            timeout=timeout or self._timeout,
            stream=True,
            auth=self._logins.get((parts.scheme, parts.hostname, parts.port)),
            verify=self._env.get("SSL_CERT_FILE") or True,
            cert=self._env.get("SSL_CLIENT_CERT"),
            proxies={"all": proxy} if proxy and not bypass else None,
        )
        response.raise_for_status()
        return response

    def serves(self, index: str, name: str) -> bool:
        """Each page is asked for once: an index that cannot be reached takes seconds to say so."""
        page = f"{index.rstrip('/')}/{name}/"
        if page not in self._served:
            self._served[page] = self._exists(page)
        return self._served[page]

    def _exists(self, page: str) -> bool:
        if path := local_path(page):
            return os.path.isdir(path)
        try:
            self.get(page, timeout=5).close()
        except OSError:
            return False
        return True


class NoRanges(OSError):
    """The server sends only whole files."""


class RemoteFile(io.RawIOBase):
    """A file read through range requests, so that METADATA costs kilobytes of a 900 MB wheel."""

    def __init__(self, web: Web, url: str, block: int = _BLOCK) -> None:
        self._web, self._url, self._block = web, url, block
        self._position = self._start = self._size = 0
        self._data = b""
        self._fetch("0-0")  # learns the size; not every server takes a range counted from the end

    def _fetch(self, span: str) -> None:
        with self._web.get(self._url, {"Range": f"bytes={span}", "Accept-Encoding": "identity"}) as response:
            match = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if match is None:
                raise NoRanges
            self._start, self._size, self._data = int(match[1]), int(match[2]), response.content

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        if self._position < self._start or end > self._start + len(self._data):
            start = max(min(self._position, self._size - self._block), 0)
            self._fetch(f"{start}-{min(max(end, start + self._block), self._size) - 1}")
        data = self._data[self._position - self._start : end - self._start]
        self._position = end
        return data
