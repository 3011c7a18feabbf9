"""Look up a name in an installed library: whether it is there, and which keywords it takes."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from pinsmith.knowledge.libraries import Libraries
from pinsmith.source.module import Definition, Module, is_placeholder
from pinsmith.source.signatures import Signatures, Symbol, Unsure
from pinsmith.source.source import Source

_UNREADABLE = (Unsure, SyntaxError, ValueError, RecursionError)


@dataclass(frozen=True)
class SymbolInfo:
    """What is known about one dotted name. With nothing set, it is there or nobody can tell."""

    missing: str = ""  # the shortest start of the name that is not there
    elsewhere: str = ""  # the module that has it instead
    siblings: tuple[str, ...] = ()  # the other names in its module
    keywords: frozenset[str] | None = None  # None if it may take any


class Api:
    """The names of the libraries in the table, as the image has them."""

    def __init__(self, source: Source, table: Libraries) -> None:
        self._source = source
        self._libraries = table.libraries
        self._signatures = Signatures(table, self._definition_of)

    def look_up(self, dotted: str, with_keywords: bool) -> SymbolInfo:
        """Describe a name such as `trl.SFTConfig`."""
        try:
            symbol = self._resolve(dotted, with_keywords)
            if isinstance(symbol, str):
                return self._describe_missing(symbol)
            return SymbolInfo(keywords=self._signatures.keywords(symbol))
        except _UNREADABLE:
            return SymbolInfo()

    def _resolve(self, dotted: str, to_definition: bool) -> Symbol | str:
        """Return the definition of a name, or the start of the name that is missing.

        1. Go down through the submodules that the name starts with.
        2. Find the module that binds the next part. If there is none, the name is missing.
        3. If that part is the last one, follow its imports to the definition.
        """
        library, *parts = dotted.split(".")
        if library not in self._libraries:
            raise Unsure
        module = self._source.module(library)
        for number, part in enumerate(parts, 1):
            if module is None:
                raise Unsure
            name = f"{module.name}.{part}"
            needs_definition = to_definition and number == len(parts)
            if self._source.exists(name) and not needs_definition:
                module = self._source.module(name)
                continue
            return self._resolve_in(module, part, needs_definition)
        raise Unsure

    def _resolve_in(self, module: Module, name: str, to_definition: bool) -> Symbol | str:
        holder = self._holder(module, name)
        if holder is None and module.name in self._libraries:
            holder = self._holder_in_subpackages(module.name, name)
        if holder is None:
            return self._confirm_missing(f"{module.name}.{name}")
        if not to_definition:
            raise Unsure
        binding = holder.bindings.get(name)
        if binding is None:
            raise Unsure
        if isinstance(binding, str):
            return self._definition_of(binding)
        return Symbol(holder, binding)

    def _confirm_missing(self, dotted: str) -> str:
        unlisted = self._libraries[dotted.partition(".")[0]].unlisted
        if self._source.exists(dotted) or any(fnmatchcase(dotted, pattern) for pattern in unlisted):
            raise Unsure
        return dotted

    def _definition_of(self, dotted: str) -> Symbol:
        symbol = self._resolve(dotted, to_definition=True)
        if isinstance(symbol, str):
            raise Unsure
        return symbol

    def _holder(self, module: Module, name: str) -> Module | None:
        """The module that binds a name: this one, or one that it imports with a star."""
        if name.startswith("__"):
            raise Unsure
        if module.binds(name):
            return module
        if module.is_dynamic:
            raise Unsure
        return self._holder_by_stars(module, name, seen=set())

    def _holder_by_stars(self, module: Module, name: str, seen: set[str]) -> Module | None:
        is_first = not seen
        seen.add(module.name)
        if module.is_package and f'"{name}"' in module.text:
            return module  # a lazy module lists it
        for star in sorted(module.star_imports, key=partial(_likeness, name), reverse=True):
            if is_placeholder(star):
                continue
            other = self._source.module(star)
            if other is None and is_first:
                raise Unsure  # a compiled module may have any name
            if other is None or star in seen:
                continue
            if other.exports(name):
                return other
            holder = self._holder_by_stars(other, name, seen)
            if holder:
                return holder
        return None

    def _holder_in_subpackages(self, library: str, name: str) -> Module | None:
        """A library's own list of imports is for type checkers, and may lack some names that work."""
        for parent in self._libraries[library].gathers:
            for package in self._source.children(parent):
                for child in self._source.children(package):
                    module = self._source.module(child)
                    if module and "__all__" in module.text and module.exports(name):
                        return module
        return None

    def _describe_missing(self, missing: str) -> SymbolInfo:
        parent, _, name = missing.rpartition(".")
        for home in self._libraries[missing.partition(".")[0]].homes:
            for candidate in (home, *self._source.children(home)):
                if self._is_home_of(candidate, name):
                    return SymbolInfo(missing, elsewhere=candidate)
        module = self._source.module(parent)
        if module is None:
            return SymbolInfo(missing)
        siblings = tuple(sibling for sibling in module.bindings if not sibling.startswith("_"))
        return SymbolInfo(missing, siblings=siblings)

    def _is_home_of(self, candidate: str, name: str) -> bool:
        """Whether users should import the name from this module. One that only uses it does not count."""
        module = self._source.module(candidate)
        if module is None or name not in module.text or name not in module.bindings:
            return False
        return module.is_package or isinstance(module.bindings[name], Definition)


def config_of(trainer: str) -> str:
    """Return the class that goes with a trainer: `trl.SFTConfig` for `trl.SFTTrainer`."""
    module, _, name = trainer.rpartition(".")
    if not name.endswith("Trainer"):
        return trainer
    return f"{module.replace('_trainer', '_config')}.{name.removesuffix('Trainer')}Config"


def _likeness(name: str, module: str) -> int:
    """transformers has hundreds of star imports. `LlamaConfig` is most likely in the one called `llama`."""
    stem = module.rpartition(".")[2].replace("_", "")
    if name.lower().replace("_", "").startswith(stem):
        return len(stem)
    return 0
