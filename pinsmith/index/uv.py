"""The one place that starts uv, and turns its failures into pinsmith's."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pinsmith.base import credentials
from pinsmith.base.errors import BadInput, NoPlan, OperationFailed
from pinsmith.base.text import normalise

_BUILDING = re.compile(r"\s*Building (.+)")
_DOWNLOADING = re.compile(r"\s*Downloading \S+ \((\d{3,}\.\dMiB|[\d.]+GiB)\)")
_NETWORK = re.compile(
    r"Failed to (fetch|download)|Request failed|network was disabled|Network connectivity"
    r"|`Content-Type`|Received some unexpected (JSON|HTML)|Missing credentials|Failed to read `--find-links`"
)
_URL = re.compile(r"https?://[^\s`]+?(?=\)?[.,:]?(?:[\s`]|$))")
_REFUSAL = re.compile(r"An index (?:URL )?\(`?(\S+?)`?\) [^.]*?(401 Unauthorized|403 Forbidden)")
_NO_CONNECTION = re.compile(r"tcp connect error|dns error|tunnel error|client error \(Connect\).*timed out")
_DEAD = re.compile(r"error sending request|HTTP status server error|timed out|error decoding response body")
_YANKED = re.compile(r"warning: `([^`]+)` is yanked(?: \(reason: \"(.*)\"\))?")
_UNDATED = re.compile(r"warning: `?(\S+?)-\d\S* is missing an upload date")
_NAME = r"([A-Za-z0-9](?:[\w.-]*\w)?)"
_MISSING = (
    rf"{_NAME}(?:\[\S*\])?(?:\{{[^{{}}]*\}})? was not found",
    rf"(?:no|following) versions? of {_NAME}",
    rf"only {_NAME}(?:\[\S*\])?(?:\{{[^{{}}]*\}})?[<>=]",
)


@dataclass
class Report:
    """What uv warned of."""

    yanked: dict[str, str] = field(default_factory=dict)  # name==version -> the reason, if there is one
    undated: set[str] = field(default_factory=set)  # packages with files that have no upload time


class Unsatisfiable(NoPlan):
    """uv found no solution; the message is its explanation."""

    def __init__(self, message: str, refusals: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.refusals = refusals or {}  # an index's URL -> "401 Unauthorized" or "403 Forbidden"
        self.undated: set[str] = set()

    @property
    def mentions(self) -> set[str]:
        """Every word of it that could be a package's name."""
        return set(map(normalise, re.findall(_NAME, self.message)))


class IndexFailed(OperationFailed):
    """An index or a file server gave no proper answer."""

    def __init__(self, url: str, cause: str, title: str = "", details: str = "") -> None:
        super().__init__(
            f"cannot fetch {title or url or 'from the package index'}: {cause}",
            "Check the network, and the index, login and certificate settings of pip or uv; then try again.",
        )
        self.url, self.cause = url, cause
        self.is_dead = bool(_DEAD.search(details))  # no connection or a 5xx, as opposed to a refusal
        self.is_unreachable = bool(_NO_CONNECTION.search(details))


class BuildFailed(OperationFailed):
    """A package that comes as source would not build."""


def _program() -> str:
    try:
        from uv import find_uv_bin

        return str(find_uv_bin())
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise OperationFailed("uv is not installed beside pinsmith", "Run: pip install uv") from None


