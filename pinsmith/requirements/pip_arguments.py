"""Take apart a `pip` or `uv pip` command line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pinsmith.requirements import pip_format
from pinsmith.requirements.shell import ShellCommand
from pinsmith.requirements.shell_words import UNKNOWN, Word

POSITIONAL = ""  # the option name of a plain requirement

_PIP = re.compile(r"(?:.*/|-m)?pip[\d.]*(?:\.exe)?")
_SHORT_OPTIONS = {
    **pip_format.SHORT_OPTIONS,
    "t": "target",
    "p": "python",
    "C": "config-settings",
    "P": "upgrade-package",
}
INDEX_OPTIONS = ("index-url", "extra-index-url", "index", "default-index", "find-links")
_ALIASES = {"requirements": "requirement", "constraints": "constraint", "no-dependencies": "no-deps"}
# Of pip and of uv. Every other option is a flag.
_WITH_VALUE = {
    *_SHORT_OPTIONS.values(),
    *INDEX_OPTIONS,
    *("prefix", "root", "src", "platform", "python-version", "python-platform", "implementation", "abi"),
    *("upgrade-strategy", "no-binary", "only-binary", "progress-bar", "root-user-action", "report", "group"),
    *("log", "proxy", "retries", "resume-retries", "timeout", "default-timeout", "exists-action", "cert"),
    *("client-cert", "trusted-host", "cache-dir", "use-feature", "use-deprecated", "keyring-provider"),
    *("global-option", "install-option", "config-setting", "build-constraint", "build-constraints"),
    *("index-strategy", "torch-backend", "prerelease", "resolution", "exclude-newer", "link-mode", "extra"),
    *("override", "overrides", "excludes", "reinstall-package", "refresh-package", "allow-insecure-host"),
    *("no-build-isolation-package", "color", "directory", "project", "config-file", "uploaded-prior-to"),
}
_SHORT_OPTION = re.compile(f"[{''.join(_SHORT_OPTIONS)}]")
_PRINTERS = ("echo", "printf", "print", "log", ":")  # their arguments are text, and are not run


class Argument(NamedTuple):
    """An option by its long name, and its value."""

    option: str
    value: Word


class PipCommand(NamedTuple):
    """An `install` or an `uninstall`, and its arguments in order."""

    verb: str
    arguments: list[Argument]
    before: tuple[str, ...] = ()  # the words that start it, as far as `pip`: `python -m pip`

    @property
    def options(self) -> set[str]:
        """The long names of the options that it has."""
        return {argument.option for argument in self.arguments}


def parse(command: ShellCommand) -> PipCommand | None:
    """Find `install` or `uninstall` in a command, however pip or uv is started. Return None without one."""
    if command.program in _PRINTERS:
        return None
    words = iter(command.words)
    before = []
    for word in words:
        before.append(word.text)
        if _PIP.fullmatch(word.text):
            break
    may_be_value = False
    for word in words:
        if word.text in ("install", "uninstall"):
            return PipCommand(word.text, list(arguments_in(words)), tuple(before))
        is_option = word.text.startswith("-")
        if not is_option and not may_be_value:
            break  # another subcommand, as in `pip help install`
        may_be_value = is_option
    return None


def arguments_in(words: Iterable[Word]) -> Iterator[Argument]:
    """Yield the options of pip or uv, each with its value, and the other arguments."""
    remaining = iter(words)
    for word in remaining:
        if not word.text.startswith("-"):
            yield Argument(POSITIONAL, word)
            continue
        for name, value in _options_in(word.text):
            if name in _WITH_VALUE and not value:
                yield Argument(name, next(remaining, word._replace(text=UNKNOWN)))
            else:
                yield Argument(name, word._replace(text=value))


def _options_in(text: str) -> Iterator[tuple[str, str]]:
    """The options in one word, each with any value that is attached. `-qUr` has several."""
    if text.startswith("--"):
        name, _, value = text[2:].partition("=")
        if name:
            yield _ALIASES.get(name, name), value
        return
    with_value = _SHORT_OPTION.search(text)
    flags = text[: with_value.start()] if with_value else text
    if "U" in flags:
        yield "upgrade", ""
    if "I" in flags:
        yield "ignore-installed", ""
    if with_value:
        yield _SHORT_OPTIONS[with_value[0]], text[with_value.end() :]
