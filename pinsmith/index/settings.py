"""Join pip's settings, uv's settings and the options of requirements files into one value."""

from __future__ import annotations

import configparser
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pinsmith.base import credentials, folders
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.base.urls import local_path
from pinsmith.checks.finding import Skipped
from pinsmith.index import uv, uv_config
from pinsmith.index.model import Index, Setting, as_url, checked_url, server_of
from pinsmith.index.uv import is_on
from pinsmith.index.uv_config import UvConfig
from pinsmith.knowledge import toml
from pinsmith.knowledge.requirement import Requirement
from pinsmith.requirements import reader
from pinsmith.requirements.model import RequirementSet

# pinsmith decides these for itself, or passes them on in another form.
_TAKEN_OVER = (
    "UV_CONSTRAINT",
    "UV_OVERRIDE",
    "UV_EXCLUDE",
    "UV_TORCH_BACKEND",
    "UV_SYSTEM_PYTHON",
    "UV_PYTHON",
    "UV_REQUIRE_HASHES",
    "UV_NO_VERIFY_HASHES",
    "UV_COMPILE_BYTECODE",
    "UV_BUILD_CONSTRAINT",
    "UV_CONFIG_FILE",
    "UV_PROJECT",
    "UV_WORKING_DIR",
    "UV_WORKING_DIRECTORY",
    *uv_config.INDEX_VARIABLES,
)
_PIP_TEXTS = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT", "proxy": "ALL_PROXY"}
_PIP_NUMBERS = {
    "retries": "UV_HTTP_RETRIES",
    "timeout": "UV_HTTP_TIMEOUT",
    "default-timeout": "UV_HTTP_TIMEOUT",
}
# Every value that pip's settings and the requirements files give to each option, the weakest first.
PipOptions = Mapping[str, list[Setting]]
_SECTIONS = ("global", "install")  # the later one wins, whichever file it is in
_OFF = ("0", "false", "no", "off", "n", "f")


@dataclass(frozen=True)
class IndexSettings:
    """All that the user's settings say about where packages come from."""

    default: Index | None  # None for PyPI
    extras: tuple[Index, ...]  # in the order that uv asks them, before the default
    links: tuple[Index, ...]
    no_index: bool
    env: dict[str, str]  # the whole environment to run uv in, with the network and certificate settings
    flags: tuple[str, ...]
    constraints: tuple[Requirement, ...]
    overrides: tuple[Requirement, ...]
    no_cache: bool
    requires_hashes: bool
    skipped: tuple[Skipped, ...]


def load(executable: str | None, from_files: Iterable[tuple[str, Setting]] = ()) -> IndexSettings:
    """Read every setting. `from_files` are the options in requirements files, which beat all others."""
    from_files = list(from_files)
    pip = {option: [setting] for option, setting in _read_pip(executable).items()}
    for option, setting in from_files:
        pip.setdefault(option, []).append(setting)
    config = uv_config.read()
    env = _environment(pip, config)
    skipped: list[Skipped] = []

    pip_extras = _usable(_indexes_at(_places(pip, "extra-index-url", from_files)), skipped)
    if pip_extras:
        env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")  # pip takes the best of all indexes
    link_places = [*_places(pip, "find-links", from_files), *config.links]
    links = _usable(_indexes_at(link_places, is_flat=True), skipped)
    no_index = _is_on(pip, "no-index") or bool(config.no_index)
    constraints = _read_constraints([*_words(pip, "constraint"), *_variable("UV_CONSTRAINT")], skipped)
    overrides = _read_constraints(_variable("UV_OVERRIDE"), skipped)
    no_cache = uv.is_on(env.pop("UV_NO_CACHE", None))
    return IndexSettings(
        default=_default_index(pip, config, from_files),
        extras=(*_usable(config.extras, skipped), *pip_extras),
        links=tuple(links),
        no_index=no_index,
        env=env,
        flags=tuple(_flags(pip, no_index)),
        constraints=constraints,
        overrides=overrides,
        no_cache=no_cache,
        requires_hashes=_is_on(pip, "require-hashes") or is_on(os.environ.get("UV_REQUIRE_HASHES")),
        skipped=tuple(skipped),
    )


def pip_settings(executable: str | None) -> dict[str, str]:
    """Return the values that `pip install` would use in that interpreter."""
    return {option: setting.value for option, setting in _read_pip(executable).items()}


def _default_index(pip: PipOptions, config: UvConfig, from_files: list[tuple[str, Setting]]) -> Index | None:
    """A requirements file beats uv's settings, and those beat pip's."""
    if config.defaults and "index-url" not in dict(from_files):
        return config.defaults[0]
    if "index-url" not in pip:
        return None
    setting = pip["index-url"][-1]
    return Index(checked_url(setting), setting.origin)


