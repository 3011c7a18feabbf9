"""The entry point: pick the command, run it, and turn an error into a message and an exit code."""

from __future__ import annotations

import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

from pinsmith import __version__
from pinsmith.base import credentials, progress
from pinsmith.base.errors import BadInput, NoPlan, suggest
from pinsmith.cli import commands, default_image, failures, suggestions
from pinsmith.cli.commands import COMMANDS, REQUIRE
from pinsmith.cli.flags import build_parser
from pinsmith.output import console, settings


class _Stopped(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which unwind as Ctrl-C does. Its argument is the signal's number."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit code."""
    gc.set_threshold(100_000)  # start-up makes many objects and no garbage
    console.protect_streams()
    progress.show_waits_with(console.waiting)
    settings.use(suggestions.settings_for_caller())
    words = list(sys.argv[1:] if argv is None else argv)
    credentials.remember_arguments(words)
    words, program = _split_off_program(words)
    _stop_on_signals()
    try:
        exit_code = _dispatch(words, program)
        return failures.check_output_was_written(exit_code, words)
    except KeyboardInterrupt as stop:
        console.say("pinsmith was interrupted.", stream=sys.stderr)
        number = stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT
        return 128 + int(number)
    except Exception as error:
        if os.environ.get("PINSMITH_DEBUG"):
            raise
        return failures.report(error, words)
    finally:
        gc.freeze()  # so that the interpreter does not search for garbage as it exits


def _split_off_program(words: list[str]) -> tuple[list[str], list[str]]:
    """Separate pinsmith's own words from the user's command, which follows `--`."""
    if "--" not in words:
        return words, []
    entry = commands.entry_of(words[0])
    if not entry.takes_program and not entry.may_take_program:
        return words, []
    dashes = words.index("--")
    return words[:dashes], words[dashes + 1 :]


def _stop_on_signals() -> None:
    def stop(number: int, _frame: object) -> NoReturn:
        raise _Stopped(number)

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) == signal.SIG_DFL:  # under `nohup` it stays ignored
            signal.signal(number, stop)


def _dispatch(words: list[str], program: list[str]) -> int:
    if not words:
        console.write(_overview())
        return BadInput.exit_code
    if words[0] == "help" and len(words) > 1:
        words = [words[1], "--help"]
    if words[0] in ("-h", "--help", "help"):
        console.write(_overview())
        return 0
    if words[0] in ("-V", "--version"):
        console.write(f"pinsmith {__version__}\n")
        return 0
    try:
        return _parse_and_run(words[0], words[1:], program)
    except (BadInput, NoPlan) as error:
        _guess_what_was_meant(error, words, program)
        raise


def _parse_and_run(name: str, words: list[str], program: list[str]) -> int:
    if name not in COMMANDS and name != REQUIRE:
        raise BadInput(f"unknown command {name!r}", suggest(name, COMMANDS))
    syntax = commands.syntax_of(name)
    parser = build_parser(name, commands.entry_of(name).summary, syntax)
    try:
        args = parser.parse_intermixed_args(words, Namespace(program=program))
    except SystemExit:  # argparse has printed the help
        return 0
    default_image.choose(name, args)
    add_flags = partial(suggestions.with_flags, given=suggestions.carried_flags(syntax, args))
    settings.use(replace(settings.current(), quiet=args.quiet, add_flags=add_flags))
    return commands.run(name, args)


def _guess_what_was_meant(error: BadInput | NoPlan, words: list[str], program: list[str]) -> None:
    """Replace the error's hint, if a typing mistake explains the error."""
    if words[0] == REQUIRE or failures.open_journal():
        return
    if program:
        words = [*words, "--", *program]
    hint = failures.did_you_mean(words, error)
    if hint:
        error.advice = hint


def _overview() -> str:
    rows = "\n".join(f"  {name:<9} {entry.summary}" for name, entry in COMMANDS.items())
    return (
        "usage: pinsmith COMMAND [options]\n\n"
        "Find and repair the version fights in a GPU image, keeping its torch.\n\n"
        f"commands:\n{rows}\n\n"
        "examples:\n  pinsmith probe\n  pinsmith install --profile auto\n  pinsmith check --help\n"
    )
