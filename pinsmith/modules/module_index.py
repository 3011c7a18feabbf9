"""Which package a module or a file belongs to."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pinsmith.base.text import normalise
from pinsmith.base.versions import name_in
from pinsmith.checks.case import Case
from pinsmith.knowledge import modules, symptoms

_INSTALLED = re.compile(r"(?:site|dist)-packages/(?!.*-packages/)(.+)")
_PYTHONS_OWN = re.compile(r"^<frozen |^<__array_function|/lib(?:64)?/python3[.\d]*t?/|/Lib/|/Python3\d+/lib/")
_LAUNCHERS = re.compile(r"/(?:bin|Scripts)/[^/.]+$")
_VARIANT = re.compile(r"-(?:cu\d+|windows|cpu|gpu|headless|nightly)$")


class ModuleIndex:
    """What names alone tell, which is all that a list offers. `trial.catalogue` reads the files too."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.packages = case.snapshot.packages
        self._variants: dict[str, list[str]] = {}
        for name in self.packages:
            for spelling in {name, _VARIANT.sub("", name)}:
                self._variants.setdefault(spelling, []).append(name)

    def installed_as(self, name: str) -> list[str]:
        """The package, or its variants: `nvidia-nccl` is installed as `nvidia-nccl-cu12`."""
        return self._variants.get(name, [])

    def provider_of(self, module: str) -> str | None:
        """The installed package that holds the module, or would if it were another version."""
        known = modules.distribution_of(module)
        guesses = (known, known and _VARIANT.sub("", known), normalise(module.partition(".")[0]))
        return next((name for guess in guesses if guess for name in self.installed_as(guess)), None)

    def owner_of(self, file: str) -> str | None:
        """The package that a frame is in, installed here or not."""
        for folder, package in symptoms.load().folders.items():
            if f"{folder}/" in file:
                return package
        if relative := self.relative(file):
            module = relative.partition(".")[0].replace("/", ".")
            top = normalise(module.partition(".")[0])
            return self.provider_of(module) or modules.distribution_of(module) or top
        # Cython prints paths as they were in the source tree.
        return self.provider_of(file.partition("/")[0]) if file.endswith((".pyx", ".pxi")) else None

    def relative(self, file: str) -> str | None:
        """A file's path within its folder of packages."""
        return match[1] if (match := _INSTALLED.search(file)) else None

    def is_users(self, file: str) -> bool:
        is_neutral = _PYTHONS_OWN.search(file) or _LAUNCHERS.search(file) or file.endswith((".pyx", ".pxi"))
        return not is_neutral and self.owner_of(file) is None

    def dependants(self, name: str) -> list[str]:
        return list(
            dict.fromkeys(
                dependency.requirer for dependency in self.case.all_dependencies if dependency.name == name
            )
        )

    def requirements(self, name: str) -> list[str]:
        return [
            dependency.name
            for dependency in self.case.graph.dependencies(name)
            if dependency.name in self.packages
        ]

    def declared(self, requirers: Iterable[str]) -> tuple[str, ...]:
        """Every package that these name in their metadata, be it for an extra or another platform."""
        installed = (self.packages[name] for name in requirers if name in self.packages)
        return tuple(dict.fromkeys(name_in(line) for each in installed for line in each.requires or ()))

    def source_of(self, file: str) -> str:
        """The text of a frame's file as it is in this image; empty where that is not known."""
        return ""

    def holding(self, pattern: str, among: Iterable[str]) -> list[str]:
        """Those of the packages whose source matches the regular expression."""
        return []

    def has_source(self, name: str) -> bool:
        return bool(self.holding(r"(?:class|def|import) \w", [name]))

    def lacks(self, module: str) -> bool:
        """Whether the image is known to have no such module."""
        return False
