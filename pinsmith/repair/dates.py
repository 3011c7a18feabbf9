"""Let `explain` ask the index which way the provider has to go, for a few seconds at most.

1. A version that the error or the source states needs no index.
2. The requirer was tested with the provider of its own day. Point at that release.
3. Do not advise a release of the requirer that does not exist.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.errors import PinsmithError
from pinsmith.base.process import time_limit
from pinsmith.diagnosis.blame import Blame, BlameKind, Direction, Way
from pinsmith.session.context import Context
from pinsmith.source.module_index import ModuleIndex

if TYPE_CHECKING:
    from pinsmith.repair.releases import Releases

_MOST_SECONDS = 6
_WORTH_ASKING = (
    BlameKind.MISSING_NAME,
    BlameKind.CHANGED_SIGNATURE,
    BlameKind.BINARY_MISMATCH,
    BlameKind.REFUSED_VERSION,
    BlameKind.INSIDE,
)


def with_index(blame: Blame, context: Context, module_index: ModuleIndex) -> Blame:
    """Return the blame with the best way that the index gives in time. Without an index, it is unchanged."""
    if not _needs_index(blame, module_index):
        return blame
    from pinsmith.repair.releases import Releases
    from pinsmith.session.indexes import open_index_session

    os.environ.setdefault("UV_HTTP_RETRIES", "0")  # the answer is not worth a wait for a dead index
    opened = open_index_session(context.options, context.snapshot, context.requested)
    with suppress(PinsmithError, OSError), opened as session, time_limit(_MOST_SECONDS):
        blame = _with_dates(blame, Releases(session), module_index)
    return blame


def _needs_index(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return whether an index could say more than the blame does."""
    if blame.kind not in _WORTH_ASKING or blame.requirer == blame.provider:
        return False
    if blame.way and blame.way.is_sure and blame.way.specifier:
        return False
    return _installed(blame.provider, module_index) is not None


def _with_dates(blame: Blame, releases: Releases, module_index: ModuleIndex) -> Blame:
    """Follow the steps at the top of this file."""
    way = _better(blame.way, _by_date(blame, releases, module_index))
    return replace(blame, way=way and _with_requirer_checked(way, blame, releases, module_index))


def _by_date(blame: Blame, releases: Releases, module_index: ModuleIndex) -> Way | None:
    requirer, provider = blame.requirer or "", blame.provider or ""
    requirer_version = _installed(requirer, module_index)
    installed = _installed(provider, module_index)
    if requirer_version is None or installed is None:
        return None
    day = releases.date(requirer, requirer_version)
    if day is None:
        return None
    of_that_day = releases.of_day(provider, day)
    if of_that_day is None or of_that_day == installed:
        return None
    direction = Direction.OLDER if of_that_day < installed else Direction.NEWER
    reason = (
        f"{requirer} {requirer_version} came out on {day:%Y-%m-%d}, when {provider} was at {of_that_day}."
    )
    return Way(direction, reason, _from(of_that_day, direction))


def _better(known: Way | None, dated: Way | None) -> Way | None:
    """A date is a guess too. It gives way to a declared range, and to a stated direction."""
    if known is None or dated is None:
        return known or dated
    if known.specifier or (known.is_sure and known.direction is not dated.direction):
        return known
    return dated


def _with_requirer_checked(way: Way, blame: Blame, releases: Releases, module_index: ModuleIndex) -> Way:
    installed = _installed(blame.requirer, module_index)
    if not blame.requirer or installed is None or not releases.date(blame.requirer, installed):
        return way  # the index does not know it, so its silence proves nothing
    return replace(
        way, requirer_can_move=bool(releases.beyond(blame.requirer, installed, way.direction.opposite))
    )


def _from(release: Version, direction: Direction) -> str:
    return f"<={release}" if direction is Direction.OLDER else f">={release}"


def _installed(name: str | None, module_index: ModuleIndex) -> Version | None:
    package = module_index.packages.get(name or "")
    if package is None or package.from_source_tree:
        return None
    return versions.version(package.public_version)
