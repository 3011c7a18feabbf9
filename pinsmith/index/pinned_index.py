"""Ask PyTorch's index, or the user's mirror of it, for one build of torch or of a companion."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
class Lookup:
    """What the pinned index said."""

    pin: Pin | None = None
    trouble: str = ""  # what to tell the user if its package is not the one that is taken
    has_failed: bool = False  # it gave no answer, so it may well have the package


def labelled(name: str, wanted: str, label: str) -> str:
    """The requirement with its build, as in `torch==2.10.0+cu128`. Only an exact one can name a build."""
    is_exact = wanted.startswith("==") and "*" not in wanted
    return f"{name}{wanted}+{label}" if is_exact and label else name + wanted


def look_up(index_session: IndexSession, name: str, wanted: str, label: str) -> Lookup:
    """Find the package on the index for this build."""
    if not index_session.torch_index or not label:
        return Lookup()
    index = Index(index_session.torch_index.replace("{build}", label), "the torch index", is_for_torch=True)
    shown = strip_credentials(index.url)
    missing = f"{shown} has no {name}{wanted}"
    unreachable = index_session.uv.indexes.unreachable
    if index in unreachable:
        return Lookup(trouble=f"{shown} cannot be reached", has_failed=True)
    try:
        pin = _find(index_session, index, name, labelled(name, wanted, label))
    except Unsatisfiable as error:
        return _not_found(index_session, index, name, error) or Lookup(trouble=missing)
    except IndexFailed as failure:
        if failure.is_unreachable:
            unreachable.add(index)
            return Lookup(trouble=f"{shown} cannot be reached", has_failed=True)
        return Lookup(trouble=f"{shown} failed ({failure.cause})", has_failed=True)
    return Lookup(replace(pin, index=index.url if "+" in pin.version else None), missing)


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


def _not_found(index_session: IndexSession, index: Index, name: str, error: Unsatisfiable) -> Lookup | None:
    """Why uv found nothing, if it is not simply that the index lacks the version."""
    shown, indexes = strip_credentials(index.url), index_session.uv.indexes
    if name in error.undated:
        return Lookup(trouble=f"{shown} gives no upload times, which --as-of needs", has_failed=True)
    try:
        if not indexes.lists(index, name) and not indexes.lists(index, TORCH):
            return Lookup(trouble=f"{shown} is not an index that has {TORCH}", has_failed=True)
    except IndexFailed as failure:
        return Lookup(trouble=f"{shown} failed ({failure.cause})", has_failed=True)
    return None
