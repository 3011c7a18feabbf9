"""Keep the shipped TOML as JSON too, which the gate loads some thirty times faster."""

import json
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Parsed(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        folder = Path(self.root, "build", "parsed") if version == "editable" else Path(self.scratch.name)
        folder.mkdir(parents=True, exist_ok=True)
        for path in Path(self.root, "profiles").rglob("*.toml"):
            text = path.read_text(encoding="utf-8")
            # As knowledge/toml.py looks for it, and reads its dates.
            name = f"{path.stem}-{zlib.crc32(text.encode()):08x}.json"
            parsed = json.dumps(tomllib.loads(text), default=lambda day: {"$date": day.isoformat()})
            (folder / name).write_text(parsed, encoding="utf-8")
        if version != "editable":
            build_data["force_include"][str(folder)] = "pinsmith/profiles/parsed"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
