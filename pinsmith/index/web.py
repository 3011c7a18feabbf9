"""An HTTP client for the few requests that pinsmith makes itself, under the same settings as uv."""

from __future__ import annotations

import io
import os
import re
import ssl
import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.auth import HTTPBasicAuth

from pinsmith.base import credentials
from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import MEGABYTE
from pinsmith.base.urls import local_path
from pinsmith.index.model import Index, server_of
from pinsmith.index.uv import is_on

_BLOCK = 256 * 1024
_MOST_PARTS = 5  # of a remote file; one more request would take about as long as all of it
_LARGEST_WHOLE = 20 * MEGABYTE
_UV_RETRIES = 3
_FIRST_PAUSE = 0.5  # seconds; it doubles with each retry
_LONGEST_PAUSE = 30
_TEMPORARY_ERRORS = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


class HttpError(OSError):
    """The server answered with an error status."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"it answers {response.status_code} {response.reason}")
        self.status = response.status_code


class Web:
    """An HTTP client with uv's retries, certificates, proxies and logins. `env` is uv's environment."""

    def __init__(self, env: Mapping[str, str], indexes: Iterable[Index] = (), timeout: float = 30) -> None:
        self._env = env
        self._timeout = _number(env, "UV_HTTP_TIMEOUT") or timeout
        retries = _number(env, "UV_HTTP_RETRIES")
        self._retries = _UV_RETRIES if retries is None else retries
        self._indexes = [index for index in indexes if index.login(env)]
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, _Connections(env))

    def get(self, url: str, headers: dict[str, str] | None = None) -> requests.Response:
        """Send a request. The body is not read until it is used. Every failure is an OSError."""
        retry = 0
        while True:
            try:
                return self._get_once(url, headers)
            except OSError as error:
                self._pause_or_raise(error, retry)
            retry += 1

    def blocks(self, url: str) -> Iterator[bytes]:
        """Download a file. If the connection breaks, start again and skip what was already given."""
        given = retry = 0
        while True:
            position = 0
            try:
                with self._get_once(url, {"Accept-Encoding": "identity"}) as response:
                    for block in response.iter_content(MEGABYTE):
                        new = block[max(given - position, 0) :]
                        position += len(block)
                        given += len(new)
                        yield new
                return
            except OSError as error:
                self._pause_or_raise(error, retry)
            retry += 1

    def file_blocks(self, url: str) -> Iterator[bytes]:
        """Read a local or remote file that the command cannot do without."""
        path = local_path(url)
        try:
            if path:
                with open(path, "rb") as file:
                    yield from iter(lambda: file.read(MEGABYTE), b"")
            else:
                yield from self.blocks(url)
        except OSError as error:
            message = credentials.redact(f"cannot fetch {url}: {error}")
            raise OperationFailed(message, "Check the network, and try again.") from None

    def has_login(self, url: str) -> bool:
        """Whether the settings or .netrc hold a login for that server."""
        return bool(self._login(url) or requests.utils.get_netrc_auth(url))

    def _get_once(self, url: str, headers: dict[str, str] | None) -> requests.Response:
        if is_on(self._env.get("UV_OFFLINE")):
            raise OSError("UV_OFFLINE is set")
        try:
            response = self._session.get(
                url, headers=headers, timeout=self._timeout, stream=True, auth=self._login(url)
            )
        except ValueError as error:  # a malformed URL, perhaps in a redirect
            raise OSError(credentials.redact(str(error))) from None
        if not response.ok:
            response.close()
            raise HttpError(response)
        return response

    def _login(self, url: str) -> HTTPBasicAuth | None:
        """As in uv: the URL's own, then that of the index that it is under, then any for its server."""
        same_server = [index for index in self._indexes if server_of(index.url) == server_of(url)]
        path = urlsplit(url).path
        above = [index for index in same_server if path.startswith(urlsplit(index.url).path)]
        for index in (Index(url, ""), *above, *same_server):
            login = index.login(self._env)
            if login:
                return HTTPBasicAuth(login[0].encode(), login[1].encode())
        return None

    def _pause_or_raise(self, error: OSError, retry: int) -> None:
        if isinstance(error, HttpError):
            is_temporary = error.status >= 500 or error.status in (408, 429)
        else:
            is_temporary = isinstance(error, _TEMPORARY_ERRORS)
        if not is_temporary or isinstance(error, requests.exceptions.SSLError) or retry >= self._retries:
            raise error
        time.sleep(min(_FIRST_PAUSE * 2**retry, _LONGEST_PAUSE))


