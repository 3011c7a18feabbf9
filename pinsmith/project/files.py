"""The files of a project folder that are worth reading, and what its .gitignore files exclude."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from pinsmith.base.errors import BadInput
from pinsmith.base.folders import matched_lengths
from pinsmith.base.text import MEGABYTE, read_bytes
from pinsmith.project.facts import Unreadable
from pinsmith.requirements import kinds

MOST_ENTRIES = 200_000
_NEVER_CODE = re.compile(
    r"\..*|__pycache__|node_modules|(site|dist)-packages|.*\.egg-info|unsloth_compiled_cache|checkpoint-\d+"
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_NOT_THE_JOB = re.compile(
    r"(tests?|docs?|build|dist)/|(test_.*|.*_test|conftest|setup|noxfile)\.py"
    r"|(.*[-_.])?(dev|tests?|docs?|lint|ci)([-_.].*)?\.(txt|in|ya?ml)"
)
_REQUIREMENTS = re.compile(r"(.*[-_./])?(requirements|constraints)([-_./].*)?\.(txt|in)")
if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# pathspec makes a regular expression of each line, and each star multiplies the time that one can take.
_MAX_STARS = 2

Matcher = Callable[[str], bool | None]  # True: ignored. False: brought back by `!`. None: no line matches


def walk(root: str, modules: set[str], unreadable: list[Unreadable] | None = None) -> Iterator[str]:
    """Yield the files to read.

    It adds to `modules` every name that the project's own code could be imported by, and to
    `unreadable` each folder that cannot be listed.
    """
    seen = 0
    if unreadable is None:
        unreadable = []
    pending = [(root, inherited_ignore_rules(os.path.abspath(root)))]
    while pending:
        folder, rules = pending.pop()
        entries = _entries(folder, root, unreadable)
        seen += len(entries)
        if seen > MOST_ENTRIES:
            raise BadInput(
                f"{root} holds more than the limit of {MOST_ENTRIES:,} files",
                "Name the folder with the code, or list the data's folder in .gitignore.",
            )
        absolute = os.path.abspath(folder)
        rules = rules + ignore_rules(absolute)
        for entry in entries:
            modules.update(_importable_names(entry, root))
            is_folder = entry.is_dir(follow_symlinks=False)
            if not _is_wanted(entry, is_folder, os.path.basename(absolute)):
                continue
            if is_ignored(os.path.join(absolute, entry.name), is_folder, rules):
                continue
            if is_folder:
                pending.append((entry.path, rules))
            else:
                yield os.path.normpath(entry.path)


def _importable_names(entry: os.DirEntry[str], root: str) -> list[str]:
    """A module's own name, and those of the folders above it. Any of them may be on `sys.path`."""
    if not entry.name.lower().endswith((".py", ".so", ".pyx")):
        return []
    folders = os.path.relpath(os.path.dirname(entry.path), root).split(os.sep)
    return [entry.name.partition(".")[0], *folders]


def _entries(folder: str, root: str, unreadable: list[Unreadable]) -> list[os.DirEntry[str]]:
    """What a folder holds. An environment inside the project counts as empty."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        message, hint = f"cannot read {folder}: {error.strerror}", "Check its permissions."
        if folder == root:
            raise BadInput(message, hint) from None
        unreadable.append(Unreadable(os.path.normpath(folder), message, hint, is_main=False))
        return []
    if folder != root and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
        return []
    return entries


def _is_wanted(entry: os.DirEntry[str], is_folder: bool, parent: str) -> bool:
    name = entry.name.lower()
    if _NEVER_CODE.fullmatch(name):
        return False
    if is_folder:
        return not _NOT_THE_JOB.fullmatch(f"{name}/")
    if _NOT_THE_JOB.fullmatch(name) or not _is_known_format(parent, name):
        return False
    # A FIFO would block, so it is left out. A link that is broken, or loops, is kept to be reported.
    return os.path.isfile(entry.path) or not os.path.exists(entry.path)


def _is_known_format(folder: str, name: str) -> bool:
    """Any text, Markdown or TOML file has a kind. In a folder, only the usual names are read."""
    kind = kinds.kind_of(name)
    if kind in (kinds.README, kinds.PYPROJECT):
        return name in ("readme.md", "pyproject.toml")
    if kind != kinds.PIP:
        return kind not in kinds.LOCKS  # only the one at the top counts, and `loader.py` adds that
    if folder == "requirements":
        name = f"{folder}/{name}"
    return bool(_REQUIREMENTS.fullmatch(name))


class IgnoreRules(NamedTuple):
    """Some consecutive lines of one .gitignore."""

    folder: str  # absolute, with a slash at its end
    match: Matcher  # takes a path from that folder, with a slash at its end if it is a folder


def inherited_ignore_rules(folder: str) -> list[IgnoreRules]:
    """Read the rules of the folders above this absolute one, as far as the top of the repository."""
    rules: list[IgnoreRules] = []
    while not os.path.exists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        if parent == folder:
            return []
        folder = parent
        rules = ignore_rules(folder) + rules
    return rules


def ignore_rules(folder: str) -> list[IgnoreRules]:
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
    return [IgnoreRules(os.path.join(folder, ""), matcher) for matcher in matchers]


def is_ignored(path: str, is_folder: bool, rules: list[IgnoreRules]) -> bool:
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
    pattern = line.rstrip().removeprefix("!")
    if pattern.endswith("/") and not path.endswith("/"):
        return None
    names = path.rstrip("/").split("/")
    if len(names) not in matched_lengths(_parts(pattern), names):
        return None
    return not line.startswith("!")


def _parts(pattern: str) -> list[str]:
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        pattern = f"**/{pattern}"  # it matches at any depth
    if pattern.endswith("/**"):
        pattern += "/*"  # it matches what is inside the folder, but not the folder
    return pattern.removeprefix("/").split("/")
