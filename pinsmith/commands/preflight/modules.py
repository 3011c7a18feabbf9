"""Which modules a predicted image has. The lists of files in its wheels tell; no wheel is downloaded."""

from __future__ import annotations

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.builds import tables
from pinsmith.commands.preflight.replay import Prediction
from pinsmith.commands.preflight.resolving import Chosen
from pinsmith.commands.preflight.store import Store
from pinsmith.index import contents
from pinsmith.knowledge.modules import Modules, with_parents

_CODE = re.compile(r"(?:[^/]+\.data/(?:purelib|platlib)/)?([\w/-]+)(?:\.[\w-]+)?\.(?:py|pyc|so|pyd)")
_ADDS_PATHS = "<pth>"  # stands for a .pth file, which can add folders to `sys.path`
_MAKES_MODULES = re.compile(r"sys\.modules|meta_path|__path__|import_hook|\bsix\b")
_MOST_UNLISTED = 40  # with more packages whose files are not known, any of them may have any module


class Presence(Enum):
    """Whether an import finds its module."""

    THERE = auto()
    ABSENT = auto()
    REMOVED = auto()  # its package is there, and this release lacks it
    UNSURE = auto()  # no known file has it, but some package's files are not known


class Answer(NamedTuple):
    """Whether a module is there, and the package that has it or its parent."""

    presence: Presence
    package: str = ""


