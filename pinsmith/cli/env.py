"""`pinsmith env`: print the variables that the job needs."""

from __future__ import annotations

from argparse import Namespace

from pinsmith.base.credentials import is_secret
from pinsmith.cli import flags
from pinsmith.cli.flags import Syntax
from pinsmith.output import console
from pinsmith.output.quotes import shell_setting

SYNTAX = Syntax(
    usage="[options]",
    examples=('eval "$(pinsmith env --profile unsloth-l4)"',),
    flags=(flags.JSON, *flags.LIVE_IMAGE, *flags.JOB),
)


def run(args: Namespace) -> int:
    """Print a shell line for each variable, except for secrets."""
    from pinsmith.commands.install import startup  # here, since the gate loads this module to suggest it

    env = startup.judge(flags.options_of(args)).env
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
