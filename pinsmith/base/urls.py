"""Requirements that name a URL or a repository."""

from __future__ import annotations

from urllib.parse import parse_qs, unquote, urlsplit

from pinsmith.base.credentials import strip_credentials

_SHORTEST_COMMIT = 7  # git shortens a hash to no fewer digits


def is_git(url: str) -> bool:
    """Return whether a URL names a git repository."""
    return url.startswith("git+")


def split(url: str) -> tuple[str, str, str]:
    """Split `git+https://host/repo@main#subdirectory=src` into repository, revision and subdirectory."""
    address, _, fragment = url.partition("#")
    revision = ""
    if is_git(url) and "@" in urlsplit(address).path:
        address, _, revision = address.rpartition("@")
    return address, revision, parse_qs(fragment).get("subdirectory", [""])[0]


def at_commit(url: str, commit: str) -> str:
    """Return a git URL with this commit in place of its revision."""
    address, _, subdirectory = split(url)
    if subdirectory:
        return f"{address}@{commit}#subdirectory={subdirectory}"
    return f"{address}@{commit}"


def same_source(first: str, second: str) -> bool:
    """Return whether two URLs name the same file or repository, at any revision."""
    return _source(first) == _source(second)


def _source(url: str) -> tuple[str, str]:
    address, _, subdirectory = split(strip_credentials(url))
    return unquote(address).rstrip("/").removesuffix(".git"), subdirectory


def provides(installed: str | None, wanted: str, any_commit: bool) -> bool:
    """Return whether a package installed from one URL meets a requirement for another.

    Only the network knows where a branch points, so a branch counts as met only with `any_commit`.
    """
    if installed is None or not same_source(installed, wanted):
        return False
    if any_commit or not is_git(wanted):
        return True
    _, revision, _ = split(wanted)
    _, commit, _ = split(installed)
    return len(revision) >= _SHORTEST_COMMIT and commit.startswith(revision)


def local_path(url: str) -> str | None:
    """Return the path of a `file:` URL, or None for any other URL."""
    if not url.startswith("file:"):
        return None
    return unquote(urlsplit(url).path)


def file_name(url: str) -> str:
    """Return the last part of a URL's path."""
    path = unquote(url.partition("#")[0].partition("?")[0])  # urlsplit is slow, and a page has 10,000 links
    return path.replace("\\", "/").rpartition("/")[2]
