"""Put the shipped TOML into the wheel as JSON too, which the gate loads some thirty times faster."""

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
        self.folder = tempfile.TemporaryDirectory()
        for path in Path(self.root, "profiles").glob("*/*.toml"):
            text = path.read_text(encoding="utf-8")
            name = f"{path.stem}-{zlib.crc32(text.encode()):08x}.json"  # as knowledge/toml.py looks for it
            Path(self.folder.name, name).write_text(json.dumps(tomllib.loads(text)), encoding="utf-8")
        if version != "editable":
            build_data["force_include"][self.folder.name] = "pinsmith/profiles/parsed"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
