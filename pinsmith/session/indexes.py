"""Set up uv, the indexes and a scratch folder for one command."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta

from pinsmith.base import credentials, folders, versions
from pinsmith.base.errors import BadInput, NoPlan
from pinsmith.base.text import normalise
from pinsmith.image.collector import can_write
from pinsmith.image.snapshot import Snapshot
from pinsmith.index import settings
from pinsmith.index.catalog import Catalog
from pinsmith.index.hashes import verify_source
from pinsmith.index.indexes import IndexedUv, Indexes
from pinsmith.index.metadata import Metadata
from pinsmith.index.model import Index, Setting, checked_url
from pinsmith.index.resolver import Resolver
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Uv
from pinsmith.index.web import Web
from pinsmith.knowledge import torch
from pinsmith.knowledge.requirement import Origin
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.options import Options


@contextmanager
def open_index_session(
    options: Options,
    snapshot: Snapshot,
    requested: RequirementSet,
    tell: Callable[[str], None] = lambda _: None,
    may_build: bool = True,
) -> Iterator[IndexSession]:
    """Read the user's index settings, and set up uv, HTTP and the metadata cache to follow them."""
    executable = None if snapshot.origin else snapshot.python.executable
    index_settings = settings.load(executable, _index_options(requested))
    unisolated = frozenset(map(normalise, options.no_build_isolation))
    flags = (*index_settings.flags, *_uv_flags(unisolated, options.as_of))
    torch_index = None if index_settings.no_index else _torch_index(options)
    keeps_cache = not options.no_cache and _can_cache(index_settings)

    with folders.scratch(must_go=not keeps_cache) as scratch:
        if keeps_cache:
            env = index_settings.env
            cache = folders.cache("pinsmith")
        else:
            # A temporary cache rather than none, so that the install reuses what planning fetched.
            env = index_settings.env | {"UV_CACHE_DIR": os.path.join(scratch, "cache")}
            cache = None
        places = [*index_settings.extras, index_settings.default, *index_settings.links, torch_index]
        web = Web(env, [place for place in places if place])
        indexes = Indexes(
            index_settings, web, Uv(env), scratch, cache and _writable(cache, "uv"), _cutoff(options, env)
        )
        uv = IndexedUv(env, flags, tell, indexes=indexes)
        # A wheel that is built here is for this machine, and not for a saved image.
        resolver = Resolver(uv, snapshot, scratch, may_build and not snapshot.origin)
        catalog = Catalog(indexes, indexes.impatient_web, resolver, _as_of(options))
        metadata = Metadata(resolver, web, cache and _writable(cache, "metadata"))
        torch_url = torch_index.url if torch_index else None
        editable = frozenset(requested.editable)
        try:
            session = IndexSession(
                resolver, metadata, catalog, web, index_settings, torch_url, editable, unisolated
            )
            yield _with_preferences(session, options)
        except NoPlan as error:
            raise indexes.explained(error) from None


def _with_preferences(session: IndexSession, options: Options) -> IndexSession:
    """Add the options that say how far a plan follows the proven sets."""
    for text in options.upgrade_packages:
        name = versions.name_in(text)
        if not name or name != normalise(text):
            hint = (
                f"Write: --upgrade-package {name or 'NAME'}. To choose a version, give it as a requirement."
            )
            raise BadInput(f"--upgrade-package takes a name, not {text!r}", hint)
    names = frozenset(map(normalise, options.upgrade_packages))
    return replace(
        session,
        upgrade=options.upgrade,
        upgrade_packages=names,
        as_of=_as_of(options),
        wheel_host=credentials.remember(os.environ.get("PINSMITH_WHEEL_HOST", "")),
    )


def _cutoff(options: Options, env: dict[str, str]) -> str:
    """Name the setting by which the user leaves out later releases, if there is one."""
    if options.as_of:
        return "--as-of"
    return "UV_EXCLUDE_NEWER" if env.get("UV_EXCLUDE_NEWER") else ""


def _as_of(options: Options) -> date | None:
    return date.fromisoformat(options.as_of) if options.as_of else None


def _uv_flags(unisolated: frozenset[str], as_of: str | None) -> list[str]:
    flags = [f"--no-build-isolation-package={name}" for name in sorted(unisolated)]
    if as_of:
        flags.append(f"--exclude-newer={_day_after(as_of)}T00:00:00Z")
    return flags


def _index_options(requested: RequirementSet) -> list[tuple[str, Setting]]:
    options = []
    for option, value in requested.index_options:
        place = requested.index_origins.get((option, value), "your requirements")
        options.append((option, Setting(value, f"--{option} in {place}")))
    return options


def _torch_index(options: Options) -> Index | None:
    """The index for torch, with `{build}` in its URL for the label. None if the user wants none."""
    variable = "PINSMITH_TORCH_INDEX"
    if options.torch_index:
        setting = Setting(options.torch_index, "--torch-index")
    else:
        setting = Setting(os.environ.get(variable) or torch.load().index, variable)
    if setting.value == "default":
        return None
    return Index(checked_url(setting), setting.origin)


def _writable(cache: str, name: str) -> str | None:
    folder = os.path.join(cache, name)
    return folder if can_write(folder) else None


def _can_cache(index_settings: settings.IndexSettings) -> bool:
    """Without a home folder, uv would make its cache in the working folder."""
    folder = index_settings.env.get("UV_CACHE_DIR") or folders.cache()
    return not index_settings.no_cache and folder is not None and can_write(folder)


def name_of(url: str, origin: Origin, options: Options, snapshot: Snapshot) -> str:
    """Ask uv for the name of the package at a URL. uv may have to build the package."""
    with open_index_session(options, snapshot, RequirementSet()) as index_session:
        verify_source(url, origin, index_session.web)
        return next(iter(index_session.resolver.alone([url])))


def _day_after(text: str) -> date:
    try:
        return date.fromisoformat(text) + timedelta(days=1)
    except (ValueError, OverflowError):
        raise BadInput(f"--as-of {text!r} is not a date", "Write it as 2026-04-25.") from None
