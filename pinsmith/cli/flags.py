"""The flags that commands share, and the options that they become. One command's own are in its module.

To add a shared flag, put it in one of these groups. If `Options` or `InstallOptions` has a field of the
same name, its value arrives there.
"""

from __future__ import annotations

import argparse
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NoReturn

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.session.options import InstallOptions, Options

# A command's flags as data, and the parser that is built from them. Standard library only.
#
# The parser, the flags in a suggested command and "Did you mean" all read this one declaration.


@dataclass(frozen=True)
class Flag:
    """One flag, or one positional argument if its name has no dashes."""

    name: str
    help: str
    metavar: str | None = None  # what the help calls its value; a flag without one is a switch
    short: str | None = None
    dest: str | None = None  # its field in `Options` or `InstallOptions`, if that has another name
    section: str | None = None  # its heading in the help
    repeats: bool = False  # it may be given many times
    turns_off: bool = False  # a switch that sets its field to False
    carried: bool = False  # it says which image or which job, so a suggested command repeats it
    # These go to argparse as they are.
    nargs: str | None = None
    default: object = None
    choices: tuple[str, ...] | None = None
    type: Callable[[str], object] | None = None

    @property
    def is_positional(self) -> bool:
        """Say whether its value is typed with no flag before it."""
        return not self.name.startswith("-")

    @property
    def spellings(self) -> tuple[str, ...]:
        """Return each way to type the flag, shortest first."""
        if self.is_positional:
            return ()
        if self.short:
            return (self.short, self.name)
        return (self.name,)

    @property
    def field(self) -> str:
        """Return the attribute that holds its value after parsing."""
        return self.dest or self.name.lstrip("-").replace("-", "_")


@dataclass(frozen=True)
class Syntax:
    """What one command accepts."""

    usage: str
    examples: tuple[str, ...]
    flags: tuple[Flag, ...]
    suggested_without: tuple[Flag, ...] = ()  # carried flags that a suggestion of this command leaves out


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, f"See `{self.prog} --help`.")


