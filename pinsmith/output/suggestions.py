"""A suggested command must be about the image and the job that the user named. Standard library only.

Findings and hints say `pinsmith undo`. Typed like that after `--python /opt/venv`, it would change another
environment, so the user's own flags are put in on the way out.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from pinsmith.base.advice import Command, Prose, advice

Flag = tuple[str, ...]  # a flag and its value; REQUIREMENT stands for the flag of a bare requirement

REQUIREMENT = ""
_IMAGE_AND_JOB = (
    *("--profile", "--python", "--gpu", "--driver", "--python-version"),
    *("--override", "--omit", "--ignore", "--rules", "--no-rules", "--forget"),
)
_FILES = ("-r", "-c", "--model")
_RESOLVING = ("--as-of", "--torch-index", "--no-build-isolation")
_PLANNING = (*_IMAGE_AND_JOB, *_FILES, *_RESOLVING, REQUIREMENT)
TAKES = {
    "probe": _IMAGE_AND_JOB,  # not --from: a probe is suggested as the way to make that file
    "check": (*_IMAGE_AND_JOB, *_FILES, "--from", "--files", "--lock"),
    "plan": (*_PLANNING, "--from", "--files"),
    "install": (*_PLANNING, "--files", "--lock", "--wheelhouse", "--break-system-packages"),
    "run": (*_PLANNING, "--lock", "--wheelhouse"),
    "env": _IMAGE_AND_JOB,
    "undo": ("--python",),
    "fix": (*_IMAGE_AND_JOB, *_RESOLVING, "--break-system-packages"),
    "lock": (*_PLANNING, "--from"),
}
_REPEATABLE = ("--override", "--omit", "--ignore", "--rules", "-r", "-c", "--no-build-isolation")
# A command ends at a backtick, a comma or a bracket of the prose around it, or at the user's own command.
COMMAND = re.compile(
    rf"(?<![\w/.-])pinsmith ({'|'.join(TAKES)})(?![\w./-])((?:'[^'\n]*'|(?!, | -- )[^`)\n])*)"
)

given: tuple[Flag, ...] = ()  # set once the command line is parsed


def completed(prose: Prose) -> str:
    """The text, with the user's flags in each command that it suggests."""
    return "".join(_completed_part(part) for part in advice(prose).parts)


def _completed_part(part: str | Command) -> str:
    text = str(part)
    return COMMAND.sub(_complete, text) if given and "pinsmith " in text else text


def _complete(match: re.Match[str]) -> str:
    name, rest = match.groups()
    names = {*(flag[0] for flag in given), *rest.split()}
    if name == "install" and "--from" in names and names.isdisjoint(("--lock", "--venv", "--files")):
        name = "plan"  # a saved image cannot be changed
    return shlex.join(["pinsmith", name, *_lacking(name, f"{rest} ")]) + rest


def _lacking(name: str, rest: str) -> Iterator[str]:
    for flag, *value in given:
        words = [flag, *value] if flag != REQUIREMENT else value
        sign = shlex.join(words) if flag in (*_REPEATABLE, REQUIREMENT) else flag
        if flag in TAKES[name] and f" {sign} " not in rest:
            yield from words
