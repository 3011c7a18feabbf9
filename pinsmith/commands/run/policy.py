"""What the user allows `run --fix` to do."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from pinsmith.base.advice import Prose, advice
from pinsmith.output import console
from pinsmith.session.options import InstallOptions


@dataclass(frozen=True)
class Policy:
    """The flags of `run --fix`."""

    install_options: InstallOptions
    follows_install: bool  # this command has changed the image before the start
    saves: bool
    restarts_always: bool  # the user's word that the command is safe to repeat
    restart_within: int  # a stage that ran longer is not repeated
    most_restarts: int
    search_seconds: int


def announce(*parts: Prose) -> None:
    """Say what the user must learn even with --quiet."""
    console.say(advice("pinsmith: ", *parts), "bold", stream=sys.stderr)
