"""After a command has failed, guess the line that was meant, if a common mistake explains the failure."""

from __future__ import annotations

import shutil
from difflib import get_close_matches

from pinsmith.base.advice import Advice, advice
from pinsmith.base.errors import BadInput, PinsmithError
from pinsmith.cli import commands
from pinsmith.cli.commands import COMMANDS
from pinsmith.cli.syntax import Flag
from pinsmith.output.suggestions import ExactCommand

_SIMILAR = 0.8  # how close a mistyped flag must be to a real one, from 0 to 1


def hint(words: list[str], error: PinsmithError) -> Advice | None:
    """Return a hint with the corrected line, or None. `words` is the whole command line."""
    name = words[0]
    flags: tuple[Flag, ...] = ()
    if name in COMMANDS:
        flags = commands.syntax_of(name).flags
    positions = _positionals(words, flags)

    meant = None
    if name not in COMMANDS:
        meant = _move_command_first(words, positions)
    elif isinstance(error, BadInput) and COMMANDS[name].takes_program and "--" not in words:
        meant = _insert_dashes(words, positions)
    if meant is None:
        meant = _correct_flag(words, flags, error)
    if meant is None:
        meant = _mark_profile(words, positions, error)
    if meant is None:
        return None
    return advice("Did you mean: ", ExactCommand(meant[0], tuple(meant[1:])))


def _own_words(words: list[str]) -> list[str]:
    """Drop the user's own command, which follows `--`."""
    if "--" in words:
        return words[: words.index("--")]
    return words


def _positionals(words: list[str], flags: tuple[Flag, ...]) -> list[int]:
    """Find the positions of the words that are neither a flag nor a flag's value."""
    takes_value: set[str] = set()
    for flag in flags:
        if flag.metavar:
            takes_value.update(flag.spellings)
    positions = []
    for position in range(1, len(_own_words(words))):
        if words[position - 1] not in takes_value and not words[position].startswith("-"):
            positions.append(position)
    return positions


def _move_command_first(words: list[str], positions: list[int]) -> list[str] | None:
    """`--profile cpu check` becomes `check --profile cpu`."""
    if not words[0].startswith("-"):
        return None
    for position in positions:
        if words[position] in COMMANDS:
            return [words[position], *words[:position], *words[position + 1 :]]
    return None


def _insert_dashes(words: list[str], positions: list[int]) -> list[str] | None:
    """`run python train.py` becomes `run -- python train.py`."""
    for position in positions:
        if shutil.which(words[position]):
            return [*words[:position], "--", *words[position:]]
    return None


def _correct_flag(words: list[str], flags: tuple[Flag, ...], error: PinsmithError) -> list[str] | None:
    """`--profle` becomes `--profile`."""
    known = {"--help"}
    for flag in flags:
        known.update(flag.spellings)
    for position, word in enumerate(_own_words(words)):
        typed, equals, value = word.partition("=")
        if not typed.startswith("--") or typed in known or typed not in error.message:
            continue
        matches = get_close_matches(typed, known, n=1, cutoff=_SIMILAR)
        if matches:
            return [*words[:position], matches[0] + equals + value, *words[position + 1 :]]
    return None


def _mark_profile(words: list[str], positions: list[int], error: PinsmithError) -> list[str] | None:
    """`plan unsloth-l4` becomes `plan --profile unsloth-l4`."""
    marker = "show" if words[0] == "profiles" else "--profile"
    for position in positions:
        if words[position] in error.message and _means_a_profile(words[position], error):
            return [*words[:position], marker, *words[position:]]
    return None


def _means_a_profile(word: str, error: PinsmithError) -> bool:
    from pinsmith.knowledge import profiles  # it needs `packaging`, and most mistakes never get here

    if word != "auto" and word not in profiles.shipped_names():
        return False
    if isinstance(error, BadInput):
        return True
    # `unsloth` and `trl` are packages too, and a failure to install one is no typing mistake.
    return not any(word in profile.windows for profile in profiles.shipped())
