from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from pinsmith.cli import arguments
from pinsmith.install import installing
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

USAGE = "[options] [REQ...]"
EXAMPLES = (
    "pinsmith install --profile unsloth-l4",
    "pinsmith install --profile auto -r requirements.txt --override trl==0.23.1",
    "pinsmith install --profile unsloth-l4 --no-cache --no-backup --persist-env",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and change nothing")
    parser.add_argument("--files", action="store_true", help="also mend files that differ from their RECORD")
    parser.add_argument(
        "--persist-env", action="store_true", help="set the variables at each start of this Python"
    )
    parser.add_argument("--venv", metavar="DIR", help="install into a fresh environment instead")
    arguments.add_lock(parser)
    arguments.add_json(parser)
    arguments.add_planning(parser, saved=False)
    arguments.add_applying(parser)


def run(args: Namespace) -> int:
    def show(plan: Plan) -> None:
        from pinsmith.output import plan as view

        if not args.json and not (args.quiet and not args.dry_run):
            view.show(plan, sys.stdout)

    outcome = installing.install(arguments.options(args), arguments.install_options(args), console, show)
    from pinsmith.install import view

    if args.json:
        console.emit(view.outcome_json(outcome))
    elif not args.dry_run:
        view.show(outcome, args.persist_env)
    return 0
