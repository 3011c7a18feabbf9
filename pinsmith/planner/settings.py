"""The user's index, certificate and constraint settings. uv reads none of pip's, so they are translated."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

from pinsmith import uv
from pinsmith.checks.finding import Skipped
from pinsmith.errors import BadInput
from pinsmith.image.collector import read
from pinsmith.knowledge.goal import Demand
from pinsmith.knowledge.urls import local_path
from pinsmith.project import asking
from pinsmith.project.requirements import Requirements
from pinsmith.text import read_text

# pinsmith decides these for itself, or passes them on in another form.
_TAKEN_OVER = (
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_TORCH_BACKEND", "UV_SYSTEM_PYTHON", "UV_PYTHON"),
    *("UV_NO_CACHE", "UV_REQUIRE_HASHES", "UV_COMPILE_BYTECODE", "UV_BUILD_CONSTRAINT"),
)
_DIRECT = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}
_UV_NAMES_AN_INDEX = re.compile(r"^\s*(index-url\s*=|default\s*=\s*true)", re.MULTILINE)


@dataclass(frozen=True)
class IndexSettings:
    env: dict[str, str]  # the whole environment to run uv in
    flags: tuple[str, ...]
    constraints: tuple[Demand, ...]
    overrides: tuple[Demand, ...]
    no_cache: bool
    skipped: tuple[Skipped, ...]


def load(executable: str | None, from_files: Iterable[tuple[str, str]] = ()) -> IndexSettings:
    """`from_files` are the index options in the user's requirements files, which beat all settings."""
    pip, env = pip_settings(executable), uv.without(_TAKEN_OVER)
    if "index-url" in pip and not _uv_has_an_index():
        env["UV_DEFAULT_INDEX"] = as_url(pip["index-url"])
    for option, value in from_files:
        if option == "index-url":
            env["UV_DEFAULT_INDEX"] = as_url(value)
        elif option in ("extra-index-url", "find-links"):  # as a URL, in which a space is no separator
            pip[option] = f"{pip.get(option, '')} {as_url(value)}"
        else:
            pip[option] = "true" if option in ("no-index", "pre") else f"{pip.get(option, '')} {value}"
    if extra := _existing(pip.get("extra-index-url", "")):
        env["UV_EXTRA_INDEX_URL"] = " ".join(
            [*env.get("UV_EXTRA_INDEX_URL", "").split(), *map(as_url, extra)]
        )
        env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")  # pip takes the best of all indexes
    if hosts := pip.get("trusted-host", "").split():
        env["UV_INSECURE_HOST"] = " ".join([*env.get("UV_INSECURE_HOST", "").split(), *hosts])
    for key, variable in _DIRECT.items():
        if pip.get(key) and (key != "keyring-provider" or pip[key] == "subprocess"):
            env.setdefault(variable, os.path.expanduser(pip[key]))
    if bundle := env.get("REQUESTS_CA_BUNDLE"):
        env.setdefault("SSL_CERT_FILE", bundle)
    # As flags: a --find-links on uv's command line, which planning needs, would hide the variable.
    links = [*_existing(pip.get("find-links", "")), *filter(None, env.pop("UV_FIND_LINKS", "").split(","))]
    flags = [f"--find-links={link}" for link in links]
    flags += ["--no-index"] * uv.is_on(pip.get("no-index")) + ["--prerelease=allow"] * uv.is_on(
        pip.get("pre")
    )
    for key in ("only-binary", "no-binary"):
        flags += [f"--{key}={name}" for name in pip.get(key, "").replace(",", " ").split()]
    flags += [f"--build-constraints={path}" for path in _existing(os.environ.get("UV_BUILD_CONSTRAINT", ""))]
    skipped: list[Skipped] = []
    constraints = _demands(f"{pip.get('constraint', '')} {os.environ.get('UV_CONSTRAINT', '')}", skipped)
    overrides = _demands(os.environ.get("UV_OVERRIDE", ""), skipped)
    no_cache = uv.is_on(os.environ.get("UV_NO_CACHE"))
    return IndexSettings(env, tuple(flags), constraints, overrides, no_cache, tuple(skipped))


def pip_settings(executable: str | None) -> dict[str, str]:
    """What `pip install` would use in that interpreter: its files in pip's order, then PIP_ variables."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _pip_files(executable)):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path), path)
        except configparser.Error as error:
            raise BadInput(
                f"cannot read pip's settings: {' '.join(str(error).split())}", f"Correct {path}."
            ) from None
        for section in sections.keys() & parser.sections():
            sections[section] |= dict(parser.items(section))
    variables = {name[4:]: value for name, value in os.environ.items() if name.startswith("PIP_")}
    layers = (*sections.values(), variables)
    return {key.lower().replace("_", "-"): value for layer in layers for key, value in layer.items() if value}


def _config_folders() -> list[str]:
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    return [*shared, os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")]


def _pip_files(executable: str | None) -> list[str]:
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    *shared, own = (os.path.join(folder, "pip", "pip.conf") for folder in _config_folders())
    user = [] if os.path.exists(named) else [os.path.expanduser("~/.pip/pip.conf"), own]
    site = [os.path.join(os.path.dirname(os.path.dirname(executable)), "pip.conf")] if executable else []
    return [*shared, "/etc/pip.conf", *user, *site, named]


def _uv_has_an_index() -> bool:
    if os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return True
    files = [os.environ.get("UV_CONFIG_FILE", "")]
    if not uv.is_on(os.environ.get("UV_NO_CONFIG")):
        folders = [*_config_folders(), "/etc"]
        files += ["uv.toml", "pyproject.toml", *(os.path.join(folder, "uv", "uv.toml") for folder in folders)]
    return any(_UV_NAMES_AN_INDEX.search(read(path) or "") for path in files)


def as_url(place: str) -> str:
    return place if "://" in place else "file://" + quote(os.path.abspath(os.path.expanduser(place)), "/{}")


def _existing(places: str) -> list[str]:
    """pip passes over a folder that is not there, and uv would stop at it."""
    return [
        place
        for place in places.split()
        if (path := local_path(as_url(place))) is None or os.path.exists(path)
    ]


def _demands(places: str, skipped: list[Skipped]) -> tuple[Demand, ...]:
    found = Requirements()
    for place in dict.fromkeys(places.split()):
        path = local_path(as_url(place))
        if path and os.path.isfile(path):
            asking.read_file(path, found, constraints=True)
        else:
            skipped.append(Skipped("constraints", f"your settings name {place}, which is not a file here"))
    return tuple(found.constraints)
