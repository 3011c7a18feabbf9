from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pinsmith.base.credentials import is_secret
from pinsmith.cli import arguments
from pinsmith.install import startup
from pinsmith.output import console
from pinsmith.output.quoting import shell_setting

USAGE = "[options]"
EXAMPLES = ('eval "$(pinsmith env --profile unsloth-l4)"',)


def configure(parser: ArgumentParser) -> None:
    arguments.add_json(parser)
    arguments.add_image(parser, saved=False)
    arguments.add_goal(parser)


def run(args: Namespace) -> int:
    env = startup.judge(arguments.options(args)).env
    if args.json:
        console.emit({"env": env})
        return 0
    if not env:
        console.tell("There are no variables to set; a profile's come with --profile NAME.")
    for name, value in env.items():
        if is_secret(name, value):
            console.tell(f"{name} looks like a secret, so it is not printed; `pinsmith run` sets it.")
        else:
            console.write(shell_setting(name, value) + "\n")
    return 0
