"""All that the planner can ask of the outside world."""

from __future__ import annotations

from dataclasses import dataclass

from pinsmith.planner.metadata import Metadata
from pinsmith.planner.resolver import Resolver
from pinsmith.planner.settings import IndexSettings
from pinsmith.planner.web import Web


@dataclass(frozen=True)
class Sources:
    resolver: Resolver
    metadata: Metadata
    web: Web
    settings: IndexSettings
    torch_index: str | None  # with {build} for the label; None to use the default index alone
    editable: frozenset[str] = frozenset()  # the URLs that the user gave with -e
    no_build_isolation: frozenset[str] = frozenset()
