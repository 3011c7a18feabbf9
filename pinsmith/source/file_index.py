"""A ModuleIndex for a live image. RECORD files tell which package owns a module."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from pinsmith.base.text import read
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import modules
from pinsmith.source.module_index import ModuleIndex

_CODE_IN_RECORD = re.compile(r"^[^,\n.][^,\n]*\.(?:py|so|pyd)(?=,)", re.MULTILINE)
_MAX_SEARCHED = 300_000_000  # characters of source, over all searches
_OWNED_DEPTH = 3  # packages share `google` and `google.cloud`, but not the level below


def module_index_of(case: Case) -> ModuleIndex:
    """Return the best index for an image. The files of a saved image are on another machine."""
    if case.snapshot.origin or not case.snapshot.python.executable:
        return ModuleIndex(case)
    return FileModuleIndex(case)


def package_folders(snapshot: Snapshot) -> list[str]:
    """Return the folders of `sys.path` that hold packages, in order."""
    used = {package.location for package in (*snapshot.packages.values(), *snapshot.hidden)}
    return [folder for folder in snapshot.python.path if folder in used]


class FileModuleIndex(ModuleIndex):
    """Answers from the image's own files. `script` is the code after `python -c`."""

    def __init__(self, case: Case, script: str = "") -> None:
        super().__init__(case)
        self.script = script
        self._searched = 0
        self._folders = package_folders(case.snapshot)

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        """The code files of each package."""
        files = {}
        for name, package in self.packages.items():
            if package.location and package.info:
                record = read(os.path.join(package.location, package.info, "RECORD"))
                files[name] = _CODE_IN_RECORD.findall(record or "")
        return files

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        """The packages that have files in each module."""
        owners: dict[str, list[str]] = defaultdict(list)
        for name, files in self._files.items():
            owned: set[str] = set()
            for file in files:
                parts = file.partition(".")[0].split("/")
                module = ".".join(parts[:_OWNED_DEPTH])
                if module not in owned:
                    owned.update(modules.with_parents(module))
            for module in owned:
                owners[module].append(name)
        return owners

    def provider_of(self, module: str) -> str | None:
        """Return the package whose RECORD lists the module or a parent of it. Else guess by name."""
        distribution_of = self.case.knowledge.modules.distribution_of
        by_name = super().provider_of(module)
        for parent in modules.with_parents(module):
            owners = self._owners.get(parent)
            if not owners:
                continue
            # `google.protobuf` does not belong to other packages that have files under `google`.
            if by_name in owners or distribution_of(module) != distribution_of(parent):
                return by_name
            return owners[0]
        return by_name

    def top_modules_of(self, name: str) -> list[str]:
        """Return the top-level modules that a package's RECORD lists."""
        return sorted({file.partition(".")[0].partition("/")[0] for file in self._files.get(name, ())})

    def relative(self, file: str) -> str | None:
        """Return a file's path below any folder of packages, or None if it lies elsewhere."""
        in_site_packages = super().relative(file)
        if in_site_packages:
            return in_site_packages
        for folder in self._folders:
            if file.startswith(f"{folder}/"):
                path = file.removeprefix(f"{folder}/")
                top = path.partition("/")[0].partition(".")[0]
                if top in self._owners:  # a folder on PYTHONPATH may hold the user's own modules too
                    return path
        return None

    def source_of(self, file: str) -> str:
        """Return the text of a traceback's file as it is in this image. It is empty if there is none."""
        if file == "<string>":
            return self.script
        paths = [file]
        relative = self.relative(file)
        if relative:
            paths = [os.path.join(folder, relative) for folder in self._folders]
        for path in paths:
            if path.endswith(".py") and os.path.isfile(path):
                return read(path) or ""
        return ""

    def is_here(self, file: str) -> bool:
        """Tell whether a traceback's file lies in one of this image's own folders of packages."""
        relative = self.relative(file)
        if relative is None:
            return False
        folder = os.path.realpath(file.removesuffix(relative))
        return folder in map(os.path.realpath, self._folders)

    def matches(self, pattern: str, name: str) -> Iterator[re.Match[str]]:
        """Yield the first match of the regular expression in each source file of a package."""
        compiled = re.compile(pattern)
        for file in self._files.get(name, ()):
            if self._searched >= _MAX_SEARCHED:
                return
            if not file.endswith(".py") or "/tests/" in file:
                continue
            text = read(os.path.join(self.packages[name].location or "", file)) or ""
            self._searched += len(text)
            match = compiled.search(text)
            if match:
                yield match

    def lacks(self, module: str) -> bool:
        """Tell whether the package that should hold the module lists no file for it."""
        files = self._files.get(self.provider_of(module) or "")
        if not files:
            return False
        path = module.replace(".", "/")
        return not any(file.startswith((f"{path}/", f"{path}.")) for file in files)
