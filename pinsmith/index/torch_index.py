"""Ask PyTorch's index, or the user's mirror of it, for one build of torch or of a companion."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.index.model import Index
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import IndexFailed, Unsatisfiable
from pinsmith.knowledge.torch import TORCH

# For a first try, so that an index which is blocked altogether costs seconds and not a minute.
_IMPATIENT = {"UV_HTTP_CONNECT_TIMEOUT": "5", "UV_HTTP_TIMEOUT": "10"}


@dataclass(frozen=True)
class IndexAnswer:
    """What the pinned index said."""

    pin: Pin | None = None
    trouble: str = ""  # what to tell the user if its package is not the one that is taken
    has_failed: bool = False  # it gave no answer, so it may well have the package


def is_exact(specifier: str) -> bool:
    """Whether the specifier names one version, as `==2.10.0` does."""
    return specifier.startswith("==") and "*" not in specifier


def labelled(name: str, specifier: str, label: str) -> str:
    """Write a requirement with its build, as in `torch==2.10.0+cu128`. Only an exact one can name a build."""
    if label and is_exact(specifier):
        return f"{name}{specifier}+{label}"
    return name + specifier


def look_up(index_session: IndexSession, name: str, specifier: str, label: str) -> IndexAnswer:
    """Find the package on the index for this build."""
    if not index_session.torch_index or not label:
        return IndexAnswer()
    index = Index(index_session.torch_index.replace("{build}", label), "the torch index", is_for_torch=True)
    shown = strip_credentials(index.url)
    missing = f"{shown} has no {name}{specifier}"
    unreachable = index_session.uv.indexes.unreachable
    if index in unreachable:
        return IndexAnswer(trouble=f"{shown} cannot be reached", has_failed=True)
    try:
        pin = _find(index_session, index, name, labelled(name, specifier, label))
    except Unsatisfiable as error:
        return _index_fault(index_session, index, name, error) or IndexAnswer(trouble=missing)
    except IndexFailed as failure:
        if failure.is_unreachable:
            unreachable.add(index)
            return IndexAnswer(trouble=f"{shown} cannot be reached", has_failed=True)
        return IndexAnswer(trouble=f"{shown} failed ({failure.cause})", has_failed=True)
    _, pin_label = versions.split_label(pin.version)
    if pin_label:  # a version without a label is taken from the default index
        pin = replace(pin, index=index.url)
    return IndexAnswer(pin, missing)


def _find(index_session: IndexSession, index: Index, name: str, requirement: str) -> Pin:
    """Try once quickly. If the index was there and failed, try again with the user's retries."""
    uv, resolver = replace(index_session.uv, only=index), index_session.resolver
    impatient = replace(uv, env={**_IMPATIENT, **uv.env, "UV_HTTP_RETRIES": "0"})
    try:
        return Resolver(impatient, resolver.snapshot, resolver.scratch).alone([requirement])[name]
    except IndexFailed as failure:
        # A firewall may take the connection and then say nothing.
        if index.has_page(failure.url) and "timed out" in failure.cause:
            failure.is_unreachable = True
        if failure.is_unreachable:
            raise
    return Resolver(uv, resolver.snapshot, resolver.scratch).alone([requirement])[name]


def _index_fault(
    index_session: IndexSession, index: Index, name: str, error: Unsatisfiable
) -> IndexAnswer | None:
    """Say why uv found nothing. Return None if the index works, and only lacks the version."""
    shown, indexes = strip_credentials(index.url), index_session.uv.indexes
    if name in error.undated:
        return IndexAnswer(trouble=f"{shown} gives no upload times, which --as-of needs", has_failed=True)
    try:
        if not indexes.lists(index, name) and not indexes.lists(index, TORCH):
            return IndexAnswer(trouble=f"{shown} is not an index that has {TORCH}", has_failed=True)
    except IndexFailed as failure:
        return IndexAnswer(trouble=f"{shown} failed ({failure.cause})", has_failed=True)
    return None
