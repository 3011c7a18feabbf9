"""What a failed start may have done, and still be repeated. `tables/effects.toml` explains each list."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cache

from pinsmith.knowledge import toml

Words = tuple[str, ...]


@dataclass(frozen=True)
class EffectsTable:
    """The lists of that file, under their own names."""

    checkpoints: Words
    caches: Words
    cache_folders: Words
    cache_variables: Words
    logs: Words
    log_writers: Words
    data: Words
    tracker_folders: Words
    output_variables: Words
    not_searched: Words
    system_folders: Words
    shared_folders: Words
    hosts: Words
    services: Words
    host_variables: Words
    trackers: Words
    carriers: Words
    native_clients: Words
    native_servers: Words
    harmless_programs: Words
    harmless_arguments: Words
    harmless_callers: Words
    child_errors: Words
    version_warnings: Words


@cache
def effects_table() -> EffectsTable:
    """Read the shipped table."""
    table = toml.table_named("effects")
    return EffectsTable(*(table.texts(field.name) for field in fields(EffectsTable)))
