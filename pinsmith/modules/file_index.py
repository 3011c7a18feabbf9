"""A Catalogue that reads the image's files: RECORD for who owns what, and source for who says what."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from pinsmith.base.text import read
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import modules
from pinsmith.modules.module_index import ModuleIndex

_CODE = re.compile(r"^[^,\n.][^,\n]*\.(?:py|so|pyd)(?=,)", re.MULTILINE)
_MOST_SEARCHED = 300_000_000  # characters of source, over all searches


def module_index_of(case: Case) -> ModuleIndex:
    """A saved image's paths are another machine's."""
    return (
        ModuleIndex(case)
        if case.snapshot.origin or not case.snapshot.python.executable
        else FileModuleIndex(case)
    )


def package_folders(snapshot: Snapshot) -> list[str]:
    """Those that hold packages, in the order of sys.path."""
    used = {package.location for package in (*snapshot.packages.values(), *snapshot.hidden)}
    return [folder for folder in snapshot.python.path if folder in used]


class FileModuleIndex(ModuleIndex):
    def __init__(self, case: Case, script: str = "") -> None:
        super().__init__(case)
        self.script = script  # the code after `python -c`
        self._searched = 0
        self._folders = package_folders(case.snapshot)

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        return {
            name: _CODE.findall(read(os.path.join(package.location, package.info, "RECORD")) or "")
            for name, package in self.packages.items()
            if package.location and package.info
        }

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        """By modules to a depth of three, since `google` and `google.cloud` are shared."""
        owners: dict[str, list[str]] = defaultdict(list)
        for name, files in self._files.items():
            stems = {".".join(file.partition(".")[0].split("/")[:3]) for file in files}
            for module in {parent for stem in stems for parent in modules.with_parents(stem)}:
                owners[module].append(name)
        return owners

    def provider_of(self, module: str) -> str | None:
        by_name = super().provider_of(module)
        for parent in modules.with_parents(module):
            if owners := self._owners.get(parent):
                # `google.protobuf` is not the business of whoever else has files under `google`.
                is_anothers = modules.distribution_of(module) != modules.distribution_of(parent)
                return by_name if by_name in owners or is_anothers else owners[0]
        return by_name

    def relative(self, file: str) -> str | None:
        inside = (file[len(folder) + 1 :] for folder in self._folders if file.startswith(folder + "/"))
        # A folder on PYTHONPATH may hold the user's own modules beside installed ones.
        owned = (path for path in inside if path.partition("/")[0].partition(".")[0] in self._owners)
        return super().relative(file) or next(owned, None)

    def source_of(self, file: str) -> str:
        if file == "<string>":
            return self.script
        relative = self.relative(file)
        paths = [os.path.join(folder, relative) for folder in self._folders] if relative else [file]
        found = (path for path in paths if path.endswith(".py") and os.path.isfile(path))
        return next((read(path) or "" for path in found), "")

    def holding(self, pattern: str, among: Iterable[str]) -> list[str]:
        search = re.compile(pattern).search

        def holds(name: str) -> bool:
            for file in self._files.get(name, ()):
                if file.endswith(".py") and "/tests/" not in file and self._searched < _MOST_SEARCHED:
                    text = read(os.path.join(self.packages[name].location or "", file)) or ""
                    self._searched += len(text)
                    if search(text):
                        return True
            return False

        return [name for name in dict.fromkeys(among) if holds(name)]

    def lacks(self, module: str) -> bool:
        path = module.replace(".", "/")
        files = self._files.get(self.provider_of(module) or "", [])
        return bool(files) and not any(file.startswith((f"{path}/", f"{path}.")) for file in files)
