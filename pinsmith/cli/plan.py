from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.output import console
from pinsmith.session.context import load_context

USAGE = "[options] [REQ...]"
EXAMPLES = (
    "pinsmith plan --profile unsloth-l4",
    "pinsmith plan --profile unsloth-l4 --format sh > install.sh",
    "pinsmith plan --from freeze.txt --python-version 3.12 --gpu T4 --profile auto",
)
_EXPORTS = ("sh", "dockerfile", "notebook", "requirements", "pep723")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("table", "json", *_EXPORTS),
        default="table",
        type=str.lower,
        metavar="F",
        help=f"table, json, or an export: {', '.join(_EXPORTS)}",
    )
    parser.add_argument(
        "--installer", choices=("uv", "pip"), default="uv", help="what an export installs with"
    )
    parser.add_argument("--files", action="store_true", help="also mend files that differ from their RECORD")
    arguments.add_json(parser)
    arguments.add_planning(parser)


def run(args: Namespace) -> int:
    context = load_context(arguments.options(args))
    from pinsmith.output import plan as view
    from pinsmith.session import planning

    with planning.index_session(context, console) as index_session:
        made = planning.make(context, index_session, console)
    if args.json or args.format == "json":
        console.emit(view.plan_json(made))
    elif args.format == "table":
        view.show(made)
    else:
        from pinsmith import export

        console.write(
            export.render(args.format, made, context.case, args.installer, context.requested.index_options)
        )
    return 0
