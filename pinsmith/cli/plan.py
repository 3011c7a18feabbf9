"""`pinsmith plan`: show the repair, or export it."""

from __future__ import annotations

from argparse import Namespace

from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.output import console
from pinsmith.session.context import load_context

# The keys of `export.FORMATS`. Importing them would slow the gate, which loads this module to suggest a plan.
_EXPORTS = ("sh", "dockerfile", "notebook", "requirements", "pep723")

SYNTAX = Syntax(
    usage="[options] [REQ...]",
    examples=(
        "pinsmith plan --profile unsloth-l4",
        "pinsmith plan --profile unsloth-l4 --format sh > install.sh",
        "pinsmith plan --from freeze.txt --python-version 3.12 --gpu T4 --profile auto",
    ),
    flags=(
        Flag(
            "--format",
            f"table, json, or an export: {', '.join(_EXPORTS)}",
            "F",
            choices=("table", "json", *_EXPORTS),
            default="table",
            type=str.lower,
        ),
        Flag("--installer", "what an export installs with", "{uv,pip}", choices=("uv", "pip"), default="uv"),
        flags.REPAIR_FILES,
        flags.JSON,
        *flags.ANY_IMAGE,
        *flags.PLANNING,
    ),
)


def run(args: Namespace) -> int:
    """Plan the repair, and print it in the format that was asked for."""
    context = load_context(flags.options_of(args))

    from pinsmith.output import plan as plan_view
    from pinsmith.session import plans

    with plans.index_session(context, console, may_build=False) as index_session:
        plan = plans.make(context, index_session, console)
    if args.json or args.format == "json":
        console.emit(plan_view.plan_json(plan))
    elif args.format == "table":
        plan_view.show(plan)
    else:
        from pinsmith.commands import export

        index_options = context.requested.index_options
        console.write(export.render(args.format, plan, context.case, args.installer, index_options))
    return 0