@dataclass(frozen=True)
class Uv:
    env: Mapping[str, str]
    flags: tuple[str, ...] = ()  # for every `uv pip compile` and `uv pip install`
    tell: Callable[[str], None] = lambda _: None
    program: str = field(default_factory=_program)

    def pip(self, command: str, arguments: Sequence[str], index: str | None = None) -> Report:
        """Run `uv pip`. With an `index`, that one is asked first, and alone for any package that it has."""
        if index is None:
            return self.run(["pip", command, *self.flags, *arguments])
        # Through the environment, since a URL may hold a password.
        return self.run(
            ["pip", command, *self.flags, *arguments, "--index-strategy=first-index"], UV_INDEX=index
        )

    def run(self, arguments: Sequence[str], **env: str) -> Report:
        """Run uv, and raise one of pinsmith's errors if it fails."""
        said = []
        with subprocess.Popen(
            [self.program, "--color=never", *arguments],
            env={**self.env, "UV_NO_WRAP": "1", **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as child:
            try:
                for raw in child.stderr or ():
                    line = credentials.redact(raw)
                    said.append(line.rstrip())
                    if building := _BUILDING.match(line):
                        self.tell(f"Building {building[1]} from source, which can take a long time.")
                    elif _DOWNLOADING.match(line):
                        self.tell(line.strip())
                child.wait()
            except BaseException:
                child.kill()
                raise
        report = _report(said)
        if child.returncode:
            error = _failure(said, child.returncode)
            if isinstance(error, Unsatisfiable):
                error.undated = report.undated
            raise error
        return report


def missing_packages(explanation: str) -> set[str]:
    """The packages of which, by uv's explanation, the indexes have no version or too few."""
    return {normalise(name) for pattern in _MISSING for name in re.findall(pattern, explanation)}


def _report(lines: list[str]) -> Report:
    report = Report()
    for line in lines:
        yanked, undated = _YANKED.match(line), _UNDATED.match(line)
        if yanked:
            report.yanked[yanked[1]] = yanked[2] or ""
        elif undated:
            report.undated.add(normalise(undated[1]))
    return report


def _failure(lines: list[str], code: int) -> Exception:
    # The decoration differs between releases of uv.
    start = next((n for n, line in enumerate(lines) if re.match(r"error:|\s*\u00d7", line)), 0)
    parts = [re.sub(r"^\W*((error|cause|Caused by):)?\s*", "", line) for line in lines[start:]]
    parts = list(filter(None, parts)) or [f"it ended with code {code}"]
    text = " ".join(parts)
    facts = [part for part in parts if not part.startswith(("hint:", "help:"))] or parts
    summary = facts[0] + (f": {facts[-1]}" if len(facts) > 1 else "")
    if "os error 28" in text or "Disk quota exceeded" in text:
        return OperationFailed(
            f"the disk is full: {summary}", "Free some space, or move the cache with UV_CACHE_DIR."
        )
    if changed := re.search(r"Hash mismatch for `([^`]+)", text):
        hint = "It changed since it was planned or locked: get the original, or lock again."
        return OperationFailed(f"the file of {changed[1]} does not have the expected hash", hint)
    if "Failed to build" in text or "Failed to download and build" in text:
        return _build_failure(text, summary)
    if _NETWORK.search(text):
        return _index_failure(text, facts, parts[-1])
    if "No solution found" in text:
        return Unsatisfiable(" ".join(facts[1:]), dict(_REFUSAL.findall(text)))
    if "conflicting URLs" in text or "URL dependencies must be" in text:
        return Unsatisfiable(" ".join(facts))
    if "Distribution not found" in text or "does not appear to be a Python project" in text:
        return BadInput(summary, "Check the path.")
    return OperationFailed(f"uv failed: {summary}", "Fix that, and try again.")


def _build_failure(text: str, summary: str) -> OperationFailed:
    after = text.partition(" build ")[2]
    name = re.split(r"[^\w.-]", after.lstrip("`"), maxsplit=1)[0]
    summary = credentials.redact_all(summary, keep=[name])  # a build script may print any variable
    if "Git operation failed" in text:
        return OperationFailed(summary, "Check the URL, the revision and the network.")
    fetching = _NETWORK.search(after)
    if fetching or _REFUSAL.search(after):  # the source, or what its build needs
        rest = after[fetching.start() :] if fetching else after[after.index("An index") :]
        return IndexFailed(_first_url(rest), summary, details=rest)
    hint = f"Pin a release that has wheels or, if it needs torch, pass --no-build-isolation {name}."
    return BuildFailed(summary, hint)


def _index_failure(text: str, facts: list[str], last: str) -> IndexFailed:
    if "No solution" in text:
        cause = last.removeprefix("hint: ")
    elif "Missing `Content-Type`" in text:  # uv's words for the last answer of a redirect loop
        cause = "it redirects in a loop, or its answer has no Content-Type"
    else:
        cause = facts[-1]
    return IndexFailed(_first_url(text), cause, details=text)


def _first_url(text: str) -> str:
    url = _URL.search(text)
    return url[0] if url else ""


def is_on(value: str | None) -> bool:
    """How pip and uv read a switch."""
    return (value or "").strip().lower() in ("1", "true", "yes", "on", "y", "t")


def without(names: Sequence[str]) -> dict[str, str]:
    """This process's environment, less those variables and uv's empty ones, which it rejects."""
    return {k: v for k, v in os.environ.items() if k not in names and (v or not k.startswith("UV_"))}
