"""The entry point: pick the command, run it, and turn an error into a message and an exit code.

Each command is a module of this package with `USAGE`, `EXAMPLES`, `configure(parser)` and `run(args)`.
They import little at the top, since only the standard library is sure to work in a half-changed image.
"""

from __future__ import annotations

import argparse
import errno
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from pinsmith import __version__
from pinsmith.base import credentials
from pinsmith.base.errors import BadInput, NoPlan, OperationFailed, PinsmithError, Unfit, suggest
from pinsmith.cli import arguments
from pinsmith.image.collector import OPEN_JOURNAL, first_holding
from pinsmith.output import console, streams, suggestions

COMMANDS = {
    "probe": "show the image and its conflicts",
    "check": "say what will break; exit 1 if anything will",
    "plan": "show the repair, or export it",
    "install": "repair the image, all or nothing",
    "run": "check or repair, set the variables, then start a command",
    "env": "print the variables, as lines for eval",
    "undo": "put back what the last install or fix changed",
    "explain": "go from a traceback to its cause and its fix",
    "fix": "search for the smallest change that makes a command pass",
    "lock": "write a pylock.toml for `install --lock`",
    "diff": "compare images",
    "profiles": "list, show, validate, write and audit profiles",
}
_RUN_STOPPED = 125  # as `env` does, so that it is not taken for the command's own code


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, f"See `{self.prog} --help`.")


class _Stopped(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which unwind as Ctrl-C does."""


def _stop(number: int, _frame: object) -> NoReturn:
    raise _Stopped(number)


def _overview() -> str:
    rows = "\n".join(f"  {name:<9} {summary}" for name, summary in COMMANDS.items())
    return (
        "usage: pinsmith COMMAND [options]\n\n"
        "Find and repair the version fights in a GPU image, keeping its torch.\n\n"
        f"commands:\n{rows}\n\n"
        "examples:\n  pinsmith probe\n  pinsmith install --profile auto\n  pinsmith check --help\n"
    )


def _dispatch(words: list[str], command: list[str]) -> int:
    if words[:1] == ["help"] and words[1:]:
        words = [words[1], "--help"]
    name = words[0] if words else "--help"
    if name in ("-h", "--help", "help", "-V", "--version"):
        console.write(f"pinsmith {__version__}\n" if name in ("-V", "--version") else _overview())
        return 0 if words else BadInput.exit_code
    parser = _Parser(
        prog=f"pinsmith {name}", formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    try:
        if name not in COMMANDS and name != "_require":
            raise BadInput(f"unknown command {name!r}", suggest(name, COMMANDS))
        return _run(name, parser, words[1:], command)
    except (BadInput, NoPlan) as error:
        if name != "_require" and not first_holding(sys.path, OPEN_JOURNAL):
            from pinsmith.cli import did_you_mean

            whole = [*words, "--", *command] if command else words
            if meant := did_you_mean.hint(whole, error, COMMANDS, parser):
                error.advice, suggestions.given = meant, ()
        raise


def _run(name: str, parser: _Parser, words: list[str], command: list[str]) -> int:
    module = importlib.import_module(f"pinsmith.cli.{name}")
    parser.description, parser.usage = COMMANDS.get(name), f"pinsmith {name} {module.USAGE}"
    parser.epilog = "examples:\n" + "".join(f"  {example}\n" for example in module.EXAMPLES)
    module.configure(parser)
    parser.add_argument("-q", "--quiet", action="store_true", help="print no progress and no notes")
    try:
        args = parser.parse_intermixed_args(words, argparse.Namespace(command=command))
    except SystemExit:  # argparse has printed the help
        return 0
    console.quiet, suggestions.given = args.quiet, arguments.flags_given(args)
    return int(module.run(args))


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # start-up makes many objects and no garbage
    streams.protect()
    words = list(sys.argv[1:] if argv is None else argv)
    for word in words:
        if "://" in word:
            credentials.remember(word)
    command: list[str] = []
    if "--" in words and words[0] in ("run", "fix"):
        words, command = words[: words.index("--")], words[words.index("--") + 1 :]
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _stop)
    try:
        return _unless_output_is_lost(_dispatch(words, command), words)
    except KeyboardInterrupt as stop:
        console.say("pinsmith was interrupted.", stream=sys.stderr)
        return 128 + int(stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
    except Exception as error:
        if os.environ.get("PINSMITH_DEBUG"):
            raise
        failure = _as_failure(error)
        console.fail(
            failure, "--json" in words or "--format=json" in words or "--format json" in " ".join(words)
        )
        return _RUN_STOPPED if words[0] == "run" else failure.exit_code
    finally:
        gc.freeze()  # nor need the interpreter search them on its way out


def _unless_output_is_lost(code: int, words: list[str]) -> int:
    """The exit code. A command whose only result is its output has failed if that was not written."""
    error = streams.lost_output()
    if error is None:
        return code
    is_wanted = not isinstance(error, BrokenPipeError)  # `| head` has read all that it wants
    if is_wanted:
        message = f"cannot write to standard output: {error.strerror}"
        console.fail(OperationFailed(message, "Send it to a place that is open and has room."), False)
    if code != 0 or _exit_code_is_the_result(words):
        return code
    return OperationFailed.exit_code if is_wanted else 128 + signal.SIGPIPE


def _exit_code_is_the_result(words: list[str]) -> bool:
    """Exit 3 promises that nothing was changed, so a command that made its change keeps its 0."""
    if "--help" in words or "-h" in words:
        return False
    if words[0] == "check":
        return "--json" not in words
    return words[0] in ("install", "undo", "fix", "lock") and "--dry-run" not in words


def _as_failure(error: Exception) -> PinsmithError:
    if isinstance(error, PinsmithError):
        return error
    if journal := first_holding(sys.path, OPEN_JOURNAL):  # pinsmith's own dependencies may be half replaced
        return Unfit(f"an install was interrupted; its journal is in {journal}", "Run: pinsmith undo")
    if isinstance(error, OSError):
        problem = (
            "the disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "a file operation failed"
        )
        return OperationFailed(f"{problem}: {error}", "Check the path, its permissions and the free space.")
    hint = "That is a fault in pinsmith. Set PINSMITH_DEBUG=1 for the traceback, and report it."
    return OperationFailed(f"{type(error).__name__}: {error}", hint)
