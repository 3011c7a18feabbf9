"""What the .gitignore files of a project exclude."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from pinsmith.base.errors import BadInput
from pinsmith.base.text import MEGABYTE, read_bytes

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# pathspec makes a regular expression of each line, and each star multiplies the time that one can take.
_MAX_STARS = 2

Matcher = Callable[[str], bool | None]  # True: ignored. False: brought back by `!`. None: no line matches


class Rules(NamedTuple):
    """Some consecutive lines of one .gitignore."""

    folder: str  # absolute, with a slash at its end
    match: Matcher  # takes a path from that folder, with a slash at its end if it is a folder


def inherited(folder: str) -> list[Rules]:
    """Read the rules of the folders above this absolute one, as far as the top of the repository."""
    rules: list[Rules] = []
    while not os.path.exists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        if parent == folder:
            return []
        folder = parent
        rules = read(folder) + rules
    return rules


def read(folder: str) -> list[Rules]:
    """Read the .gitignore of this absolute folder. As git does, skip one that cannot be read."""
    path = os.path.join(folder, ".gitignore")
    if not os.path.isfile(path):
        return []
    try:
        lines = os.fsdecode(read_bytes(path, MEGABYTE)).removeprefix("\ufeff").splitlines()
    except BadInput:
        return []
    patterns = [line for line in lines if line.strip() and not line.startswith("#")]
    matchers: list[Matcher] = []
    for is_slow, group in groupby(patterns, _has_many_stars):
        if is_slow:
            matchers += [partial(_match_by_parts, line) for line in group]
        else:
            matchers.append(_with_pathspec(list(group)))
    return [Rules(os.path.join(folder, ""), matcher) for matcher in matchers]


def is_ignored(path: str, is_folder: bool, rules: list[Rules]) -> bool:
    """Tell whether an absolute path is ignored. The last line that matches decides."""
    if is_folder:
        path += "/"
    for folder, match in reversed(rules):
        verdict = match(path.removeprefix(folder))
        if verdict is not None:
            return verdict
    return False


def _has_many_stars(line: str) -> bool:
    return line.replace("**/", "*/").count("*") > _MAX_STARS


def _with_pathspec(lines: list[str]) -> Matcher:
    """Folders get a list of their own: given `out/`, pathspec answers for what is inside it instead."""
    for_files = _compile([line for line in lines if not line.rstrip().endswith("/")])
    for_folders = _compile([line.rstrip().rstrip("/") for line in lines])

    def match(path: str) -> bool | None:
        spec = for_folders if path.endswith("/") else for_files
        return spec.check_file(path.rstrip("/")).include

    return match


def _compile(lines: list[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError, re.error):  # git skips a line that is not valid
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)


def _match_by_parts(line: str, path: str) -> bool | None:
    """Match one folder's name at a time with fnmatch, which stays quick with any number of stars."""
    pattern = line.rstrip().removeprefix("!")
    if pattern.endswith("/") and not path.endswith("/"):
        return None
    names = path.rstrip("/").split("/")
    matched = {0}  # how many of the names the parts so far can have matched
    for part in _parts(pattern):
        if part == "**":
            matched = set(range(min(matched), len(names) + 1))
        else:
            matched = {n + 1 for n in matched if n < len(names) and fnmatchcase(names[n], part)}
        if not matched:
            return None
    if len(names) not in matched:
        return None
    return not line.startswith("!")


def _parts(pattern: str) -> list[str]:
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        pattern = f"**/{pattern}"  # it matches at any depth
    if pattern.endswith("/**"):
        pattern += "/*"  # it matches what is inside the folder, but not the folder
    return pattern.removeprefix("/").split("/")