def build_parser(name: str, summary: str, syntax: Syntax) -> argparse.ArgumentParser:
    """Build the parser of one command. It raises `BadInput` on a mistake."""
    examples = "".join(f"  {example}\n" for example in syntax.examples)
    parser = _Parser(
        prog=f"pinsmith {name}",
        usage=f"pinsmith {name} {syntax.usage}",
        description=summary,
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    sections: dict[str | None, Any] = {None: parser}
    for flag in syntax.flags:
        if flag.section not in sections:
            sections[flag.section] = parser.add_argument_group(flag.section)
        names = flag.spellings or (flag.name,)
        sections[flag.section].add_argument(*names, **_argparse_keywords(flag))
    return parser


def _argparse_keywords(flag: Flag) -> dict[str, Any]:
    keywords: dict[str, Any] = {"help": flag.help}
    if not flag.is_positional:
        keywords["dest"] = flag.field
    if flag.metavar is None:
        keywords["action"] = "store_false" if flag.turns_off else "store_true"
        return keywords
    if flag.repeats:
        keywords["action"] = "append"
    for key in ("metavar", "nargs", "default", "choices", "type"):
        if getattr(flag, key) is not None:
            keywords[key] = getattr(flag, key)
    return keywords


JSON = Flag("--json", "print one JSON object")
QUIET = Flag("--quiet", "print no progress and no notes", short="-q")
YES = Flag("--yes", "do not ask, even at a terminal", short="-y")
RESTART = Flag(
    "--restart",
    "`always` says that the command is safe to repeat, whatever it has done",
    "WHEN",
    choices=("safe", "always"),
    default="safe",
)
PYTHON = Flag("--python", "the image's interpreter, or its virtual environment", "PATH", carried=True)
REPAIR_FILES = Flag("--files", "also fix files that differ from their RECORD", carried=True)
FROM_LOCK = (
    Flag("--lock", "use this pylock.toml, without resolving", "FILE", carried=True),
    Flag("--wheelhouse", "with --lock: take the wheels from this folder", "DIR", carried=True),
)

_image = partial(Flag, section="the image", carried=True)
FROM = _image(
    "--from", "a snapshot, a package list, a bug report, a uv.lock, or `empty`", "FILE", dest="source"
)
_MACHINE = (
    _image("--gpu", "a name (L4), a flavour (a10g-small), a capability (8.9), or `none`", "GPU"),
    _image("--driver", "the NVIDIA driver, such as 555.42.06", "VERSION"),
    _image("--python-version", "the Python version, where the image cannot tell", "X.Y"),
)
LIVE_IMAGE = (PYTHON, *_MACHINE)
ANY_IMAGE = (PYTHON, FROM, *_MACHINE)  # for a command that also works on a saved image

_job = partial(Flag, section="the job", carried=True)
PROFILE = _job("--profile", "a name, a path, `auto` or `none`", "P")
JOB = (
    PROFILE,
    _job("--override", "replace any window or requirement", "REQ", dest="overrides", repeats=True),
    _job("--omit", "leave a package out", "NAME", dest="omits", repeats=True),
    _job("--ignore", "turn a finding into a note: ID or ID:SUBJECT", "ID", dest="ignores", repeats=True),
    _job("--rules", "your own rules: a file or a folder", "PATH", repeats=True),
    _job("--no-rules", "switch the shipped rules off"),
    _job("--forget", "skip the choices that the last install recorded"),
)

_yours = partial(Flag, section="your requirements", carried=True)
REQUIREMENT_FLAGS = (
    _yours("--requirement", "from a file", "FILE", short="-r", dest="requirement_files", repeats=True),
    _yours("--constraint", "limits only", "FILE", short="-c", dest="constraint_files", repeats=True),
    _yours("--extra", "also this extra of your pyproject.toml", "NAME", dest="extras", repeats=True),
    _yours("--group", "also this dependency group", "NAME", dest="groups", repeats=True),
    _yours("--model", "a model that must load", "ID|PATH"),
)
PROJECT = _job("--project", "your script or folder: what it imports is part of the job", "PATH", repeats=True)
ALLOW = _job("--allow", "a package that may supply a missing module", "NAME", repeats=True)
REQUIREMENTS = (
    _yours("requirements", "a requirement, a git URL or a wheel", "REQ", nargs="*"),
    *REQUIREMENT_FLAGS,
)

_resolving = partial(Flag, section="resolving", carried=True)
UPGRADES = (
    _resolving("--upgrade", "take the newest releases, not the proven or installed ones", short="-U"),
    _resolving(
        "--upgrade-package",
        "the same for one package",
        "NAME",
        short="-P",
        dest="upgrade_packages",
        repeats=True,
    ),
)
RESOLVING = (
    *UPGRADES,
    _resolving("--as-of", "resolve as of this day, such as 2026-04-25", "DATE"),
    _resolving("--torch-index", "a mirror of PyTorch's index, or `default` to use none", "URL"),
    _resolving("--no-cache", "leave no download cache behind", carried=False),
    _resolving("--no-build-isolation", "build it against the planned torch", "NAME", repeats=True),
)

# All that a plan depends on, besides the image.
PLANNING = (*JOB, PROJECT, ALLOW, *REQUIREMENTS, *RESOLVING)

_applying = partial(Flag, section="applying")
APPLYING = (
    YES,
    _applying("--no-verify", "do not try the real imports afterwards", dest="verify", turns_off=True),
    _applying("--no-backup", "keep nothing for undo once it has succeeded", dest="backup", turns_off=True),
    _applying("--no-compile", "do not compile bytecode", dest="bytecode", turns_off=True),
    _applying("--break-system-packages", "change an EXTERNALLY-MANAGED Python", carried=True),
)
_MOST_DIGITS = 9  # a longer time overflows the system's timers
SAVE = Flag("--save", "write the repair into requirements.txt, or a uv project", section="applying")


def positive(text: str) -> int:
    """Read a whole number above 0."""
    if not text.isdecimal() or len(text) > _MOST_DIGITS or int(text) == 0:
        raise ArgumentTypeError(f"{shortened(text, 40)!r} is not a whole number above 0")
    return int(text)


def options_of(args: Namespace) -> Options:
    """Return which image and which job the user named."""
    return Options(**_values_for(Options, args))


def install_options_of(args: Namespace, ask: bool = True) -> InstallOptions:
    """Return how to apply a plan. With `ask=False` it never asks, even at a terminal."""
    values = _values_for(InstallOptions, args)
    if values.get("wheelhouse") and not values.get("lock"):
        raise BadInput("--wheelhouse goes with --lock", "Add --lock pylock.toml.")
    return InstallOptions(ask=ask and not args.yes, **values)


def _values_for(options_class: type[Options | InstallOptions], args: Namespace) -> dict[str, Any]:
    """Pick the parsed values that have a field of the same name in the class."""
    values = {}
    for field in fields(options_class):
        value = getattr(args, field.name, None)
        if isinstance(value, list):
            value = tuple(value)
        if value is not None:
            values[field.name] = value
    return values
