"""The flags that commands share, and the options that they become. One command's own are in its module.

To add a shared flag, put it in one of these groups. If `Options` or `InstallOptions` has a field of the
same name, its value arrives there.
"""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from dataclasses import fields
from functools import partial
from typing import Any

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.cli.syntax import Flag
from pinsmith.session.options import InstallOptions, Options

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
