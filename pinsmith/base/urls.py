"""Requirements that name a URL or a repository."""

from __future__ import annotations

import re
from urllib.parse import parse_qs, unquote, urlsplit

from pinsmith.base.credentials import strip_credentials


def is_git(url: str) -> bool:
    return url.startswith("git+")


def split(url: str) -> tuple[str, str, str]:
    """`git+https://host/repo@main#subdirectory=src` as its repository, revision and subdirectory."""
    address, _, fragment = url.partition("#")
    revision = ""
    if is_git(url) and "@" in urlsplit(address).path:
        address, _, revision = address.rpartition("@")
    return address, revision, parse_qs(fragment).get("subdirectory", [""])[0]


def at_commit(url: str, commit: str) -> str:
    address, _, subdirectory = split(url)
    return f"{address}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def same_source(first: str, second: str) -> bool:
    """Whether two URLs name the same file or repository, at any revision."""

    def key(url: str) -> tuple[str, str]:
        address, _, subdirectory = split(strip_credentials(url))
        return unquote(address).rstrip("/").removesuffix(".git"), subdirectory

    return key(first) == key(second)


def provides(installed: str | None, wanted: str, any_commit: bool) -> bool:
    """Whether a package installed from one URL meets a requirement for another.

    Only the network knows where a branch points, so a branch counts as met only with `any_commit`.
    """
    if installed is None or not same_source(installed, wanted):
        return False
    revision = split(wanted)[1]
    return (
        not is_git(wanted) or any_commit or (len(revision) >= 7 and split(installed)[1].startswith(revision))
    )


def local_path(url: str) -> str | None:
    return unquote(urlsplit(url).path) if url.startswith("file:") else None


def file_name(url: str) -> str:
    return re.split(r"[/\\]", unquote(urlsplit(url).path))[-1]
