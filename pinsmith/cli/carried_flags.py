"""Put the user's own flags into a suggested command. Standard library only.

`pinsmith undo`, suggested after `pinsmith install --python /opt/venv`, must name that environment too.
A flag is added if it is declared as `carried`, and the suggested command has it.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from itertools import pairwise

from pinsmith.base.advice import Command
from pinsmith.cli import commands, flags
from pinsmith.cli.syntax import Flag, Syntax

# A flag's name, and the values that the user gave it. A switch has no values.
Given = Mapping[str, tuple[str, ...]]

_PROGRAM = "--"  # the key of the command that `run` or `fix` was given
_NEEDS_INSTALL = ("--lock", "--venv", "--files")  # what these ask for cannot be planned for a saved image


def collect(syntax: Syntax, args: Namespace) -> Given:
    """Return the carried flags that the user typed."""
    given: dict[str, tuple[str, ...]] = {}
    for flag in syntax.flags:
        value = getattr(args, flag.field)
        if not (flag.carried and value):
            continue
        if value is True:
            given[flag.name] = ()
        elif isinstance(value, list):
            given[flag.name] = tuple(value)
        else:
            given[flag.name] = (value,)
    if getattr(args, "venv", None):  # from here on, the image is the new environment
        given[flags.PYTHON.name] = (args.venv,)
    if getattr(args, "paths", None):
        given[flags.PROJECT.name] = tuple(args.paths)
    if getattr(args, "program", None):
        given[_PROGRAM] = tuple(args.program)
    return given


def add_to(command: Command, given: Given) -> Command:
    """Return the command with the user's flags before its own arguments."""
    if not given:
        return command
    name = command.name
    if name == "install" and _is_for_saved_image(command, given):
        name = "plan"  # a saved image cannot be changed
    syntax = commands.syntax_of(name)
    if flags.PROJECT in syntax.flags and not command.program:
        given = _with_script_as_project(given)
    words = []
    for flag in _in_reading_order(syntax.flags):
        if flag.carried and flag.name in given and flag not in syntax.suggested_without:
            words += _missing_words(flag, given[flag.name], command.arguments)
    return Command(name, (*words, *command.arguments), command.program)


def _with_script_as_project(given: Given) -> Given:
    """A command that starts no program must be told of the script that the user's command starts."""
    if _PROGRAM not in given:
        return given
    from pinsmith.builds import program  # here, since it needs more than the standard library

    started = program.find(given[_PROGRAM], python=None)
    if started is None or not started.script.endswith(".py"):
        return given
    paths = (*given.get(flags.PROJECT.name, ()), started.script)
    return {**given, flags.PROJECT.name: tuple(dict.fromkeys(paths))}


def _is_for_saved_image(command: Command, given: Given) -> bool:
    names = {*given, *command.arguments}
    return flags.FROM.name in names and names.isdisjoint(_NEEDS_INSTALL)


def _in_reading_order(declared: tuple[Flag, ...]) -> list[Flag]:
    """Put the profile first, since it says the most, and the flags that have no heading of their own last."""
    first = [flag for flag in (flags.PROFILE, flags.PYTHON) if flag in declared]
    others = [flag for flag in declared if flag not in first]
    return first + sorted(others, key=lambda flag: flag.section is None)


def _missing_words(flag: Flag, values: tuple[str, ...], arguments: tuple[str, ...]) -> list[str]:
    """Spell out the flag, except for what the command's own arguments already say."""
    if flag.is_positional:
        return [value for value in values if value not in arguments]
    spelling = flag.spellings[0]
    if not flag.repeats:
        if spelling in arguments:
            return []
        return [spelling, *values]
    words = []
    for value in values:
        if (spelling, value) not in pairwise(arguments):
            words += [spelling, value]
    return words
