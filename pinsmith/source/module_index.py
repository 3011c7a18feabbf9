"""Which package a module or a file belongs to."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pinsmith.base.text import normalise, read
from pinsmith.base.versions import name_in
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import modules

if TYPE_CHECKING:
    from pinsmith.source.reader import SourceReader

_INSTALLED = re.compile(r"(?:site|dist)-packages/(?!.*-packages/)(.+)")
_STANDARD_LIBRARY = re.compile(
    r"^<frozen |^<__array_function|/lib(?:64)?/python3[.\d]*t?/|/Lib/|/Python3\d+/lib/"
)
_LAUNCHERS = re.compile(r"/(?:bin|Scripts)/[^/.]+$")
_VARIANT = re.compile(r"-(?:cu\d+|windows|cpu|gpu|headless|nightly)$")
_CYTHON_SUFFIXES = (".pyx", ".pxi")
_CODE_IN_RECORD = re.compile(r"^[^,\n.][^,\n]*\.(?:py|so|pyd)(?=,)", re.MULTILINE)
_MAX_SEARCHED = 300_000_000  # characters of source, over all searches
_OWNED_DEPTH = 3  # packages share `google` and `google.cloud`, but not the level below


class ModuleIndex:
    """Answers from package names alone, as for a saved image. `FileModuleIndex` reads the files too."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.packages = case.snapshot.packages
        self._variants: dict[str, list[str]] = {}
        for name in self.packages:
            for spelling in {name, _VARIANT.sub("", name)}:
                self._variants.setdefault(spelling, []).append(name)

    @cached_property
    def reader(self) -> SourceReader:
        """The reader of the image's source. For a saved image, all its answers are unsure."""
        from pinsmith.source.reader import SourceReader
        from pinsmith.source.tree import ModuleTree

        return SourceReader(ModuleTree.of_image(self.case.snapshot))

    def top_modules_of(self, name: str) -> list[str]:
        """Return the top-level modules that a package is known to have files in."""
        return []

    def definitions(self, name: str, package: str) -> list[str]:
        """Return the dotted names under which a package defines a class or a function."""
        found = []
        for top in self.top_modules_of(package):
            found += self.reader.definitions(name, top)
        return found

    def base_owners(self, class_name: str, package: str) -> tuple[str, ...]:
        """Return the other packages that hold the bases of a package's class, the nearest first."""
        owners = []
        for dotted in self.definitions(class_name, package)[:1]:
            owners += [self.provider_of(base) for base in self.reader.bases(dotted)]
        return tuple(dict.fromkeys(owner for owner in owners if owner and owner != package))

    def installed_as(self, name: str) -> list[str]:
        """Return the package, or its variants: `nvidia-nccl` is installed as `nvidia-nccl-cu12`."""
        return self._variants.get(name, [])

    def provider_of(self, module: str) -> str | None:
        """Return the installed package that holds the module, or that would in another version."""
        guesses = []
        distribution = self.case.knowledge.modules.distribution_of(module)
        if distribution:
            guesses += [distribution, _VARIANT.sub("", distribution)]
        guesses.append(normalise(module.partition(".")[0]))
        for guess in guesses:
            names = self.installed_as(guess)
            if names:
                return names[0]
        return None

    def spellings_of(self, name: str) -> list[str]:
        """Return the ways in which a message may write a package: `scikit-learn` is `sklearn` too."""
        knowledge = self.case.knowledge
        spellings = [name, _VARIANT.sub("", name)]
        for table in (knowledge.modules.well_known, knowledge.symptoms.spellings):
            spellings += [word for word, meaning in table.items() if normalise(meaning) == name]
        return list(dict.fromkeys(spellings))

    def is_known(self, name: str) -> bool:
        """Tell whether a package is installed or well known. Any other name is a guess from a module's."""
        return name in self.packages or name in self.case.knowledge.modules.well_known.values()

    def owner_of(self, file: str) -> str | None:
        """Return the package that a traceback's file belongs to, even if it is not installed here."""
        for folder, package in self.case.knowledge.symptoms.folders.items():
            if f"{folder}/" in file:
                return package
        relative = self.relative(file)
        if relative:
            module = relative.partition(".")[0].replace("/", ".")
            top = normalise(module.partition(".")[0])
            return self.provider_of(module) or self.case.knowledge.modules.distribution_of(module) or top
        if file.endswith(_CYTHON_SUFFIXES):  # Cython prints paths as they were in the source tree
            return self.provider_of(file.partition("/")[0])
        return None

    def relative(self, file: str) -> str | None:
        """Return a file's path below site-packages, or None if it lies elsewhere."""
        match = _INSTALLED.search(file)
        if match is None:
            return None
        return match[1]

    def module_of(self, file: str) -> str:
        """Return the name of the module in a package's file. It is empty for any other file."""
        parts = (self.relative(file) or "").removesuffix(".py").removesuffix("/__init__").split("/")
        return ".".join(parts) if all(map(str.isidentifier, parts)) else ""

    def is_users(self, file: str) -> bool:
        """Tell whether a file is the user's own code: not Python's, and not a package's."""
        if _STANDARD_LIBRARY.search(file) or _LAUNCHERS.search(file) or file.endswith(_CYTHON_SUFFIXES):
            return False
        return self.owner_of(file) is None

    def dependants(self, name: str) -> list[str]:
        """Return the installed packages that require this one."""
        requirers = [
            dependency.requirer for dependency in self.case.all_dependencies if dependency.name == name
        ]
        return list(dict.fromkeys(requirers))

    def requirements(self, name: str) -> list[str]:
        """Return the installed packages that this one requires."""
        dependencies = self.case.graph.dependencies(name)
        return [dependency.name for dependency in dependencies if dependency.name in self.packages]

    def declared(self, requirers: Iterable[str]) -> tuple[str, ...]:
        """Return every package that these name in their metadata, even for an extra or another platform."""
        names: list[str] = []
        for requirer in requirers:
            package = self.packages.get(requirer)
            if package and package.requires:
                names += map(name_in, package.requires)
        return tuple(dict.fromkeys(names))

    def source_of(self, file: str) -> str:
        """Return the text of a traceback's file as it is in this image. It is empty if that is not known."""
        return ""

    def lost_file(self, module: str, package: str) -> str | None:
        """Return the module's own file, if the package's RECORD lists it and it is not there."""
        return None

    def is_here(self, file: str) -> bool:
        """Tell whether a traceback's file lies in one of this image's own folders of packages."""
        return False

    def matches(self, pattern: str, name: str) -> Iterator[re.Match[str]]:
        """Yield the first match of the regular expression in each source file of a package."""
        return iter(())

    def holding(self, pattern: str, among: Iterable[str]) -> list[str]:
        """Return the packages in `among` whose source matches the regular expression."""
        return [name for name in dict.fromkeys(among) if any(self.matches(pattern, name))]

    def has_source(self, name: str) -> bool:
        """Tell whether the package's Python source can be searched."""
        return bool(self.holding(r"(?:class|def|import) \w", [name]))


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

    def lost_file(self, module: str, package: str) -> str | None:
        """Return the module's own file, if the package's RECORD lists it and it is not there."""
        stem = module.replace(".", "/")
        for file in self._files.get(package, ()):
            if file.partition(".")[0] in (stem, f"{stem}/__init__"):
                path = os.path.join(self.packages[package].location or "", file)
                if not os.path.exists(path) and not os.path.exists(f"{path}c"):  # a slim image has bytecode
                    return file
        return None
