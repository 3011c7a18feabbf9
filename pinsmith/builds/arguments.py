"""The options of pip, uv and their like: from a command line, from variables, and from files of settings."""

from __future__ import annotations

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import is_true
from pinsmith.builds.files import Content, Files, FileState
from pinsmith.knowledge import toml
from pinsmith.requirements import pip_format
from pinsmith.requirements.shell import Word
from pinsmith.requirements.shell_words import UNKNOWN

POSITIONAL = ""  # the option name of a plain argument
UNKNOWN_SETTINGS = "unknown-settings"  # stands for a file of settings that cannot be read
OVERRIDE_LINE, CONSTRAINT_LINE = "override-dependencies", "constraint-dependencies"  # uv's names

_SHORT_OPTIONS = {
    **pip_format.SHORT_OPTIONS,
    "t": "target",
    "d": "dest",
    "w": "wheel-dir",
    "p": "python",
    "C": "config-settings",
    "P": "upgrade-package",
    "E": "extra",
}
_ALIASES = {
    "requirements": "requirement",
    "constraints": "constraint",
    "overrides": "override",
    "extras": "extra",
    "no-dependencies": "no-deps",
    "default-index": "index-url",
    "index": "extra-index-url",
    "extra-index": "extra-index-url",  # pip takes the start of a name for the whole
    "system-python": "system",
}
# Of pip, uv and Poetry.
_WITH_VALUE = {
    *_SHORT_OPTIONS.values(),
    *("extra-index-url", "prefix", "root", "src", "platform", "python-version", "python-platform", "abi"),
    *("upgrade-strategy", "no-binary", "only-binary", "progress-bar", "root-user-action", "report", "group"),
    *("log", "proxy", "retries", "resume-retries", "timeout", "default-timeout", "exists-action", "cert"),
    *("client-cert", "trusted-host", "cache-dir", "use-feature", "use-deprecated", "keyring-provider"),
    *("global-option", "install-option", "config-setting", "build-constraint", "build-constraints"),
    *("index-strategy", "torch-backend", "prerelease", "resolution", "exclude-newer", "link-mode"),
    *("override", "excludes", "reinstall-package", "refresh-package", "allow-insecure-host", "prompt"),
    *("no-build-isolation-package", "color", "directory", "project", "config-file", "uploaded-prior-to"),
    *("implementation", "no-group", "only-group", "no-extra", "package", "no-install-package"),
    *("with", "without", "only", "python-preference", "wheel-dir", "dest"),
}
_SWITCH = re.compile(
    r"(no|all|only|ignore|disable|require|force|prefer|compile|upgrade|system|break|use|check|verify)(-.*)?"
    r"|user|pre|quiet|verbose|isolated|dry-run|reinstall|refresh|offline|native-tls|strict|exact|inexact|seed"
    r"|clear|frozen|locked|yes|debug|copies|symlinks|relocatable|sync|dev|active|preview|local|without-pip|help"
)
_SHORT_OPTION = re.compile(f"[{''.join(_SHORT_OPTIONS)}]")
_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "{home}/.pip/pip.conf", "{home}/.config/pip/pip.conf")
_UV_FILES = ("/etc/uv/uv.toml", "{home}/.config/uv/uv.toml")


class Argument(NamedTuple):
    """An option by its long name, and its value."""

    option: str
    value: Word


def in_words(words: Iterable[Word]) -> list[Argument]:
    """Return the options of a command line, each with its value, and the other arguments."""
    arguments = []
    remaining = iter(words)
    may_be_value = False  # the word follows an option that is not known
    for word in remaining:
        if not word.text.startswith("-"):
            arguments.append(Argument(UNKNOWN if may_be_value else POSITIONAL, word))
            may_be_value = False
            continue
        for name, value in _options_in(word.text):
            may_be_value = not (value or name in _WITH_VALUE or _SWITCH.fullmatch(name))
            if name in _WITH_VALUE and not value:
                arguments.append(Argument(name, next(remaining, word._replace(text=UNKNOWN))))
            else:
                arguments.append(Argument(name, word._replace(text=value)))
    return arguments


def values_of(arguments: Iterable[Argument], option: str) -> list[str]:
    """Return each value that an option is given."""
    return [word.text for name, word in arguments if name == option]


def by_option(arguments: Iterable[Argument]) -> dict[str, str]:
    """Return the last value of each option. That of a switch is empty."""
    return {option: word.text for option, word in arguments}


