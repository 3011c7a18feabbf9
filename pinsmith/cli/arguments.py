"""The flags that commands share."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import fields

from pinsmith.errors import BadInput
from pinsmith.workflows.options import Manner, Options


def add_python(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--python", metavar="PATH", help="the image's interpreter, or its virtual environment"
    )


def add_image(parser: ArgumentParser, saved: bool = True) -> None:
    """`saved` is for commands that can work on a file instead of a live image."""
    add_python(parser)
    add = parser.add_argument_group("the image").add_argument
    if saved:
        add("--from", dest="source", metavar="FILE", help="a saved snapshot or package list, or `empty`")
    add("--gpu", metavar="GPU", help="a name (L4), a flavour (a10g-small), a capability (8.9), or `none`")
    add("--driver", metavar="VERSION", help="the NVIDIA driver, such as 555.42.06")
    add("--python-version", metavar="X.Y", help="the Python version, where the image cannot tell")


def add_goal(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the job").add_argument
    add("--profile", metavar="P", help="a name, a path, `auto` or `none`")
    add("--override", dest="overrides", action="append", metavar="REQ", help="beat any window or requirement")
    add("--omit", dest="omits", action="append", metavar="NAME", help="leave a package out")
    add("--ignore", dest="ignores", action="append", metavar="ID", help="waive a finding: ID or ID:SUBJECT")
    add("--rules", action="append", metavar="PATH", help="your own rules: a file or a folder")
    add("--no-rules", action="store_true", help="switch the shipped rules off")
    add("--forget", action="store_true", help="pass over the choices that the last install recorded")


def add_requirements(parser: ArgumentParser, positional: bool = True) -> None:
    add = parser.add_argument_group("your requirements").add_argument
    if positional:
        add("requirements", nargs="*", metavar="REQ", help="a requirement, a git URL or a wheel")
    add("-r", "--requirement", dest="requirement_files", action="append", metavar="FILE", help="from a file")
    add("-c", "--constraint", dest="constraint_files", action="append", metavar="FILE", help="limits only")
    add("--model", metavar="ID|PATH", help="a model that must load")


def add_resolving(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("resolving").add_argument
    add("--as-of", metavar="DATE", help="resolve as of this day, such as 2026-04-25")
    add("--torch-index", metavar="URL", help="a mirror of PyTorch's index, or `default` to use none")
    add("--no-cache", action="store_true", help="leave no download cache behind")
    add("--no-build-isolation", action="append", metavar="NAME", help="build it against the planned torch")


def add_planning(parser: ArgumentParser, saved: bool = True) -> None:
    """All that a plan depends on."""
    add_image(parser, saved)
    add_goal(parser)
    add_requirements(parser)
    add_resolving(parser)


def add_lock(parser: ArgumentParser) -> None:
    parser.add_argument("--lock", metavar="FILE", help="go by this pylock.toml, without resolving")
    parser.add_argument("--wheelhouse", metavar="DIR", help="with --lock: take the wheels from this folder")


def add_yes(parser: ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask, even at a terminal")


def add_applying(parser: ArgumentParser) -> None:
    add_yes(parser)
    add = parser.add_argument_group("applying").add_argument
    add("--no-verify", dest="verify", action="store_false", help="do not try the real imports afterwards")
    add(
        "--no-backup", dest="backup", action="store_false", help="keep nothing for undo once it has succeeded"
    )
    add("--no-compile", dest="bytecode", action="store_false", help="do not compile bytecode")
    add("--break-system-packages", action="store_true", help="change an EXTERNALLY-MANAGED Python")


def manner(args: Namespace, ask: bool = True) -> Manner:
    given = {field.name: getattr(args, field.name) for field in fields(Manner) if hasattr(args, field.name)}
    if given.get("wheelhouse") and not given.get("lock"):
        raise BadInput("--wheelhouse goes with --lock", "Add --lock pylock.toml.")
    return Manner(ask=ask and not args.yes, **given)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def options(args: Namespace) -> Options:
    given = {field.name: getattr(args, field.name, None) for field in fields(Options)}
    return Options(**{k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None})  # type: ignore[arg-type]


def repair_command(options: Options, lock: str | None = None) -> str:
    """The command that repairs, or for a saved image plans, what was just checked."""
    single = {
        "--profile": options.profile,
        "--lock": lock,
        "--model": options.model,
        "--python": options.python,
        "--from": options.source,
        "--gpu": options.gpu,
        "--driver": options.driver,
        "--python-version": options.python_version,
    }
    repeated = {"-r": options.requirement_files, "--override": options.overrides, "--omit": options.omits}
    words = ["pinsmith", "plan" if options.source else "install", *["--files"] * options.files]
    words += [word for flag, value in single.items() if value for word in (flag, value)]
    words += [word for flag, values in repeated.items() for value in values for word in (flag, value)]
    return shlex.join(words)
