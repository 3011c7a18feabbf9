"""Remember each repair in the cache. The same image and failure then need no search, only the proof."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from pinsmith.base import folders
from pinsmith.base.atomic_write import atomic_write
from pinsmith.knowledge.rules import Fix
from pinsmith.repair.model import Evidence
from pinsmith.session.context import Context

_FORMAT = 1


class Memory:
    """The entry for one image and one failure. A cache that cannot be read or written is no error."""

    def __init__(self, context: Context, evidence: Evidence, signature: tuple[str, ...]) -> None:
        image = evidence.base_plan.predicted if evidence.base_plan else context.snapshot
        options = context.options
        question = {
            "packages": sorted(map(str, image.packages.values())),
            "python": image.python.markers.get("python_version"),
            "failure": signature,
            "command": evidence.command,
            "options": (options.allow, options.rules, options.no_rules, options.as_of),
        }
        name = hashlib.sha256(json.dumps(question).encode()).hexdigest()
        path = None if options.no_cache else folders.cache("pinsmith", "repairs", f"{name}.json")
        self._path = Path(path) if path else None

    def recall(self) -> list[Fix]:
        """Return the repair of the last time, if there was one."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._path.read_bytes()) if self._path else {}
            if stored["format"] == _FORMAT:
                return [Fix(tuple(map(str, stored["install"])), tuple(map(str, stored["remove"])))]
        return []

    def remember(self, fix: Fix | None) -> None:
        """Remember a repair, or forget the last one. Variables and damaged files are not in the question."""
        if self._path is None:
            return
        with suppress(OSError):
            if fix is None or fix.env or fix.reinstall:
                self._path.unlink()
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            stored = {"format": _FORMAT, "install": fix.install, "remove": fix.remove}
            with atomic_write(self._path) as draft:
                draft.write_text(json.dumps(stored), encoding="utf-8")
