"""`pinsmith undo`: put back what the last install or fix changed."""

from __future__ import annotations

from argparse import Namespace

from pinsmith.base.text import counted
from pinsmith.cli import flags
from pinsmith.cli.flags import Syntax
from pinsmith.output import console
from pinsmith.session.mutex import hold_image, refuse_if_busy, warn_of_other_users
from pinsmith.transaction import recovery

SYNTAX = Syntax(
    usage="[options]",
    examples=("pinsmith undo", "pinsmith undo --python /opt/venv"),
    flags=(flags.PYTHON, flags.YES, flags.JSON),
)


def run(args: Namespace) -> int:
    """Undo the last change, and say what was put back."""
    with hold_image(args.python, console) as held:
        if held.state.last_id and not held.recovered:
            refuse_if_busy(held.state.site)
            warn_of_other_users(held.state.site, console)
        # Taking the lock restores an interrupted install. Then that was the change to undo.
        entry = recovery.undo(held.state, held.recovered)
    site = held.state.site

    if entry is None:
        if args.json:
            console.emit({"applied": False, "changes": [], "notes": []})
        else:
            console.say(f"Nothing to undo in {site}.")
    elif args.json:
        changes = [
            {"name": package.name, "from": package.after, "to": package.before, "reason": "undo"}
            for package in entry.packages
        ]
        console.emit({"applied": True, "changes": changes, "notes": entry.notes})
    elif entry.packages or entry.notes:
        console.conclude(True, f"Put back {counted(len(entry.packages), 'change')} in {site}.")
    else:
        console.conclude(True, f"Put back the variables and choices in {site}.")
    return 0
