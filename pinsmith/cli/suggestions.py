"""Write a suggested command so that this user can type it as it stands. Standard library only.

Under uvx there is no `pinsmith` on PATH, and a notebook's cell takes Python.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import cache
from itertools import pairwise

from pinsmith.base.advice import Command
from pinsmith.base.credentials import strip_credentials
from pinsmith.cli import commands, flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.image import target
from pinsmith.output import settings

# A flag's name, and the values that the user gave it. A switch has no values.
Given = Mapping[str, tuple[str, ...]]

_PROGRAM = "--"  # the key of the command that `run` or `fix` was given
_NEEDS_INSTALL = ("--lock", "--venv", "--files")  # what these ask for cannot be planned for a saved image


def settings_for_caller() -> settings.Settings:
    """Return how to print for whoever started this process."""
    if os.environ.pop(settings.NOTEBOOK, None):
        return settings.Settings(spell=for_notebook, in_notebook=True)
    return settings.Settings(spell=_for_shell)


def _for_shell(command: Command) -> str:
    """Return the command line, starting with the words that start this pinsmith."""
    return shlex.join([*_own_program(), *command.words])


@cache
def _own_program() -> tuple[str, ...]:
    path = target.users_path()
    if not target.is_tool_environment() or shutil.which("pinsmith", path=path):
        return ("pinsmith",)
    source = _installed_from()
    if source and shutil.which("uvx", path=path):
        return ("uvx", "--from", source, "pinsmith")
    return (os.path.join(os.path.dirname(sys.executable), "pinsmith"),)


def _installed_from() -> str | None:
    """The git URL, wheel or folder that this pinsmith came from (PEP 610). None if it came from an index."""
    from importlib import metadata

    text = metadata.distribution("pinsmith").read_text("direct_url.json")
    if not text:
        return None
    record = json.loads(text)
    source = strip_credentials(record["url"])
    if "vcs_info" in record:
        source = f"{record['vcs_info']['vcs']}+{source}"
        if "requested_revision" in record["vcs_info"]:
            source += f"@{record['vcs_info']['requested_revision']}"
    if record.get("subdirectory"):
        source += f"#subdirectory={record['subdirectory']}"
    return source


def for_notebook(command: Command) -> str:
    """Return a line for a cell: a call of `pinsmith.require` for an install, or else a `!` command."""
    keywords = _keywords_of_require(command.arguments) if command.name == "install" else None
    if keywords is not None:
        if keywords.get("python") == sys.executable:
            del keywords["python"]
        arguments = [f"{name}={value!r}" for name, value in {**keywords, "install": True}.items()]
        return f"pinsmith.require({', '.join(arguments)})"
    line = _for_shell(command)
    if "{" in line or "$" in line:  # IPython would fill these in, so this one is for a terminal
        return line
    return f"!{line}"


def _keywords_of_require(arguments: tuple[str, ...]) -> dict[str, object] | None:
    """None if `require` lacks one of these flags."""
    declared = commands.syntax_of(commands.REQUIRE).flags
    by_spelling = {spelling: flag for flag in declared for spelling in flag.spellings}
    keywords: dict[str, object] = {}
    lists: dict[str, list[str]] = {}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            lists.setdefault("requirements", []).append(word)
            continue
        flag = by_spelling.get(word)
        if flag is None:
            return None
        keyword = flag.name.removeprefix("--").replace("-", "_")
        if flag.repeats:
            lists.setdefault(keyword, []).append(next(words))
        else:
            keywords[keyword] = next(words) if flag.metavar else True
    return keywords | lists


# Put the user's own flags into a suggested command. Standard library only.
#
# `pinsmith undo`, suggested after `pinsmith install --python /opt/venv`, must name that environment too.
# A flag is added if it is declared as `carried`, and the suggested command has it.


def carried_flags(syntax: Syntax, args: Namespace) -> Given:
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


def with_flags(command: Command, given: Given) -> Command:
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
