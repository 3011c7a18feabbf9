"""Turn a failure into a message, a hint and an exit code. Standard library only."""

from __future__ import annotations

import errno
import shutil
import signal
import sys
from itertools import pairwise

from pinsmith.base.advice import Advice, Command, advice
from pinsmith.base.errors import BadInput, OperationFailed, PinsmithError, Unfit
from pinsmith.cli import commands
from pinsmith.cli.commands import COMMANDS
from pinsmith.cli.flags import Flag
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.output import console
from pinsmith.output.settings import ExactCommand

RUN_STOPPED = 125  # as in the `env` program, so that it is not taken for the exit code of the user's command
_SIMILAR = 0.8  # how close a mistyped flag must be to a real one, from 0 to 1


def report(error: Exception, words: list[str]) -> int:
    """Print the error with its hint, and return the exit code. `words` is the command line."""
    failure = _as_pinsmith_error(error)
    console.fail(failure, as_json=_asks_for_json(words))
    if words[0] == "run":
        return RUN_STOPPED
    return failure.exit_code


def open_journal() -> str | None:
    """Return the folder of an unfinished install in pinsmith's own environment, if there is one."""
    return first_holding(sys.path, OPEN_JOURNAL)


def check_output_was_written(exit_code: int, words: list[str]) -> int:
    """Return the final exit code. A command whose result is its output fails if that was not written."""
    error = console.lost_output()
    if error is None:
        return exit_code
    reader_left = isinstance(error, BrokenPipeError)  # `| head` has read all that it wants
    if not reader_left:
        message = f"cannot write to standard output: {error.strerror}"
        console.fail(OperationFailed(message, "Send it to a place that is open and has room."), as_json=False)
    if exit_code != 0 or not _output_is_the_result(words):
        return exit_code
    if reader_left:
        return 128 + signal.SIGPIPE
    return OperationFailed.exit_code


def _output_is_the_result(words: list[str]) -> bool:
    if "--help" in words or "-h" in words or "--dry-run" in words:
        return True
    if words[0] == "check":
        return "--json" in words
    # Exit 3 promises that nothing was changed, so a command that made its change keeps its 0.
    return not commands.entry_of(words[0]).makes_changes


def _asks_for_json(words: list[str]) -> bool:
    """Look at the words themselves, since the failure may be that they cannot be parsed."""
    return "--json" in words or "--format=json" in words or ("--format", "json") in pairwise(words)


def _as_pinsmith_error(error: Exception) -> PinsmithError:
    if isinstance(error, PinsmithError):
        return error
    journal = open_journal()
    if journal:  # pinsmith's own dependencies may be half replaced
        message = f"an install was interrupted; its journal is in {journal}"
        return Unfit(message, advice("Run: ", Command("undo")))
    if isinstance(error, OSError):
        problem = "a file operation failed"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            problem = "the disk is full"
        return OperationFailed(f"{problem}: {error}", "Check the path, its permissions and the free space.")
    hint = "That is a fault in pinsmith. Set PINSMITH_DEBUG=1 for the traceback, and report it."
    return OperationFailed(f"{type(error).__name__}: {error}", hint)


def did_you_mean(words: list[str], error: PinsmithError) -> Advice | None:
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
    from difflib import get_close_matches  # here, since only an error needs it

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
