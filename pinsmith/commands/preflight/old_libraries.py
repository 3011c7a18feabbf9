"""Find an old library that cannot load beside today's releases of its dependencies. It needs no rule.

1. Start at the modules that the job is sure to import.
2. In each old release, follow what a module is sure to import as it loads. A new release is not read.
3. Ask the source of each younger package whether it still has what is asked of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.builds import tables
from pinsmith.commands.preflight.replay import PredictedImage
from pinsmith.commands.preflight.store import Store
from pinsmith.commands.preflight.wheels import Wheels
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.modules import with_parents
from pinsmith.project.lints.imports import is_standard
from pinsmith.source import verdict
from pinsmith.source.import_time import Premises, SureCode
from pinsmith.source.reader import Answer

_OLD = timedelta(days=270)  # before the youngest package of the image
_MOST_MODULES = 1500
_SETTING = re.compile(r"""(?<!self)\.(\w+) *=[^=]|setattr\([\w.]+, *["'](\w+)""")


class LoadFailure(NamedTuple):
    """A module that asks for something which is gone."""

    requirer: str
    module: str
    use: Use
    missing: str
    provider: str


class OldLibraries:
    """The old releases of one predicted image."""

    def __init__(self, prediction: PredictedImage, wheels: Wheels, store: Store) -> None:
        self._prediction = prediction
        self._wheels = wheels
        self._store = store
        self._set_names: set[str] = set()  # the loaded modules set these on something, perhaps on a module
        self._uploaded: dict[str, datetime] = {}
        for name, chosen in prediction.chosen.items():
            if chosen.pin.wheels and chosen.pin.wheels[0].uploaded:
                self._uploaded[name] = chosen.pin.wheels[0].uploaded

    def failures(self, modules: Iterable[str]) -> list[LoadFailure]:
        """Return each name that is asked for in vain, once for each library."""
        found: dict[tuple[str, Use], LoadFailure] = {}
        queue = list(dict.fromkeys(parent for module in modules for parent in reversed(with_parents(module))))
        seen = set(queue)
        for module in queue:
            package = self._package_of(module)
            if len(seen) > _MOST_MODULES or not self._is_old(package):
                continue
            imports, attributes = self._uses_of(module, package)
            for use in (*imports, *attributes):
                provider = self._package_of(use.name)
                if provider != package and (package, use) not in found:
                    for failure in self._failure(package, module, use, provider):
                        found[package, use] = failure
            for use in imports:  # a name that is imported may be a module too
                new = [parent for parent in reversed(with_parents(use.name)) if parent not in seen]
                seen.update(new)
                queue += new
        return [each for each in found.values() if each.missing.rpartition(".")[2] not in self._set_names]

    def _package_of(self, dotted: str) -> str:
        if is_standard(dotted):
            return ""
        return next(iter(self._wheels.named_for(dotted)), "")

    def _is_old(self, package: str) -> bool:
        if package not in self._prediction.chosen or self._wheels.is_large(package):
            return False
        if package not in self._uploaded:  # not every index gives dates
            return self._is_capped(package)
        return max(self._uploaded.values()) - self._uploaded[package] > _OLD

    def _is_capped(self, package: str) -> bool:
        install = self._prediction.installs.get(package)
        lines = install.lines if install else ()
        return any(line.name == package and versions.has_cap(line.parsed.specifier) for line in lines)

    def _is_younger(self, provider: str, package: str) -> bool:
        if provider in self._uploaded and package in self._uploaded:
            return self._uploaded[provider] > self._uploaded[package]
        return provider in self._prediction.chosen

    def _uses_of(self, module: str, package: str) -> tuple[list[Use], list[Use]]:
        """What a module imports, and what else it reads."""
        wheel = self._prediction.chosen[package].pin.wheels[0]
        key = f"loads {wheel.url} {wheel.sha256} {module}"
        if self._store.get(key) is None or not wheel.sha256:
            source = None
            with suppress(OSError):
                source = self._wheels.reader.tree.module(module)
            if source is None:
                return [], []
            code = SureCode(source, Premises())
            set_names = sorted({"".join(groups) for groups in _SETTING.findall(source.text)})
            self._store.put(key, [code.imports(), code.attributes(), set_names])
        imports, attributes, set_names = self._store.get(key)
        self._set_names.update(set_names)
        uses = []
        for imported, name in imports:
            uses.append(Use(UseKind.MODULE, imported))
            if name:
                uses.append(Use(UseKind.NAME, f"{imported}.{name}"))
        return uses, [Use(UseKind.NAME, name) for name in attributes]

    def _failure(self, package: str, module: str, use: Use, provider: str) -> Iterator[LoadFailure]:
        """Step 3."""
        dropped_by = versions.name_in(tables.dropped_modules().get(use.top, ""))
        if dropped_by and not provider and not is_standard(use.top):
            yield LoadFailure(package, module, use, use.top, dropped_by)
        if not self._is_younger(provider, package):
            return
        reader = self._wheels.reader
        lookup = verdict.judge(use, reader, {})
        if lookup.answer is not Answer.NO or lookup.needs or "." not in lookup.missing:
            return
        holder, name = lookup.missing.split(".")[-2:]
        if not reader.is_set_by(holder, name, use.top):
            yield LoadFailure(package, module, use, lookup.missing, provider)
