"""`pinsmith diff`: compare images."""

from __future__ import annotations

from argparse import Namespace

from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.output import console

SYNTAX = Syntax(
    usage="[options] IMAGE...",
    examples=(
        "pinsmith diff yesterday.json   # against the live image",
        "pinsmith diff old-freeze.txt new-freeze.txt --profile unsloth-l4",
        "pinsmith diff probes/   # every snapshot in the folder",
    ),
    flags=(
        Flag(
            "images", "a snapshot, list or lock, a folder of snapshots, or an interpreter", "IMAGE", nargs="+"
        ),
        flags.JSON,
        *flags.ANY_IMAGE,
        *flags.JOB,
    ),
)


def run(args: Namespace) -> int:
    """Print how the images differ. Return 1 if they do."""
    from pinsmith.commands import diff

    groups = diff.compare_images(flags.options_of(args), args.images)
    if args.json:
        console.emit(diff.diff_json(groups))
    else:
        diff.show(groups)
    return 0 if len(groups) == 1 else 1
