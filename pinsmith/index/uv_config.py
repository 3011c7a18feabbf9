"""Read the index, network and certificate settings from uv's files and variables.

uv itself never sees the user's files. Their other settings are about the project in that folder, and
would stop or mislead a plan for the image.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from pinsmith.base.errors import BadInput
from pinsmith.base.folders import in_home
from pinsmith.base.text import read_text
from pinsmith.index.model import Index, Setting, checked_url
from pinsmith.index.uv import is_on
from pinsmith.knowledge import toml
from pinsmith.knowledge.toml import Table

INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
# Keys of uv's files that have a variable of the same meaning.
_SWITCHES = {
    "offline": "UV_OFFLINE",
    "no-cache": "UV_NO_CACHE",
    "system-certs": "UV_SYSTEM_CERTS",
    "native-tls": "UV_SYSTEM_CERTS",
}
_TEXTS = {
    "index-strategy": "UV_INDEX_STRATEGY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "concurrent-downloads": "UV_CONCURRENT_DOWNLOADS",
    "cache-dir": "UV_CACHE_DIR",
    "python-downloads": "UV_PYTHON_DOWNLOADS",
    "python-install-mirror": "UV_PYTHON_INSTALL_MIRROR",
}
_PROXIES = {"http-proxy": "HTTP_PROXY", "https-proxy": "HTTPS_PROXY", "no-proxy": "NO_PROXY"}
_INDEX_OPTIONS = ("name", "format", "explicit", "authenticate", "ignore-error-codes", "cache-control")
_NAMED_URL = re.compile(r"([\w.-]+)=(.+)")


@dataclass
class UvConfig:
    """What uv's settings say. In each list, the strongest comes first."""

    defaults: list[Index] = field(default_factory=list)
    extras: list[Index] = field(default_factory=list)
    links: list[Setting] = field(default_factory=list)
    insecure_hosts: list[str] = field(default_factory=list)
    no_index: bool | None = None
    variables: dict[str, str] = field(default_factory=dict)  # the real variables beat these
    proxies: dict[str, str] = field(default_factory=dict)  # these beat the real variables


def read() -> UvConfig:
    """Read uv's variables, and then its files."""
    config = UvConfig()
    _add_variables(config)
    for table in _tables():
        # As in uv, [[index]] beats the options in pip's style, and among those [pip] wins.
        for row in table.rows("index"):
            _add_index(row, config)
        _add_options(table.table("pip"), config)
        _add_options(table, config)
    return config


def _add_variables(config: UvConfig) -> None:
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        if os.environ.get(name, "").strip():
            config.defaults.append(_from_variable(Setting(os.environ[name], name)))
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        config.extras += map(_from_variable, Setting(os.environ.get(name, ""), name).words())
    for link in os.environ.get("UV_FIND_LINKS", "").split(","):
        if link.strip():
            config.links.append(Setting(link, "UV_FIND_LINKS"))
    config.insecure_hosts += os.environ.get("UV_INSECURE_HOST", "").split()


def _from_variable(setting: Setting) -> Index:
    """uv's variables take `URL` or `NAME=URL`."""
    named = _NAMED_URL.fullmatch(setting.value)
    if named is None:
        return Index(checked_url(setting), setting.origin)
    return Index(checked_url(Setting(named[2], setting.origin)), setting.origin, {"name": named[1]})


def _add_index(row: Table, config: UvConfig) -> None:
    setting = _place(row, "url", row.required("url"))
    options = {key: row.data[key] for key in _INDEX_OPTIONS if key in row.data}
    index = Index(checked_url(setting), setting.origin, options, is_flat=row.text("format") == "flat")
    if row.flag("default"):
        config.defaults.append(index)
    elif not row.flag("explicit"):  # an explicit one serves only the project's own [tool.uv.sources]
        config.extras.append(index)


def _add_options(table: Table, config: UvConfig) -> None:
    for key, indexes in (("index-url", config.defaults), ("extra-index-url", config.extras)):
        for value in table.texts(key):
            setting = _place(table, key, value)
            indexes.append(Index(checked_url(setting), setting.origin))
    config.links += [_place(table, "find-links", value) for value in table.texts("find-links")]
    config.insecure_hosts += table.texts("allow-insecure-host")
    if config.no_index is None and "no-index" in table.data:
        config.no_index = table.flag("no-index")
    _add_network_options(table, config)


def _add_network_options(table: Table, config: UvConfig) -> None:
    for key, value in table.data.items():
        if key in _SWITCHES:
            config.variables.setdefault(_SWITCHES[key], str(int(table.flag(key))))
        elif key in _TEXTS:
            config.variables.setdefault(_TEXTS[key], str(value))
        elif key in _PROXIES:
            config.proxies.setdefault(_PROXIES[key], ",".join(table.texts(key)))


def _place(table: Table, key: str, value: str) -> Setting:
    """Read a URL, or a path that is relative to the file's folder."""
    if ":" not in value:
        value = os.path.join(os.path.dirname(table.source), os.path.expanduser(value))
    return Setting(value, f"{table.prefix}{key} in {table.source}")


def _tables() -> list[Table]:
    """Load the files that uv would read, the strongest first."""
    named = os.environ.get("UV_CONFIG_FILE")
    if named:
        return [_load(Path(named))]
    if is_on(os.environ.get("UV_NO_CONFIG")):
        return []
    user = os.environ.get("XDG_CONFIG_HOME") or in_home(".config")
    system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), "/etc"]
    tables = [_nearest_project()]
    if user:
        tables.append(_first_in([user]))
    if not is_on(os.environ.get("UV_NO_SYSTEM_CONFIG")):
        tables.append(_first_in(system))
    return [table for table in tables if table is not None]


def _first_in(folders: list[str]) -> Table | None:
    for folder in folders:
        path = Path(folder, "uv", "uv.toml")
        if os.path.isfile(path):
            return _load(path)
    return None


def _nearest_project() -> Table | None:
    """Load the first uv.toml or [tool.uv], from the working folder upwards."""
    try:
        start = Path(os.environ.get("UV_PROJECT", "")).absolute()
    except FileNotFoundError:  # the working folder was deleted
        return None
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "uv.toml"):
            return _load(folder / "uv.toml")
        try:
            tools = _load(folder / "pyproject.toml").table("tool")
        except BadInput:  # uv also skips a pyproject.toml that is missing or cannot be read
            continue
        if "uv" in tools.data:
            return tools.table("uv")
    return None


def _load(path: Path) -> Table:
    return Table(toml.parse(read_text(path), str(path)), str(path))
