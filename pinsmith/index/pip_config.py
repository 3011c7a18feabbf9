"""Read pip's settings from its files and variables, as `pip install` does."""

from __future__ import annotations

import configparser
import os

from pinsmith.base import folders
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.index.model import Setting
from pinsmith.index.uv import is_on

_SECTIONS = ("global", "install")  # the later one wins, whichever file it is in
_OFF = ("0", "false", "no", "off", "n", "f")


def read(executable: str | None) -> dict[str, Setting]:
    """Read the settings for that interpreter, by pip's long option names. Variables beat files."""
    files = [(path, _parse(path)) for path in _files(executable) if os.path.isfile(path)]
    settings: dict[str, Setting] = {}
    for section in _SECTIONS:
        settings |= _read_section(files, section)
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[_option(name.removeprefix("PIP_"))] = Setting(value, name)
    return settings


def is_switched_on(setting: Setting | None) -> bool:
    """Read a switch. Like pip, refuse a value that is neither on nor off."""
    if setting is None or setting.value.strip().lower() in _OFF:
        return False
    if is_on(setting.value):
        return True
    raise BadInput(
        f"{setting.origin} is {setting.value!r}, which is neither true nor false",
        "Write true or false. pip allows a comment only on a line of its own.",
    )


def _read_section(files: list[tuple[str, configparser.RawConfigParser]], section: str) -> dict[str, Setting]:
    settings = {}
    for path, parser in files:
        if not parser.has_section(section):
            continue
        for key, value in parser.items(section):
            option = _option(key)
            if value:
                settings[option] = Setting(value, f"{option} in {path}")
            else:  # an empty value cancels that of an earlier file
                settings.pop(option, None)
    return settings


def _option(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _parse(path: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(read_text(path), path)
    except configparser.MissingSectionHeaderError as error:
        message = f"cannot read pip's settings: line {error.lineno} of {path} is outside any section"
        raise BadInput(message, "Start the file with: [global]") from None
    except configparser.ParsingError as error:
        # The error's own text repeats the line, which may hold a password.
        message = f"cannot read pip's settings: line {error.errors[0][0]} of {path} is not `name = value`"
        raise BadInput(message, "Correct that line.") from None
    return parser


def _files(executable: str | None) -> list[str]:
    """List pip's files, the weakest first."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    paths = [os.path.join(folder, "pip", "pip.conf") for folder in shared]
    paths.append("/etc/pip.conf")
    if not os.path.exists(named):
        own = os.environ.get("XDG_CONFIG_HOME") or folders.in_home(".config")
        paths.append(folders.in_home(".pip", "pip.conf") or "")
        if own:
            paths.append(os.path.join(own, "pip", "pip.conf"))
    if executable:
        paths.append(os.path.join(os.path.dirname(os.path.dirname(executable)), "pip.conf"))
    return [*paths, named]