class ModuleFinder:
    """Looks first in the package that a module's name points to, and only then in all the others."""

    def __init__(self, prediction: Prediction, table: Modules, store: Store) -> None:
        self._packages, self._chosen = prediction.snapshot.packages, prediction.chosen
        self._table, self._store = table, store
        self._listed: dict[str, frozenset[str] | None] = {}

    def find(self, modules: Iterable[str]) -> dict[str, Answer]:
        """Return an answer for each module."""
        likely = {module: self._likely(module) for module in modules}
        self._list(name for module, names in likely.items() for name in names if "." in module)
        answers = {module: self._in(module, names, is_likely=True) for module, names in likely.items()}
        open_ones = [module for module, answer in answers.items() if answer.presence is not Presence.THERE]
        if open_ones:
            self._list(self._packages)
        return answers | {module: self._anywhere(module, answers[module]) for module in open_ones}

    def by_name(self, modules: Iterable[str]) -> dict[str, Answer]:
        """As `find`, for well-known modules. The names of the packages decide."""
        return {module: self._in(module, self._likely(module), is_likely=True) for module in modules}

    def _likely(self, module: str) -> list[str]:
        top = module.partition(".")[0]
        for name, provider in tables.dropped_modules().items():
            if name == top:
                package = self._packages.get(versions.name_in(provider))
                wanted = versions.specifier(provider.removeprefix(versions.name_in(provider)))
                return [package.name] if package and versions.satisfies(package.version, wanted) else []
        names = [self._table.distribution_of(module), normalise(top)]
        return [name for name in dict.fromkeys(names) if name and name in self._packages]

    def _in(self, module: str, names: Iterable[str], is_likely: bool = False) -> Answer:
        answer = Answer(Presence.ABSENT)
        for name in names:
            listed = self._listed.get(name)
            if (listed is None and is_likely) or _has(listed or frozenset(), module):
                return Answer(Presence.THERE, name)
            if listed and _has_parent(listed, module):
                answer = Answer(Presence.REMOVED, name)
        return answer

    def _anywhere(self, module: str, likely: Answer) -> Answer:
        answer = self._in(module, self._packages)
        if answer.presence is Presence.REMOVED and self._may_make(module, answer.package):
            return Answer(Presence.THERE, answer.package)
        if answer.presence is not Presence.ABSENT:
            return answer
        return self._in_unlisted(module) or (likely if likely.presence is Presence.ABSENT else answer)

    def _in_unlisted(self, module: str) -> Answer | None:
        """Look among the packages with no wheel to read. None if the module is not there either."""
        top = module.partition(".")[0]
        unlisted = [name for name in self._packages if self._listed[name] is None]
        for name in unlisted:
            if self._seems_to_have(name, top):
                return Answer(Presence.THERE, name)
        unread = [name for name in unlisted if name in self._chosen and not self._is_read(self._chosen[name])]
        is_well_known = self._table.distribution_of(module) or self._table.retired(module)
        if (unread or len(unlisted) > _MOST_UNLISTED) and not is_well_known:
            return Answer(Presence.UNSURE)
        return None

    def _seems_to_have(self, name: str, top: str) -> bool:
        sdist = self._chosen[name].sdist if name in self._chosen else None
        if sdist:
            return top in sdist.names
        return normalise(top) in (name, *name.split("-"))

    def _is_read(self, chosen: Chosen) -> bool:
        return bool(chosen.sdist and chosen.sdist.names and not chosen.sdist.may_compile)

    def _may_make(self, module: str, name: str) -> bool:
        """A package can supply a module that has no file, as `six.moves` and `tensorflow.keras` show."""
        chosen, listed = self._chosen[name], self._listed[name] or frozenset()
        parents = [parent for parent in with_parents(module)[1:] if parent in listed]
        if _ADDS_PATHS in listed or any(f"{parent}.__file__" in listed for parent in parents):
            return True
        key = f"makes {chosen.pin.wheels[0].url} {chosen.pin.wheels[0].sha256} {module}"
        if self._store.get(key) is None:
            try:
                files = contents.of_wheel(chosen.pin.wheels[0], chosen.session.web)
                texts = [files.read(parent.replace(".", "/") + "/__init__.py") for parent in parents]
            except OSError:
                return True
            self._store.put(key, any(_MAKES_MODULES.search(text) for text in texts))
        return bool(self._store.get(key))

    def _list(self, names: Iterable[str]) -> None:
        unread = [name for name in dict.fromkeys(names) if name not in self._listed]
        with ThreadPoolExecutor(10) as pool:
            self._listed |= zip(unread, pool.map(self._modules_of, unread), strict=True)

    def _modules_of(self, name: str) -> frozenset[str] | None:
        chosen = self._chosen.get(name)
        if chosen is None or not chosen.pin.wheels:
            return None
        wheel = chosen.pin.wheels[0]
        key = f"modules {wheel.url} {wheel.sha256}"
        modules = self._store.get(key) if wheel.sha256 else None
        if modules is None:
            with suppress(OSError):
                modules = sorted(modules_in(contents.of_wheel(wheel, chosen.session.web).paths))
                if wheel.sha256:
                    self._store.put(key, modules)
        return None if modules is None else frozenset(modules)


def _has(listed: frozenset[str], module: str) -> bool:
    """A .pth file can make any inner folder a top one."""
    if module in listed:
        return True
    return _ADDS_PATHS in listed and any(f".{each}".endswith(f".{module}") for each in listed)


def _has_parent(listed: frozenset[str], module: str) -> bool:
    """A namespace does not count, since another package may add the module to it."""
    parents = with_parents(module)[1:]
    return any(f"{parent}.__init__" in listed or f"{parent}.__file__" in listed for parent in parents)


def modules_in(paths: Iterable[str]) -> set[str]:
    """Return the modules of a wheel's files. A package adds `NAME.__init__`, and a file `NAME.__file__`."""
    modules = set()
    for path in paths:
        code = _CODE.fullmatch(path)
        if code:
            module = code[1].replace("/", ".")
            modules.update(with_parents(module))
            if not module.endswith("__init__"):
                modules.add(f"{module}.__file__")
        elif path.endswith(".pth") and "/" not in path:
            modules.add(_ADDS_PATHS)
        elif "/" in path and "." not in path.rpartition("/")[0]:
            modules.add(path.rpartition("/")[0].replace("/", "."))  # any folder can be imported
    return modules