class _Connections(requests.adapters.HTTPAdapter):
    """Chooses certificates and a proxy for each request, since a redirect may lead to another host."""

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__()
        self._env = env
        self._verifying: dict[str | bool, _Verifying] = {}  # by where its certificates are
        self._lock = threading.Lock()

    def send(self, request: requests.PreparedRequest, *more: Any, **options: Any) -> requests.Response:
        url = request.url or ""
        options["verify"] = self._certificates(url)
        options["cert"] = self._env.get("SSL_CLIENT_CERT") or None
        options["proxies"] = self._proxies(url)
        is_usual = (
            url.startswith("https:") and options["verify"] and not (options["cert"] or options["proxies"])
        )
        if not is_usual:
            return super().send(request, *more, **options)
        with self._lock:
            if options["verify"] not in self._verifying:
                self._verifying[options["verify"]] = _Verifying(options["verify"])
        adapter, options["verify"] = self._verifying[options["verify"]], True
        return adapter.send(request, *more, **options)

    def _certificates(self, url: str) -> str | bool:
        if self._is_trusted(url):
            host = re.escape(urlsplit(url).hostname or "")
            warnings.filterwarnings("ignore", f"Unverified HTTPS request is being made to host '{host}'")
            return False
        places = [self._env.get("SSL_CERT_FILE"), *self._env.get("SSL_CERT_DIR", "").split(os.pathsep)]
        if is_on(self._env.get("UV_SYSTEM_CERTS")) or is_on(self._env.get("UV_NATIVE_TLS")):
            system = ssl.get_default_verify_paths()
            places += [system.cafile, system.capath]
        for place in places:
            if place and os.path.exists(place):
                return place
        return True

    def _is_trusted(self, url: str) -> bool:
        """An entry is `*`, or a host with an optional scheme and port."""
        scheme, host, port = server_of(url)
        spellings = {"*"}
        for name in (host, f"[{host}]"):
            spellings |= {f"{name}", f"{name}:{port}", f"{scheme}://{name}", f"{scheme}://{name}:{port}"}
        entries = self._env.get("UV_INSECURE_HOST", "").lower().split()
        return any(entry.rstrip("/") in spellings for entry in entries)

    def _proxies(self, url: str) -> dict[str, str]:
        def variable(name: str) -> str:
            return self._env.get(name.upper()) or self._env.get(name, "")

        scheme = urlsplit(url).scheme
        proxy = variable(f"{scheme}_proxy") or variable("all_proxy")
        if not proxy or requests.utils.should_bypass_proxies(url, variable("no_proxy")):
            return {}
        return {scheme: proxy}


class _Verifying(requests.adapters.HTTPAdapter):
    """Loads the certificates once. requests would load them for each connection, at 50 ms a time."""

    def __init__(self, place: str | bool) -> None:
        path = place if isinstance(place, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
        is_folder = os.path.isdir(path)
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it checks the certificate and the host
        self._context.load_verify_locations(None if is_folder else path, path if is_folder else None)
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=self._context)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context has the certificates already."""


def _number(env: Mapping[str, str], name: str) -> int | None:
    """uv itself reports a value that is no number."""
    value = env.get(name, "")
    return int(value) if value.isdecimal() else None


class NoRanges(OSError):
    """The server sends only whole files."""


class RemoteFile(io.RawIOBase):
    """A file read through range requests, so that METADATA costs kilobytes of a 900 MB wheel.

    Each part is kept. A reader that jumps around gets the whole file, if that is not large.
    `size` saves one request.
    """

    def __init__(self, web: Web, url: str, block: int = _BLOCK, size: int | None = None) -> None:
        self._web, self._url, self._block = web, url, block
        self._position = self._size = 0
        self._parts: list[tuple[int, bytes]] = []  # each with its place in the file
        # Not every server takes a range that is counted from the end.
        self._fetch(f"{max(size - block, 0)}-{size - 1}" if size else "0-0")

    def _fetch(self, span: str) -> tuple[int, bytes]:
        with self._web.get(self._url, {"Range": f"bytes={span}", "Accept-Encoding": "identity"}) as response:
            match = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if match is None:
                raise NoRanges
            self._size = int(match[2])
            self._parts.append((int(match[1]), response.content))
        return self._parts[-1]

    def seekable(self) -> bool:
        """Tell `zipfile` that it may jump around in the file."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to a position. Nothing is fetched."""
        starts = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = starts[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Read from the position."""
        end = self._size if size < 0 else min(self._position + size, self._size)
        start, part = self._part_with(self._position, end)
        data = part[self._position - start : end - start]
        self._position = end
        return data

    def _part_with(self, first: int, end: int) -> tuple[int, bytes]:
        """Return a part that has these bytes. A new one is at least one block long."""
        for start, part in reversed(self._parts):
            if start <= first and end <= start + len(part):
                return start, part
        if len(self._parts) >= _MOST_PARTS and self._size <= _LARGEST_WHOLE:
            self._parts.clear()
            return self._fetch(f"0-{self._size - 1}")
        # Near the end, take the whole last block: a zip file's directory is there.
        last_block = max(self._size - self._block, 0)
        start = max(min(first, last_block), 0)
        stop = min(max(end, start + self._block), self._size)
        return self._fetch(f"{start}-{stop - 1}")
