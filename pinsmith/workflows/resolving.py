"""Set up uv, the indexes and a scratch folder for one command."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta

from pinsmith.errors import BadInput
from pinsmith.image.collector import can_write
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import torch
from pinsmith.planner import settings
from pinsmith.planner.metadata import Metadata
from pinsmith.planner.resolver import Resolver
from pinsmith.planner.sources import Sources
from pinsmith.planner.web import Web
from pinsmith.project.requirements import Requirements
from pinsmith.text import normalise
from pinsmith.uv import Uv
from pinsmith.workflows.options import Options


@contextmanager
def sources_for(
    options: Options,
    snapshot: Snapshot,
    requested: Requirements,
    tell: Callable[[str], None] = lambda _: None,
) -> Iterator[Sources]:
    executable = None if snapshot.origin else snapshot.python.executable
    found = settings.load(executable, requested.index_options)
    unisolated = frozenset(map(normalise, options.no_build_isolation))
    flags = [*found.flags, *(f"--no-build-isolation-package={name}" for name in sorted(unisolated))]
    flags += [f"--exclude-newer={_day_after(options.as_of)}T00:00:00Z"] if options.as_of else []
    index = options.torch_index or os.environ.get("PINSMITH_TORCH_INDEX") or torch.load().index
    torch_index = None if index == "default" or "--no-index" in flags else settings.as_url(index)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    keeps_cache = not (options.no_cache or found.no_cache) and can_write(
        found.env.get("UV_CACHE_DIR", caches)
    )
    with tempfile.TemporaryDirectory(prefix="pinsmith-", ignore_cleanup_errors=True) as scratch:
        # A cache of its own rather than none, so that what planning fetched serves the install.
        env = found.env if keeps_cache else found.env | {"UV_CACHE_DIR": os.path.join(scratch, "cache")}
        resolver = Resolver(Uv(env, tuple(flags), tell), snapshot, scratch)
        web = Web(env, (torch_index,) if torch_index else ())
        metadata = Metadata(
            resolver, web, os.path.join(caches, "pinsmith", "metadata") if keeps_cache else None
        )
        editable = frozenset(requested.editable)
        yield Sources(resolver, metadata, web, found, torch_index, editable, unisolated)


def name_of(url: str, options: Options, snapshot: Snapshot) -> str:
    """The package at a URL that comes without a name."""
    with sources_for(options, snapshot, Requirements()) as sources:
        return next(iter(sources.resolver.alone([url])))


def _day_after(text: str) -> date:
    try:
        return date.fromisoformat(text) + timedelta(days=1)
    except (ValueError, OverflowError):
        raise BadInput(f"--as-of {text!r} is not a date", "Write it as 2026-04-25.") from None
