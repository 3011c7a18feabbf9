from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.output import console
from pinsmith.text import SECRET_NAME
from pinsmith.workflows import gate

EXAMPLES = ('eval "$(pinsmith env --profile unsloth-l4)"',)


def configure(parser: ArgumentParser) -> None:
    arguments.add_json(parser)
    arguments.add_image(parser, saved=False)
    arguments.add_goal(parser)


def run(args: Namespace) -> int:
    env = gate.judge(arguments.options(args)).env
    if args.json:
        console.emit({"env": env})
        return 0
    for name, value in env.items():
        if value and SECRET_NAME.search(name):
            console.tell(f"{name} looks like a secret, so it is not printed; `pinsmith run` sets it.")
        else:
            console.write(f"unset {name}\n" if value is None else f"export {name}={shlex.quote(value)}\n")
    return 0
