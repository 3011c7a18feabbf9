"""The flags that commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import fields

from pinsmith.base.errors import BadInput
from pinsmith.output.suggestions import REQUIREMENT, TAKES, Flag
from pinsmith.session.options import InstallOptions, Options

_DESTINATIONS = {
    "--from": "source",
    "--override": "overrides",
    "--omit": "omits",
    "--ignore": "ignores",
    "-r": "requirement_files",
    "-c": "constraint_files",
    REQUIREMENT: "requirements",
}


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


def install_options(args: Namespace, ask: bool = True) -> InstallOptions:
    given = {
        field.name: getattr(args, field.name) for field in fields(InstallOptions) if hasattr(args, field.name)
    }
    if given.get("wheelhouse") and not given.get("lock"):
        raise BadInput("--wheelhouse goes with --lock", "Add --lock pylock.toml.")
    return InstallOptions(ask=ask and not args.yes, **given)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def options(args: Namespace) -> Options:
    given = {field.name: getattr(args, field.name, None) for field in fields(Options)}
    return Options(**{k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None})  # type: ignore[arg-type]


def flags_given(args: Namespace) -> tuple[Flag, ...]:
    """Those that say which image and which job, as they would be typed again."""
    given = vars(args) | {"python": getattr(args, "venv", None) or getattr(args, "python", None)}
    if not given.get("lock"):
        given["wheelhouse"] = None  # `lock` has a flag of that name too
    found: list[Flag] = []
    for flag in dict.fromkeys((*TAKES["plan"], *TAKES["install"])):
        value = given.get(_DESTINATIONS.get(flag, flag[2:].replace("-", "_")))
        for each in value if isinstance(value, list) else [value] * bool(value):
            found.append((flag,) if each is True else (flag, str(each)))
    return tuple(found)
