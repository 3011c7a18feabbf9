"""Put the last transaction back. Standard library only."""

from __future__ import annotations

import hashlib
import os

from pinsmith.errors import Unfit
from pinsmith.image import records
from pinsmith.image.collector import read
from pinsmith.installer import journal
from pinsmith.installer.journal import Journal, Replacement
from pinsmith.installer.state import State
from pinsmith.text import listed, normalise


def undo(state: State) -> Journal | None:
    """None where there is nothing to undo."""
    if not os.path.isdir(state.last):
        return None
    entry = journal.read(state.last)
    if changed := _changed_since(entry, state.site):
        raise Unfit(
            f"{listed([each.name for each in changed], 20)} changed after pinsmith's last install, "
            "so undoing it would mix their files",
            "Run `pinsmith install` to repair the image from where it is now.",
        )
    state.reopen()
    return state.roll_back()


def infos_in(site: str) -> dict[str, str]:
    """Package -> its .dist-info. The names of two are joined, which matches no fingerprint."""
    found: dict[str, str] = {}
    for entry in sorted(os.listdir(site)) if os.path.isdir(site) else ():
        if entry.endswith(".dist-info"):
            name = normalise(entry.partition("-")[0])
            found[name] = found.get(name, "") + entry
    return found


def fingerprint(site: str, info: str | None) -> str | None:
    if info is None:
        return None
    return hashlib.sha256(f"{info}\n{read(os.path.join(site, info, 'RECORD'))}".encode()).hexdigest()


def _changed_since(entry: Journal, site: str) -> list[Replacement]:
    infos = infos_in(site)
    claims = {
        each.name: records.entries(site, infos.get(each.name, "")) or []
        for each in entry.packages
        if each.after
    }
    edited = {
        path
        for path in records.broken_paths(e for found in claims.values() for e in found)
        if os.path.exists(path)
    }
    return [
        each
        for each in entry.packages
        if fingerprint(site, infos.get(each.name)) != each.record
        or any(claim.path in edited for claim in claims.get(each.name, ()))
    ]
