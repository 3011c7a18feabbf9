"""The user's indexes during one command: which are in use, and what the failure of one means."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

import requests

from pinsmith.base import credentials
from pinsmith.base.errors import NoPlan, OperationFailed
from pinsmith.base.text import listed
from pinsmith.base.urls import local_path
from pinsmith.index.model import Index, server_of
from pinsmith.index.settings import IndexSettings
from pinsmith.index.uv import IndexFailed, Unsatisfiable, Uv, UvWarnings, is_on, missing_packages
from pinsmith.index.web import HttpError, Web
from pinsmith.knowledge.torch import TORCH
from pinsmith.requirements.argument import torch_build

_PYPI = Index("https://pypi.org/simple", "the default index")
_KEEP = {"api": "max-age=86400", "files": "max-age=86400"}
_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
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


_UNSEEN_BY_UV = {
    Page.LOGIN: "it answers with a login page",
    Page.NOT_A_LIST: "it answers with a login page or other web page, and not with a list of files",
    Page.LOOP: "it redirects in a loop",
}


class Indexes:
    """The indexes of one command, and what has been learned about them."""

    def __init__(
        self, settings: IndexSettings, web: Web, uv: Uv, scratch: str, cache: str | None, cutoff: str
    ) -> None:
        """`cache` is a folder that lasts. `cutoff` names the setting that needs upload times, if any."""
        self._cache, self._cutoff = cache, cutoff
        self._settings, self._web, self._uv = settings, web, uv
        self._scratch = scratch
        self._default = settings.default or _PYPI
        self._pages: dict[tuple[Index, str], Page] = {}
        self.unreachable: set[Index] = set()  # torch indexes, which are not tried again
        self.yanked: dict[str, str] = {}  # name==version -> the reason
        self.undated: set[str] = set()  # packages with files that --as-of left out for want of a date

    @contextmanager
    def config_file(
        self, first: Index | None = None, only: Index | None = None, more: str = "", keep: bool = False
    ) -> Iterator[str]:
        """A settings file for one run of uv. It may hold passwords, so it is private and short-lived.

        With `keep`, uv keeps every answer of the indexes in its cache, whatever their headers say.
        """
        if only:
            rows = [_row(only, default=True)]
            links = []
        else:
            rows = self._rows(first, keep)
            links = [index.url for index in self._settings.links]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self._scratch, suffix=".toml") as file:
            file.write(f"index = {_toml(rows)}\nfind-links = {_toml(links)}\n{more}")
            file.flush()
            yield file.name

    def named(self, failure: IndexFailed) -> IndexFailed:
        """Return the failure with the setting that names its index.

        No index is ever skipped, since anybody can take the name of a private package on a public one.
        """
        index = self._index_at(failure.url)
        return _stop(index, failure.cause) if index else failure

    def check_answer(self, names: Collection[str]) -> None:
        """Stop if an index that refused to list one of these packages may have a better version."""
        if names:
            self._check_links()
        if self.asks_every_index and self._settings.extras:
            self._check_pages(names)

    def check_failure(self, error: Unsatisfiable, held: Collection[str]) -> None:
        """Stop if uv found no solution only because an index failed. No index is asked about `held`."""
        self.undated |= error.undated
        for url, status in error.refusals.items():
            index = self._index_at(url) or Index(url, "an index")
            if not (status.startswith("403") and self.answers_403_for_absent(index)):
                raise _stop(index, f"it answers {status}") from None
        missing = missing_packages(error.message).difference(held)
        if missing:
            self._check_links()
            self._check_pages(missing)

    def lists(self, index: Index, name: str) -> bool:
        """Whether the index lists the package. Raises if it gives no real answer."""
        page = self._page(index, name)
        if page is Page.FORBIDDEN and self.answers_403_for_absent(index):
            return False
        if page in (Page.LISTED, Page.ABSENT):
            return page is Page.LISTED
        return self._check_page_with_uv(index, name, page)

    def notes(self) -> list[str]:
        """Return the warnings about the indexes."""
        if not (self.undated and self._cutoff):
            return []
        names = listed(sorted(self.undated))
        return [f"Warning: an index gives no upload times for {names}, so {self._cutoff} skips its files."]

    def explained(self, error: NoPlan) -> NoPlan | OperationFailed:
        """Return the error to show when no plan was found. A missing version may be the fault of an index."""
        if not self.notes():
            return error
        message = "\n".join([error.message, *self.notes()])
        if not missing_packages(error.message):
            return NoPlan(message, error.advice)
        return OperationFailed(message, f"Drop {self._cutoff}, or use an index that gives upload times.")

    def _rows(self, first: Index | None, keep: bool) -> list[dict[str, Any]]:
        """Write the indexes as uv's `[[index]]` tables."""
        rows = [_row(index) for index in self._settings.extras]
        if first:
            rows.insert(0, _row(first))
        if self._settings.default or keep:
            rows.append(_row(self._default, default=True))
        if keep:
            rows = [{**row, "cache-control": _KEEP} for row in rows]
        return _without_repeated_names(rows)

    def _index_at(self, url: str) -> Index | None:
        for index in (self._default, *self._settings.extras, *self._settings.links):
            if index.has_page(url):
                return index
        return None

    def as_uv_asks(self) -> list[Index]:
        """List the indexes that have a page for each package, in uv's order."""
        indexes = self._in_order()
        if self._settings.default is None and not self._settings.no_index:
            indexes.append(_PYPI)
        return indexes

    def pages_of_links(self) -> list[Index]:
        """List the pages and folders that hold the files of many packages."""
        return [index for index in (*self._settings.extras, *self._settings.links) if index.is_flat]

    @cached_property
    def is_slow_to_ask_again(self) -> bool:
        """Whether each run of uv would fetch every page anew, over a network."""
        index = self._default
        if self._settings.no_index or not index.is_remote or server_of(index.url)[1] in _THIS_MACHINE:
            return False
        return _lacks_cache_headers(index, self.impatient_web)

    @cached_property
    def fresh_cache(self) -> str:
        """A cache for uv with no page of an index in it. What it learned of wheels before is still true."""
        if self._cache is None:
            return os.path.join(self._scratch, "answers")
        # The folders and uv's hidden drafts stay: another command may be writing there now.
        for page in Path(self._cache).glob("simple-*/**/[!.]*"):
            with suppress(OSError):
                page.unlink()
        return self._cache

    @cached_property
    def impatient_web(self) -> Web:
        """A client with no retries, for requests that a plan can do without."""
        settings = self._settings
        env = {**settings.env, "UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": "10"}
        return Web(env, [*settings.extras, self._default, *settings.links])

    @property
    def asks_every_index(self) -> bool:
        """Whether the best version of any index wins, and not the first index that has the package."""
        return self._settings.env.get("UV_INDEX_STRATEGY", "first-index") != "first-index"

    def _in_order(self) -> list[Index]:
        """List the indexes whose pages are checked, in uv's order. PyPI needs no check: it has no login."""
        if self._settings.no_index or is_on(self._settings.env.get("UV_OFFLINE")):
            return []
        indexes = list(self._settings.extras)
        if self._settings.default:
            indexes.append(self._settings.default)
        return [index for index in indexes if not index.is_flat and not index.options.get("explicit")]

    def _check_links(self) -> None:
        """Any web page may serve as a page of links, so only a login form or a loop is a failure."""
        if self._settings.env.get("UV_KEYRING_PROVIDER") == "subprocess":  # uv may get another page
            return
        for index in self.pages_of_links():
            if index.is_remote and self._page(index, "") in (Page.LOGIN, Page.LOOP):
                raise _stop(index, _UNSEEN_BY_UV[self._page(index, "")])

    def _check_pages(self, names: Collection[str]) -> None:
        indexes = self._in_order()

        def check(name: str) -> None:
            for index in indexes:
                # A private name must reach no index that uv would not have asked.
                if self.lists(index, name) and not self.asks_every_index:
                    return

        pool = ThreadPoolExecutor(10)
        try:
            list(pool.map(check, sorted(names)))
        finally:
            pool.shutdown(cancel_futures=True)

    def _page(self, index: Index, name: str) -> Page:
        if (index, name) not in self._pages:
            if index.is_remote:
                self._pages[index, name] = _look_at(index, name, self._web)
            else:
                self._pages[index, name] = self._folder(index, name)
        return self._pages[index, name]

    def _folder(self, index: Index, name: str) -> Page:
        if os.path.isdir(local_path(index.page(name)) or ""):
            return Page.LISTED
        if index is self._settings.default and not os.path.isdir(local_path(index.url) or ""):
            raise _stop(index, "it is neither a URL nor a folder here")
        return Page.ABSENT

    def _check_page_with_uv(self, index: Index, name: str, page: Page) -> bool:
        """Let uv decide, since it also has the logins in a keyring and in its own store."""
        try:
            with (
                tempfile.TemporaryDirectory(dir=self._scratch) as folder,
                self.config_file(only=index) as config,
            ):
                requirements = Path(folder, "requirements.txt")
                requirements.write_text(name, encoding="utf-8")
                flags = ["--no-deps", "--only-binary=:all:", "--index-strategy=first-index"]
                flags.append(f"--python={sys.executable}")
                self._uv.pip("compile", [str(requirements), f"--config-file={config}", *flags])
            verdict = Page.LISTED
        except IndexFailed as failure:
            if index.is_for_torch:
                raise
            raise self.named(failure) from None
        except Unsatisfiable as error:
            if error.refusals:
                raise _stop(index, f"it answers {listed(error.refusals.values())} for {name}") from None
            if page in _UNSEEN_BY_UV and f"no versions of {name}" in error.message:
                raise _stop(index, _UNSEEN_BY_UV[page]) from None
            verdict = Page.ABSENT if "was not found" in error.message else Page.LISTED
        self._pages[index, name] = verdict
        return verdict is Page.LISTED

    def answers_403_for_absent(self, index: Index) -> bool:
        """Whether 403 means "not here", as on PyTorch's index. If it lists torch, no login is missing."""
        if 403 in index.options.get("ignore-error-codes", ()):
            return True
        if self._has_credentials(index) and not (index.is_for_torch or torch_build(index.url)):
            return False
        if self._page(index, TORCH) is Page.FAILED:  # perhaps only uv has the login
            return self.lists(index, TORCH)
        return self._page(index, TORCH) is Page.LISTED

    def _has_credentials(self, index: Index) -> bool:
        has_secret = credentials.strip_credentials(index.url) != index.url
        must_log_in = index.options.get("authenticate") == "always"
        return has_secret or must_log_in or self._web.has_login(index.url)


