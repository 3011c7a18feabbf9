"""`pinsmith fix`: search for the smallest change that makes a command pass."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.cli import flags
from pinsmith.cli.flags import SAVE, Flag, Syntax, positive
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

SYNTAX = Syntax(
    usage="[options] -- COMMAND",
    examples=(
        'pinsmith fix -- python -c "from trl import GRPOTrainer"',
        "pinsmith fix --timeout 600 -- python train.py --max-steps 1",
        "pinsmith fix --good 2026-04-25 -- python check.py",
        "pinsmith fix --save -- uv run train.py",
        "pinsmith fix --dry-run --allow math-verify -- pytest -x",
    ),
    flags=(
        Flag("--timeout", "seconds for one run (%(default)s)", "S", type=positive, default=300),
        Flag("--max-trials", "changes to try (%(default)s)", "N", type=positive, default=40),
        Flag("--max-time", "seconds for the search (%(default)s)", "S", type=positive, default=1800),
        Flag("--good", "it passed on this day, or in this image (as for --from)", "DATE|FILE"),
        Flag("--fail-on", "a run that prints this text has failed", "TEXT", repeats=True),
        Flag("--dry-run", "search, and change nothing"),
        flags.RESTART,
        flags.JSON,
        *flags.LIVE_IMAGE,
        *flags.JOB,
        flags.PROJECT,
        flags.ALLOW,
        *flags.REQUIREMENT_FLAGS,
        *flags.RESOLVING,
        *flags.APPLYING,
        SAVE,
    ),
)


def run(args: Namespace) -> int:
    """Search for a repair and apply it. Return 1 if the command still fails."""
    if not args.program:
        example = Command("fix", program=("python", "train.py"))
        raise BadInput("there is no command to fix", advice("Put it after two dashes: ", example))
    if not all(args.fail_on or ()):
        raise BadInput("--fail-on needs some text", 'Write: --fail-on "IMPORT FAILED"')
    if args.save and args.dry_run:
        raise BadInput("--save changes a file, and --dry-run changes nothing", "Pass one of them.")
    from pinsmith.commands.fix import command, view
    from pinsmith.output import plan as plan_view
    from pinsmith.repair.model import Budget

    def show_plan(plan: Plan) -> None:
        if not args.json:
            plan_view.show(plan)

    budget = Budget(args.timeout, args.max_trials, args.max_time)
    if args.restart == "safe" and not args.yes and console.can_ask():
        args.restart = "ask"
    options = flags.options_of(args)
    install_options = flags.install_options_of(args)
    fixed = command.run(options, install_options, args.fail_on or (), args.good, budget, console, show_plan)
    if args.json:
        console.emit(view.as_json(fixed))
    else:
        view.show(fixed)
    return 0 if fixed.passes else 1
