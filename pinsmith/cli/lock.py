from __future__ import annotations

import os
import re
from argparse import ArgumentParser, Namespace

from pinsmith.base.text import counted
from pinsmith.cli import arguments
from pinsmith.output import console

USAGE = "[options] [REQ...]"
EXAMPLES = (
    "pinsmith lock   # the image as it is",
    "pinsmith lock --profile unsloth-l4 -r requirements.txt --wheelhouse wheels",
    "pinsmith lock --from node.json --profile auto --output pylock.node.toml",
)
_STANDARD = "pylock.toml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", default=_STANDARD, help=f"default: {_STANDARD}")
    parser.add_argument("--wheelhouse", metavar="DIR", help="also collect the wheels in this folder")
    arguments.add_json(parser)
    arguments.add_planning(parser)


def run(args: Namespace) -> int:
    from pinsmith.lock import locking
    from pinsmith.lock import writer as view
    from pinsmith.output import files
    from pinsmith.output.plan import plan_json

    path = args.output
    if os.path.isdir(path) or path.endswith(os.sep):
        path = os.path.join(path, _STANDARD)
    made, plan = locking.make(arguments.options(args), path, args.wheelhouse, console)
    files.save(path, view.render(made))
    if not re.fullmatch(r"pylock(\.[^.]+)?\.toml", os.path.basename(path)):
        console.tell(f"Other tools read a lock only if it is named {_STANDARD} or pylock.NAME.toml.")
    if args.json:
        report = plan_json(plan)
        facts = {"lock": path, "packages": len(made.pins), "supplied": made.supplied}
        console.emit(facts | {key: report[key] for key in ("image", "changes", "notes")})
    else:
        state = f"after {counted(len(plan.changes), 'change')}" if plan.changes else "as it is"
        console.say(f"Locked {counted(len(made.pins), 'package')} in {path}: {plan.before.title} {state}.")
    return 0
