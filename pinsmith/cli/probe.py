from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.output import console
from pinsmith.session.context import load_context

USAGE = "[options]"
EXAMPLES = (
    "pinsmith probe",
    "pinsmith probe --json > image.json",
    "pinsmith probe --from freeze.txt --gpu T4",
)


def configure(parser: ArgumentParser) -> None:
    arguments.add_json(parser)
    parser.add_argument("--markdown", action="store_true", help="print it for pasting into a bug report")
    parser.add_argument("--output", metavar="PATH", help="save the snapshot; in a folder, as HOST.json")
    arguments.add_image(parser)
    arguments.add_goal(parser)


def run(args: Namespace) -> int:
    context = load_context(arguments.options(args))
    report = context.check()
    from pinsmith.output import files, image

    for note in context.notes:
        console.tell(note)
    if args.output:
        path = args.output
        if os.path.isdir(path) or path.endswith(os.sep):
            import socket

            rank = os.environ.get("GROUP_RANK", "")  # torchrun's nodes may share a host name
            path = os.path.join(path, socket.gethostname() + f"-node{rank}" * rank.isdigit() + ".json")
        files.save(path, console.dumps(image.snapshot_json(context.snapshot, report)))
        console.tell(f"Saved {path}.")
    if args.json:
        console.emit(image.snapshot_json(context.snapshot, report))
    elif args.markdown:
        console.write(image.markdown(context.case, report))
    elif not args.output:
        image.show(context.case, report)
    return 0
