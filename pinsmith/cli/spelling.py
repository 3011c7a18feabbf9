"""Write a suggested command so that this user can type it as it stands. Standard library only.

Under uvx there is no `pinsmith` on PATH, and a notebook's cell takes Python.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from functools import cache

from pinsmith.base.advice import Command
from pinsmith.base.credentials import strip_credentials
from pinsmith.cli import commands
from pinsmith.image import target
from pinsmith.output import settings


def settings_for_caller() -> settings.Settings:
    """Return how to print for whoever started this process."""
    if os.environ.pop(settings.NOTEBOOK, None):
        return settings.Settings(spell=for_notebook, in_notebook=True)
    return settings.Settings(spell=for_shell)


def for_shell(command: Command) -> str:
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
    line = for_shell(command)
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
