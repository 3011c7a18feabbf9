"""The one place that starts uv, follows its progress, and turns its failures into pinsmith's."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from pinsmith.base import credentials
from pinsmith.base.errors import BadInput, NoPlan, OperationFailed
from pinsmith.base.progress import report_detail
from pinsmith.base.text import counted, normalise, size

_BUILDING_RELEASE = re.compile(r"\s*Building ([\w.-]+==[\w.+!]+)\s*")
_FAILED_RELEASE = re.compile(r"build `([\w.-]+==[\w.+!]+)`")
# How uv marks an error and its causes differs between its releases.
_ERROR_START = re.compile(r"error:|\s*\u00d7")
_DECORATION = re.compile(r"^\W*((error|cause|Caused by):)?\s*")
_HASH_MISMATCH = re.compile(r"Hash mismatch for `([^`]+)")
_NETWORK = re.compile(
    r"Failed to (fetch|download)|Request failed|network was disabled|Network connectivity"
    r"|`Content-Type`|Received some unexpected (JSON|HTML)|Missing credentials|Failed to read `--find-links`"
)
_URL = re.compile(r"https?://[^\s`]+?(?=\)?[.,:]?(?:[\s`]|$))")
_REFUSAL = re.compile(r"An index (?:URL )?\(`?(\S+?)`?\) [^.]*?(401 Unauthorized|403 Forbidden)")
_NO_CONNECTION = re.compile(r"tcp connect error|dns error|tunnel error|client error \(Connect\).*timed out")
_YANKED = re.compile(r"warning: `([^`]+)` is yanked(?: \(reason: \"(.*)\"\))?")
_UNDATED = re.compile(r"warning: `?(\S+?)-\d\S* is missing an upload date")
_NAME = r"([A-Za-z0-9](?:[\w.-]*\w)?)"
_MISSING = (
    rf"{_NAME}(?:\[\S*\])?(?:\{{[^{{}}]*\}})? was not found",
    rf"(?:no|following) versions? of {_NAME}",
    rf"only {_NAME}(?:\[\S*\])?(?:\{{[^{{}}]*\}})?[<>=]",
)
_ANY_BUILD = re.compile(r"Building (.+)")
# uv names only the downloads of more than 1 MiB. Older releases say "Downloading" at the end too.
_STARTED = re.compile(r"Downloading (\S+) \(([\d.]+)([KMG])iB\)")
_FINISHED = re.compile(r"Download(?:ed|ing) (\S+)")
_DONE = re.compile(r"(Prepared|Installed) (\d+) package.*")
_BYTES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_LARGE = 100 << 20


@dataclass
class UvWarnings:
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
        """Every word of the message that could be a package's name."""
        return set(map(normalise, re.findall(_NAME, self.message)))


class IndexFailed(OperationFailed):
    """An index or a file server gave no proper answer."""

    def __init__(self, url: str, cause: str, title: str = "", details: str = "") -> None:
        super().__init__(
            f"cannot fetch {title or url or 'from the package index'}: {cause}",
            "Check the network, and the index, login and certificate settings of pip or uv; then try again.",
        )
        self.url, self.cause = url, cause
        self.is_unreachable = bool(_NO_CONNECTION.search(details))


class BuildFailed(OperationFailed):
    """A package that comes as source would not build."""

    def __init__(self, message: str, hint: str = "", release: str | None = None) -> None:
        super().__init__(message, hint)
        self.release = release  # `name==version`; None for a URL or a folder


def _program() -> str:
    try:
        from uv import find_uv_bin

        return str(find_uv_bin())
    except (ImportError, FileNotFoundError):
        on_path = shutil.which("uv")
        if on_path:
            return on_path
        raise OperationFailed("uv is not installed beside pinsmith", "Run: pip install uv") from None


