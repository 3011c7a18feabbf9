"""`pinsmith preflight`: say whether a project will build and start."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace

from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.output import console

_SHARED = {flag.name: flag for flag in (*flags.ANY_IMAGE, *flags.JOB, *flags.RESOLVING)}

SYNTAX = Syntax(
    usage="[options] [PATH...]",
    examples=(
        "pinsmith preflight",
        "pinsmith preflight --save",
        "pinsmith preflight docker/Dockerfile --gpu T4",
        "pinsmith preflight train.ipynb --from colab.txt --python-version 3.12",
    ),
    flags=(
        Flag("paths", "the project's folder, or one of its files; the default is here", "PATH", nargs="*"),
        Flag("--deep", "also install the packages for real, and run the imports; this runs their code"),
        Flag("--save", "write the pins that clear the findings into the project's requirements"),
        Flag("--trust", "build paths and git URLs, and fill in this machine's variables"),
        Flag("--strict", "fail on warnings too"),
        Flag("--target", "the Dockerfile's stage", "STAGE"),
        Flag("--build-arg", "the value of a Dockerfile's ARG", "NAME=VALUE", repeats=True),
        flags.JSON,
        replace(flags.FROM, help="what the base image holds: a probe, a package list, or `empty`"),
        *(_SHARED[name] for name in ("--gpu", "--driver", "--python-version")),
        *(_SHARED[name] for name in ("--profile", "--ignore", "--rules", "--no-rules")),
        *(_SHARED[name] for name in ("--as-of", "--torch-index", "--no-cache")),
    ),
)


def run(args: Namespace) -> int:
    """Print the verdict. Return 1 if the build or the start will fail."""
    from pinsmith.commands.preflight import command, view

    own = command.PreflightOptions(args.deep, args.trust, args.save, args.target or "", args.build_arg or ())
    printer = view.Printer(is_silent=args.json)
    preflight = command.Preflight(args.paths or ["."], flags.options_of(args), own, console, printer)
    try:
        preflight.run()
    except KeyboardInterrupt:
        if args.json and preflight.forecast.report.errors:  # as text, they were printed already
            console.emit(view.as_json(preflight.forecast))
        raise
    if args.json:
        console.emit(view.as_json(preflight.forecast))
    else:
        view.conclude(preflight.forecast)
    return 0 if preflight.forecast.report.ok else 1
