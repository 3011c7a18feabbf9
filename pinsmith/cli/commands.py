"""The list of commands. Standard library only.

To add a command, add a line here, and a module of the same name with `SYNTAX` and `run(args)`.

A command's module imports most of what it needs inside `run`, for two reasons. The gate must start fast.
And after an interrupted install, only the standard library is sure to work until the image is restored.
"""

from __future__ import annotations

import importlib
from argparse import Namespace
from dataclasses import dataclass, replace

from pinsmith.cli import flags
from pinsmith.cli.flags import Syntax


@dataclass(frozen=True)
class CommandEntry:
    """What is known of a command before its module is imported."""

    summary: str
    takes_program: bool = False  # the user's own command follows `--`
    may_take_program: bool = False  # the same, but it usually has none
    makes_changes: bool = False  # its result is a change on disk, and not what it prints


COMMANDS = {
    "probe": CommandEntry("show the image and its conflicts"),
    "check": CommandEntry("say what will break; exit 1 if anything will"),
    "preflight": CommandEntry("say whether a project will build and start, before you push it"),
    "plan": CommandEntry("show the repair, or export it"),
    "install": CommandEntry("repair the image, all or nothing", makes_changes=True),
    "run": CommandEntry("check or repair, set the variables, then start a command", takes_program=True),
    "env": CommandEntry("print the variables, as lines for eval"),
    "undo": CommandEntry("put back what the last install or fix changed", makes_changes=True),
    "explain": CommandEntry("go from a traceback to its cause and its fix"),
    "fix": CommandEntry(
        "search for the smallest change that makes a command pass", takes_program=True, makes_changes=True
    ),
    "lock": CommandEntry("write a pylock.toml for `install --lock`", makes_changes=True),
    "diff": CommandEntry("compare images"),
    "profiles": CommandEntry(
        "list, show, validate, write, audit and certify profiles", may_take_program=True
    ),
}
REQUIRE = "_require"  # the child process of `pinsmith.require()`, which the help does not list


def entry_of(name: str) -> CommandEntry:
    """Return a command's entry, or an empty one for any other word."""
    return COMMANDS.get(name, CommandEntry(""))


def syntax_of(name: str) -> Syntax:
    """Return what a command accepts, with `--quiet`, which every command has."""
    syntax: Syntax = importlib.import_module(f"pinsmith.cli.{name}").SYNTAX
    return replace(syntax, flags=(*syntax.flags, flags.QUIET))


def run(name: str, args: Namespace) -> int:
    """Run a command, and return its exit code."""
    exit_code: int = importlib.import_module(f"pinsmith.cli.{name}").run(args)
    return exit_code
