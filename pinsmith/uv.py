"""The one place that starts uv, and turns its failures into pinsmith's."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pinsmith.errors import BadInput, NoPlan, OperationFailed
from pinsmith.text import normalise

_BUILDING = re.compile(r"\s*Building (.+)")
_DOWNLOADING = re.compile(r"\s*Downloading \S+ \((\d{3,}\.\dMiB|[\d.]+GiB)\)")
_NETWORK = re.compile(
    r"Failed to (fetch|download)|Request failed|network was disabled|Network connectivity"
    r"|authentication credentials"
)


class Unsatisfiable(NoPlan):
    """uv found no solution; the message is its explanation."""

    @property
    def mentions(self) -> set[str]:
        """Every word of it that could be a package's name."""
        return set(map(normalise, re.findall(r"[A-Za-z0-9](?:[\w.-]*\w)?", self.message)))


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

    def pip(self, command: str, arguments: Sequence[str], index: str | None = None) -> None:
        """With an `index`, that one is asked first, and alone for any package that it has."""
        if index is None:
            self.run(["pip", command, *self.flags, *arguments])
        else:  # through the environment, since a URL may hold a password
            self.run(
                ["pip", command, *self.flags, *arguments, "--index-strategy=first-index"], UV_INDEX=index
            )

    def run(self, arguments: Sequence[str], **env: str) -> None:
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
                for line in child.stderr or ():
                    said.append(line.rstrip())
                    if building := _BUILDING.match(line):
                        self.tell(f"Building {building[1]} from source, which can take a long time.")
                    elif _DOWNLOADING.match(line):
                        self.tell(line.strip())
                child.wait()
            except BaseException:
                child.kill()
                raise
        if child.returncode:
            raise _failure(said, child.returncode)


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
    if built := re.search(r"Failed to (?:download and )?build `([\w.-]*)", text):
        if "Git operation failed" in text or _NETWORK.search(text[built.end() :]):
            return OperationFailed(summary, "Check the URL, the revision and the network.")
        hint = f"Pin a release that has wheels or, if it needs torch, pass --no-build-isolation {built[1]}."
        return BuildFailed(summary, hint)
    if _NETWORK.search(text):
        cause = facts[-1] if "No solution" not in text else parts[-1].removeprefix("hint: ")
        url = re.search(r"https?://[^\s`)]+", text)
        return OperationFailed(
            f"cannot fetch {url[0] if url else 'from the package index'}: {cause}",
            "Check the network, and the index and certificate settings of pip or uv; then try again.",
        )
    if "No solution found" in text:
        return Unsatisfiable(" ".join(facts[1:]))
    if "conflicting URLs" in text or "URL dependencies must be" in text:
        return Unsatisfiable(" ".join(facts))
    if "Distribution not found" in text or "does not appear to be a Python project" in text:
        return BadInput(summary, "Check the path.")
    return OperationFailed(f"uv failed: {summary}", "Mend that, and try again.")


def is_on(value: str | None) -> bool:
    """How pip and uv read a switch."""
    return (value or "").strip().lower() in ("1", "true", "yes", "on", "y", "t")


def without(names: Sequence[str]) -> dict[str, str]:
    """This process's environment, less those variables and uv's empty ones, which it rejects."""
    return {k: v for k, v in os.environ.items() if k not in names and (v or not k.startswith("UV_"))}