def _environment(pip: PipOptions, config: UvConfig) -> dict[str, str]:
    """Build uv's environment. Its own variables beat its files, and those beat pip's settings."""
    env = config.variables | uv.environment_without(_TAKEN_OVER)
    env["UV_NO_CONFIG"] = "1"
    for variable, value in config.proxies.items():
        env[variable] = env[variable.lower()] = value
    for variable, value in _pip_variables(pip).items():
        env.setdefault(variable, value)
    if env.get("REQUESTS_CA_BUNDLE"):
        env.setdefault("SSL_CERT_FILE", env["REQUESTS_CA_BUNDLE"])
    for variable, value in env.items():
        if variable.upper().endswith("_PROXY"):
            credentials.remember(value)
    hosts = [*config.insecure_hosts, *(setting.value for setting in _words(pip, "trusted-host"))]
    if hosts:
        env["UV_INSECURE_HOST"] = " ".join(hosts)
    return env


def _pip_variables(pip: PipOptions) -> dict[str, str]:
    """Give pip's network settings the names of uv's variables."""
    variables = {}
    for option, settings in pip.items():
        setting = settings[-1]
        if option in _PIP_TEXTS:
            variables[_PIP_TEXTS[option]] = os.path.expanduser(setting.value)
        elif option in _PIP_NUMBERS:
            variables[_PIP_NUMBERS[option]] = str(_whole_number(setting))
        elif option == "keyring-provider" and setting.value == "subprocess":  # the only one that uv has
            variables["UV_KEYRING_PROVIDER"] = setting.value
    return variables


def _whole_number(setting: Setting) -> int:
    try:
        return max(math.ceil(float(setting.value)), 0)
    except (ValueError, OverflowError):
        raise BadInput(f"{setting.origin} is {setting.value!r}, not a number", "Correct it.") from None


def _flags(pip: PipOptions, no_index: bool) -> list[str]:
    flags = []
    if no_index:
        flags.append("--no-index")
    if _is_on(pip, "pre"):
        flags.append("--prerelease=allow")
    for option in ("only-binary", "no-binary"):
        for setting in _words(pip, option):
            flags += [f"--{option}={name}" for name in setting.value.split(",") if name]
    for setting in _variable("UV_BUILD_CONSTRAINT"):
        if not _is_missing(as_url(setting.value)):
            flags.append(f"--build-constraints={setting.value}")
    return flags


def _is_on(pip: PipOptions, option: str) -> bool:
    """In a requirements file, a switch has no value."""
    return any(not setting.value or _is_switched_on(setting) for setting in pip.get(option, ()))


def _variable(name: str) -> list[Setting]:
    return Setting(os.environ.get(name, ""), name).words()


def _words(pip: PipOptions, option: str) -> list[Setting]:
    words = []
    for setting in pip.get(option, ()):
        words += setting.words()
    return words


def _places(pip: PipOptions, option: str, from_files: list[tuple[str, Setting]]) -> list[Setting]:
    """A space separates places in pip's settings. In a requirements file, it is part of the path."""
    places = []
    for setting in pip.get(option, ()):
        if (option, setting) in from_files:
            places.append(setting)
        else:
            places += setting.words()
    return places


def _indexes_at(places: list[Setting], is_flat: bool = False) -> list[Index]:
    indexes: dict[str, Index] = {}
    for place in places:
        url = checked_url(place)
        indexes.setdefault(url, Index(url, place.origin, is_flat=is_flat))
    return list(indexes.values())


def _usable(indexes: list[Index], skipped: list[Skipped]) -> list[Index]:
    """Leave out what can hold no private package: a folder that is not there, and a retired public index."""
    usable = []
    for index in indexes:
        if _is_missing(index.url):
            reason = f"{index.origin} names something that is neither a URL nor a folder here"
            skipped.append(Skipped("indexes", reason))
        elif server_of(index.url)[1] in toml.table_named("indexes").table("retired").data:
            skipped.append(Skipped("indexes", f"{index} is a public index that was retired"))
        else:
            usable.append(index)
    return usable


def _is_missing(url: str) -> bool:
    path = local_path(url)
    return path is not None and not os.path.exists(path)


def _read_constraints(places: list[Setting], skipped: list[Skipped]) -> tuple[Requirement, ...]:
    requirement_set = RequirementSet()
    for place in dict.fromkeys(setting.value for setting in places):
        path = local_path(as_url(place))
        if path and os.path.isfile(path):
            reader.read_file(path, requirement_set, constraints=True)
        else:
            skipped.append(Skipped("constraints", f"your settings name {place}, which is not a file here"))
    return tuple(requirement_set.constraints)


def _read_pip(executable: str | None) -> dict[str, Setting]:
    """Read the settings for that interpreter, by pip's long option names. Variables beat files."""
    files = [(path, _parse_pip_file(path)) for path in _pip_files(executable) if os.path.isfile(path)]
    settings: dict[str, Setting] = {}
    for section in _SECTIONS:
        settings |= _read_section(files, section)
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[_option(name.removeprefix("PIP_"))] = Setting(value, name)
    return settings


def _is_switched_on(setting: Setting | None) -> bool:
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


def _parse_pip_file(path: str) -> configparser.RawConfigParser:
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


def _pip_files(executable: str | None) -> list[str]:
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
