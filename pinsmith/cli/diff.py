from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.output import console

USAGE = "[options] IMAGE..."
EXAMPLES = (
    "pinsmith diff yesterday.json   # against the live image",
    "pinsmith diff old-freeze.txt new-freeze.txt --profile unsloth-l4",
    "pinsmith diff probes/   # every snapshot in the folder",
)


def configure(parser: ArgumentParser) -> None:
    what = "a snapshot, list or lock, a folder of snapshots, or an interpreter"
    parser.add_argument("images", nargs="+", metavar="IMAGE", help=what)
    arguments.add_json(parser)
    arguments.add_image(parser)
    arguments.add_goal(parser)


def run(args: Namespace) -> int:
    from pinsmith.diff import loading, view

    groups = loading.run(arguments.options(args), args.images)
    if args.json:
        console.emit(view.diff_json(groups))
    else:
        view.show(groups)
    return 0 if len(groups) == 1 else 1
