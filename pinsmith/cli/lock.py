"""`pinsmith lock`: write a pylock.toml."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from typing import TYPE_CHECKING

from pinsmith.base import atomic_write
from pinsmith.base.errors import BadInput
from pinsmith.base.text import counted
from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

_DEFAULT_NAME = "pylock.toml"
_STANDARD_NAMES = r"pylock(\.[^.]+)?\.toml"  # from PEP 751

SYNTAX = Syntax(
    usage="[options] [REQ...]",
    examples=(
        "pinsmith lock   # the image as it is",
        "pinsmith lock --profile unsloth-l4 -r requirements.txt --wheelhouse wheels",
        "pinsmith lock --from node.json --profile auto --output pylock.node.toml",
    ),
    flags=(
        Flag("--output", "default: %(default)s", "FILE", short="-o", default=_DEFAULT_NAME),
        Flag("--wheelhouse", "also collect the wheels in this folder", "DIR"),
        flags.JSON,
        *flags.ANY_IMAGE,
        *flags.PLANNING,
    ),
)


def run(args: Namespace) -> int:
    """Write the lock, and say what is in it."""
    from pinsmith.lock import maker, pylock
    from pinsmith.output.plan import plan_json

    path = args.output
    if atomic_write.is_folder(path):
        path = os.path.join(path, _DEFAULT_NAME)
    to_stdout = atomic_write.is_standard_output(path)
    if to_stdout and args.json:
        message = "the lock and the JSON cannot both go to standard output"
        raise BadInput(message, "Leave out --json, or give --output a file.")

    lock, plan = maker.lock_image(flags.options_of(args), path, args.wheelhouse, console)
    atomic_write.save(path, pylock.render(lock))

    if to_stdout:
        console.tell(
            _summary(len(lock.pins), path, plan)
        )  # on standard error, or it would end up in the lock
        return 0
    if not re.fullmatch(_STANDARD_NAMES, os.path.basename(path)):
        console.tell(f"Other tools read a lock only if it is named {_DEFAULT_NAME} or pylock.NAME.toml.")
    if args.json:
        about_plan = plan_json(plan)
        result = {"lock": path, "packages": len(lock.pins), "supplied": lock.supplied}
        for key in ("image", "changes", "notes"):
            result[key] = about_plan[key]
        console.emit(result)
    else:
        console.say(_summary(len(lock.pins), path, plan))
    return 0


def _summary(package_count: int, path: str, plan: Plan) -> str:
    state = "as it is"
    if plan.changes:
        state = f"after {counted(len(plan.changes), 'change')}"
    return f"Locked {counted(package_count, 'package')} in {path}: {plan.before.title} {state}."