@dataclass(frozen=True)
class Uv:
    """The uv program, with the environment and flags to run it in."""

    env: Mapping[str, str]
    flags: tuple[str, ...] = ()  # for every `uv pip compile` and `uv pip install`
    tell: Callable[[str], None] = lambda _: None  # shows progress to the user
    program: str = field(default_factory=_program)
    stops_builds: bool = False  # raise BuildFailed as soon as uv starts on the wheel of a release

    @property
    def wants_source(self) -> bool:
        """Whether the user asks for some package to be built from source."""
        return any(flag.startswith("--no-binary") for flag in self.flags)

    def pip(self, command: str, arguments: Sequence[str], index: str | None = None) -> UvWarnings:
        """Run `uv pip`. With an `index`, that one is asked first, and alone for any package that it has."""
        if index is None:
            return self.run(["pip", command, *self.flags, *arguments])
        # Through the environment, since a URL may hold a password.
        return self.run(
            ["pip", command, *self.flags, *arguments, "--index-strategy=first-index"], UV_INDEX=index
        )

    def run(self, arguments: Sequence[str], **env: str) -> UvWarnings:
        """Run uv, and raise one of pinsmith's errors if it fails."""
        lines = []
        progress = UvProgress(self.tell)
        with subprocess.Popen(
            [self.program, "--color=never", *arguments],
            env={**self.env, "UV_NO_WRAP": "1", **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=self.stops_builds,  # so that a build ends together with uv
        ) as child:
            try:
                for raw_line in child.stderr or ():
                    line = credentials.redact(raw_line)
                    lines.append(line.rstrip())
                    self._stop_at_build(line)
                    progress.read(line)
                child.wait()
            except BaseException:
                self._kill(child)
                raise
        report = _report(lines)
        if child.returncode:
            error = _failure(lines, child.returncode)
            if isinstance(error, Unsatisfiable):
                error.undated = report.undated
            raise error
        return report

    def _stop_at_build(self, line: str) -> None:
        """uv builds a whole wheel if that is the only way to a source release's metadata."""
        building = _BUILDING_RELEASE.fullmatch(line)
        if building and self.stops_builds:
            raise BuildFailed("only a build of its wheel would give its metadata", release=building[1])

    def _kill(self, child: subprocess.Popen[str]) -> None:
        if self.stops_builds and hasattr(os, "killpg"):
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        child.kill()


def missing_packages(explanation: str) -> set[str]:
    """Name the packages for which uv's explanation says that the indexes lack a version."""
    names: set[str] = set()
    for pattern in _MISSING:
        names.update(map(normalise, re.findall(pattern, explanation)))
    return names


def _report(lines: list[str]) -> UvWarnings:
    report = UvWarnings()
    for line in lines:
        yanked, undated = _YANKED.match(line), _UNDATED.match(line)
        if yanked:
            report.yanked[yanked[1]] = yanked[2] or ""
        elif undated:
            report.undated.add(normalise(undated[1]))
    return report


@dataclass(frozen=True)
class _ErrorOutput:
    """The error that uv printed: a headline, its causes, and perhaps hints."""

    lines: list[str]  # never empty

    @classmethod
    def parse(cls, output: list[str], exit_code: int) -> _ErrorOutput:
        for number, line in enumerate(output):
            if _ERROR_START.match(line):
                output = output[number:]
                break
        plain = [_DECORATION.sub("", line) for line in output]
        lines = [line for line in plain if line]
        return cls(lines or [f"it ended with code {exit_code}"])

    @property
    def text(self) -> str:
        return " ".join(self.lines)

    @property
    def facts(self) -> list[str]:
        """The lines before the first hint. A hint may go on for several lines."""
        facts = list(takewhile(lambda line: not line.startswith(("hint:", "help:")), self.lines))
        return facts or self.lines

    @property
    def summary(self) -> str:
        """The headline and the root cause."""
        if len(self.facts) == 1:
            return self.facts[0]
        return f"{self.facts[0]}: {self.facts[-1]}"

    def says(self, *phrases: str) -> bool:
        return any(phrase in self.text for phrase in phrases)


def _failure(lines: list[str], exit_code: int) -> Exception:
    """Choose pinsmith's error for uv's. The order matters: a full disk also fails a download or a build."""
    error = _ErrorOutput.parse(lines, exit_code)
    if error.says("os error 28", "Disk quota exceeded"):
        hint = "Free some space, or move the cache with UV_CACHE_DIR."
        return OperationFailed(f"the disk is full: {error.summary}", hint)
    mismatch = _HASH_MISMATCH.search(error.text)
    if mismatch:
        hint = "Somebody may have changed it. Get the original or, if it was meant to change, renew the hash."
        return OperationFailed(f"the file of {mismatch[1]} does not have the expected hash", hint)
    if error.says("Failed to build", "Failed to download and build"):
        return _build_failure(error)
    if _NETWORK.search(error.text):
        return _index_failure(error)
    if error.says("No solution found"):
        return Unsatisfiable(" ".join(error.facts[1:]), dict(_REFUSAL.findall(error.text)))
    if error.says("conflicting URLs", "URL dependencies must be"):
        return Unsatisfiable(" ".join(error.facts))
    if error.says("Distribution not found", "does not appear to be a Python project"):
        return BadInput(error.summary, "Check the path.")
    return OperationFailed(f"uv failed: {error.summary}", "Fix that, and try again.")


def _build_failure(error: _ErrorOutput) -> OperationFailed:
    details = error.text.partition(" build ")[2]  # starts with the package's name
    name = re.split(r"[^\w.-]", details.lstrip("`"), maxsplit=1)[0]
    summary = credentials.redact_all(error.summary, keep=[name])  # a build script may print any variable
    if error.says("Git operation failed"):
        return OperationFailed(summary, "Check the URL, the revision and the network.")

    # An index may have failed to serve the source, or something that its build needs.
    fetch_failure = _NETWORK.search(details) or _REFUSAL.search(details)
    if fetch_failure:
        details = details[fetch_failure.start() :]
        return IndexFailed(_first_url(details), summary, details=details)
    hint = f"Pin a release that has wheels or, if it needs torch, pass --no-build-isolation {name}."
    release = _FAILED_RELEASE.search(error.lines[0])
    return BuildFailed(summary, hint, release[1] if release else None)


def _index_failure(error: _ErrorOutput) -> IndexFailed:
    if error.says("No solution"):
        cause = error.lines[-1].removeprefix("hint: ")
    elif error.says("Missing `Content-Type`"):  # uv's words for the last answer of a redirect loop
        cause = "it redirects in a loop, or its answer has no Content-Type"
    else:
        cause = error.facts[-1]
    return IndexFailed(_first_url(error.text), cause, details=error.text)


def _first_url(text: str) -> str:
    url = _URL.search(text)
    return url[0] if url else ""


def is_on(value: str | None) -> bool:
    """Whether a switch is on, as pip and uv read it."""
    return (value or "").strip().lower() in ("1", "true", "yes", "on", "y", "t")


def environment_without(names: Collection[str]) -> dict[str, str]:
    """Copy this process's environment without these variables, and without the empty ones that uv rejects."""
    env = {}
    for name, value in os.environ.items():
        is_rejected = name.startswith("UV_") and not value
        if name not in names and not is_rejected:
            env[name] = value
    return env


class UvProgress:
    """Reads the lines of one run of uv. `tell` gets a line for slow work: a build, or a large download."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._sizes: dict[str, int] = {}
        self._finished: set[str] = set()

    def read(self, line: str) -> None:
        """Take uv's next line."""
        line = line.strip()
        if building := _ANY_BUILD.fullmatch(line):
            self._tell(f"Building {building[1]} from source, which can take a long time.")
            report_detail(f"building {building[1]}")
        elif started := _STARTED.fullmatch(line):
            self._start(started[1], round(float(started[2]) * _BYTES[started[3]]))
        elif finished := _FINISHED.fullmatch(line):
            self._finished.add(finished[1])
            self._report_downloads()
        elif done := _DONE.fullmatch(line):
            verb = "downloaded" if done[1] == "Prepared" else "unpacked"
            report_detail(f"{counted(int(done[2]), 'package')} {verb}")

    def _start(self, name: str, bytes_to_get: int) -> None:
        self._sizes[name] = bytes_to_get
        if bytes_to_get >= _LARGE:
            self._tell(f"Downloading {name} ({size(bytes_to_get)})")
        self._report_downloads()

    def _report_downloads(self) -> None:
        done = [number for name, number in self._sizes.items() if name in self._finished]
        report_detail(
            f"{len(done)} of {counted(len(self._sizes), 'download')}, "
            f"{size(sum(done))} of {size(sum(self._sizes.values()))}"
        )
