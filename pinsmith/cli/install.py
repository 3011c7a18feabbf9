"""`pinsmith install`: repair the image, all or nothing."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from pinsmith.cli import flags
from pinsmith.cli.flags import SAVE, Flag, Syntax
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

SYNTAX = Syntax(
    usage="[options] [REQ...]",
    examples=(
        "pinsmith install --profile unsloth-l4",
        "pinsmith install --profile auto -r requirements.txt --override trl==0.23.1",
        "pinsmith install --profile unsloth-l4 --no-cache --no-backup --persist-env",
    ),
    flags=(
        Flag("--dry-run", "show the plan, and change nothing"),
        flags.REPAIR_FILES,
        Flag("--persist-env", "set the variables at each start of this Python"),
        Flag("--venv", "install into a fresh environment instead", "DIR"),
        *flags.FROM_LOCK,
        flags.JSON,
        *flags.LIVE_IMAGE,
        *flags.PLANNING,
        *flags.APPLYING,
        SAVE,
    ),
)


def run(args: Namespace) -> int:
    """Plan the repair, show it, and apply it."""
    from pinsmith.commands.install import procedure

    def show_plan(plan: Plan) -> None:
        from pinsmith.output import plan as plan_view

        if args.json:
            return
        if args.dry_run or not args.quiet:  # in a dry run the plan is the result, so --quiet keeps it
            plan_view.show(plan)

    outcome = procedure.install(flags.options_of(args), flags.install_options_of(args), console, show_plan)

    from pinsmith.commands.install import view  # not before a half-changed image is restored

    if args.json:
        console.emit(view.outcome_json(outcome))
    elif not args.dry_run:
        view.show(outcome, args.persist_env)
    return 0
