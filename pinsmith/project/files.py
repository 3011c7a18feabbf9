"""The files of a project folder that are worth reading."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from pinsmith.errors import BadInput
from pinsmith.project import kinds
from pinsmith.text import MEGABYTE, read_text

MOST_ENTRIES = 200_000
_NEVER = re.compile(
    r"\..*|__pycache__|node_modules|(site|dist)-packages|.*\.egg-info|unsloth_compiled_cache|checkpoint-\d+"
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_NOT_THE_JOB = re.compile(
    r"(tests?|docs?|build|dist)/|(test_.*|.*_test|conftest|setup|noxfile)\.py"
    r"|(.*[-_.])?(dev|tests?|docs?|lint|ci)([-_.].*)?\.(txt|in)"
)
_REQUIREMENTS = re.compile(r"(.*[-_./])?(requirements|constraints)([-_./].*)?\.(txt|in)")
_GLOB_PART = re.compile(r"\*\*/|/\*\*$|\*+|\?|\[[^\]\[]+\]|\\.|.")
_GLOBS = {"**/": "(?:.*/)?", "/**": "/.+", "?": "[^/]"}

_Ignore = tuple[re.Pattern[str], bool, bool]  # (of the absolute path, for folders only, negated)


def walk(root: str, modules: set[str]) -> Iterator[str]:
    """Also adds to `modules` every name that the project's own code could be imported by."""
    seen = 0
    pending = [(root, _inherited(os.path.abspath(root)))]
    while pending:
        folder, ignores = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        if folder != root and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
            continue
        if (seen := seen + len(entries)) > MOST_ENTRIES:
            raise BadInput(
                f"{root} holds more than the limit of {MOST_ENTRIES:,} files",
                "Name the folder with the code, or list the data's folder in .gitignore.",
            )
        absolute = os.path.abspath(folder)
        ignores = [*ignores, *_ignores(absolute)]
        for entry in entries:
            is_folder, name = entry.is_dir(follow_symlinks=False), entry.name.lower()
            if name.endswith((".py", ".so", ".pyx")):
                modules.update([entry.name.partition(".")[0], *os.path.relpath(folder, root).split(os.sep)])
            if _NEVER.fullmatch(name) or _NOT_THE_JOB.fullmatch(name + "/" * is_folder):
                continue
            is_wanted = is_folder or (_is_readable(os.path.basename(absolute), name) and entry.is_file())
            if is_wanted and not _is_ignored(os.path.join(absolute, entry.name), is_folder, ignores):
                if is_folder:
                    pending.append((entry.path, ignores))
                else:
                    yield os.path.normpath(entry.path)


def _is_readable(folder: str, name: str) -> bool:
    kind = kinds.kind_of(name)
    if kind == kinds.PIP:
        return bool(_REQUIREMENTS.fullmatch(f"{folder}/{name}" if folder == "requirements" else name))
    return name in ("readme.md", "pyproject.toml") or kind not in (kinds.README, kinds.PYPROJECT)


def _inherited(folder: str) -> list[_Ignore]:
    """The patterns of the folders above, as far as the top of the repository."""
    found: list[_Ignore] = []
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return []
        found[:0] = _ignores(folder)
    return found


def _ignores(folder: str) -> list[_Ignore]:
    found = []
    with suppress(BadInput):
        for line in read_text(os.path.join(folder, ".gitignore"), MEGABYTE).split("\n"):
            glob = line.rstrip().removeprefix("!")
            if not glob.strip("/") or line.startswith("#"):
                continue
            anywhere = "" if "/" in glob.rstrip("/") else "(?:.*/)?"
            parts = "".join(map(_translated, _GLOB_PART.findall(glob.strip("/"))))
            with suppress(re.error):
                pattern = re.compile(f"{re.escape(folder.rstrip('/'))}/{anywhere}{parts}")
                found.append((pattern, glob.endswith("/"), line.startswith("!")))
    return found


def _translated(part: str) -> str:
    if part.startswith("[") and len(part) > 1:
        return part.replace("[!", "[^")
    return _GLOBS.get(part) or ("[^/]*" if part.startswith("*") else re.escape(part[-1]))


def _is_ignored(path: str, is_folder: bool, ignores: list[_Ignore]) -> bool:
    for pattern, folders_only, negated in reversed(ignores):
        if (is_folder or not folders_only) and pattern.fullmatch(path):
            return not negated
    return False
