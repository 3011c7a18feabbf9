from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.cli import arguments
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

USAGE = "[options] -- COMMAND"
EXAMPLES = (
    'pinsmith fix -- python -c "from trl import GRPOTrainer"',
    "pinsmith fix --timeout 600 -- python train.py --max-steps 1",
    "pinsmith fix --dry-run --allow math-verify -- pytest -x",
)


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text[:10]) < 10**9:
        raise ArgumentTypeError(f"{shortened(text, 40)!r} is not a whole number above 0")
    return int(text)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--allow",
        action="append",
        default=[],
        metavar="NAME",
        help="a package that may supply a missing module",
    )
    add("--timeout", type=_positive, default=300, metavar="S", help="seconds for one run (300)")
    add("--max-trials", type=_positive, default=40, metavar="N", help="changes to try (40)")
    add("--max-time", type=_positive, default=1800, metavar="S", help="seconds for the search (1800)")
    add("--dry-run", action="store_true", help="search, and change nothing")
    arguments.add_json(parser)
    arguments.add_image(parser, saved=False)
    arguments.add_goal(parser)
    arguments.add_resolving(parser)
    arguments.add_applying(parser)


def run(args: Namespace) -> int:
    if not args.command:
        raise BadInput(
            "there is no command to fix", "Put it after two dashes: pinsmith fix -- python train.py"
        )
    from pinsmith.fix import fixing, view
    from pinsmith.fix.sandbox import Budget
    from pinsmith.output import plan as plan_view

    def show(plan: Plan) -> None:
        if not args.json:
            plan_view.show(plan, sys.stdout)

    budget = Budget(args.timeout, args.max_trials, args.max_time)
    options, install_options = arguments.options(args), arguments.install_options(args)
    result = fixing.run(options, install_options, args.command, args.allow, budget, console, show)
    if args.json:
        console.emit(view.as_json(result))
    else:
        view.show(result)
    return 0 if result.passes else 1
