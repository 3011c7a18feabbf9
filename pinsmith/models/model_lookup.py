"""`--model`: what type of model it is, and the release that it takes to load one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pinsmith.base import versions
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.text import read_text
from pinsmith.knowledge import models
from pinsmith.models import hub

_CONFIG, _ADAPTER = "config.json", "adapter_config.json"
_REPOSITORY = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_LONGEST_CHAIN = 5


@dataclass(frozen=True)
class Model:
    name: str  # as the user gave it
    base: str = ""  # the model under it, if it is an adapter
    model_type: str = ""
    has_own_code: bool = False  # it can also load with trust_remote_code=True
    saved_with: str = ""  # the release that wrote its config
    problem: str = ""  # why its type is not known

    @property
    def floor(self) -> str | None:
        """For a type that is newer than the table, the release that saved it is the best guess."""
        table = models.load()
        if first := table.first.get(self.model_type):
            return None if first == table.oldest else first
        saved = ".".join(map(str, versions.numbers(self.saved_with)[:2]))
        return saved if versions.numbers(saved) > versions.numbers(table.newest) else None


def floors(model: str) -> dict[str, str]:
    """Empty if any release will do, and if the Hub cannot be asked: `find` then has the reason."""
    found = find(model)
    return {models.load().package: found.floor} if found.floor and not found.has_own_code else {}


@cache
def find(model: str) -> Model:
    try:
        return replace(_follow(model, 0), name=model)
    except OperationFailed as error:
        return Model(model, problem=f"cannot read the config of {model}: {error.message}")


def _follow(model: str, depth: int) -> Model:
    name, config = next(_configs(model), ("", {}))
    if not name:
        hint = "Give a model's id on the Hub, such as org/name, or its folder."
        raise BadInput(f"{model} has no {_CONFIG} or {_ADAPTER}", hint)
    if name == _ADAPTER:
        base = config.get("base_model_name_or_path")
        if not isinstance(base, str) or not base or depth > _LONGEST_CHAIN:
            raise OperationFailed("the adapter does not lead to a base model")
        try:
            found = _follow(base, depth + 1)
        except (BadInput, OperationFailed) as error:
            reason = error.message if depth else f"its base model {base}: {error.message}"
            raise OperationFailed(reason) from None
        return replace(found, base=found.base or base)
    if not isinstance(config.get("model_type"), str):
        raise OperationFailed(f"its {_CONFIG} gives no model_type")
    own_code = isinstance(config.get("auto_map"), dict) and "AutoConfig" in config["auto_map"]
    return Model(model, "", config["model_type"], own_code, str(config.get("transformers_version") or ""))


def _configs(model: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Lazily, the best first, so that the network is asked only if it must be."""
    path = os.path.expanduser(model)
    if os.path.isfile(path):
        config = _parse(read_text(path, hub.LIMIT), path)
        yield _ADAPTER if "base_model_name_or_path" in config else _CONFIG, config
    elif os.path.isdir(path):
        for name in (_CONFIG, _ADAPTER):
            if os.path.isfile(file := os.path.join(path, name)):
                yield name, _parse(read_text(file, hub.LIMIT), file)
    elif not _REPOSITORY.fullmatch(model) or ".." in model:
        raise BadInput(f"{model} is neither a folder nor a model's id", "An id is written org/name.")
    else:
        for fetch in (hub.cached, hub.download):
            for name in (_CONFIG, _ADAPTER):
                if (data := fetch(model, name)) is not None:
                    try:
                        config = _parse(data, f"its {name}")
                    except BadInput as error:  # such as a proxy's page
                        raise OperationFailed(error.message) from None
                    yield name, config


def _parse(data: str | bytes, source: str) -> dict[str, Any]:
    try:
        config = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source} is not valid JSON: {error}", "Download the model again.") from None
    if not isinstance(config, dict):
        raise BadInput(f"{source} is not a JSON object", "Download the model again.")
    return config
