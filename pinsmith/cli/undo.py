from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pinsmith.base.text import counted
from pinsmith.cli import arguments
from pinsmith.installer import undo
from pinsmith.output import console
from pinsmith.session.image_lock import lock_image

USAGE = "[options]"
EXAMPLES = ("pinsmith undo", "pinsmith undo --python /opt/venv")


def configure(parser: ArgumentParser) -> None:
    arguments.add_python(parser)
    arguments.add_yes(parser)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    with lock_image(args.python, console) as image_lock:
        entry = image_lock.recovered or undo.undo(image_lock.state)
    packages = entry.packages if entry else ()
    if args.json:
        changes = [
            {"name": each.name, "from": each.after, "to": each.before, "reason": "undo"} for each in packages
        ]
        notes = entry.notes if entry else ()
        console.emit({"applied": entry is not None, "changes": changes, "notes": notes})
    elif entry is None:
        console.say(f"Nothing to undo in {image_lock.state.site}.")
    elif not packages and not entry.notes:
        console.conclude(True, f"Put back the variables and choices in {image_lock.state.site}.")
    else:
        console.conclude(True, f"Put back {counted(len(packages), 'change')} in {image_lock.state.site}.")
    return 0
