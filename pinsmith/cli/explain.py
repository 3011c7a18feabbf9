from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.output import console

USAGE = "[options] [LOG]"
EXAMPLES = (
    "pinsmith explain train.log",
    "python train.py 2>&1 | pinsmith explain -",
    "pinsmith explain space.log --from freeze.txt --gpu L4",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("log", nargs="?", default="-", metavar="LOG", help="a log or a notebook; - is stdin")
    arguments.add_json(parser)
    arguments.add_image(parser)
    arguments.add_goal(parser)


def run(args: Namespace) -> int:
    from pinsmith.cli import explain_log
    from pinsmith.explain import view

    context, report, explanation = explain_log.run(arguments.options(args), console, args.log)
    if args.json:
        console.emit({"image": context.snapshot.title, **view.as_json(explanation, report)})
    else:
        view.show(explanation, report, context.snapshot.title)
    return 0 if explanation.causes else 1
