"""Once a command has failed: the line that was meant, where a newcomer's slip explains the failure."""

from __future__ import annotations

import shlex
import shutil
from argparse import ArgumentParser
from collections.abc import Collection
from difflib import get_close_matches

from pinsmith.base.errors import BadInput, PinsmithError


def hint(
    words: list[str], error: PinsmithError, commands: Collection[str], parser: ArgumentParser
) -> str | None:
    """`words` is the whole command line."""
    own = words[: words.index("--")] if "--" in words else words
    flags = {flag for action in parser._actions for flag in action.option_strings}
    with_value = {flag for action in parser._actions if action.nargs != 0 for flag in action.option_strings}
    bare = [n for n in range(1, len(own)) if own[n - 1] not in with_value and not own[n].startswith("-")]
    meant = None
    if words[0] not in commands:
        meant = _command_first(words, [n for n in bare if own[n] in commands])
    elif isinstance(error, BadInput) and words[0] in ("run", "fix") and own == words:
        meant = _with_dashes(words, bare)
    meant = meant or _misspelt(words, own, flags, error) or _as_profile(words, bare, error)
    return f"Did you mean: {shlex.join(['pinsmith', *meant])}" if meant else None


def _command_first(words: list[str], places: list[int]) -> list[str] | None:
    if not places or not words[0].startswith("-"):
        return None
    return [words[places[0]], *words[: places[0]], *words[places[0] + 1 :]]


def _with_dashes(words: list[str], bare: list[int]) -> list[str] | None:
    start = next((n for n in bare if shutil.which(words[n])), None)
    return [*words[:start], "--", *words[start:]] if start else None


def _misspelt(words: list[str], own: list[str], flags: set[str], error: PinsmithError) -> list[str] | None:
    for number, word in enumerate(own):
        flag, equals, value = word.partition("=")
        is_unknown = flag.startswith("--") and flag not in flags and flag in error.message
        if is_unknown and (close := get_close_matches(flag, flags, 1, 0.8)):
            return [*words[:number], close[0] + equals + value, *words[number + 1 :]]
    return None


def _as_profile(words: list[str], bare: list[int], error: PinsmithError) -> list[str] | None:
    """`unsloth` and `trl` are packages as well, and a failure to install one is no slip."""
    named = [number for number in bare if words[number] in error.message]
    if not named:
        return None
    from pinsmith.knowledge import profiles

    windows = {name for profile in profiles.shipped() for name in profile.windows}
    names = {"auto", *profiles.shipped_names()} - (set() if isinstance(error, BadInput) else windows)
    for number in named:
        if words[number] in names:
            before = "show" if words[0] == "profiles" else "--profile"
            return [*words[:number], before, *words[number:]]
    return None
