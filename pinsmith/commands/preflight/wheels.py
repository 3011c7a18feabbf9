"""The source of a predicted image, read from its wheels on the index. No wheel is downloaded whole."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.builds import tables
from pinsmith.commands.preflight.replay import PredictedImage
from pinsmith.commands.preflight.resolution import Resolvers
from pinsmith.index.contents import Contents
from pinsmith.knowledge.modules import Modules
from pinsmith.source.reader import Answer, SourceReader
from pinsmith.source.tree import ModuleTree

_MOST_UNREAD = 40  # with more packages whose files are not known, any of them may have any module


class Provider(NamedTuple):
    """Whether any package has a module, and which one."""

    answer: Answer
    package: str = ""


class Wheels:
    """Looks first in the package that a module's name points to, and only then in all the others."""

    def __init__(self, prediction: PredictedImage, table: Modules, resolvers: Resolvers) -> None:
        self._packages = prediction.snapshot.packages
        self._chosen = prediction.chosen
        self._table = table
        self._resolvers = resolvers
        self._trees: dict[str, ModuleTree] = {}
        self.reader = SourceReader(ModuleTree.of_releases(self._releases_with))

    def open_for(self, modules: Iterable[str]) -> None:
        """Fetch the likely wheels of several modules at the same time."""
        self._open(name for module in modules for name in self.named_for(module))

    def named_for(self, module: str) -> list[str]:
        """Return the packages that have a module, as far as their names tell."""
        top = module.partition(".")[0]
        dropped = tables.dropped_modules().get(top)
        if dropped:
            name = versions.name_in(dropped)
            wanted = versions.specifier(dropped.removeprefix(name))
            is_there = name in self._packages and versions.satisfies(self._packages[name].version, wanted)
            return [name] if is_there else []
        names = [self._table.distribution_of(module), normalise(top)]
        return [name for name in dict.fromkeys(names) if name and name in self._packages]

    def provider_of(self, module: str) -> Provider:
        """Tell which package has a module's top. Whether the rest of it is there is for `reader` to say."""
        is_dropped = module.partition(".")[0] in tables.dropped_modules()
        for name in self.named_for(module):
            if is_dropped or self._contents(name) is None or self._has(name, module):
                return Provider(Answer.YES, name)
        self._open(self._packages)
        for name in self._packages:
            if self._has(name, module) or self._seems_to_have(name, module):
                return Provider(Answer.YES, name)
        is_well_known = self._table.distribution_of(module) or self._table.retired(module)
        if self._has_unread_packages() and not is_well_known:
            return Provider(Answer.UNSURE)
        return Provider(Answer.NO)

    def is_large(self, name: str) -> bool:
        """Tell whether it would take too long to read many files of a package."""
        contents = self._contents(name)
        return contents is None or contents.is_large

    def _releases_with(self, top: str) -> list[Contents] | None:
        """Several packages may add to one folder, as those of `google` do."""
        named = [name for name in self.named_for(top) if self._tree(name).exists(top)]
        if named and not self._tree(named[0]).is_namespace(top):
            # An add-on is named after the folder that it writes into: langgraph-prebuilt, dash-html.
            add_ons = [name for name in self._packages if name.startswith(f"{normalise(top)}-")]
            return self._contents_with(top, [*named, *add_ons])
        provider = self.provider_of(top)
        if provider.answer is Answer.NO and not self._contents_with(top, self._packages):
            return []
        if provider.package and not self._tree(provider.package).exists(top):
            return None
        return self._contents_with(top, self._packages) or None

    def _contents_with(self, top: str, names: Iterable[str]) -> list[Contents] | None:
        """None if a package that may add to the module cannot be read."""
        names = list(dict.fromkeys(names))
        self._open(names)
        found = []
        for name in names:
            contents = self._contents(name)
            if contents is None and self._seems_to_have(name, top):
                return None
            if contents and self._tree(name).exists(top):
                found.append(contents)
        return found

    def _has(self, name: str, module: str) -> bool:
        if self._tree(name).provides(module):
            return True
        # A .pth file can make any inner folder a top one. That of setuptools only serves a dropped module.
        contents = self._contents(name)
        if contents is None or name in map(versions.name_in, tables.dropped_modules().values()):
            return False
        if not any(path.endswith(".pth") and "/" not in path for path in contents.paths):
            return False
        top = module.partition(".")[0]
        return any(f"/{top}/" in path or path.endswith(f"/{top}.py") for path in contents.paths)

    def _seems_to_have(self, name: str, module: str) -> bool:
        """For a package with no wheel to read."""
        if self._contents(name) is not None:
            return False
        top = module.partition(".")[0]
        sdist = self._chosen[name].sdist if name in self._chosen else None
        if sdist and sdist.names:
            return top in sdist.names
        return normalise(top) in (name, *name.split("-"))

    def _has_unread_packages(self) -> bool:
        unread = [name for name in self._packages if self._contents(name) is None]
        for name in self._chosen.keys() & set(unread):
            sdist = self._chosen[name].sdist
            if sdist is None or not sdist.names or sdist.may_compile:
                return True
        return len(unread) > _MOST_UNREAD

    def _open(self, names: Iterable[str]) -> None:
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(self._contents, set(names)))

    def _contents(self, name: str) -> Contents | None:
        chosen = self._chosen.get(name)
        if chosen is None or not chosen.pin.wheels:
            return None
        return self._resolvers.store.contents_of(chosen.pin.wheels[0], chosen.session.web)

    def _tree(self, name: str) -> ModuleTree:
        if name not in self._trees:
            self._trees[name] = ModuleTree.of_contents(*filter(None, [self._contents(name)]))
        return self._trees[name]