def _stop(index: Index, cause: str) -> IndexFailed:
    return IndexFailed(index.url, cause, title=str(index))


def _row(index: Index, default: bool = False) -> dict[str, Any]:
    return {**index.options, "url": index.url, "default": default}


def _without_repeated_names(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """uv refuses a name that comes twice in one file. Between its files, the first one wins."""
    kept: list[dict[str, Any]] = []
    for row in rows:
        is_repeated = "name" in row and any(row["name"] == other.get("name") for other in kept)
        if not is_repeated:
            kept.append(row)
        elif row["default"]:  # without it, PyPI would take its place
            kept.append({key: value for key, value in row.items() if key != "name"})
    return kept


def _toml(value: object) -> str:
    """JSON spells text, numbers and booleans as TOML does."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


# Look at an index's page for one package, to see what uv does not report.
#
# uv reads a login page, or the end of a redirect loop, as a package without versions. With pip's way of
# joining indexes, it also reads 401 and 403 as "not here".


def _look_at(index: Index, name: str, web: Web) -> Page:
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


def _lacks_cache_headers(index: Index, web: Web) -> bool:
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


@dataclass(frozen=True)
class IndexedUv(Uv):
    """A uv that gets the user's indexes."""

    indexes: Indexes = field(kw_only=True)
    only: Index | None = None  # ask this index and no other; the caller judges its failures
    fallback: str | None = None  # a page of links to the same files, for when an index fails an install
    more_settings: str = ""  # lines for uv's settings file
    keeps_answers: bool = False  # set by `remembering`

    def pip(self, command: str, arguments: Sequence[str], index: str | None = None) -> UvWarnings:
        """Run `uv pip`. With an `index`, that one is asked first, and alone for any package that it has."""
        if command == "install":
            return self._install(arguments, index)
        return self._on_indexes(command, arguments, index)

    def without_indexes(self, *flags: str) -> Uv:
        """Return a uv that has only these flags, and asks no index."""
        return Uv(self.env, (*flags, "--no-index"), self.tell, self.program)

    def remembering(self) -> IndexedUv:
        """Return a uv that fetches each page only once, if the indexes would make it fetch them each time.

        It gets a cache of its own. The pages in it are dropped first, so that no command sees an old one.
        """
        if self.only or not self.indexes.is_slow_to_ask_again:
            return self
        return replace(self, env={**self.env, "UV_CACHE_DIR": self.indexes.fresh_cache}, keeps_answers=True)

    def _install(self, arguments: Sequence[str], index: str | None) -> UvWarnings:
        try:
            return self._on_indexes("install", arguments, index)
        except (Unsatisfiable, IndexFailed) as error:
            if self.fallback is None:
                raise _not_served(error) from None
            flags = [f"--find-links={self.fallback}"]
            if isinstance(error, IndexFailed) and "--no-index" not in self.flags:
                flags.append("--no-index")
        try:
            return self._on_indexes("install", [*arguments, *flags], None)
        except Unsatisfiable as error:
            raise _not_served(error) from None

    def _on_indexes(self, command: str, arguments: Sequence[str], index: str | None) -> UvWarnings:
        first = Index(index, "the torch index") if index else None
        if first or self.only:
            arguments = [*arguments, "--index-strategy=first-index"]
        try:
            with self.indexes.config_file(first, self.only, self.more_settings, self.keeps_answers) as config:
                return super().pip(command, [*arguments, f"--config-file={config}"])
        except IndexFailed as failure:
            if self.only:
                raise
            raise self.indexes.named(failure) from None


def _not_served(error: Unsatisfiable | IndexFailed) -> OperationFailed:
    """Blame the index, and not the user's pins: each pin was found when the plan was made."""
    if isinstance(error, IndexFailed):
        return error
    cause = error.message
    if error.refusals:
        cause = f"it answers {listed(error.refusals.values())}"
    return OperationFailed(f"the index does not serve what was planned: {cause}", "Try again.")
