"""What a failed start may have done, and still be repeated. `tables/effects.toml` explains each list."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from pinsmith.knowledge import toml


@dataclass(frozen=True)
class EffectsTable:
    """The lists of that file, under their own names."""

    checkpoints: tuple[str, ...]
    caches: tuple[str, ...]
    cache_folders: tuple[str, ...]
    cache_variables: tuple[str, ...]
    logs: tuple[str, ...]
    log_writers: tuple[str, ...]
    data: tuple[str, ...]
    tracker_folders: tuple[str, ...]
    output_variables: tuple[str, ...]
    not_searched: tuple[str, ...]
    system_folders: tuple[str, ...]
    shared_folders: tuple[str, ...]
    hosts: tuple[str, ...]
    services: tuple[str, ...]
    host_variables: tuple[str, ...]
    trackers: tuple[str, ...]
    carriers: tuple[str, ...]
    native_clients: tuple[str, ...]
    native_servers: tuple[str, ...]
    harmless_programs: tuple[str, ...]
    harmless_arguments: tuple[str, ...]
    harmless_callers: tuple[str, ...]
    child_errors: tuple[str, ...]
    version_warnings: tuple[str, ...]


@cache
def effects_table() -> EffectsTable:
    """Read the shipped table."""
    return toml.table_named("effects").record(EffectsTable)
