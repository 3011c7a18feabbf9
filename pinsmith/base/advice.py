"""What to tell the user to do, with each suggested command as a value. Standard library only.

A suggested command must be about the image and the job that the user named. `pinsmith undo`, typed
after `pinsmith install --python /opt/venv`, would change another environment. So the code that suggests
a command says only which one, and `output` adds the user's flags when it prints it.
"""

from __future__ import annotations

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    """One of pinsmith's commands, such as `Command("install", ("--override", "trl<1"))`."""

    name: str
    arguments: tuple[str, ...] = ()
    program: tuple[str, ...] = ()  # the user's own command, after `--`

    @property
    def words(self) -> list[str]:
        """What follows `pinsmith` on the command line, to be shown. A secret is `***`."""
        from pinsmith.base.credentials import hide_arguments  # here, so that `import pinsmith` is quick

        words = [self.name, *self.arguments]
        if self.program:
            words += ["--", *self.program]
        return hide_arguments(words)

    def __str__(self) -> str:
        return shlex.join(["pinsmith", *self.words])


@dataclass(frozen=True)
class Advice:
    """A sentence that holds commands. Make one with `advice`."""

    parts: tuple[str | Command, ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


Prose = str | Command | Advice  # a fix, a hint or a reason


def advice(*parts: Prose) -> Advice:
    """Join text and commands, as in: advice("Run `", Command("undo"), "` first.")"""
    flat: list[str | Command] = []
    for part in parts:
        if isinstance(part, Advice):
            flat.extend(part.parts)
        else:
            flat.append(part)
    return Advice(tuple(flat))
