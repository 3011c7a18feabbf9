"""The planner's only way to the network."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from pinsmith.index.catalog import Catalog
from pinsmith.index.hashes import Hashes
from pinsmith.index.indexes import IndexedUv
from pinsmith.index.metadata import Metadata
from pinsmith.index.pins import Pin
from pinsmith.index.resolver import Resolver
from pinsmith.index.settings import IndexSettings
from pinsmith.index.web import Web
from pinsmith.knowledge.goal import Goal


@dataclass(frozen=True)
class IndexSession:
    """The resolver, metadata reader and HTTP client of one command, under the same settings."""

    resolver: Resolver
    metadata: Metadata
    catalog: Catalog
    web: Web
    settings: IndexSettings
    torch_index: str | None  # with {build} for the label; None to use the default index alone
    editable: frozenset[str] = frozenset()  # the URLs that the user gave with -e
    no_build_isolation: frozenset[str] = frozenset()
    upgrade: bool = False
    upgrade_packages: frozenset[str] = frozenset()
    as_of: date | None = None
    wheel_host: str = ""  # stands in for GitHub, where some makers publish their wheels

    @property
    def uv(self) -> IndexedUv:
        """The resolver's uv, which has the user's indexes."""
        assert isinstance(self.resolver.uv, IndexedUv)
        return self.resolver.uv

    def hashes_for(self, goal: Goal) -> Hashes:
        """Return a job's hashes. As in pip, one hash in a file that the user names makes all required."""
        are_required = self.settings.requires_hashes or any(line.origin.hashes for line in goal.requirements)
        return Hashes((*goal.asked, *goal.constraints), self.web, are_required)

    def notes(self, pins: Iterable[Pin]) -> list[str]:
        """Return warnings about the indexes, and about each of these pins that was yanked."""
        indexes = self.uv.indexes
        notes = indexes.notes()
        for pin in pins:
            if str(pin) in indexes.yanked:
                reason = indexes.yanked[str(pin)] or "no reason is given"
                notes.append(f"Warning: {pin} was yanked from its index: {reason.rstrip('.')}.")
        return notes