def _options_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield the options in one word, each with any value that is attached. `-qUr` has several."""
    if text.startswith("--"):
        name, _, value = text[2:].partition("=")
        if name:
            yield _ALIASES.get(name, name), value
        return
    with_value = _SHORT_OPTION.search(text)
    switches = text[: with_value.start()] if with_value else text
    for letter, name in (("U", "upgrade"), ("I", "ignore-installed"), ("h", "help")):
        if letter in switches:
            yield name, ""
    if with_value:
        yield _SHORT_OPTIONS[with_value[0]], text[with_value.end() :]


def of_pip(
    files: Files, variables: Mapping[str, str], configured: Mapping[str, str], prefix: str, place: Place
) -> list[Argument]:
    """Return pip's settings. A variable beats `pip config set`, and that beats the files."""
    settings: dict[str, str] = {}
    named = variables.get("PIP_CONFIG_FILE", "")
    for file in _settings_files(files, variables, (*_PIP_FILES, f"{prefix or '/usr/local'}/pip.conf"), named):
        settings |= _in_pip_file(file)
    settings |= {**configured, **_in_variables(variables, "PIP_")}
    if settings.get("no-build-isolation"):  # pip reads this one the wrong way round, and users write both
        settings["no-build-isolation"] = "1"
    return _as_arguments(settings, place)


def of_uv(files: Files, variables: Mapping[str, str], place: Place, is_pip: bool) -> list[Argument]:
    """Return uv's settings. `is_pip` says that they are for `uv pip`."""
    found = list(_settings_files(files, variables, _UV_FILES, variables.get("UV_CONFIG_FILE", "")))
    found += [files.look(name) for name in ("pyproject.toml", "uv.toml")]
    arguments = []
    for file in found:
        if file.state in (FileState.KNOWN, FileState.CHANGED):
            arguments += _in_uv_file(file, place, is_pip)
    return arguments + _as_arguments(_in_variables(variables, "UV_"), place)


def _settings_files(
    files: Files, variables: Mapping[str, str], patterns: Iterable[str], named: str
) -> Iterator[Content]:
    """Yield those that a command has put there. This machine's own settings are read elsewhere."""
    for home in dict.fromkeys(["/root", variables.get("HOME", "/root")]):
        for pattern in patterns:
            file = files.look(pattern.replace("{home}", home))
            if file.state is FileState.CHANGED or file.rows or (file.here and files.is_image):
                yield file
    if named and named != "/dev/null":
        yield files.look(named)


def _in_variables(variables: Mapping[str, str], prefix: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in variables.items():
        if name.startswith(prefix):
            settings[name.removeprefix(prefix).lower().replace("_", "-")] = value
    return settings


def _in_pip_file(file: Content) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(file.text() if file.is_readable else UNKNOWN)
    except (configparser.Error, BadInput):
        return {UNKNOWN_SETTINGS: "1"}
    settings: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings |= {name.replace("_", "-"): value for name, value in parser.items(section)}
    return settings


def _as_arguments(settings: Mapping[str, str], place: Place) -> list[Argument]:
    arguments = []
    for name, value in settings.items():
        option = _ALIASES.get(name, name)
        if option in _WITH_VALUE:
            arguments += [Argument(option, Word(text, place)) for text in value.split()]
        elif is_true(value) or UNKNOWN in value:
            arguments.append(Argument(option, Word("", place)))
    return arguments


def _in_uv_file(file: Content, place: Place, is_pip: bool) -> list[Argument]:
    """Return the settings of a uv.toml or a pyproject.toml."""
    settings = [(UNKNOWN_SETTINGS, "")]
    if file.is_readable:
        with suppress(BadInput):
            settings = _uv_settings(toml.root(file.text(), "it"), is_pip)
    if file.here:
        place = file.place_of(0)
    return [Argument(option, Word(value, place)) for option, value in settings]


def _uv_settings(table: toml.Table, is_pip: bool) -> list[tuple[str, str]]:
    if table.data.keys() & {"project", "tool"}:
        table = table.table("tool").table("uv")
    settings = []
    for row in table.rows("index"):
        settings.append(("index-url" if row.flag("default") else "extra-index-url", row.text("url")))
        if row.flag("explicit"):  # it serves only some packages, so it must not hide the others
            settings.append(("index-strategy", "unsafe-best-match"))
    values = dict(table.data)
    if is_pip:
        values |= table.table("pip").data
    for option, value in values.items():
        if value is True and option not in _WITH_VALUE:
            settings.append((option, ""))
        elif isinstance(value, str):
            settings.append((option, value))
        elif isinstance(value, list):
            settings += [(option, item) for item in value if isinstance(item, str)]
    return settings
