"""`pinsmith probe`: show the image, or save a snapshot of it."""

from __future__ import annotations

import os
from argparse import Namespace

from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.output import console
from pinsmith.session.context import load_context

SYNTAX = Syntax(
    usage="[options]",
    examples=(
        "pinsmith probe",
        "pinsmith probe --json > image.json",
        "pinsmith probe --from freeze.txt --gpu T4",
    ),
    flags=(
        flags.JSON,
        Flag("--markdown", "print it for pasting into a bug report"),
        Flag("--output", "save the snapshot; in a folder, as HOST.json", "PATH"),
        *flags.ANY_IMAGE,
        *flags.JOB,
    ),
    suggested_without=(flags.FROM,),  # a probe is suggested as the way to make that file
)


def run(args: Namespace) -> int:
    """Print or save the image with its findings. Findings never change the exit code."""
    context = load_context(flags.options_of(args))
    report = context.check()

    from pinsmith.base import atomic_write
    from pinsmith.output import image

    for note in context.notes:
        console.tell(note)
    if args.output:
        path = args.output
        if atomic_write.is_folder(path):
            path = os.path.join(path, _snapshot_name())
        atomic_write.save(path, console.dumps(image.snapshot_json(context.snapshot, report)))
        console.tell(f"Saved {path}.")
    if args.json:
        console.emit(image.snapshot_json(context.snapshot, report))
    elif args.markdown:
        console.write(image.markdown(context.case, report))
    elif not args.output:
        image.show(context.case, report)
    return 0


def _snapshot_name() -> str:
    import socket

    rank = os.environ.get("GROUP_RANK", "")
    if rank.isdigit():  # torchrun's nodes may share a host name
        return f"{socket.gethostname()}-node{rank}.json"
    return f"{socket.gethostname()}.json"
