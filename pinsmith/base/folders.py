"""The user's home and cache folders. A container's user may have neither."""

from __future__ import annotations

import os


def home() -> str | None:
    """The home folder, or None if neither HOME nor the user database names one."""
    path = os.path.expanduser("~")  # gives back "~" when it does not know
    return path if os.path.isabs(path) else None


def in_home(*parts: str) -> str | None:
    """A path inside the home folder, or None if there is no home folder."""
    folder = home()
    return os.path.join(folder, *parts) if folder else None


def cache(*parts: str) -> str | None:
    """A path inside the user's cache folder, or None if there is no such folder."""
    named = os.path.expanduser(os.environ.get("XDG_CACHE_HOME", ""))
    if os.path.isabs(named):  # the XDG standard says to ignore a relative path
        return os.path.join(named, *parts)
    return in_home(".cache", *parts)


def hugging_face(*parts: str) -> str | None:
    """A path inside Hugging Face's own folder, or None if there is no such folder."""
    folder = os.path.expanduser(os.environ.get("HF_HOME", "")) or cache("huggingface")
    return os.path.join(folder, *parts) if folder else None


def in_hub_cache(repository: str) -> str | None:
    """The folder in which the Hub's cache keeps a model, or None if there is no cache."""
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or hugging_face("hub")
    if not folder:
        return None
    return os.path.join(os.path.expanduser(folder), "models--" + repository.replace("/", "--"))
