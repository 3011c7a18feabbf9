"""The files of a project folder that are worth reading."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pinsmith.base.errors import BadInput
from pinsmith.project import gitignore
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


def walk(root: str, modules: set[str], unreadable: list[Unreadable] | None = None) -> Iterator[str]:
    """Yield the files to read.

    It adds to `modules` every name that the project's own code could be imported by, and to
    `unreadable` each folder that cannot be listed.
    """
    seen = 0
    if unreadable is None:
        unreadable = []
    pending = [(root, gitignore.inherited(os.path.abspath(root)))]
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
        rules = rules + gitignore.read(absolute)
        for entry in entries:
            modules.update(_importable_names(entry, root))
            is_folder = entry.is_dir(follow_symlinks=False)
            if not _is_wanted(entry, is_folder, os.path.basename(absolute)):
                continue
            if gitignore.is_ignored(os.path.join(absolute, entry.name), is_folder, rules):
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
        return kind not in kinds.LOCKS  # only the one at the top counts, and `reading.py` adds that
    if folder == "requirements":
        name = f"{folder}/{name}"
    return bool(_REQUIREMENTS.fullmatch(name))
