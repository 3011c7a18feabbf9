"""What the user said, from the command line or the Python API. Standard library only."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput

_NAME_AND_RANGE = re.compile(r"[A-Za-z0-9][\w.-]*(?<!\.whl)(\[[\w,. -]*\])? *([<>=!~][\w<>=!~.,*+ ]*)?")


@dataclass(frozen=True)
class Options:
    """Which image to look at, what to check it against, and how to resolve."""

    # Which image
    python: str | None = None
    source: str | None = None  # --from
    gpu: str | None = None
    driver: str | None = None
    python_version: str | None = None
    files: bool = False  # compare every package's files with its RECORD
    # What it is checked against
    profile: str | None = None
    rules: tuple[str, ...] = ()
    no_rules: bool = False
    requirements: tuple[str, ...] = ()
    requirement_files: tuple[str, ...] = ()
    constraint_files: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # of the pyproject.toml or the lock that is read
    groups: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    omits: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    model: str | None = None
    project: tuple[str, ...] = ()  # the paths of the user's files and folders
    program: tuple[str, ...] = ()  # the command of `run` and `fix`, which may name a script
    restart: str = "safe"  # "always" if that command is safe to repeat; "ask" leaves it to the user
    allow: tuple[str, ...] = ()  # packages that may be added for an import, though nothing declares them
    forget: bool = False  # skip the choices that `install` recorded
    strict: bool = False
    expects_install: bool = False  # judge no script by a release that the project's own files replace
    has_upgraded: bool = False  # the project's own `pip install --upgrade` lines have run
    # How to resolve
    offline: bool = False  # fetch and build nothing, even to learn the name of a package
    upgrade: bool = False  # take the newest releases, and not the proven or the installed ones
    upgrade_packages: tuple[str, ...] = ()
    as_of: str | None = None
    torch_index: str | None = None
    no_cache: bool = False
    no_build_isolation: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for text in self.allow:
            if not _NAME_AND_RANGE.fullmatch(text):
                hint = advice("Install a URL or a folder with `", Command("install"), "`.")
                raise BadInput(f"--allow takes a package's name, not {shortened(text, 80)!r}", hint)


@dataclass(frozen=True)
class InstallOptions:
    """How a plan is applied."""

    ask: bool = False  # at a terminal
    dry_run: bool = False
    verify: bool = True  # run the real imports
    backup: bool = True
    bytecode: bool = True
    persist_env: bool = False
    save: bool = False  # write the lines that keep a repair into the project
    break_system_packages: bool = False
    venv: str | None = None
    lock: str | None = None  # the path of a pylock.toml
    wheelhouse: str | None = None
