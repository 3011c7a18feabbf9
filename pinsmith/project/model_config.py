"""A model's config, from a folder or the Hub: its type, and the release that it takes to load it."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pinsmith.base import folders, versions
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.text import MEGABYTE, is_true, read_text
from pinsmith.knowledge import models, stacks
from pinsmith.knowledge.stacks import Stack

_CONFIG, _ADAPTER = "config.json", "adapter_config.json"
_REPOSITORY = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_MAX_ADAPTERS = 5  # an adapter may be built on another one
if TYPE_CHECKING:
    from requests import Response

_LIMIT = 16 * MEGABYTE
_ENDPOINT = "https://huggingface.co"
_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Model:
    """What a model's config says about loading it."""

    name: str  # as the user gave it
    base: str = ""  # the model under it, if it is an adapter
    model_type: str = ""
    has_own_code: bool = False  # it can also load with trust_remote_code=True
    saved_with: str = ""  # the release that wrote its config
    problem: str = ""  # why its type is not known
    stack: Stack | None = None  # the one that is made for such models

    @property
    def floor(self) -> str | None:
        """The first release that loads it, or None if any does or nobody knows.

        For a type that is newer than the table, the release that saved the model is the best guess.
        """
        table = models.load()
        first = table.first.get(self.model_type)
        if first == table.oldest:
            return None
        if first:
            return first
        saved_with = versions.numbers(self.saved_with)[:2]
        if saved_with > versions.numbers(table.newest):
            return ".".join(map(str, saved_with))
        return None


def floors(name: str) -> dict[str, str]:
    """Return the oldest release that loads a model, by package.

    It is empty if any release will do, or if the Hub cannot be asked. `find` then gives the reason.
    """
    model = find(name)
    if model.floor is None or model.has_own_code:
        return {}
    return {models.load().package: model.floor}


@cache
def find(name: str) -> Model:
    """Read the config of a model, given as an id on the Hub, a folder or a file."""
    try:
        return replace(_read_model(name, 0), name=name)
    except OperationFailed as error:
        return Model(name, problem=f"cannot read the config of {name}: {error.message}")


def _read_model(name: str, depth: int) -> Model:
    file_name, config = _read_config(name)
    if file_name == _ADAPTER:
        return _read_base_model(config, depth)
    for stack in stacks.shipped():
        if file_name == stack.model_file:
            problem = (
                f"{name} is a model for {stack.name}, and only those of {models.load().package} are judged"
            )
            return Model(name, problem=problem, stack=stack)
    if not isinstance(config.get("model_type"), str):
        raise OperationFailed(f"its {_CONFIG} gives no model_type")
    auto_map = config.get("auto_map")
    return Model(
        name,
        model_type=config["model_type"],
        has_own_code=isinstance(auto_map, dict) and "AutoConfig" in auto_map,
        saved_with=str(config.get("transformers_version") or ""),
        stack=stacks.of_model(config["model_type"]),
    )


def _read_base_model(adapter: dict[str, Any], depth: int) -> Model:
    base = adapter.get("base_model_name_or_path")
    if not isinstance(base, str) or not base or depth > _MAX_ADAPTERS:
        raise OperationFailed("the adapter does not lead to a base model")
    try:
        model = _read_model(base, depth + 1)
    except (BadInput, OperationFailed) as error:
        if depth > 0:
            raise OperationFailed(error.message) from None
        raise OperationFailed(f"its base model {base}: {error.message}") from None
    return replace(model, base=model.base or base)


def _read_config(model: str) -> tuple[str, dict[str, Any]]:
    """Which of the config files the model has, and what that holds."""
    path = os.path.expanduser(model)
    if os.path.isfile(path):
        config = _parse(read_text(path, _LIMIT), path)
        if "base_model_name_or_path" in config:
            return _ADAPTER, config
        return _CONFIG, config
    if not os.path.isdir(path):
        return _fetch_config(model)
    for name in _file_names():
        file = os.path.join(path, name)
        if os.path.isfile(file):
            return name, _parse(read_text(file, _LIMIT), file)
    raise _no_config(model)


def _fetch_config(repository: str) -> tuple[str, dict[str, Any]]:
    if not _REPOSITORY.fullmatch(repository) or ".." in repository:
        raise BadInput(f"{repository} is neither a folder nor a model's id", "An id is written org/name.")
    for fetch in (from_cache, download):  # the network is asked only if the cache has none of them
        for name in _file_names():
            data = fetch(repository, name)
            if data is None:
                continue
            try:
                return name, _parse(data, f"its {name}")
            except BadInput as error:  # such as a proxy's page
                raise OperationFailed(error.message) from None
    raise _no_config(repository)


def _file_names() -> list[str]:
    return [_CONFIG, _ADAPTER, *(stack.model_file for stack in stacks.shipped() if stack.model_file)]


def _no_config(model: str) -> BadInput:
    hint = "Give a model's id on the Hub, such as org/name, or its folder."
    return BadInput(f"{model} has no {_CONFIG} or {_ADAPTER}", hint)


def _parse(data: str | bytes, source: str) -> dict[str, Any]:
    try:
        config = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source} is not valid JSON: {error}", "Download the model again.") from None
    if not isinstance(config, dict):
        raise BadInput(f"{source} is not a JSON object", "Download the model again.")
    return config


def from_cache(repository: str, name: str) -> str | None:
    """Return the file's text from the Hub's local cache, or None if it is not there."""
    folder = folders.in_hub_cache(repository)
    if folder is None:
        return None
    with suppress(BadInput):
        commit = read_text(os.path.join(folder, "refs", "main")).strip()
        return read_text(os.path.join(folder, "snapshots", commit, name), _LIMIT)
    return None


def download(repository: str, name: str) -> bytes | None:
    """Download the file. Return None if the Hub says that there is no such file."""
    for variable in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        if is_true(os.environ.get(variable)):
            raise OperationFailed(f"{variable} is set, and it is not in the Hub's cache")
    import requests

    endpoint = (os.environ.get("HF_ENDPOINT") or _ENDPOINT).rstrip("/")
    token = _token()
    headers = {}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    url = f"{endpoint}/{repository}/resolve/main/{name}"
    try:
        with requests.get(url, headers=headers, timeout=_TIMEOUT_SECONDS, stream=True) as response:
            if response.status_code == 404:
                return None
            _check_status(response, endpoint, bool(token))
            return _read_body(response, name)
    except (OSError, ValueError) as error:  # their text may quote the token
        raise OperationFailed(f"{endpoint} could not be reached ({type(error).__name__})") from None


def _check_status(response: Response, endpoint: str, has_token: bool) -> None:
    if response.status_code in (401, 403):
        hint = "HF_TOKEN has no access to it" if has_token else "set HF_TOKEN"
        raise OperationFailed(f"it is gated, private or misspelt (HTTP {response.status_code}); {hint}")
    if not response.ok:
        raise OperationFailed(f"{endpoint} answered HTTP {response.status_code}")


def _read_body(response: Response, name: str) -> bytes:
    data = b""
    for block in response.iter_content(MEGABYTE):
        data += block
        if len(data) > _LIMIT:
            raise OperationFailed(f"its {name} is larger than the limit of {_LIMIT // MEGABYTE} MB")
    return data


def _token() -> str:
    """The token in the environment, or else the one that `hf auth login` stored."""
    token = os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN")
    if token:
        return token.strip()
    path = os.environ.get("HF_TOKEN_PATH") or folders.hugging_face("token")
    if path:
        with suppress(BadInput):
            return read_text(path).strip()
    return ""
