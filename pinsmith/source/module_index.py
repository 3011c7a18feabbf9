"""Which package a module or a file belongs to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pinsmith.base.text import normalise
from pinsmith.base.versions import name_in
from pinsmith.checks.case import Case

if TYPE_CHECKING:
    from pinsmith.source.reader import SourceReader

_INSTALLED = re.compile(r"(?:site|dist)-packages/(?!.*-packages/)(.+)")
_STANDARD_LIBRARY = re.compile(
    r"^<frozen |^<__array_function|/lib(?:64)?/python3[.\d]*t?/|/Lib/|/Python3\d+/lib/"
)
_LAUNCHERS = re.compile(r"/(?:bin|Scripts)/[^/.]+$")
_VARIANT = re.compile(r"-(?:cu\d+|windows|cpu|gpu|headless|nightly)$")
_CYTHON_SUFFIXES = (".pyx", ".pxi")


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

        if self.case.snapshot.origin:
            return SourceReader(ModuleTree.of_contents())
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

    def source_of_module(self, module: str) -> str:
        """Return the text of an installed module. It is empty if that is not known."""
        path = module.replace(".", "/")
        return self.source_of(f"site-packages/{path}/__init__.py") or self.source_of(
            f"site-packages/{path}.py"
        )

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

    def lacks(self, module: str) -> bool:
        """Tell whether the image is known to have no such module."""
        return False
