"""Turn a failure into a message and an exit code. Standard library only."""

from __future__ import annotations

import errno
import signal
import sys
from itertools import pairwise

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import OperationFailed, PinsmithError, Unfit
from pinsmith.cli import commands
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.output import console, streams

RUN_STOPPED = 125  # as in the `env` program, so that it is not taken for the exit code of the user's command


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
    error = streams.lost_output()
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
