"""A command's flags as data, and the parser that is built from them. Standard library only.

The parser, the flags in a suggested command and "Did you mean" all read this one declaration.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from pinsmith.base.errors import BadInput


@dataclass(frozen=True)
class Flag:
    """One flag, or one positional argument if its name has no dashes."""

    name: str
    help: str
    metavar: str | None = None  # what the help calls its value; a flag without one is a switch
    short: str | None = None
    dest: str | None = None  # its field in `Options` or `InstallOptions`, if that has another name
    section: str | None = None  # its heading in the help
    repeats: bool = False  # it may be given many times
    turns_off: bool = False  # a switch that sets its field to False
    carried: bool = False  # it says which image or which job, so a suggested command repeats it
    # These go to argparse as they are.
    nargs: str | None = None
    default: object = None
    choices: tuple[str, ...] | None = None
    type: Callable[[str], object] | None = None

    @property
    def is_positional(self) -> bool:
        """Say whether its value is typed with no flag before it."""
        return not self.name.startswith("-")

    @property
    def spellings(self) -> tuple[str, ...]:
        """Return each way to type the flag, shortest first."""
        if self.is_positional:
            return ()
        if self.short:
            return (self.short, self.name)
        return (self.name,)

    @property
    def field(self) -> str:
        """Return the attribute that holds its value after parsing."""
        return self.dest or self.name.lstrip("-").replace("-", "_")


@dataclass(frozen=True)
class Syntax:
    """What one command accepts."""

    usage: str
    examples: tuple[str, ...]
    flags: tuple[Flag, ...]
    suggested_without: tuple[Flag, ...] = ()  # carried flags that a suggestion of this command leaves out


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, f"See `{self.prog} --help`.")


def build_parser(name: str, summary: str, syntax: Syntax) -> argparse.ArgumentParser:
    """Build the parser of one command. It raises `BadInput` on a mistake."""
    examples = "".join(f"  {example}\n" for example in syntax.examples)
    parser = _Parser(
        prog=f"pinsmith {name}",
        usage=f"pinsmith {name} {syntax.usage}",
        description=summary,
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    sections: dict[str | None, Any] = {None: parser}
    for flag in syntax.flags:
        if flag.section not in sections:
            sections[flag.section] = parser.add_argument_group(flag.section)
        names = flag.spellings or (flag.name,)
        sections[flag.section].add_argument(*names, **_argparse_keywords(flag))
    return parser


def _argparse_keywords(flag: Flag) -> dict[str, Any]:
    keywords: dict[str, Any] = {"help": flag.help}
    if not flag.is_positional:
        keywords["dest"] = flag.field
    if flag.metavar is None:
        keywords["action"] = "store_false" if flag.turns_off else "store_true"
        return keywords
    if flag.repeats:
        keywords["action"] = "append"
    for key in ("metavar", "nargs", "default", "choices", "type"):
        if getattr(flag, key) is not None:
            keywords[key] = getattr(flag, key)
    return keywords
