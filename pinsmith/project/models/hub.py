"""One small file of a model on the Hugging Face Hub: from the local cache, or else over the network."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from pinsmith.base import folders
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.text import MEGABYTE, is_true, read_text

if TYPE_CHECKING:
    from requests import Response

LIMIT = 16 * MEGABYTE
_ENDPOINT = "https://huggingface.co"
_TIMEOUT_SECONDS = 10


def cached(repository: str, name: str) -> str | None:
    """Return the file's text from the Hub's local cache, or None if it is not there."""
    folder = folders.in_hub_cache(repository)
    if folder is None:
        return None
    with suppress(BadInput):
        commit = read_text(os.path.join(folder, "refs", "main")).strip()
        return read_text(os.path.join(folder, "snapshots", commit, name), LIMIT)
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
        if len(data) > LIMIT:
            raise OperationFailed(f"its {name} is larger than the limit of {LIMIT // MEGABYTE} MB")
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
